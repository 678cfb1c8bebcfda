"""Hands a finished batch through a DataLoader, which expects a list of samples to collate.

Splitting a batch only for `default_collate` to stack it again takes longer than making it. So
`__getitems__` looks at who is calling. Only if that is torch's own code all the way from a loader
that collates by default does it pass the batch on whole; anyone else gets ordinary samples.
"""

import array
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import StackDataset, Subset, default_collate
from torch.utils.data._utils.collate import default_collate_fn_map
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from idxmap._batch.seeds import Draws
from idxmap._types import Array

_FETCH, _SUBSET = _MapDatasetFetcher.fetch.__code__, Subset.__getitems__.__code__
_STACK = StackDataset.__getitems__.__code__


def _rows(batch: torch.Tensor) -> tuple[torch.Tensor, ...]:
    unbind: Callable[..., Any] = torch.unbind_copy  # Its stub wrongly says that it returns None.
    return tuple(unbind(batch))


class Batch(NamedTuple):
    images: torch.Tensor
    targets: torch.Tensor | list[Any]
    """As collated, or the samples' own."""
    image_type: type[torch.Tensor] = torch.Tensor
    """That of one sample's image."""

    def samples(self) -> list[tuple[torch.Tensor, Any]]:
        """Each with memory of its own, as a dataset's samples have."""
        images = _rows(self.images.as_subclass(torch.Tensor))
        if self.image_type is not torch.Tensor:
            images = tuple(image.as_subclass(self.image_type) for image in images)
        targets: Sequence[Any]
        if isinstance(self.targets, list):
            targets = self.targets
        else:
            flat = self.targets.ndim == 1
            targets = self.targets.tolist() if flat else _rows(self.targets)
        return list(zip(images, targets, strict=True))


def _collate(handed: list[Batch], **_: object) -> list[Any]:
    ((images, targets, _type),) = handed
    column: Any = tuple(targets) if isinstance(targets, list) else None  # As zip would give it.
    return [images, targets if column is None else default_collate(column)]


default_collate_fn_map[Batch] = _collate
_USUAL = {kind: default_collate_fn_map.get(kind) for kind in (tuple, torch.Tensor, int)}.items()


def draws_from_torch() -> Draws:
    """From torch's generator, which `torch.manual_seed` fixes and each worker has one of."""
    return Draws(int(torch.empty((), dtype=torch.int64, device="cpu").random_()))


def _callers(dataset: object) -> tuple[Any, bool]:
    """Whom `dataset.__getitems__` was asked of, and whether its result goes to default_collate."""
    frame: Any = sys._getframe(3)  # Above this function, get_items and __getitems__.
    if frame.f_code is _STACK:
        return frame.f_locals.get("dataset", dataset), False
    if frame.f_code is _FETCH or frame.f_code is _SUBSET:
        dataset = frame.f_locals["self"].dataset
    while frame.f_code is _SUBSET and frame.f_back:
        frame = frame.f_back
    direct = frame.f_code is _FETCH and frame.f_locals["self"].collate_fn is default_collate
    return dataset, direct and all(default_collate_fn_map.get(kind) is f for kind, f in _USUAL)


def _try(make: Callable[[Array], Batch | None], indices: Sequence[Any]) -> Batch | None:
    """None also for an index that is negative or wrong: single samples answer those best."""
    try:
        positions = array.array("q", indices)
    except (TypeError, OverflowError):
        return None
    try:
        return make(np.frombuffer(positions, np.int64)) if positions else None
    except IndexError:
        return None


def get_items(
    dataset: Any, indices: Sequence[Any], make: Callable[[Array], Batch | None]
) -> list[Any]:
    """What `dataset.__getitems__` returns, which must call this directly.

    `make` gives the batch at some positions, or None to go image by image.
    """
    # A wrapper whose __getattr__ forwards to the dataset must not lose its own __getitem__.
    asked, whole = _callers(dataset)
    batch = _try(make, indices) if asked is dataset else None
    if batch is None:
        return [asked[index] for index in indices]
    return [batch] if whole else batch.samples()

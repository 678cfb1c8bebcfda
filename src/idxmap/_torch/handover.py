"""Hands a finished batch through a DataLoader, which expects a list of samples to collate.

Splitting a batch only for `default_collate` to stack it again takes longer than making it. So
`__getitems__` looks at who is calling. Only if that is torch's own code all the way from a loader
that collates by default does it pass the batch on whole; anyone else gets ordinary samples.
"""

import array
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Subset, default_collate
from torch.utils.data._utils.collate import default_collate_fn_map
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from idxmap._batch.seeds import Draws
from idxmap._types import Array

_FETCH, _SUBSET = _MapDatasetFetcher.fetch.__code__, Subset.__getitems__.__code__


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


def _goes_to_default_collate(frame: Any) -> bool:
    while frame.f_code is _SUBSET and frame.f_back:
        frame = frame.f_back
    direct = frame.f_code is _FETCH and frame.f_locals["self"].collate_fn is default_collate
    return direct and all(default_collate_fn_map.get(kind) is usual for kind, usual in _USUAL)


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


class GetItems:
    """A `__getitems__`, from a method that gives the batch at some positions, or else None.

    A wrapper that forwards attributes to a dataset must not find it: its own `__getitem__` would
    be passed over.
    """

    def __init__(self, make: Callable[[Any, Array], Batch | None]) -> None:
        self._make = make

    def __get__(self, dataset: Any, owner: type) -> Callable[..., list[Any]]:
        if sys._getframe(1).f_code.co_name in ("__getattr__", "__getattribute__"):
            raise AttributeError("__getitems__")
        return self.get_items if dataset is None else partial(self.get_items, dataset)

    def get_items(self, dataset: Any, indices: Sequence[Any]) -> list[Any]:
        caller = sys._getframe(1)
        # A proxy that is written in C forwards without a frame.
        by_torch = caller.f_code is _FETCH or caller.f_code is _SUBSET
        asked = caller.f_locals["self"].dataset if by_torch else dataset
        batch = _try(partial(self._make, dataset), indices) if asked is dataset else None
        if batch is None:
            return [asked[index] for index in indices]
        return [batch] if _goes_to_default_collate(caller) else batch.samples()

"""Hands a finished batch through a DataLoader, which expects a list of samples to collate.

Splitting a batch only for `default_collate` to stack it again takes longer than making it. So
`__getitems__` looks at who is calling. Only if that is torch's own code all the way from a loader
that collates by default does it pass the batch on whole; anyone else gets ordinary samples.
"""

from __future__ import annotations

import array
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, MethodType
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset, default_collate
from torch.utils.data._utils.collate import (
    collate_int_fn,
    collate_tensor_fn,
    default_collate_fn_map,
)
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from idxmap._core.types import Array
from idxmap._dataset.batch.seeds import Draws
from idxmap._torch.transforms.forms import TensorForm, rows_of
from idxmap._torch.uncompiled import calling_frame, uncompiled

Sample = tuple[Any, Any]

_FETCH = _MapDatasetFetcher.fetch.__code__
_SUBSET = Subset.__getitems__.__code__


def defining_module(function: Any) -> str:
    """Return the module whose code it is, which `functools.wraps` does not disguise."""
    return str(getattr(function, "__globals__", {}).get("__name__"))


def draws_from_torch(generator: torch.Generator | None = None) -> Draws:
    """By default from the one that `torch.manual_seed` fixes, and each worker has one of."""
    return Draws(int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator)))


def each_target(targets: Array | Iterable[Any]) -> Iterable[Any]:
    """Return the targets as samples have them: a label is an int, and a row is a tensor."""
    if not isinstance(targets, np.ndarray):
        return targets
    if targets.ndim == 1:
        labels: list[int] = targets.tolist()
        return labels
    return rows_of(torch.from_numpy(targets))


class Batch:
    """The values of some tensors of one form, and their targets: an array, or the samples' own."""

    __slots__ = "form", "images", "targets"

    def __init__(
        self,
        images: Array,
        form: TensorForm,
        targets: Array | Iterable[Any],
        target_transform: Callable[[Any], Any] | None,
    ) -> None:
        self.images = images
        self.form = form
        if target_transform is not None:
            targets = [target_transform(target) for target in each_target(targets)]
        self.targets = targets

    def samples(self) -> list[Sample]:
        return list(zip(self.form.samples(self.images), each_target(self.targets), strict=True))


def _collate_batch(handed: list[Batch], **_: object) -> list[Any]:
    """Return what `default_collate` would make of the samples."""
    (batch,) = handed
    images = batch.form.stacked(batch.images)
    if type(batch.targets) is np.ndarray:
        return [images, torch.from_numpy(batch.targets)]
    column: Any = tuple(batch.targets)  # As zip would give it.
    return [images, default_collate(column)]


default_collate_fn_map[Batch] = _collate_batch


def _rule_for(kind: type) -> object:
    """Return the function with which `default_collate` joins values of a class, if it has one."""
    rule = default_collate_fn_map.get(kind)
    if rule is not None:
        return rule
    for bases, rule in default_collate_fn_map.items():
        if issubclass(kind, bases):
            return rule
    return None


def has_usual_rules(image_class: type) -> bool:
    rules = default_collate_fn_map
    return (
        Batch in rules
        and rules.get(int) is collate_int_fn
        and rules.get(torch.Tensor) is collate_tensor_fn
        and _rule_for(image_class) is collate_tensor_fn
        and _rule_for(tuple) is None
    )


def _hand_over(made: Batch | list[Sample], frame: FrameType) -> list[Any]:
    """`frame` is that of the caller of `__getitems__`."""
    if not isinstance(made, Batch):
        return made
    while frame.f_code is _SUBSET and frame.f_back:
        frame = frame.f_back
    by_default = frame.f_code is _FETCH and frame.f_locals["self"].collate_fn is default_collate
    if by_default and has_usual_rules(made.form.image_class):
        return [made]
    return made.samples()


def as_positions(indices: Iterable[Any]) -> Array | None:
    if type(indices) is not list:
        if isinstance(indices, Iterator):  # It can be read once, and may draw between the samples.
            return None
        indices = list(indices)
    if set(map(type, indices)) != {int} and any(getattr(index, "ndim", 0) for index in indices):
        return None  # Such as a row of `nonzero()`, which gives a row of labels.
    try:
        positions = array.array("q", indices)
    except (TypeError, OverflowError):
        return None
    return np.frombuffer(positions, np.int64) if positions else None


class GetItems:
    """A `__getitems__`, from a method that gives the samples at some positions.

    The method returns None to have `__getitem__` make them, which answers a negative or a wrong
    index best.

    A wrapper that forwards attributes to a dataset must not find `__getitems__`: its own
    `__getitem__` would be passed over.
    """

    def __init__(self, make: Callable[[Any, Array], Batch | list[Sample] | None]) -> None:
        self._make = make

    def __get__(self, dataset: Any, owner: type) -> Callable[..., list[Any]]:
        if sys._getframe(1).f_code.co_name in ("__getattr__", "__getattribute__"):
            raise AttributeError("__getitems__")
        if dataset is None:
            return self.get_items
        return MethodType(self.get_items, dataset)

    @uncompiled
    def get_items(self, dataset: Any, indices: Iterable[Any]) -> list[Any]:
        caller = calling_frame()
        if caller.f_code is _FETCH or caller.f_code is _SUBSET:
            asked = caller.f_locals["self"].dataset
            if asked is not dataset:  # A proxy that is written in C forwards without a frame.
                return [asked[index] for index in indices]
        positions = as_positions(indices)
        made = None if positions is None else self._make(dataset, positions)
        if made is None:
            return [dataset[index] for index in indices]
        return _hand_over(made, caller)

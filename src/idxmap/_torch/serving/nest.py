"""Follows positions down through any nest of `Subset` and `ConcatDataset`, as that is now."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from idxmap._core.types import Array
from idxmap._native.listed import ints_at
from idxmap._torch.serving.copies import WorkerCopies
from idxmap._torch.serving.handover import as_positions
from idxmap._torch.transforms.reading import NotNative

_INT64_TYPES = {int, np.int64}
_POSITIONS_WORTH_A_MASK = 16  # For each part of a ConcatDataset. Fewer are followed one by one.


def is_nest(dataset: Any) -> bool:
    return type(dataset) in (Subset, ConcatDataset)


def _are_int64(indices: Any) -> bool:
    if type(indices) is np.ndarray:
        return bool(indices.dtype == np.int64)
    if _INT64_TYPES.issuperset(map(type, indices)):
        return True
    others = [index for index in indices if type(index) not in _INT64_TYPES]
    return all(
        type(each) is torch.Tensor and each.dtype is torch.int64 and not each.ndim
        for each in others
    )


def positions_of(indices: Any, is_strict: bool) -> Array:
    """A program's own code sees each index, so for that, one of another type is not the same."""
    positions: Array | None
    if type(indices) is np.ndarray and indices.ndim == 1 and indices.dtype.kind == "i":
        positions = indices.astype(np.int64, order="C", copy=False)
    else:
        positions = as_positions(indices)
    if positions is None or not len(positions) or (is_strict and not _are_int64(indices)):
        raise NotNative("the indices are not plain integers")
    return positions


def picked(indices: Any, positions: Array, is_strict: bool) -> Array:
    """Return `indices[p]` for each position."""
    if type(indices) is list and (ints := ints_at(indices, positions)) is not None:
        return ints
    if type(indices) is torch.Tensor and indices.is_cpu:
        indices = indices.numpy()
    if type(indices) is np.ndarray:
        return positions_of(indices[positions], is_strict)
    if type(indices) in (list, tuple, range):
        return positions_of([indices[position] for position in positions.tolist()], is_strict)
    raise NotNative(f"the indices are a {type(indices).__name__}")


def from_the_front(positions: Array, size: int) -> Array:
    """Return the positions, with none that counts from the end, or raise IndexError."""
    if positions.view(np.uint64).max() < size:
        return positions
    if not -size <= positions.min() <= positions.max() < size:
        raise IndexError(f"an index is outside the {size} samples")
    return positions % size


def _locate_one(dataset: Any, index: Any) -> tuple[int, Any]:
    while True:
        if type(dataset) is Subset:
            if type(dataset.indices) not in (list, tuple, range, np.ndarray, torch.Tensor):
                raise NotNative(f"the indices are a {type(dataset.indices).__name__}")
            index = dataset.indices[index]
            dataset = dataset.dataset
        elif type(dataset) is ConcatDataset:
            ends = dataset.cumulative_sizes
            if index < 0:
                index = range(ends[-1])[index]
            part = bisect_right(ends, index)
            index = index - ends[part - 1] if part else index
            dataset = dataset.datasets[part]
        else:
            return id(dataset), index


def _walk(dataset: Any) -> Iterator[Any]:
    yield dataset
    if type(dataset) is Subset:
        yield from _walk(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        for part in dataset.datasets:
            yield from _walk(part)


class Nest:
    """`parts` are its innermost datasets, each once."""

    is_strict = False

    def __init__(self, top: Any) -> None:
        self._top = top
        everything = {id(dataset): dataset for dataset in _walk(top)}.values()
        self.parts = [each for each in everything if not is_nest(each)]
        self.joins = any(type(each) is ConcatDataset for each in everything)
        self._keys = set(map(id, self.parts))

    def locate(self, positions: Array) -> tuple[Any, Array]:
        """Return the `id` of the part for each position, or one for all, and the indices there."""
        keys, indices = self._locate(self._top, positions)
        self._require_known(keys)
        return keys, indices

    def indices(self, positions: Array) -> Array:
        """For a nest of one part."""
        keys, indices = self._locate(self._top, positions)
        if type(keys) is not int or keys not in self._keys:
            self._require_known(keys)
        return indices

    def _require_known(self, keys: Any) -> None:
        if not self._keys.issuperset(np.ravel(keys).tolist()):
            raise NotNative("the nest has another part")

    def _locate(self, dataset: Any, positions: Array) -> tuple[Any, Array]:
        while type(dataset) is Subset:
            positions = picked(dataset.indices, positions, self.is_strict)
            dataset = dataset.dataset
        if type(dataset) is not ConcatDataset:
            return id(dataset), positions
        if len(positions) < _POSITIONS_WORTH_A_MASK * len(dataset.datasets):
            found = [_locate_one(dataset, position) for position in positions.tolist()]
            ids, own = zip(*found, strict=True)
            return np.array(ids), positions_of(own, self.is_strict)
        ends = dataset.cumulative_sizes
        positions = from_the_front(positions, ends[-1])
        keys = np.empty_like(positions)
        indices = np.empty_like(positions)
        for part, start, end in zip(dataset.datasets, [0, *ends], ends, strict=False):
            inside = (start <= positions) & (positions < end)
            if inside.any():
                keys[inside], indices[inside] = self._locate(part, positions[inside] - start)
        return keys, indices

    def become_copy(self, copies: WorkerCopies) -> None:
        self._top = self._copy_of(self._top, copies, {})

    def _copy_of(self, dataset: Any, copies: WorkerCopies, done: dict[int, Any]) -> Any:
        if id(dataset) in done:
            return done[id(dataset)]
        copy = dataset
        if type(dataset) is Subset:
            inner = self._copy_of(dataset.dataset, copies, done)
            copy = Subset(inner, self._copy_indices(dataset.indices, copies))
        elif type(dataset) is ConcatDataset:
            copy = ConcatDataset.__new__(ConcatDataset)
            copy.datasets = [self._copy_of(part, copies, done) for part in dataset.datasets]
            copy.cumulative_sizes = list(dataset.cumulative_sizes)
        done[id(dataset)] = copy
        return copy

    def _copy_indices(self, indices: Any, copies: WorkerCopies) -> Any:
        if type(indices) in (np.ndarray, torch.Tensor):
            shared = copies.shared(indices)
            if shared is not None:
                return shared
        if type(indices) is range:
            return np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
        return picked(indices, np.arange(len(indices), dtype=np.int64), self.is_strict)

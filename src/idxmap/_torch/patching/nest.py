"""Makes a whole batch from any nest of `Subset` and `ConcatDataset` over patched datasets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset
from torch.utils.data._utils.collate import default_collate_fn_map

from idxmap._core.types import Array
from idxmap._dataset.segment import Segment
from idxmap._torch.serving.handover import as_positions, collated, has_usual_rules
from idxmap._torch.serving.head import Head
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.server import Server
from idxmap._torch.serving.snapshot import have_same_settings
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.reading import NotNative


class ServedDataset(NamedTuple):
    """How a patched dataset gets its samples."""

    server: Server
    layout: Layout


def _pick(indices: Any, positions: Array) -> Array:
    """Return `indices[p]` for each position, as the indices are now."""
    if type(indices) is torch.Tensor and indices.is_cpu:
        indices = indices.numpy()
    picked = None
    if type(indices) is np.ndarray and indices.ndim == 1 and indices.dtype.kind == "i":
        picked = indices.take(positions).astype(np.int64, copy=False)
    elif type(indices) in (list, tuple, range):
        picked = as_positions([indices[position] for position in positions.tolist()])
    if picked is None:
        raise NotNative
    return picked


def copy_indices(indices: Any) -> Array:
    """Return a copy of a Subset's or a sampler's indices."""
    return _pick(indices, np.arange(len(indices)))


def _locate(dataset: Any, index: Any) -> tuple[int, Any]:
    """Return the `id` of the dataset that has a sample, and its index there."""
    while True:
        if type(dataset) is Subset:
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


def _innermost(dataset: Any) -> Iterator[Any]:
    if type(dataset) is Subset:
        yield from _innermost(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        for part in dataset.datasets:
            yield from _innermost(part)
    else:
        yield dataset


class _Leaf:
    """One of the innermost datasets, whose samples are wholly native."""

    def __init__(self, dataset: Any, served: ServedDataset | None) -> None:
        if served is None:
            raise NotNative
        self.dataset = dataset
        self.server, self.layout = served
        self._get_item = type(dataset).__getitem__
        self._plan = self.server.batch_plan(dataset, self.layout)
        head = self._plan.head
        if not head or self._plan.tail or dataset.target_transform is not None:
            raise NotNative
        self.head = head
        self.start = 0
        """Its first position among those of all leaves."""
        self.is_copy = False

    def require_unedited(self) -> None:
        dataset = self.dataset
        if not self.is_copy and (
            dataset.target_transform is not None
            or type(dataset).__getitem__ is not self._get_item
            or self.server.batch_plan(dataset, self.layout) is not self._plan
        ):
            raise NotNative

    def become_copy(self, is_shared: Callable[[Any], bool]) -> None:
        """Keep the pixels and labels as they are now, unless workers would share their memory."""
        if not is_shared(self.dataset.data):
            samples = self.head.samples
            pixels = Segment(np.copy(samples.arrays[0]), None)
            self.head = self.head.over(replace(samples, segments=(pixels,)))
        labels = getattr(self.dataset, self.layout.labels)
        as_ints = self.layout.targets(self.dataset, np.arange(len(labels)))
        if not isinstance(as_ints, np.ndarray):
            raise NotNative
        if not is_shared(labels):
            labels = as_ints
            self.layout = Layout()
        compat = self.layout.has_table and self.dataset.compat
        self.dataset = SimpleNamespace(compat=compat, **{self.layout.labels: labels})
        self.is_copy = True


def _joint_head(leaves: list[_Leaf]) -> Head:
    """Return one head for the images of all leaves, end to end."""
    first, *others = (leaf.head for leaf in leaves)
    start = 0
    for leaf in leaves:
        leaf.start = start
        start += leaf.head.count
    for head in others:
        is_alike = head.samples.item_shape == first.samples.item_shape
        is_alike &= head.samples.channels_first == first.samples.channels_first
        if not (is_alike and have_same_settings(first.transforms, head.transforms)):
            raise NotNative
    if not others:
        return first
    segments = tuple(leaf.head.samples.segments[0] for leaf in leaves)
    return first.over(replace(first.samples, segments=segments, rows=range(start)))


class Nest:
    """It reads the indices, labels and pixels where they are, so that each edit shows."""

    def __init__(self, top: Any, served: Callable[[Any], ServedDataset | None]) -> None:
        distinct = {id(dataset): dataset for dataset in _innermost(top)}
        self._top = top
        self._leaves = {key: _Leaf(each, served(each)) for key, each in distinct.items()}
        self._head = _joint_head(list(self._leaves.values()))
        form = self._head.form
        if not (isinstance(form, TensorForm) and has_usual_rules(form.image_class)):
            raise NotNative
        self._form = form
        self._rules: object = dict(default_collate_fn_map)
        self._live_rules: object = default_collate_fn_map
        self._remark = ""
        self.is_random = self._head.takes_torchs_draws
        self.nbytes = sum(array.nbytes for array in self._head.samples.arrays)

    def become_copy(self, is_shared: Callable[[Any], bool]) -> None:
        """From now on, be the dataset that workers would hold if they started now."""
        for leaf in self._leaves.values():
            leaf.become_copy(is_shared)
        self._top = self._copy_of(self._top, is_shared)
        self._leaves = {id(leaf.dataset): leaf for leaf in self._leaves.values()}
        self._head = _joint_head(list(self._leaves.values()))
        self._live_rules = self._rules
        self._remark = "no workers were started"

    def _copy_of(self, dataset: Any, is_shared: Callable[[Any], bool]) -> Any:
        if type(dataset) is Subset:
            indices: Any = copy_indices(dataset.indices)
            if is_shared(dataset.indices):
                indices = dataset.indices
            return Subset(self._copy_of(dataset.dataset, is_shared), indices)
        if type(dataset) is ConcatDataset:
            joined = ConcatDataset.__new__(ConcatDataset)
            joined.datasets = [self._copy_of(part, is_shared) for part in dataset.datasets]
            joined.cumulative_sizes = list(dataset.cumulative_sizes)
            return joined
        return self._leaves[id(dataset)].dataset

    def batch(self, positions: Array, generator: torch.Generator | None = None) -> list[Any]:
        """Return the collated samples. NotNative or IndexError comes before any draw."""
        if self._live_rules != self._rules:
            raise NotNative
        dataset = self._top
        while type(dataset) is Subset:
            positions = _pick(dataset.indices, positions)
            dataset = dataset.dataset
        leaf = self._leaves.get(id(dataset))
        if leaf and len(self._leaves) == 1:
            leaf.require_unedited()
            labels = leaf.server.targets(leaf.dataset, leaf.layout, positions)
            try:
                images = self._head.batch(positions, generator)
            except IndexError:  # They may count from the end.
                images = self._head.batch(_non_negative(positions, leaf), generator)
            self._count(leaf, len(positions))
            return collated(images, self._form, labels)
        return self._joined_batch(dataset, positions, generator)

    def _joined_batch(
        self, dataset: Any, positions: Array, generator: torch.Generator | None
    ) -> list[Any]:
        keys, indices = zip(*[_locate(dataset, at) for at in positions.tolist()], strict=True)
        rows = as_positions(indices)
        if rows is None or not self._leaves.keys() >= set(keys):
            raise NotNative
        key_array = np.array(keys)
        parts = {self._leaves[key]: key_array == key for key in set(keys)}
        labels = np.empty(len(rows), np.int64)
        for leaf, inside in parts.items():
            leaf.require_unedited()
            own_labels = leaf.server.targets(leaf.dataset, leaf.layout, rows[inside])
            if not isinstance(own_labels, np.ndarray):
                raise NotNative
            labels[inside] = own_labels
            rows[inside] = leaf.start + _non_negative(rows[inside], leaf)
        images = self._head.batch(rows, generator)
        for leaf, inside in parts.items():
            self._count(leaf, int(np.count_nonzero(inside)))
        return collated(images, self._form, labels)

    def _count(self, leaf: _Leaf, samples: int) -> None:
        if leaf.server.usage:
            leaf.server.usage.count("batch", samples, self._remark)


def _non_negative(rows: Array, leaf: _Leaf) -> Array:
    count = leaf.head.count
    if rows.view(np.uint64).max() < count:
        return rows
    if not -count <= rows.min() <= rows.max() < count:
        raise IndexError(f"an index is outside the {count} samples")
    return rows % count

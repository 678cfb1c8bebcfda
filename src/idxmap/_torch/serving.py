"""Makes the samples of a dataset that keeps its data as torchvision's classes do, by its plan."""

import operator
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._torch.handover import Batch, Sample
from idxmap._torch.plan import Plan, Planner
from idxmap._torch.usage import usage_of
from idxmap._types import Array

_ATTRIBUTES = "data", "targets", "transform", "target_transform"
_SWITCHED_OFF = Plan.without_head("fuse=False")
_ODD_INDEX = Plan.without_head("an index is not a position")


class Layout(NamedTuple):
    """Where a class keeps its samples."""

    has_table: bool = False
    """Each sample has a row of labels. With `compat`, its target is the first of them."""

    def target(self, dataset: Any, index: Any) -> Any:
        label = dataset.targets[index]
        if not self.has_table:
            return int(label)
        return int(label[0]) if dataset.compat else label

    def targets(self, dataset: Any, positions: Array) -> Array | list[Any]:
        labels = dataset.targets
        if type(labels) is torch.Tensor and labels.dtype is torch.int64 and labels.is_cpu:
            labels = labels.numpy()
        if type(labels) is np.ndarray and labels.dtype == np.int64:
            if not self.has_table and labels.ndim == 1:
                return labels.take(positions)
            if self.has_table and labels.ndim == 2 and dataset.compat:
                return np.asarray(labels[positions, 0])
        return [self.target(dataset, position) for position in positions.tolist()]


def _as_int(index: Any) -> Any:
    """Return an int for NumPy's or torch's, and any other index as it is."""
    is_integer_tensor = type(index) is torch.Tensor and index.dtype is torch.int64
    if (is_integer_tensor and index.ndim == 0) or isinstance(index, np.integer):
        return operator.index(index)
    return index


def _refusal_for(cls: type) -> Plan | None:
    """A property may give another value each time that it is read, and may draw for it."""
    for name in _ATTRIBUTES:
        if hasattr(type(getattr(cls, name, None)), "__set__"):
            return Plan.without_head(f"{cls.__name__}.{name} is a property")
    return None


class Server:
    """The plan and the counts of one dataset, to which it does not refer.

    Its methods return None for what the dataset must make itself, as torchvision does.
    """

    def __init__(self, dataset: Any, fuse: bool | None = None) -> None:
        self._fuse = fuse
        self._planner = Planner()
        self.usage = usage_of(dataset)
        self._refusal = _SWITCHED_OFF if fuse is False else _refusal_for(type(dataset))

    def sample(self, dataset: Any, layout: Layout, index: Any) -> Sample | None:
        """Also with `fuse=True`, a single sample has torchvision's draws."""
        if type(index) is not int:
            index = _as_int(index)
        plan = self._refusal or self._planner.plan(dataset.data, dataset.transform, True)
        head = plan.head
        if not (head and type(index) is int and -head.count <= index < head.count):
            (_ODD_INDEX if head else plan).count(self.usage, 1, False, None)
            return None
        target = layout.target(dataset, index)
        image = plan.sample(index % head.count)
        target_transform = dataset.target_transform
        if target_transform is not None:
            target = target_transform(target)
        plan.count(self.usage, 1, False, target_transform)
        return image, target

    def batch_plan(self, dataset: Any) -> Plan:
        plan = self._refusal or self._planner.plan(dataset.data, dataset.transform)
        return plan.fused if self._fuse else plan

    def batch(self, dataset: Any, layout: Layout, positions: Array) -> Batch | list[Sample] | None:
        plan = self.batch_plan(dataset)
        if not (plan.head and plan.makes_batches(dataset.target_transform)):
            return None
        try:
            targets = layout.targets(dataset, positions)
        except IndexError:
            return None
        made = plan.batch(positions, targets, dataset.target_transform)
        if made is not None:
            plan.count(self.usage, len(positions), True, dataset.target_transform)
        return made

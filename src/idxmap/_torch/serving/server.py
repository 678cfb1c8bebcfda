"""Makes the samples of a dataset that keeps its data as torchvision's classes do, by its plan."""

import operator
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._torch.serving.handover import Batch, Sample
from idxmap._torch.serving.layout import LabelView, Layout
from idxmap._torch.serving.plan import Plan, Planner
from idxmap._torch.serving.usage import usage_of

_SWITCHED_OFF = Plan.without_head("fuse=False")
_ODD_INDEX = Plan.without_head("an index is not a position")


def _as_int(index: Any) -> Any:
    """Return an int for NumPy's or torch's, and any other index as it is."""
    is_integer_tensor = type(index) is torch.Tensor and index.dtype is torch.int64
    if (is_integer_tensor and index.ndim == 0) or isinstance(index, np.integer):
        return operator.index(index)
    return index


def _plan_for_properties(cls: type, layout: Layout) -> Plan | None:
    """A property may give another value each time that it is read, and may draw for it."""
    for name in "data", layout.labels, "transform", "target_transform":
        if hasattr(type(getattr(cls, name, None)), "__set__"):
            return Plan.without_head(f"{cls.__name__}.{name} is a property")
    return None


class Server:
    """The plan and the counts of one dataset, to which it does not refer.

    Its methods return None for what the dataset must make itself, as torchvision does.
    """

    def __init__(self, dataset: Any, layout: Layout, fuse: bool | None = None) -> None:
        self._fuse = fuse
        self._planner = Planner()
        self._labels = LabelView()
        self.usage = usage_of(dataset)
        self._headless_plan = (
            _SWITCHED_OFF if fuse is False else _plan_for_properties(type(dataset), layout)
        )

    def sample(self, dataset: Any, layout: Layout, index: Any) -> Sample | None:
        """Also with `fuse=True`, a single sample has torchvision's draws."""
        if type(index) is not int:
            index = _as_int(index)
        plan = self._headless_plan or self._planner.plan(dataset, layout, for_one_sample=True)
        head = plan.head
        if not (head and type(index) is int and -head.count <= index < head.count):
            (_ODD_INDEX if head else plan).count(self.usage, 1, False, None)
            return None
        labels = self._labels.of(dataset, layout)
        target = layout.target(dataset, index) if labels is None else labels.item(index)
        image = plan.sample(index % head.count)
        target_transform = dataset.target_transform
        if target_transform is not None:
            target = target_transform(target)
        plan.count(self.usage, 1, False, target_transform)
        return image, target

    def batch_plan(self, dataset: Any, layout: Layout) -> Plan:
        return self._headless_plan or self._planner.plan(dataset, layout)

    def targets(self, dataset: Any, layout: Layout, positions: Array) -> Array | list[Any]:
        labels = self._labels.of(dataset, layout)
        return layout.targets(dataset, positions) if labels is None else labels.take(positions)

    def batch(self, dataset: Any, layout: Layout, positions: Array) -> Batch | list[Sample] | None:
        plan = self.batch_plan(dataset, layout)
        if not (plan.head and plan.makes_batches(dataset.target_transform)):
            return None
        try:
            targets = self.targets(dataset, layout, positions)
        except IndexError:
            return None
        made = plan.batch(positions, targets, dataset.target_transform)
        if made is not None:
            plan.count(self.usage, len(positions), True, dataset.target_transform)
        return made

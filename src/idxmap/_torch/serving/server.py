"""Makes the samples of a dataset that keeps its data as torchvision's classes do, by its plan."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._torch.serving.handover import Batch, Sample
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.plan import Plan
from idxmap._torch.serving.planner import Planner
from idxmap._torch.serving.tables import Table
from idxmap._torch.serving.usage import usage_of

SlowWay = Callable[[Any, int], Sample]

_SWITCHED_OFF = Plan("fuse=False")
_ODD_INDEX = Plan("an index is not a position")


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
            return Plan(f"{cls.__name__}.{name} is a property")
    return None


class Server:
    """The plan and the counts of one dataset, to which it does not refer.

    Its methods return None for what the dataset must make itself, as torchvision does. A thrifty
    one makes even its first plan only if the budget allows it.
    """

    def __init__(
        self, dataset: Any, layout: Layout, *, is_off: bool = False, is_thrifty: bool = False
    ) -> None:
        self._is_thrifty = self._samples_may_wait = is_thrifty
        self.planner = Planner()
        self._labels: Table | None = None
        cls = type(dataset)
        self.usage = usage_of(dataset, has_own_get_item=cls.__getitem__ not in SERVED)
        self.lasting_plan = _SWITCHED_OFF if is_off else _plan_for_properties(cls, layout)
        """One without a head, if nothing of the dataset is ever native."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy of all of a dataset's attributes must not take along what points into them."""
        return vars(self) | {"planner": Planner(), "_labels": None}

    def sample(self, dataset: Any, layout: Layout, index: Any) -> Sample | None:
        if type(index) is not int:
            index = _as_int(index)
        plan = self.lasting_plan
        if plan is None:
            transform = dataset.transform  # The plan's tail does not keep it alive.
            plan = self.planner.plan(dataset.data, transform, layout, self._samples_may_wait)
            self._samples_may_wait = True  # A program may edit its transform for each sample.
        head = plan.head
        if not (head and type(index) is int and -plan.size <= index < plan.size):
            (_ODD_INDEX if head else plan).count(self.usage, 1, False, None)
            return None
        labels = self.int_labels(dataset, layout)
        target = layout.target(dataset, index) if labels is None else labels.array.item(index)
        image = plan.sample(index % plan.size)
        target_transform = dataset.target_transform
        if target_transform is not None:
            target = target_transform(target)
        plan.count(self.usage, 1, False, target_transform)
        return image, target

    def plan(self, dataset: Any, layout: Layout) -> Plan:
        if self.lasting_plan:
            return self.lasting_plan
        return self.planner.plan(dataset.data, dataset.transform, layout, may_wait=False)

    def int_labels(self, dataset: Any, layout: Layout) -> Table | None:
        """Return None unless the labels are a tensor, with one int64 for each sample."""
        labels = getattr(dataset, layout.labels)
        if type(labels) is not torch.Tensor or layout.has_table or not layout.is_int:
            return None
        table = self._labels
        if table and table.values is labels and table.is_current():
            return table
        is_usual = labels.dtype is torch.int64 and labels.is_cpu and labels.ndim == 1
        self._labels = table = Table(labels) if is_usual and len(labels) else None
        return table

    def batch(
        self, dataset: Any, layout: Layout, positions: Array, slow_way: SlowWay
    ) -> Batch | list[Sample] | None:
        """`slow_way` makes a sample without a server."""
        if self.lasting_plan:
            return None
        transform = dataset.transform  # As in `sample`.
        plan = self.planner.plan(dataset.data, transform, layout, self._is_thrifty)
        if plan.head is None:
            plan.count(self.usage, len(positions), False, None)
            return [slow_way(dataset, position) for position in positions.tolist()]
        if not plan.makes_batches(dataset.target_transform):
            return None
        labels = self.int_labels(dataset, layout)
        try:
            targets = (
                layout.targets(dataset, positions) if labels is None else labels.array[positions]
            )
        except IndexError:
            return None
        made = plan.batch(positions, targets, dataset.target_transform)
        if made is not None:
            plan.count(self.usage, len(positions), True, dataset.target_transform)
        return made


class Served(NamedTuple):
    """How a dataset of one of the classes that idxmap serves gets its samples."""

    server: Server
    layout: Layout
    parts: Any
    """Has `data`, the labels and the two transforms: mostly, the dataset itself."""
    check_files: Callable[[], None] | None = None
    assemblers: tuple[Assembler, ...] = ()
    """What makes the images, if no transform does: one for each view."""
    has_views: bool = False
    sends_data: bool = True
    """Whether a worker that is not forked gets `data` by pickling."""


SERVED: dict[object, Callable[[Any], Served]] = {}
"""By the `__getitem__` of each such class."""


def serving_function(cls: type) -> Any:
    """Return its key in SERVED, also for a subclass with its own `__getitem__`, or None."""
    for base in cls.__mro__:
        function = base.__dict__.get("__getitem__")
        if function in SERVED:
            return function
    return None

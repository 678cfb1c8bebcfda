"""How a stand-in makes its samples: by its plan where it has one, and else as torchvision does."""

import operator
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._cached_property import cached_property
from idxmap._known_file import RewriteWatch
from idxmap._torch.base import Base
from idxmap._torch.handover import Batch, GetItems, Sample
from idxmap._torch.plan import Plan, Planner, place_of
from idxmap._torch.usage import Usage, usage_of
from idxmap._types import Array

_SWITCHED_OFF = Plan.without_head("fuse=False")
_ODD_INDEX = Plan.without_head("an index is not a position")


def _as_int(index: Any) -> Any:
    """Return an int for NumPy's or torch's, and any other index as it is."""
    is_integer_tensor = type(index) is torch.Tensor and index.dtype is torch.int64
    if (is_integer_tensor and index.ndim == 0) or isinstance(index, np.integer):
        return operator.index(index)
    return index


class _TargetsView:
    """Keeps an array over the memory of `targets`, which is quicker to index than the tensor."""

    def __init__(self) -> None:
        self._last: tuple[object, Array | None] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return _TargetsView, ()

    def of(self, targets: torch.Tensor) -> Array | None:
        place, view = self._last
        if place != place_of(targets):
            view = targets.numpy() if targets.dtype is torch.int64 and targets.is_cpu else None
            self._last = place_of(targets), view
        return view


class Serving(Base):
    data: Any
    targets: Any
    _fuse: bool | None = None
    _watch: RewriteWatch | None = None

    @cached_property
    def _planner(self) -> Planner:
        return Planner()

    @cached_property
    def _targets_view(self) -> _TargetsView:
        return _TargetsView()

    @cached_property
    def _usage(self) -> Usage | None:
        return usage_of(self)

    def __len__(self) -> int:
        return len(self.data)

    def _target(self, index: int) -> Any:
        return int(self.targets[index])

    def _class_column(self, targets: Array) -> Array | None:
        """The int that `_target` gives for each sample, if it gives one."""
        return targets if targets.ndim == 1 else None

    def _plain_targets(self) -> Array | None:
        """Return what `_target` gives for each sample, if `targets` has that as it is."""
        stored = self.__dict__.get("targets")
        if type(stored) is not torch.Tensor:
            return None
        view = self._targets_view.of(stored)
        return None if view is None else self._class_column(view)

    def __getitem__(self, index: int) -> Sample:
        if self._watch:
            self._watch.check()
        if type(index) is not int:
            index = _as_int(index)
        data = self.data
        transform = self.transform
        plan = _SWITCHED_OFF
        if self._fuse is not False:  # Also with fuse=True, a single sample has torchvision's draws.
            plan = self._planner.plan(data, transform, for_one_sample=True)
        head = plan.head
        if head and type(index) is int and -head.count <= index < head.count:
            labels = self._plain_targets()
            target = self._target(index) if labels is None else labels.item(index)
            image = plan.sample(index % head.count)
        else:
            if head:
                plan = _ODD_INDEX
            image = Image.fromarray(data[index].numpy())
            target = self._target(index)
            if transform is not None:
                image = transform(image)
        if self.target_transform is not None:
            target = self.target_transform(target)
        if self._usage:
            plan.count(self._usage, 1, False, self.target_transform)
        return image, target

    def _batch_plan(self) -> Plan:
        cls = type(self)
        if self._fuse is False:
            return _SWITCHED_OFF
        if cls.__getitem__ is not _GET_ITEM or hasattr(cls, "data") or hasattr(cls, "transform"):
            return Plan.without_head(f"{cls.__name__} makes its samples itself")
        plan = self._planner.plan(self.data, self.transform)
        return plan.fused if self._fuse else plan

    def _check_fused(self, plan: Plan) -> None:
        if plan.tail:
            raise ValueError(
                f"fuse=True, but {plan.blame}. Change the transform, or leave out fuse."
            )

    def _targets_at(self, positions: Array) -> Array | list[Any]:
        labels = self._plain_targets()
        if labels is not None:
            return labels[positions]
        return [self._target(position) for position in positions.tolist()]

    @GetItems
    def __getitems__(self, positions: Array) -> Batch | list[Sample] | None:
        if self._watch:
            self._watch.check()
        plan = self._batch_plan()
        if self._fuse:
            self._check_fused(plan)
        target_transform = self.target_transform
        if not plan.makes_batches(target_transform):
            return None
        try:
            targets = self._targets_at(positions)
        except IndexError:
            return None
        made = plan.batch(positions, targets, target_transform)
        if self._usage and made is not None:
            plan.count(self._usage, len(positions), True, target_transform)
        return made

    def _describe_batches(self) -> str:
        plan = self._batch_plan()
        if plan.tail and self._fuse:
            return f"an error with fuse=True, since {plan.blame}"
        text = plan.describe(self.target_transform)
        if plan.tail and not plan.fused.tail:
            text += ". With fuse=True all steps are native, but results differ from torchvision's"
        return text


_GET_ITEM = Serving.__getitem__

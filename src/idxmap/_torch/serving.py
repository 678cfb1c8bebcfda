"""How a stand-in makes its samples: by its plan where it has one, and else as torchvision does."""

import operator
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._cached_property import cached_property
from idxmap._known_file import RewriteWatch
from idxmap._torch.base import Base, is_patched
from idxmap._torch.handover import Batch, GetItems, Sample
from idxmap._torch.plan import Plan, Planner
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


def _as_picture(pixels: Array) -> Image.Image:
    if not is_patched():
        return Image.fromarray(pixels)
    # An unedited program gets what torchvision gives: bytes of any type are read as grey levels.
    width = pixels.shape[1] if pixels.ndim > 1 else 1
    return Image.frombuffer("L", (width, len(pixels)), pixels.tobytes(), "raw", "L", 0, 1)


class Serving(Base):
    data: Any
    targets: Any
    _fuse: bool | None = None
    _watch: RewriteWatch | None = None

    @cached_property
    def _planner(self) -> Planner:
        return Planner()

    @cached_property
    def _usage(self) -> Usage | None:
        return usage_of(self)

    def __len__(self) -> int:
        return len(self.data)

    def _target_of_sample(self, index: int) -> Any:
        return int(self.targets[index])

    def _class_column(self, targets: Array) -> Array | None:
        """The int that `_target_of_sample` gives for each sample, if it gives one."""
        return targets if targets.ndim == 1 else None

    def __getitem__(self, index: int) -> Sample:
        if self._watch:
            self._watch.check_if_due()
        if type(index) is not int:
            index = _as_int(index)
        data = self.data
        transform = self.transform
        plan = _SWITCHED_OFF
        if self._fuse is not False:  # Also with fuse=True, a single sample has torchvision's draws.
            plan = self._planner.plan(data, transform, for_one_sample=True)
        head = plan.head
        if head and type(index) is int and -head.count <= index < head.count:
            target = self._target_of_sample(index)
            image = plan.sample(index % head.count)
        else:
            if head:
                plan = _ODD_INDEX
            image = _as_picture(data[index].numpy())
            target = self._target_of_sample(index)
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
        stored = vars(self).get("targets")
        if type(stored) is torch.Tensor and stored.dtype is torch.int64 and stored.is_cpu:
            labels = self._class_column(stored.numpy())
            if labels is not None:
                return labels[positions]
        return [self._target_of_sample(position) for position in positions.tolist()]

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

"""Keeps a dataset's plan for as long as its transform and the place of its images stay the same."""

from typing import Any

import numpy as np
import torch
from torch.overrides import has_torch_function_unary

from idxmap._dataset.samples import Channels, Samples
from idxmap._dataset.segment import Segment
from idxmap._native.checks import Checks
from idxmap._torch.serving import budget
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.plan import Plan
from idxmap._torch.serving.snapshot import Snapshot
from idxmap._torch.serving.tables import watch_place
from idxmap._torch.transforms.reading import leaves

ANY_TENSOR = torch.from_numpy(np.empty(0))

_NOT_PLAIN = Plan("data is not of its usual class, or a torch function mode is on")
_NOT_IMAGES = Plan("data is not uint8 images of the usual kind, in memory")
_NOT_WORTH_IT = Plan("datasets or transforms change too often for plans to pay")


def as_samples(images: Any, channels: Channels) -> Samples | None:
    """Return None unless the values are grey or RGB images of bytes, as `channels` says."""
    if isinstance(images, Samples):
        return images
    if isinstance(images, torch.Tensor):
        if images.dtype != torch.uint8 or not images.is_cpu:
            return None
        images = images.numpy()
    shape = images.shape
    is_rgb = len(shape) == 4 and shape[1 if channels == "first" else 3] == 3
    is_usual = is_rgb if channels else len(shape) == 3
    if not (is_usual and images.dtype == np.uint8 and images.size):
        return None
    return Samples.of(Segment(images, None), channels=channels)


class Planner:
    """A plan points into the images' memory, which `share_memory_` frees: ask for each use."""

    _snapshot: Snapshot | None = None
    _images: Any
    _is_in_place: Checks
    _plan = _NOT_WORTH_IT

    def plan(self, images: Any, transform: Any, layout: Layout, may_wait: bool) -> Plan:
        """With `may_wait`, a new plan is made only if the budget allows it."""
        if type(images) is not layout.data or has_torch_function_unary(ANY_TENSOR):
            return _NOT_PLAIN
        plan = self._plan
        snapshot = self._snapshot
        if (
            snapshot
            and images is self._images
            and self._is_in_place()
            and snapshot.is_of(transform)
        ):
            head = plan.head
            if not (head and head.mixes_tensors) or head.has_trial_precision():
                return plan
        if may_wait and not budget.has_credit():
            return _NOT_WORTH_IT
        budget.spend(budget.BINDING)
        self._snapshot = None  # Until all else is new, for another thread or after Ctrl-C.
        snapshot = Snapshot(transform)
        samples = as_samples(images, layout.channels)
        plan = _NOT_IMAGES if samples is None else Plan.make(samples, leaves(transform))
        self._images = images
        self._is_in_place = watch_place(images)
        self._plan = plan
        self._snapshot = snapshot
        return plan

    def watcher(self, dataset: Any) -> Checks:
        """Return a quicker way to ask whether the present plan is still the dataset's."""
        assert self._snapshot
        transform = dataset.transform
        checks = watch_place(self._images)
        checks.same(self._images, getattr, dataset, "data")
        checks.same(transform, getattr, dataset, "transform")
        self._snapshot.add_to(checks, transform)
        checks.same(False, has_torch_function_unary, ANY_TENSOR)
        head = self._plan.head
        if head and head.mixes_tensors:
            checks.same(True, head.has_trial_precision)
        return checks

"""A plan makes a transform's results with a native head and a Python tail.

The head is as long as it can be with torchvision's bits and draws. A step that cannot join it
raises NotNative, whose text becomes the plan's `reason`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch.overrides import has_torch_function_unary

from idxmap._core.types import Array
from idxmap._dataset.samples import Channels, Samples
from idxmap._dataset.segment import Segment
from idxmap._torch.serving.handover import Batch, Sample, each_target
from idxmap._torch.serving.head import Head
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.snapshot import Snapshot
from idxmap._torch.serving.tail import tail_of
from idxmap._torch.serving.usage import Usage, Way
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.reading import NotNative, kind_of, leaves, name_of

Transform = Callable[[Any], Any] | None

# Planning takes as long as dozens of samples, and a program may edit its transform for each one.
_SAMPLES_BETWEEN_SNAPSHOTS = 64
_ANY_TENSOR = torch.from_numpy(np.empty(0))


def _longest_head(samples: Samples, steps: list[Any]) -> tuple[Head | None, str]:
    """Return the head, and why the step after it is not in it."""
    known = list(takewhile(kind_of, steps))
    reason = ""
    if len(known) < len(steps):
        reason = f"{name_of(steps[len(known)])} is not a known step"
    for length in range(len(known), -1, -1):
        last = name_of(known[length - 1]) if length else "making an image"
        try:
            return Head(samples, known[:length]), reason
        except NotNative as refusal:
            reason = f"{last} {refusal}"
        except Exception as error:  # In the tail, the program gets it as torchvision raises it.
            reason = f"{last} fails ({error})"
    return None, reason


class Plan:
    """Without a head, the dataset makes its samples as torchvision does, and `reason` says why."""

    def __init__(self, head: Head | None, rest: list[Any], reason: str) -> None:
        self.head = head
        self.tail = tail_of(rest)
        self.reason = reason

    @classmethod
    def make(cls, samples: Samples, steps: list[Any]) -> Plan:
        head, reason = _longest_head(samples, steps)
        if head is None:
            return cls.without_head(reason)
        return cls(head, steps[len(head.transforms) :], reason)

    @classmethod
    def without_head(cls, reason: str) -> Plan:
        return cls(None, [], reason)

    def sample(self, position: int) -> Any:
        """Return the transformed image at a position that exists."""
        head = self.head
        assert head
        planes = head.single(position)
        if not self.tail:
            return head.form.sample(planes)
        (image,) = head.form.samples(planes[None])
        for step in self.tail:
            image = step(image)
        return image

    def makes_batches(self, target_transform: Transform) -> bool:
        """Not if the program's code may draw between the draws of one image and the next's."""
        if self.head is None:
            return False
        return not (self.head.takes_torchs_draws and (self.tail or target_transform is not None))

    def batch(
        self, positions: Array, targets: Array | Iterable[Any], target_transform: Transform
    ) -> Batch | list[Sample] | None:
        """Return the samples, as one Batch if it can. None leaves them to be made singly."""
        head = self.head
        if head is None or not self.makes_batches(target_transform):
            return None
        try:
            images = head.batch(positions)
        except IndexError:
            return None
        if not self.tail and isinstance(head.form, TensorForm):
            return Batch(images, head.form, targets, target_transform)
        samples = []
        for image, target in zip(head.form.samples(images), each_target(targets), strict=True):
            for step in self.tail:
                image = step(image)
            if target_transform is not None:
                target = target_transform(target)
            samples.append((image, target))
        return samples

    def _way(self, in_batch: bool) -> Way:
        if self.head is None or (self.tail and not self.head.transforms):
            return "torchvision"
        return "batch" if in_batch else "single"

    def _full_reason(self, target_transform: Transform) -> str:
        if self.reason or self.makes_batches(target_transform):
            return self.reason
        return "target_transform may draw between the random steps"

    def count(
        self, usage: Usage | None, samples: int, in_batch: bool, target_transform: Transform
    ) -> None:
        if usage:
            usage.count(self._way(in_batch), samples, self._full_reason(target_transform))

    def describe(self, target_transform: Transform) -> str:
        """Say how a DataLoader that asks this dataset for batches gets them."""
        way = self._way(self.makes_batches(target_transform))
        reason = self._full_reason(target_transform)
        if self.head is None or way == "torchvision":
            return f"image by image, since {reason}"
        if not reason:
            return "native, unless a wrapper asks for single samples"
        text = "partly native" if way == "batch" else "image by image, native"
        if self.tail:
            text += f" up to {name_of(self.head.transforms[-1])}"
        return f"{text}, since {reason}"


_NOT_PLAIN = Plan.without_head("data is not of its usual class, or a torch function mode is on")
_NOT_IMAGES = Plan.without_head("data is not uint8 images of the usual kind, in memory")
_EDITED = Plan.without_head("the transform or the data had just been edited")


def _plan_for(images: Any, channels: Channels, transform: Transform) -> Plan:
    if isinstance(images, torch.Tensor):
        if images.dtype != torch.uint8 or not images.is_cpu:
            return _NOT_IMAGES
        images = images.numpy()
    if isinstance(images, np.ndarray):
        shape = images.shape
        is_rgb = len(shape) == 4 and shape[1 if channels == "first" else 3] == 3
        is_usual = is_rgb if channels else len(shape) == 3
        if not (is_usual and images.dtype == np.uint8 and images.size):
            return _NOT_IMAGES
        images = Samples.of(Segment(images, None), channels=channels)
    return Plan.make(images, leaves(transform))


class _Settings:
    """A transform and its images as they were at one time, and their plan once it is needed."""

    def __init__(self, transform: Transform, place: object, images: object) -> None:
        self._images = images  # So that no others get their address.
        self._transform = transform
        self._place = place
        self._snapshot = Snapshot(transform)
        self.plan: Plan | None = None

    def is_unchanged(self, transform: Transform, place: object) -> bool:
        is_same = transform is self._transform and place == self._place
        return is_same and self._snapshot.is_unchanged()


class Planner:
    """Keeps a plan for as long as neither the transform nor the images' place in memory changes.

    After a change, single samples get a new plan only once the settings have stopped changing.
    """

    def __init__(self) -> None:
        self._last: _Settings | None = None
        self._misses = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, ()

    def plan(self, dataset: Any, layout: Layout, for_one_sample: bool = False) -> Plan:
        images: Any = dataset.data
        transform = dataset.transform
        kind: Any = layout.data
        if type(images) is not kind or has_torch_function_unary(_ANY_TENSOR):
            return _NOT_PLAIN
        place = None  # Samples never change.
        if kind is torch.Tensor:
            place = images.data_ptr(), images.shape, images.stride(), images.dtype
        elif kind is np.ndarray:
            place = id(images), images.shape, images.strides, images.dtype
        last = self._last
        if last is None or not last.is_unchanged(transform, place):
            if last and for_one_sample:
                self._misses += 1
                if self._misses % _SAMPLES_BETWEEN_SNAPSHOTS == 0:
                    self._last = _Settings(transform, place, images)
                return _EDITED
            last = self._last = _Settings(transform, place, images)
        self._misses = 0
        if last.plan is None:
            last.plan = _plan_for(images, layout.channels, transform)
        head = last.plan.head
        if head and head.mixes_tensors and not head.has_trial_precision():
            last.plan = _plan_for(images, layout.channels, transform)
        return last.plan

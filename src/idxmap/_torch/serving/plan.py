"""A plan makes a transform's results with a native head and a Python tail.

The head is as long as it can be with torchvision's bits and draws. A step that cannot join it
raises NotNative, whose text becomes the plan's `reason`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS
from idxmap._dataset.samples import Samples
from idxmap._torch.serving import budget
from idxmap._torch.serving.handover import Batch, Sample, each_target
from idxmap._torch.serving.head import Head, planes_shape
from idxmap._torch.serving.tail import tail_of
from idxmap._torch.serving.tried import longest_head
from idxmap._torch.serving.usage import Usage, Way
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.reading import name_of

Transform = Callable[[Any], Any] | None


class Plan:
    """Without a head, the dataset makes its samples as torchvision does, and `reason` says why."""

    assembler: Assembler
    size: int

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.head: Head | None = None
        self.steps: list[Any] = []
        """Those in the head."""
        self.tail: list[Callable[[Any], Any]] = []

    @classmethod
    def make(cls, samples: Samples, steps: list[Any]) -> Plan:
        head, length, reason = longest_head(steps, planes_shape(samples))
        plan = cls(reason)
        if head:
            plan.head = head
            plan.steps = steps[:length]
            plan.tail = tail_of(steps[length:])
            plan.size = len(samples)
            plan.assembler = head.assembler_for(samples)
        return plan

    def sample(self, position: int) -> Any:
        """Return the transformed image at a position that exists."""
        head = self.head
        assert head
        planes = self.assembler.image(position, head.draws(1) if head.choosers else NO_DRAWS)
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
        return not (self.head.choosers and (self.tail or target_transform is not None))

    def batch(
        self, positions: Array, targets: Array | Iterable[Any], target_transform: Transform
    ) -> Batch | list[Sample] | None:
        """Return the samples, as one Batch if it can. None leaves them to be made singly."""
        head = self.head
        assert head
        if head.choosers and positions.view(np.uint64).max() >= self.size:
            return None  # Draws cannot be given back.
        try:
            images = self.assembler.images(positions, head.draws(len(positions)))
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
        if self.head is None or (self.tail and not self.steps):
            return "torchvision"
        return "batch" if in_batch else "single"

    def _full_reason(self, target_transform: Transform) -> str:
        if self.reason or self.makes_batches(target_transform):
            return self.reason
        return "target_transform may draw between the random steps"

    def count(
        self, usage: Usage | None, samples: int, in_batch: bool, target_transform: Transform
    ) -> None:
        budget.earn(samples, len(self.steps))
        if usage:
            usage.count(self._way(in_batch), samples, self._full_reason(target_transform))

    def describe(self, target_transform: Transform) -> str:
        """Say how a DataLoader that asks this dataset for batches gets them."""
        way = self._way(self.makes_batches(target_transform))
        reason = self._full_reason(target_transform)
        if way == "torchvision":
            return f"image by image, since {reason}"
        if not reason:
            return "native, unless a wrapper asks for single samples"
        text = "partly native" if way == "batch" else "image by image, native"
        if self.tail:
            text += f" up to {name_of(self.steps[-1])}"
        return f"{text}, since {reason}"

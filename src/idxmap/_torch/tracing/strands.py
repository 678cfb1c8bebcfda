"""The steps that lead from a dataset's images to a picture, and their turns to draw."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from idxmap._dataset.batch.assembler import Assembler
from idxmap._native.operation import Operation
from idxmap._torch.serving.batcher import Images
from idxmap._torch.serving.head import Head, planes_shape
from idxmap._torch.serving.pixels import Pixels
from idxmap._torch.serving.plan import Plan
from idxmap._torch.serving.planner import ANY_TENSOR
from idxmap._torch.serving.tried import longest_head
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.reading import NotNative

if TYPE_CHECKING:
    from idxmap._torch.tracing.trace import Trace

_MAX_TURNS = 2000
_PLAIN_TENSORS = TensorForm([ANY_TENSOR])


class Ended(NotNative):
    """Its text is a whole sentence. Others lack the function that did it."""


@dataclass(eq=False)
class Turn:
    """One call of a step. All strands that have passed through it share its draws."""

    step: Any
    members: int | None
    choosers: tuple[Operation, ...] | None = None
    choices: range = range(0)
    """Its columns among the choices for a sample."""


@dataclass(eq=False)
class Strand:
    trace: Trace
    pixels: Pixels
    rows: int
    members: int | None
    turns: tuple[Turn, ...] = ()
    plan: Plan | None = None
    """The dataset's own, if it has just these steps."""
    _head: Head | None = field(default=None, init=False)

    def after(self, *steps: Any) -> Strand:
        trace = self.trace
        turns = [Turn(step, self.members) for step in steps]
        trace.turns += turns
        if len(trace.turns) > _MAX_TURNS:
            raise NotNative("has too many steps")
        longer = Strand(trace, self.pixels, self.rows, self.members, (*self.turns, *turns))
        trace.loose_ends.pop(self, None)
        trace.loose_ends[longer] = None
        return longer

    def head(self) -> Head:
        if self.plan and self.plan.head:
            return self.plan.head
        if self._head is None:
            steps = [turn.step for turn in self.turns]
            shape = planes_shape(self.pixels.samples)
            self._head, _, reason = longest_head(steps, shape, is_for_stacking=True)
            if reason or self._head is None:
                raise Ended(reason)
            if self._head.mixes_tensors:
                self.trace.reads.hold(self._head.has_trial_precision)
        return self._head

    def form(self) -> TensorForm:
        form = self.head().form
        if not isinstance(form, TensorForm):
            raise Ended("a picture is not a tensor")
        return form

    def tensor_kind(self) -> tuple[tuple[int, ...], torch.dtype]:
        return self.form().shape, self.head().dtype

    def note_choosers(self) -> None:
        for turn, choosers in zip(self.turns, self.head().choosers_by_step, strict=True):
            if turn.choosers is None:
                turn.choosers = choosers
            if [each.choice_count for each in turn.choosers] != [
                each.choice_count for each in choosers
            ]:
                raise Ended("two pictures read the draws of one step differently")

    def images(self, all_choices: int) -> Images:
        head = self.head()
        images = Images(self.pixels, self.rows, self.members, head.spec)
        if self.plan:
            images.assembler = self.plan.assembler
        if head.needs_finish:
            images.finish = head.finish
        choices = [column for turn in self.turns for column in turn.choices]
        if self.members is not None or len(choices) != all_choices:
            images.choices = choices
        return images


@dataclass(eq=False)
class FinishedStrand:
    """The images of a `TorchDataset` without a transform, which its own assembler makes."""

    pixels: Pixels
    rows: int
    members: int | None
    assembler: Assembler
    view: int

    def after(self, step: Any) -> Any:
        raise NotNative("changes the tensor of a TorchDataset that has no transform")

    def form(self) -> TensorForm:
        return _PLAIN_TENSORS

    def tensor_kind(self) -> tuple[tuple[int, ...], torch.dtype]:
        return self.assembler.item_shape, torch.float32

    def images(self, all_choices: int) -> Images:
        place = self.pixels, self.rows, self.members
        return Images(*place, self.assembler.spec, self.assembler, choices=[], view=self.view)


AnyStrand = Strand | FinishedStrand

"""Makes what a DataLoader would collate from a dataset, by the plan that tracing it gave.

A *column* is an array with a value for each sample of a batch: positions, rows, labels. Column 0
has the positions, and each other one is computed from earlier ones. A column of one part of a
`ConcatDataset` covers only that part's samples, its *members*, and is None if there are none.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._native.operation import Operation
from idxmap._torch.serving import budget
from idxmap._torch.serving.copies import WorkerCopies
from idxmap._torch.serving.handover import draws_from_torch
from idxmap._torch.serving.nest import Nest, from_the_front
from idxmap._torch.serving.pixels import Pixels
from idxmap._torch.serving.tables import Table
from idxmap._torch.transforms.draws import choices_for
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.reading import NotNative

_POSITIONS_AT_ONCE = 8192  # A column may have a long row for each.

Columns = list[Any]
Output = Callable[[Columns, Draws], Any]


class Formula(NamedTuple):
    """A column is the function of the one numbered `first`, and of any others."""

    function: Callable[..., Any]
    first: int
    others: tuple[int, ...]


@dataclass(eq=False)
class Images:
    """Those of some rows, after some steps."""

    pixels: Pixels
    rows: int
    members: int | None
    spec: BatchSpec
    assembler: Assembler | None = None
    finish: Callable[[Array], Array] | None = None
    choices: list[int] | None = None
    """Its columns among the choices for the whole sample, unless it has them all."""
    view: int = 0

    def make(self, columns: Columns, draws: Draws) -> Array:
        if draws.choices is None:
            draws = draws.for_view(self.view) if self.view else draws
        elif self.choices is not None:
            own = draws.choices if self.members is None else draws.choices[columns[self.members]]
            draws = Draws(choices=own.take(self.choices, axis=1))
        assert self.assembler
        rows = columns[self.rows]
        try:
            images = self.assembler.images(rows, draws)
        except IndexError:
            images = self.assembler.images(from_the_front(rows, self.pixels.size), draws)
        return self.finish(images) if self.finish else images


def images_output(parts: list[Images], form: TensorForm) -> Output:
    """The parts' members make up the batch."""
    if len(parts) == 1:
        make = parts[0].make
        stacked = form.stacker()
        return lambda columns, draws: stacked(make(columns, draws))

    def join(columns: Columns, draws: Draws) -> torch.Tensor:
        whole = None
        for part in parts:
            if columns[part.rows] is None:
                continue
            images = part.make(columns, draws)
            if len(images) == len(columns[0]):
                return form.stacked(images)
            if whole is None:
                whole = np.empty((len(columns[0]), *images.shape[1:]), images.dtype)
            assert part.members is not None
            whole[columns[part.members]] = images
        assert whole is not None
        return form.stacked(whole)

    return join


def column_output(number: int, is_spare: bool) -> Output:
    """`is_spare` says that nothing else uses the column's memory."""
    from_numpy = torch.from_numpy
    if is_spare:
        return lambda columns, draws: from_numpy(columns[number])
    return lambda columns, draws: from_numpy(columns[number].copy())


@dataclass(eq=False)
class Batcher:
    """It reads the program's indices, labels and pixels where they are, so that each edit shows."""

    is_unedited: Callable[[], bool]
    """Whether all else that the plan rests on is as it was."""
    output: Output
    formulas: list[Formula]
    visits: list[tuple[Pixels, int]]
    """The images that a sample reads, each with the column of their rows."""
    images: list[Images]
    tables: list[Table]
    constants: Callable[[], Iterable[Any]]
    """Gives the arrays and tensors whose values went into the steps."""
    nests: list[Nest]
    choosers: tuple[Operation, ...]
    """All that draws for a sample, in the order of the program's calls."""
    members_of_choosers: list[int | None]
    takes_a_key: bool
    """For the steps of `idxmap.augment`, which make all draws of a batch from one."""
    step_count: int
    has_own_code: bool
    is_portable: bool
    """Whether it would do the same in a process that imports the program anew."""
    remark: str = field(default="", init=False)

    def __post_init__(self) -> None:
        self.is_random = bool(self.choosers) or self.takes_a_key
        # The kernel refuses a wrong row, but only if it gets to see it, and after the draws.
        self._checks_rows = self.is_random or len(self.visits) != 1 or len(self.images) != 1
        self._has_parts = any(members is not None for members in self.members_of_choosers)
        self._usages = [(pixels.usage, rows) for pixels, rows in self.visits if pixels.usage]
        for nest in self.nests:
            nest.is_strict = self.has_own_code

    @property
    def nanoseconds(self) -> float:
        """Roughly how long the images of one sample take on one thread."""
        by_members: dict[int | None, float] = {}
        for images in self.images:
            assert images.assembler
            before = by_members.get(images.members, 0)
            by_members[images.members] = before + images.assembler.nanoseconds
        return by_members.pop(None, 0) + max(by_members.values(), default=0)

    def bind(self) -> None:
        for images in self.images:
            images.assembler = images.assembler or Assembler(images.pixels.samples, images.spec)

    def _columns(self, positions: Array) -> Columns:
        columns: Columns = [positions]
        for function, first, others in self.formulas:
            given = columns[first]
            if given is None:
                columns.append(None)
            elif others:
                columns.append(function(given, *[columns[other] for other in others]))
            else:
                columns.append(function(given))
        return columns

    def _check_rows(self, rows: Array, pixels: Pixels) -> Array:
        checked = from_the_front(rows, pixels.size)
        if self.takes_a_key and checked is not rows:  # Each sample would have a key of its own.
            raise NotNative("an index counts from the end")
        return checked

    def prepare(
        self, positions: Array, generator: torch.Generator | None = None
    ) -> tuple[Columns, Draws]:
        """Return the arguments of `output`, which any thread can then call.

        The draws are from the global generator by default. An error comes before the first.
        """
        if not self.is_unedited():
            raise NotNative("was edited")
        columns = self._columns(positions)
        for pixels, number in self.visits:
            rows = columns[number]
            if rows is None:
                continue
            if pixels.is_current and not pixels.is_current():
                raise NotNative("was edited")
            if pixels.check_files:
                pixels.check_files()
            if self._checks_rows:
                self._check_rows(rows, pixels)
        if not self.is_random:
            return columns, NO_DRAWS
        if self.takes_a_key:
            return columns, draws_from_torch(generator)
        taken = self._takers(columns) if self._has_parts else None
        return columns, Draws(choices=choices_for(self.choosers, len(positions), generator, taken))

    def _takers(self, columns: Columns) -> Array:
        taken = np.zeros((len(columns[0]), len(self.choosers)), bool)
        for chooser, members in enumerate(self.members_of_choosers):
            if members is None:
                taken[:, chooser] = True
            elif columns[members] is not None:
                taken[columns[members], chooser] = True
        return taken

    def count(self, columns: Columns) -> None:
        """Note that a batch was handed to the program."""
        budget.earn(len(columns[0]), self.step_count)
        for usage, number in self._usages:
            if columns[number] is not None:
                usage.count("batch", len(columns[number]), self.remark)

    def become_copy(self, copies: WorkerCopies, positions: Array, are_all: bool) -> None:
        """From now on, be the dataset that workers would hold if they started now.

        Nothing could then stand in for a batch that fails, so all `positions` are looked up.
        `are_all` says that no batch will have others.
        """
        if not (copies.are_forked or self.is_portable):
            raise NotNative("they import the program anew, and its own code may then differ")
        if any(copies.shared(values) is not None for values in self.constants()):
            raise NotNative("they would share a tensor that is a setting of a step")
        for nest in self.nests:
            nest.become_copy(copies)
        can_rows_change = copies.has_shared
        for table in self.tables:
            table.become_copy(copies)
        if self.has_own_code:  # It may take rows from any table.
            can_rows_change = copies.has_shared
        for pixels, is_reached in self._reach(positions).items():
            pixels.become_copy(copies, is_reached if are_all and not can_rows_change else None)
        for images in self.images:
            images.assembler = None
        self.bind()
        self.is_unedited = lambda: True
        self.remark = "no workers were started"

    def _reach(self, positions: Array) -> dict[Pixels, Array]:
        """Mark the images that the samples at some positions read."""
        reached = {pixels: np.zeros(pixels.size, bool) for pixels, _ in self.visits}
        for start in range(0, len(positions), _POSITIONS_AT_ONCE):
            columns = self._columns(positions[start : start + _POSITIONS_AT_ONCE])
            for pixels, number in self.visits:
                if columns[number] is not None:
                    reached[pixels][self._check_rows(columns[number], pixels)] = True
        return reached

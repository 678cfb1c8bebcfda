"""Turns known transforms into a chain of native steps.

The transforms that map each value by itself are run on all 256 bytes, which gives a table with
their bits, whatever the release of torchvision. It is looked up as late as can be, since bytes are
the quickest to move. Changes of shape are run on the numbers of the places, and so are joined.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, DType, Shape
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._native.operation import Operation
from idxmap._native.rearrange import Interleave, Lookup, Pick
from idxmap._torch.transforms.branches import Branches
from idxmap._torch.transforms.draws import choosers_among
from idxmap._torch.transforms.forms import as_array, as_pillow
from idxmap._torch.transforms.own import OwnStep
from idxmap._torch.transforms.reading import Kind, NotNative, kind_of, row_of, steps_for
from idxmap._torch.transforms.step import BYTE, FLOAT, ExactStep, Fill, Given, operations_of
from idxmap._torch.transforms.trial import assembler_for

_BYTES = np.arange(256, dtype=np.uint8).reshape(16, 16)


def _byte_planes(channels: int) -> Array:
    return np.stack([_BYTES] * channels)


def all_bytes(channels: int) -> Any:
    """Return a Pillow image that has every byte, in order, in each channel."""
    return as_pillow(_byte_planes(channels))


def map_values(image: Any, transforms: list[Any]) -> Any:
    """Return an image after those of the transforms that map each value by itself."""
    for transform in transforms:
        if kind_of(transform) is Kind.VALUES:
            image = transform(image)
    return image


def _bits(values: Array) -> Array:
    """Return what is equal only where the bits are, which tells 0 from -0."""
    return values.view(f"u{values.itemsize}")


def _as_planes(shape: tuple[int, ...]) -> Shape:
    """Return three sides for the values of a tensor of any shape."""
    *others, height, width = 1, 1, *shape
    return math.prod(others), height, width


class Chain:
    """The steps for some known transforms, on uint8 images of `shape`. Raises NotNative.

    Its `spec` gives the values of the result in C order, but maybe in another shape, and before
    the steps of `on_batch`.
    """

    def __init__(self, transforms: list[Any], shape: Shape) -> None:
        self.choosers: list[tuple[Operation, ...]] = []
        """For each transform, its operations that take torch's words."""
        self.on_batch: list[OwnStep] = []
        """What torch must still do to the values of a whole batch."""
        self.mixes_tensors = False
        self._branches = Branches(transforms, shape)
        self._steps: list[ExactStep] = []
        self._shape = shape
        self._dtype: DType = BYTE  # Of what the steps give. Only bytes can have a table.
        # What is put off, in this order: the table, moves whose fill it lacks, and a new order.
        self._table = all_bytes(shape[0])
        self._late_moves: list[ExactStep] = []
        self._places: torch.Tensor | None = None
        self._mean_and_std: tuple[Any, ...] = None, None
        for transform in transforms:
            self._add(transform)
        if self._places is not None and not self._keeps_order(self._places):
            self._rearrange()
        self._spec = self._as_arithmetic() or self._as_steps()
        self._branches.check(self._spec, self.on_batch)
        self.examples = self._branches.images
        """A real result for each branch."""

    def spec(self) -> BatchSpec:
        return self._spec

    def _as_steps(self) -> BatchSpec:
        self._end_table()
        return BatchSpec(dtype="native", augment=tuple(self._steps), channels_first=True)

    def _as_arithmetic(self) -> BatchSpec | None:
        """Return a spec that computes the table's very bits, which is faster than a look-up."""
        table = as_array(self._table)
        if self._dtype != BYTE or self._late_moves or table.dtype != FLOAT:
            return None
        mean, std = self._mean_and_std
        spec = BatchSpec(scale=True, mean=mean, std=std, channels_first=True)
        try:
            computed = assembler_for(_byte_planes(len(table))[None], spec).image(0)
        except ValueError:  # Such as a negative std.
            return None
        if computed.tobytes() != table.tobytes():
            return None
        return replace(spec, augment=tuple(self._steps))

    def _add(self, transform: Any) -> None:
        kind = kind_of(transform)
        choosers: tuple[Operation, ...] = ()
        if type(transform) is OwnStep:
            self._add_own(transform)
        elif self.on_batch:
            raise NotNative(f"follows {self.on_batch[-1].name}, which follows mixed pixels")
        elif kind is Kind.VALUES:
            self._make_planes()
            self._add_values(transform)
        else:
            self._make_planes()
            try:
                choosers = self._add_spatial(transform)
            except NotNative as reason:
                raise NotNative(f"is not native with {reason}") from None
        self.choosers.append(choosers)
        self._branches.follow(transform, choosers)

    def _append(self, steps: list[ExactStep]) -> tuple[Operation, ...]:
        operations = operations_of(steps, self._shape, self._dtype)
        self._steps += steps
        self._shape = operations[-1].shape
        self._dtype = operations[-1].dtype
        return choosers_among(operations)

    def _given(self, shape: Shape) -> Given:
        is_tensor = isinstance(self._table, torch.Tensor)
        return Given(shape, as_array(self._table).dtype, is_tensor, self._branches.images)

    # Changes of values

    def _add_own(self, step: OwnStep) -> None:
        if not isinstance(self._table, torch.Tensor):
            step(self._table)  # Most raise here, with the program's own error.
            raise NotNative("is given no tensor")
        if step.kind is Kind.SHAPE:
            self._places = step(self._numbered() if self._places is None else self._places)
        elif self._dtype == BYTE:
            self._map_table(step)
        else:
            self.on_batch.append(step)

    def _add_values(self, transform: Any) -> None:
        before = as_array(self._table).copy()
        self._map_table(transform)
        after = as_array(self._table)
        row = row_of(transform)
        if row and row.on_tensor:
            steps = row.on_tensor(transform, self._given(self._shape))
            self._mean_and_std = steps[0].arguments
            if self._dtype != BYTE:
                self._append(steps)
        elif self._dtype != BYTE and (after.dtype != before.dtype or (after != before).any()):
            raise NotNative("changes the type of a tensor whose pixels were mixed")

    def _map_table(self, transform: Any) -> None:
        map_fill = partial(self._mapped_fill, transform)
        self._late_moves = [step.with_fills(map_fill) for step in self._late_moves]
        channels = len(as_array(self._table))
        self._table = transform(self._table)
        values = as_array(self._table)
        if len(values) != channels:
            raise NotNative("changes the number of channels")
        if values.dtype.kind not in "biuf":
            raise NotNative(f"gives {values.dtype}")

    def _mapped_fill(self, transform: Any, fill: Fill) -> Fill:
        values = torch.from_numpy(np.array(fill, as_array(self._table).dtype))
        pixel = values.view(self._table.dtype).view(-1, 1, 1).as_subclass(type(self._table))
        return tuple(as_array(transform(pixel)).ravel().tolist())

    def _stored_fill(self, fill: Fill) -> Fill:
        """Round a fill to the tensor's type, and give it as the kernels carry that."""
        values = torch.from_numpy(np.array(fill, float)).to(self._table.dtype)
        return tuple(as_array(values).tolist())

    def _bytes_for_fill(self, fill: Fill) -> Fill:
        """Return the bytes that the table turns into a fill. Raises LookupError."""
        table = as_array(self._table).reshape(-1, 256)
        is_fill = _bits(table) == _bits(np.array(fill, table.dtype))[:, None]
        if not is_fill.any(axis=1).all():
            raise LookupError
        return tuple(is_fill.argmax(axis=1).tolist())

    def _end_table(self) -> None:
        """Look the values up now. If they are bytes again, a new table starts."""
        if self._dtype != BYTE:
            return
        values = as_array(self._table)
        changes_values = values.dtype != BYTE or (values != _BYTES).any()
        if changes_values:
            self._append([ExactStep(Lookup, (values.tobytes(), values.dtype))])
        if self._late_moves:
            self._append(self._late_moves)
            self._late_moves = []
        if changes_values and self._dtype == BYTE:
            self._start_table()

    def _start_table(self) -> None:
        """Give the table the channels that the image has now, and keep its class and type."""
        channels = self._shape[0]
        if not isinstance(self._table, torch.Tensor):
            self._table = all_bytes(channels)
            return
        values = torch.from_numpy(_byte_planes(channels)).to(self._table.dtype)
        self._table = values.as_subclass(type(self._table))

    # Changes of shape

    def _numbered(self) -> torch.Tensor:
        """Return the place of each value, in the shape that the tensor really has by now."""
        image = self._branches.images[0]
        return torch.from_numpy(np.arange(image.numel()).reshape(image.shape))

    def _late_shape(self) -> Shape:
        if not self._late_moves:
            return self._shape
        return operations_of(self._late_moves, self._shape, as_array(self._table).dtype)[-1].shape

    def _keeps_order(self, places: torch.Tensor) -> bool:
        return np.array_equal(places.numpy().ravel(), np.arange(math.prod(self._late_shape())))

    def _make_planes(self) -> None:
        """Make the changes of shape so far, for a step that goes by channels, rows and columns."""
        if self._places is None:
            return
        if math.prod(self._places.shape[:-3]) != 1:
            raise NotNative("is given several images")
        self._rearrange()

    def _rearrange(self) -> None:
        assert self._places is not None
        shape = _as_planes(self._places.shape)
        if not math.prod(shape):
            raise NotNative("leaves no values")
        places = self._places.numpy().reshape(shape[0], -1)
        self._places = None
        rows = self._table_rows(places)
        if rows is None:
            self._end_table()
        numbers = np.arange(math.prod(self._shape)).reshape(self._shape[0], -1)
        if np.array_equal(places.ravel(), numbers.T.ravel()):
            self._append([ExactStep(Interleave)])
            places = numbers
        self._append([ExactStep(Pick, (shape, places.astype(np.uint32).tobytes()))])
        if rows is None:
            self._start_table()
        else:
            self._table = self._table[rows]

    def _table_rows(self, places: Array) -> list[int] | None:
        """Return the row of the table for each new plane, if one serves for all its values."""
        if self._dtype != BYTE or self._late_moves:
            return None
        tables = [values.tobytes() for values in as_array(self._table)]
        first_alike = np.array([tables.index(table) for table in tables])
        rows = first_alike[places // math.prod(self._shape[1:])]
        return rows[:, 0].tolist() if (rows == rows[:, :1]).all() else None

    # Steps that go by rows and columns

    def _add_spatial(self, transform: Any) -> tuple[Operation, ...]:
        if isinstance(self._table, torch.Tensor):
            if kind_of(transform) is Kind.MOVES:
                return self._add_move(transform)
            if self._table.dtype not in (torch.uint8, torch.float32):
                raise NotNative(f"a tensor of {self._table.dtype}")
            self._end_table()
            self.mixes_tensors = True
        choosers = self._append(steps_for(transform, self._given(self._shape)))
        self._start_table()
        return choosers

    def _add_move(self, transform: Any) -> tuple[Operation, ...]:
        given = self._given(self._late_shape())
        steps = [step.with_fills(self._stored_fill) for step in steps_for(transform, given)]
        if self._dtype != BYTE:
            return self._append(steps)
        if not self._late_moves:
            with suppress(LookupError):
                return self._append([step.with_fills(self._bytes_for_fill) for step in steps])
        self._late_moves += steps
        return choosers_among(operations_of(steps, given.shape, given.dtype))

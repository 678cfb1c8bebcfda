"""What a known transform is read as: its row in the table, and the native steps that it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._core.types import DType, Shape
from idxmap._dataset.batch.steps import Step
from idxmap._native.exact import Sometimes
from idxmap._native.floats import RoundToBytes
from idxmap._native.operation import Operation
from idxmap._native.rearrange import Lookup
from idxmap._torch.transforms.own import Kind

BYTE = np.dtype(np.uint8)
FLOAT = np.dtype(np.float32)
Fill = tuple[float, ...]


class NotNative(Exception):
    """Says why some work must be left to torchvision, torch or the program."""


@dataclass(frozen=True)
class ExactStep(Step):
    """A native operation, with its arguments after the shape and the type."""

    kind: Callable[..., Operation]
    arguments: tuple[Any, ...] = ()
    fill: Fill | None = None
    """For a step that moves pixels, what it writes into each channel. It is the last argument."""
    inner: tuple[ExactStep, ...] | None = None
    """The steps that it runs. Their operations are the last argument."""

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        arguments = list(self.arguments)
        if self.fill is not None:
            arguments.append(np.array(self.fill).astype(dtype).tobytes())
        if self.inner is not None:
            arguments.append(operations_of(self.inner, shape, dtype))
        return self.kind(shape, dtype, *arguments)

    def with_fills(self, change: Callable[[Fill], Fill]) -> ExactStep:
        if self.inner is not None:
            return replace(self, inner=tuple(step.with_fills(change) for step in self.inner))
        return self if self.fill is None else replace(self, fill=change(self.fill))


class Given(NamedTuple):
    """The images that a transform gets. A Pillow image has the mode L or RGB."""

    shape: Shape
    """The channels, the height and the width."""
    dtype: DType
    is_tensor: bool
    examples: list[Any]
    """Real ones, which show how they lie in memory. It is empty where that is not known."""


Reader = Callable[[Any, Given], list[ExactStep]]


class Row(NamedTuple):
    """How one of torchvision's classes is read. A reader's NotNative names what it cannot do."""

    kind: Kind
    on_pillow: Reader | None = None
    on_tensor: Reader | None = None
    """A transform that mixes pixels is given only uint8 and float32."""


def operations_of(steps: Iterable[ExactStep], shape: Shape, dtype: DType) -> tuple[Operation, ...]:
    """Make each step's operation for what the one before gives, or raise NotNative."""
    operations = []
    for step in steps:
        try:
            operation = step._operation(shape, dtype)
        except ValueError as error:
            raise NotNative(str(error)) from None
        operations.append(operation)
        shape = operation.shape
        dtype = operation.dtype
    if any(operation.min_words for operation in operations):
        default = torch.empty(0)  # torchvision draws with tensors of this kind.
        if default.dtype != torch.float32 or not default.is_cpu:
            raise NotNative(f"{default.dtype} on {default.device} as torch's default")
    return tuple(operations)


def sometimes(chance: float, steps: list[ExactStep]) -> list[ExactStep]:
    """Return steps that are taken if `torch.rand(1) < chance`."""
    return [ExactStep(Sometimes, (chance,), inner=tuple(steps))]


def through_floats(steps: list[ExactStep], dtype: DType) -> list[ExactStep]:
    """Return steps on floats as steps on `dtype`, which may be bytes."""
    if dtype == FLOAT:
        return steps
    to_floats = ExactStep(Lookup, (np.arange(256, dtype=FLOAT).tobytes(), FLOAT))
    return [to_floats, *steps, ExactStep(RoundToBytes)]

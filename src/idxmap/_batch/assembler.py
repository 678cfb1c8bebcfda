"""Makes the arrays of a batch: augmentation, type, scale, mean and std, axes, one-hot labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from idxmap._batch.batchable import Batchable
from idxmap._batch.seeds import NO_DRAWS, Draws
from idxmap._batch.spec import BatchSpec
from idxmap._batch.steps import Step, operations_for
from idxmap._native.convert import Converter, supports
from idxmap._native.gather import Gather
from idxmap._native.operation import Operation
from idxmap._native.rearrange import Interleave
from idxmap._types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _Route(NamedTuple):
    """The images as the kernel is to read them, what it does to each, and what comes out."""

    arrays: list[Array]
    operations: tuple[Operation, ...]
    shape: tuple[int, ...]
    channel_axis: int | None


def _route(dataset: Batchable, spec: BatchSpec) -> _Route:
    arrays = dataset.arrays
    shape = arrays[0].shape[1:]
    grey = len(shape) == 2
    first = dataset.channels_first or (spec.channels_first and len(shape) > 1)
    if spec.augment and len(shape) not in (2, 3):
        raise ValueError(
            f"{spec.augment[0]!r}: expected images of height x width, with or without channels, "
            f"found items of shape {shape}. Give Dataset the images reshaped."
        )
    if (first or spec.augment) and not dataset.channels_first:
        arrays = [array[:, None] if grey else np.moveaxis(array, -1, 1) for array in arrays]
        shape = arrays[0].shape[1:]
    operations = []
    if spec.augment:
        channels, height, width = shape
        dtype = arrays[0].dtype.newbyteorder("=")
        operations = operations_for(spec.augment, (channels, height, width), dtype)
        shape = planes = operations[-1].shape
        if not first and grey:
            shape = planes[1:]
        elif not first:
            shape = (*planes[1:], planes[0])
            operations.append(Interleave(planes, operations[-1].dtype))
    return _Route(arrays, tuple(operations), shape, 0 if first else None if grey else -1)


class Assembler:
    """A spec, checked against a dataset and set up as one native call for each batch."""

    def __init__(self, dataset: Batchable, spec: BatchSpec) -> None:
        self.dataset, self.spec = dataset, spec
        arrays, operations, shape, channel_axis = _route(dataset, spec)
        self.item_shape = (math.prod(shape),) if spec.flatten else shape
        stored = operations[-1].dtype if operations else arrays[0].dtype.newbyteorder("=")
        native = isinstance(spec.dtype, str) and spec.dtype == "native"
        self.dtype = stored if native else np.dtype(spec.dtype)
        if not supports(stored, self.dtype):
            raise ValueError(
                f"dtype must be float32, float64 or 'native' ({stored.name}), not {self.dtype}"
            )
        mean = std = np.empty(0, np.uint8)
        if spec.mean is not None or spec.std is not None:
            mean = self._over_a_row("mean", spec.mean, shape, channel_axis)
            std = self._over_a_row("std", spec.std, shape, channel_axis)
        scale = bool(spec.normalize) and stored.char == "B" and self.dtype.kind == "f"
        converter = Converter(stored, self.dtype, scale)
        self._gather = Gather(
            arrays, dataset.rows, dataset.labels, operations, converter, mean, std
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Assembler, (self.dataset, self.spec)

    def _over_a_row(
        self, name: str, given: ArrayLike | None, shape: tuple[int, ...], channel_axis: int | None
    ) -> Array:
        """The bytes of the mean or the std at each value of an image."""
        if self.dtype.kind != "f":
            raise ValueError(f"mean and std need a float dtype, not {self.dtype}")
        channels = 1 if channel_axis is None else shape[channel_axis]
        values: Array = np.asarray(int(name == "std") if given is None else given, self.dtype)
        if values.shape not in ((), (1,), (channels,)) or not np.isfinite(values).all():
            stored = self.dataset.arrays[0].shape[1:]
            last = self.dataset.channels_first and values.shape == stored[-1:]
            advice = ". If the last axis is the channels, give Dataset channels='last'." * last
            raise ValueError(
                f"{name} must be a finite number, or one for each channel ({channels} here), "
                f"not {given!r}{advice}"
            )
        if name == "std" and (values <= 0).any():
            raise ValueError(f"std must be above zero, not {given!r}")
        if channel_axis == 0:
            values = values.reshape(-1, *[1] * (len(shape) - 1))
        return np.broadcast_to(values, shape).flatten().view(np.uint8)

    def batches(
        self, order: Array, bounds: Iterable[int], draws: Draws = NO_DRAWS
    ) -> Iterator[tuple[Array, ...]]:
        """Fresh arrays for the positions in `order` from each bound to the next."""
        fill, item, dtype = self._gather.fill, self.item_shape, self.dtype
        empty, int64 = np.empty, np.dtype(np.int64)
        one_hot, positions = self.spec.one_hot, self.spec.positions
        key, first_place, place_step = draws
        stops = iter(bounds)
        start = next(stops)
        for stop in stops:
            pixels, labels = empty((stop - start, *item), dtype), empty(stop - start, int64)
            fill(order, start, stop, pixels, labels, key, first_place, place_step)
            if one_hot:
                labels = self._one_hot(labels)
            yield (pixels, labels, order[start:stop].copy()) if positions else (pixels, labels)
            start = stop

    def batch(self, positions: Array, draws: Draws = NO_DRAWS) -> tuple[Array, ...]:
        return next(self.batches(positions, (0, len(positions)), draws))

    def _one_hot(self, labels: Array) -> Array:
        dtype = self.dtype if self.dtype.kind == "f" else np.dtype(np.float32)
        encoded = np.zeros((len(labels), self.dataset.num_classes), dtype)
        labelled = np.flatnonzero(labels >= 0)
        encoded[labelled, labels[labelled]] = 1
        return encoded


def drawable(
    dataset: Batchable, steps: tuple[Step, ...], order: Array, bounds: tuple[int, int], draws: Draws
) -> list[tuple[Array, int]]:
    """One batch's images as the steps leave them, with channels last, and their labels."""
    assembler = Assembler(dataset, BatchSpec(dtype="native", augment=steps))
    images, labels = next(assembler.batches(order, bounds, draws))
    images = np.moveaxis(images, 1, -1) if dataset.channels_first else images
    return list(zip(images, labels.tolist(), strict=True))

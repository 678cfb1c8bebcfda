"""Makes the arrays of a batch: augmentation, type, scale, mean and std, axes, one-hot labels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from idxmap._core.format.header import describe_array
from idxmap._core.io.cores import usable_cores
from idxmap._core.types import Array
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.batch.steps import Step, operations_for
from idxmap._dataset.samples import Samples
from idxmap._native.convert import Converter, supports
from idxmap._native.gather import Gather
from idxmap._native.operation import Operation
from idxmap._native.rearrange import Interleave

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _Layout(NamedTuple):
    """What the kernel reads, what it does to each image, and the shape of the result."""

    arrays: list[Array]
    operations: tuple[Operation, ...]
    shape: tuple[int, ...]
    channel_axis: int | None


def _choose_layout(dataset: Samples, spec: BatchSpec) -> _Layout:
    arrays = dataset.arrays
    stored_shape = arrays[0].shape[1:]
    if spec.augment and len(stored_shape) not in (2, 3):
        raise ValueError(
            f"{spec.augment[0]!r}: expected images of height x width, with or without channels, "
            f"found items of shape {stored_shape}. Give Dataset the images reshaped."
        )
    is_grey = len(stored_shape) == 2
    channels_first = dataset.channels_first or (spec.channels_first and len(stored_shape) > 1)

    # Steps always work with the channels first.
    if (channels_first or spec.augment) and not dataset.channels_first:
        if is_grey:
            arrays = [array[:, None] for array in arrays]
        else:
            arrays = [np.moveaxis(array, -1, 1) for array in arrays]
    shape = arrays[0].shape[1:]
    operations = []
    if spec.augment:
        channels, height, width = shape
        dtype = arrays[0].dtype.newbyteorder("=")
        operations = operations_for(spec.augment, (channels, height, width), dtype)
        shape = operations[-1].shape

    if channels_first:
        return _Layout(arrays, tuple(operations), shape, channel_axis=0)
    if is_grey:
        return _Layout(arrays, tuple(operations), shape[-2:], channel_axis=None)
    if operations:
        operations.append(Interleave(operations[-1].shape, operations[-1].dtype))
        shape = (*shape[1:], shape[0])
    return _Layout(arrays, tuple(operations), shape, channel_axis=-1)


def _most_threads(limit: Callable[[], int] | None) -> int:
    return min(usable_cores(), limit()) if limit else usable_cores()


class Assembler:
    """Checks a spec against a dataset, and then makes each batch in one native call."""

    def __init__(self, dataset: Samples, spec: BatchSpec) -> None:
        self.dataset = dataset
        self.spec = spec
        layout = _choose_layout(dataset, spec)
        self.item_shape = (math.prod(layout.shape),) if spec.flatten else layout.shape

        stored = layout.arrays[0].dtype.newbyteorder("=")
        if layout.operations:
            stored = layout.operations[-1].dtype
        keeps_type = isinstance(spec.dtype, str) and spec.dtype == "native"
        self.dtype = stored if keeps_type else np.dtype(spec.dtype)
        if not supports(stored, self.dtype):
            raise ValueError(
                f"dtype must be float32, float64 or 'native' ({stored.name}), not {self.dtype}"
            )

        mean = std = np.empty(0, np.uint8)
        if spec.mean is not None or spec.std is not None:
            mean = self._for_each_value("mean", 0 if spec.mean is None else spec.mean, layout)
            std = self._for_each_value("std", 1 if spec.std is None else spec.std, layout)
        converter = Converter(stored, self.dtype, spec.scale)
        samples = layout.arrays, dataset.rows, dataset.labels
        most_threads = partial(_most_threads, spec.thread_limit)
        self._gather = Gather(*samples, layout.operations, converter, mean, std, most_threads)

    @property
    def nanoseconds(self) -> float:
        """Roughly how long one sample takes on one thread."""
        return self._gather.nanoseconds

    def __reduce__(self) -> tuple[Any, ...]:
        return Assembler, (self.dataset, self.spec)

    def _for_each_value(self, name: str, given: ArrayLike, layout: _Layout) -> Array:
        """Check the mean or the std, and repeat it for each value of an image, as raw bytes."""
        if self.dtype.kind != "f":
            raise ValueError(f"mean and std need a float dtype, not {self.dtype}")
        channels = 1
        if layout.channel_axis is not None:
            channels = layout.shape[layout.channel_axis]
        values: Array = np.asarray(given, self.dtype)
        if values.shape not in ((), (1,), (channels,)) or not np.isfinite(values).all():
            message = (
                f"{name} must be a finite number, or one for each channel ({channels} here), "
                f"not {given!r}"
            )
            if self.dataset.channels_first and values.shape == self.dataset.arrays[0].shape[-1:]:
                message += ". If the last axis is the channels, give Dataset channels='last'."
            raise ValueError(message)
        if name == "std" and (values <= 0).any():
            raise ValueError(f"std must be above zero, not {given!r}")
        if layout.channel_axis == 0:
            values = np.expand_dims(values.ravel(), tuple(range(1, len(layout.shape))))
        return np.broadcast_to(values, layout.shape).flatten().view(np.uint8)

    def batches(
        self, order: Array, bounds: Iterable[int], draws: Draws = NO_DRAWS
    ) -> Iterator[tuple[Array, ...]]:
        """Yield new arrays for the positions in `order`, from each bound to the next."""
        # Local names, since this loop runs for every batch.
        fill = self._gather.fill
        item_shape = self.item_shape
        dtype = self.dtype
        one_hot = self.spec.one_hot
        with_positions = self.spec.positions
        empty = np.empty
        int64 = np.dtype(np.int64)
        key, first_place, place_step, choices = draws
        stops = iter(bounds)
        start = next(stops)
        for stop in stops:
            pixels = empty((stop - start, *item_shape), dtype)
            labels = empty(stop - start, int64)
            fill(order, start, stop, pixels, labels, key, first_place, place_step, choices)
            if one_hot:
                labels = self.one_hot(labels)
            if with_positions:
                yield pixels, labels, order[start:stop].copy()
            else:
                yield pixels, labels
            start = stop

    def batch(self, positions: Array, draws: Draws = NO_DRAWS) -> tuple[Array, ...]:
        return next(self.batches(positions, (0, len(positions)), draws))

    def images(self, positions: Array, draws: Draws = NO_DRAWS) -> Array:
        """Return the images of `batch` alone, with less work for each call."""
        count = len(positions)
        pixels = np.empty((count, *self.item_shape), self.dtype)
        if draws is NO_DRAWS:
            self._gather.fill(positions, 0, count, pixels, None)
        else:
            self._gather.fill(positions, 0, count, pixels, None, *draws)
        return pixels

    def image(self, position: int, draws: Draws = NO_DRAWS) -> Array:
        """Return one image, with less work still."""
        pixels = np.empty(self.item_shape, self.dtype)
        order = np.array(position, np.int64)
        self._gather.fill(order, 0, 1, pixels, None, *draws)
        return pixels

    def describe(self, batch_size: int) -> str:
        return describe_array(self.dtype, (batch_size, *self.item_shape))

    def one_hot(self, labels: Array) -> Array:
        dtype = self.dtype if self.dtype.kind == "f" else np.dtype(np.float32)
        encoded = np.zeros((len(labels), self.dataset.num_classes), dtype)
        labelled = np.flatnonzero(labels >= 0)
        encoded[labelled, labels[labelled]] = 1
        return encoded


def images_to_draw(
    dataset: Samples, steps: tuple[Step, ...], order: Array, bounds: tuple[int, int], draws: Draws
) -> list[tuple[Array, int]]:
    """Return the augmented images of one batch, with channels last, each with its label."""
    assembler = Assembler(dataset, BatchSpec(dtype="native", augment=steps))
    images, labels = next(assembler.batches(order, bounds, draws))
    if dataset.channels_first:
        images = np.moveaxis(images, 1, -1)
    return list(zip(images, labels.tolist(), strict=True))

"""Makes the arrays of a batch: type, scale, mean and std, axes, one-hot labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from idxmap._batch.batchable import Batchable
from idxmap._batch.spec import BatchSpec
from idxmap._native.convert import Converter, supports
from idxmap._native.gather import Gather
from idxmap._types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Assembler:
    """A spec, checked against a dataset and set up as one native call for each batch."""

    def __init__(self, dataset: Batchable, spec: BatchSpec) -> None:
        self.dataset, self.spec = dataset, spec
        arrays, first = dataset.arrays, dataset.channels_first
        stored = arrays[0].dtype.newbyteorder("=")
        native = isinstance(spec.dtype, str) and spec.dtype == "native"
        self.dtype = stored if native else np.dtype(spec.dtype)
        if not supports(stored, self.dtype):
            raise ValueError(
                f"dtype must be float32, float64 or 'native' ({stored.name}), not {self.dtype}"
            )
        grey = arrays[0].ndim == 3
        if spec.channels_first and not first and arrays[0].ndim > 2:
            arrays = [a[:, None] if grey else np.moveaxis(a, -1, 1) for a in arrays]
            first = True
        shape = arrays[0].shape[1:]
        self.item_shape = (math.prod(shape),) if spec.flatten else shape

        mean = std = np.empty(0, np.uint8)
        if spec.mean is not None or spec.std is not None:
            axis = None if grey else 0 if first else -1
            mean = self._over_a_row("mean", spec.mean, shape, axis)
            std = self._over_a_row("std", spec.std, shape, axis)
        scale = bool(spec.normalize) and stored.char == "B" and self.dtype.kind == "f"
        converter = Converter(stored, self.dtype, scale)
        self._gather = Gather(arrays, dataset.rows, dataset.labels, (), converter, mean, std)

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
            raise ValueError(
                f"{name} must be a finite number, or one for each channel ({channels} here), "
                f"not {given!r}"
            )
        if name == "std" and (values <= 0).any():
            raise ValueError(f"std must be above zero, not {given!r}")
        if channel_axis == 0:
            values = values.reshape(-1, *[1] * (len(shape) - 1))
        return np.broadcast_to(values, shape).flatten().view(np.uint8)

    def batches(self, order: Array, bounds: Iterable[int]) -> Iterator[tuple[Array, ...]]:
        """Fresh arrays for the positions in `order` from each bound to the next."""
        fill, item, dtype = self._gather.fill, self.item_shape, self.dtype
        empty, int64 = np.empty, np.dtype(np.int64)
        one_hot, positions = self.spec.one_hot, self.spec.positions
        stops = iter(bounds)
        start = next(stops)
        for stop in stops:
            pixels, labels = empty((stop - start, *item), dtype), empty(stop - start, int64)
            fill(order, start, stop, pixels, labels)
            if one_hot:
                labels = self._one_hot(labels)
            yield (pixels, labels, order[start:stop].copy()) if positions else (pixels, labels)
            start = stop

    def batch(self, positions: Array) -> tuple[Array, ...]:
        return next(self.batches(positions, (0, len(positions))))

    def _one_hot(self, labels: Array) -> Array:
        dtype = self.dtype if self.dtype.kind == "f" else np.dtype(np.float32)
        encoded = np.zeros((len(labels), self.dataset.num_classes), dtype)
        labelled = np.flatnonzero(labels >= 0)
        encoded[labelled, labels[labelled]] = 1
        return encoded

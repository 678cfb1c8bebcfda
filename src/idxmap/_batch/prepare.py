"""Turns chosen rows into arrays for training: type, scale, mean and std, shape, one-hot."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from idxmap._data.store import Store
from idxmap._native.convert import Converter, supports
from idxmap._native.gather import Gather
from idxmap._types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class Preparation:
    """The options that `arrays` and `batches` share, checked against a store."""

    def __init__(
        self,
        store: Store,
        dtype: DTypeLike,
        normalize: bool,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        flatten: bool = False,
        one_hot_width: int | None = None,
    ) -> None:
        self.channels_first = False
        self.store, self._flatten, self._one_hot_width = store, flatten, one_hot_width
        stored = store.images.dtype
        native = isinstance(dtype, str) and dtype == "native"
        self._dtype = stored.newbyteorder("=") if native else np.dtype(dtype)
        if not supports(stored, self._dtype):
            raise ValueError(
                f"dtype must be float32, float64 or 'native' ({stored.name}), not {self._dtype}"
            )
        self._scale = bool(normalize) and stored.char == "B" and self._dtype.kind == "f"
        self._moments: tuple[Array, Array] | None = None
        if mean is not None or std is not None:
            self._moments = self._per_channel("mean", mean, 0), self._per_channel("std", std, 1)
            if (self._moments[1] <= 0).any():
                raise ValueError(f"std must be above zero, not {std!r}")

    def _per_channel(self, name: str, given: ArrayLike | None, default: int) -> Array:
        if self._dtype.kind != "f":
            raise ValueError(f"mean and std need a float dtype, not {self._dtype}")
        shape = self.store.images.shape
        channels = 1 if len(shape) == 3 else shape[-1]
        values = np.asarray(default if given is None else given, self._dtype)
        if values.shape not in ((), (1,), (channels,)) or not np.isfinite(values).all():
            raise ValueError(
                f"{name} must be a finite number, or one for each channel ({channels} here), "
                f"not {given!r}"
            )
        return values

    def _arrange(self, images: Array) -> Array:
        if not self.channels_first or images.ndim == 2:
            return images
        return images[:, None] if images.ndim == 3 else np.moveaxis(images, -1, 1)

    def gather(
        self, rows: Array, stops: Iterable[int], start: int = 0
    ) -> Iterator[tuple[Array, Array]]:
        """Give fresh images and labels for the run of `rows` up to each stop."""
        images, dtype, width = self._arrange(self.store.images), self._dtype, self._one_hot_width
        mean = std = np.empty(0, np.uint8)
        if self._moments:
            row = (1, *self.store.images.shape[1:])
            mean, std = (
                self._arrange(np.broadcast_to(values, row)).flatten().view(np.uint8)
                for values in self._moments
            )
        converter = Converter(images.dtype, dtype, self._scale)
        fill = Gather(images, self.store.labels, rows, converter, mean, std).fill
        item = (math.prod(images.shape[1:]),) if self._flatten else images.shape[1:]
        empty, int64 = np.empty, np.dtype(np.int64)
        for stop in stops:
            pixels, labels = empty((stop - start, *item), dtype), empty(stop - start, int64)
            fill(start, stop, pixels, labels)
            yield pixels, labels if width is None else self._one_hot(labels, width)
            start = stop

    def _one_hot(self, labels: Array, width: int) -> Array:
        encoded = np.zeros((len(labels), width), self._dtype if self._dtype.kind == "f" else "f4")
        encoded[np.arange(len(labels)), labels] = 1
        return encoded

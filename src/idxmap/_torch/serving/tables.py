"""A program's lists, arrays and tensors, which are read anew for each batch."""

from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, DType
from idxmap._native.checks import Checks
from idxmap._native.listed import ints_at
from idxmap._torch.serving.copies import WorkerCopies
from idxmap._torch.transforms.reading import NotNative


def dtype_of(value: Any) -> DType:
    """Return the type of a batch of such numbers, arrays or tensors."""
    if type(value) is int:  # NumPy 1 on Windows would take int32.
        return np.dtype(np.int64)
    return np.asarray(value.numpy() if type(value) is torch.Tensor else value).dtype


def watch_place(values: Any) -> Checks:
    """Return whether an array or a tensor still lies in memory where and as it does now."""
    checks = Checks()
    if type(values) is torch.Tensor:
        checks.equal(values.data_ptr(), values.data_ptr)
        layout = values.is_contiguous if values.is_contiguous() else values.stride  # The quicker.
        checks.equal(layout(), layout)
        checks.equal(values.shape, getattr, values, "shape")
        checks.same(values.dtype, getattr, values, "dtype")
        if values.is_floating_point():
            checks.same(values.requires_grad, getattr, values, "requires_grad")
    elif type(values) is np.ndarray:
        for name in "shape", "strides", "dtype":
            checks.equal(getattr(values, name), getattr, values, name)
    return checks


def view_of(values: Array | torch.Tensor) -> Array:
    """Return a tensor as an array, which is far quicker to index.

    `share_memory_` and `resize_` free its memory, so use it only after a look at `watch_place`.
    """
    if isinstance(values, np.ndarray):
        return values
    try:
        return np.from_dlpack(values)  # `values.numpy()` would forbid the program to resize it.
    except (BufferError, RuntimeError, TypeError):
        raise NotNative("reads a tensor that NumPy cannot show") from None


class Table:
    """Numbers, or rows of numbers, of one type. `example` is like each of them."""

    example: Any
    array: Array
    """The values of an array or a tensor, for as long as `is_current()`."""

    def __init__(self, values: Any) -> None:
        if not len(values):
            raise NotNative("reads an empty table")
        self._read(values)
        if self._is_array:
            self.dtype = self.array.dtype
            self.shape = self.array.shape[1:]
            zeros = np.zeros(self.shape, self.dtype)
            self.example = torch.from_numpy(zeros) if type(values) is torch.Tensor else zeros[()]
        else:
            self.example = next(iter(values.values())) if type(values) is dict else values[0]
            cls = type(self.example)
            if cls not in (int, float) and not issubclass(cls, np.number):
                raise NotNative(f"reads a table of {cls.__name__}")
            self.dtype = dtype_of(self.example)
            self.shape = ()
        if self.dtype.kind not in "biuf" or not self.dtype.isnative:
            raise NotNative(f"reads a table of {self.dtype}")

    def _read(self, values: Any) -> None:
        self.values = values
        self.is_current = watch_place(values)
        self._is_array = type(values) in (np.ndarray, torch.Tensor)
        if self._is_array:
            self.array = view_of(values)

    def take(self, keys: Array) -> Array:
        """Return a new array, in C order."""
        if self._is_array:
            if self.is_current():
                rows: Array = self.array[keys]
                return np.ascontiguousarray(rows) if self.shape else rows
        elif type(self.values) is list and type(self.example) is int:
            ints = ints_at(self.values, keys)
            if ints is not None:
                return ints
        else:
            values = self.values
            taken = [values[key] for key in keys.tolist()]
            if set(map(type, taken)) == {type(self.example)}:
                return np.array(taken, self.dtype)
        raise NotNative("has a table that has moved, or has values of several types")

    def become_copy(self, copies: WorkerCopies) -> None:
        if not self._is_array:
            self._read(dict(self.values) if type(self.values) is dict else self.values[:])
            return
        shared = copies.shared(self.values)
        self._read(copies.copy(view_of(self.values)) if shared is None else shared)

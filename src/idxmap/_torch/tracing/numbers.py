"""An index, a label or a row of a table in a trace. For a batch, each is a column."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from idxmap._core.types import Array, DType
from idxmap._torch.serving.tables import Table, dtype_of
from idxmap._torch.tracing.operations import CONVERSIONS
from idxmap._torch.tracing.placeholder import ARITHMETIC, Arguments, Callback, Meaning, Options
from idxmap._torch.transforms.reading import NotNative

if TYPE_CHECKING:
    from idxmap._torch.tracing.trace import Trace

_ARITHMETIC = {
    f"__{word}__" for word in ["add", "radd", "sub", "rsub", "mul", "rmul", "floordiv", "mod"]
}
_IN_PLACE = {f"__i{word}__": f"__{word}__" for word in ARITHMETIC}
_LARGEST = 2**31  # No product of two smaller numbers overflows, and a float holds each exactly.


def _small(values: Array) -> Array:
    if not -_LARGEST < values.min() <= values.max() < _LARGEST:
        raise NotNative("has a number that is too large")
    return values


def _cast(dtype: DType, values: Array) -> Array:
    if values.dtype.kind == dtype.kind == "f":
        with np.errstate(over="ignore"):  # torch gives an infinity without a word.
            return values.astype(dtype)
    return _small(values).astype(dtype)


def _filled(value: Any, like: Array) -> Array:
    return np.full(len(like), value, dtype_of(value))


class Number(Meaning):
    """`example` has its type and shape.

    An index from a sampler or a `Subset` may be an int, NumPy's or torch's. So it allows only what
    gives the same for all three.
    """

    def __init__(self, trace: Trace, column: int, example: Any, is_index: bool = False) -> None:
        super().__init__(trace, "an index" if is_index else "a label")
        self._column = column
        self.example = example
        self.is_index = is_index

    @classmethod
    def constant_of(cls, trace: Trace, value: Any, like: int) -> Number:
        if not isinstance(value, int | float | np.number):
            raise NotNative(f"has a {type(value).__name__} in place of a number")
        return cls(trace, trace.add_column(partial(_filled, value), like), value)

    @property
    def column(self) -> int:
        return self._column

    def as_key(self) -> int:
        """Return the column, if Python would take each value as a position."""
        if type(self.example) is int:
            return self.column
        if np.ndim(self.example) or dtype_of(self.example) != np.int64:
            # A tensor of bytes would be a mask.
            is_plain = isinstance(self.example, np.integer)
            if not is_plain:
                raise NotNative("indexes with something other than an integer")
            return self.converted(int, (), {}).column
        return self.column

    def _derived(self, function: Callable[[Array], Array], example: Any) -> Number:
        column = self.trace.add_column(function, self.column)
        return Number(self.trace, column, example, self.is_index)

    def converted(
        self, convert: Callable[..., Any], arguments: Arguments, options: Options
    ) -> Number:
        if not all(type(each) is torch.dtype for each in (*arguments, *options.values())):
            raise NotNative(f"converts {self.name} with such arguments")
        if convert is torch.tensor:  # For a tensor, it would warn from a line of ours.
            convert = torch.as_tensor
        example = convert(self.example, *arguments, **options)
        if np.ndim(example) != np.ndim(self.example):
            raise NotNative("makes a number of a row")
        dtype = dtype_of(example)
        if dtype == dtype_of(self.example):
            return self._with_example(example)
        if dtype not in (np.int64, np.float32, np.float64):
            raise NotNative(f"converts {self.name} to {dtype}")
        return Number(
            self.trace, self.trace.add_column(partial(_cast, dtype), self.column), example
        )

    def _with_example(self, example: Any) -> Number:
        return Number(self.trace, self.column, example)

    def _call_method(self, name: str, arguments: Arguments, options: Options) -> Any:
        return self.converted(getattr(type(self.example), name), arguments, options).placeholder

    def attribute(self, name: str) -> Any:
        if name not in CONVERSIONS or not hasattr(self.example, name):
            return super().attribute(name)
        return Callback(self.trace, name, partial(self._call_method, name)).placeholder

    def item(self, place: int) -> Number:
        """Return one value of a row."""
        return self._derived(lambda rows: rows[:, place], self.example[place])

    def operate(self, operator: str, arguments: Arguments) -> Any:
        has_an_int = len(arguments) == 1 and type(arguments[0]) is int
        if has_an_int and operator == "__getitem__":
            return self.item(arguments[0]).placeholder
        if type(self.example) is int and not self.is_index:  # An int is never changed in place.
            operator = _IN_PLACE.get(operator, operator)
        if has_an_int and operator in _ARITHMETIC:
            return self._arithmetic(operator, arguments[0]).placeholder
        return super().operate(operator, arguments)

    def _arithmetic(self, operator: str, other: int) -> Number:
        if dtype_of(self.example) != np.int64 or abs(other) >= _LARGEST:
            raise NotNative(f"uses {operator} of {self.name} that is not a small integer")
        if operator in ("__floordiv__", "__mod__") and not other:
            raise NotNative("divides by zero")
        compute = methodcaller(operator, other)
        return self._derived(lambda values: compute(_small(values)), compute(self.example))


class Row(Number):
    """A row of a table of bytes, which may be an image. Then it never needs a column."""

    def __init__(self, trace: Trace, table: Table, rows: int, example: Any) -> None:
        super().__init__(trace, -1, example)
        self.name = "a row of pixels"
        self.table = table
        self.rows = rows
        self.has_channels_first = False

    @property
    def column(self) -> int:
        if self.has_channels_first:
            raise NotNative("uses a transposed row as it is")
        return self.trace.add_lookup(self.table, self.rows)

    def _with_example(self, example: Any) -> Number:
        row = Row(self.trace, self.table, self.rows, example)
        row.has_channels_first = self.has_channels_first
        return row

    def transposed(self, arguments: Arguments, options: Options) -> Any:
        axes = arguments[0] if len(arguments) == 1 else arguments
        is_usual = type(axes) in (tuple, list) and tuple(axes) == (1, 2, 0) and not options
        if type(self.example) is not np.ndarray or self.has_channels_first or not is_usual:
            raise NotNative("transposes a row")
        row = Row(self.trace, self.table, self.rows, self.example.transpose(axes))
        row.has_channels_first = True
        return row.placeholder

    def attribute(self, name: str) -> Any:
        if name == "transpose":
            return Callback(self.trace, name, self.transposed).placeholder
        return super().attribute(name)


def looked_up(trace: Trace, values: Any, key: Number) -> Number:
    """Return `values[key]`, for a list, a dictionary, an array or a tensor of the program's."""
    if type(values) is dict and isinstance(key.example, torch.Tensor):
        raise NotNative("looks up a tensor in a dictionary")
    table = trace.table_of(values)
    if np.ndim(table.example) > 1 and dtype_of(table.example) == np.uint8:
        return Row(trace, table, key.as_key(), table.example)
    return Number(trace, trace.add_lookup(table, key.as_key()), table.example)

"""A list, a tuple, a dictionary, an array or a tensor of the program's, in a trace."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from idxmap._torch.serving.tables import view_of, watch_place
from idxmap._torch.tracing.numbers import Number, looked_up
from idxmap._torch.tracing.placeholder import (
    Arguments,
    Callback,
    Meaning,
    answering,
    is_constant,
    meaning_of,
)
from idxmap._torch.transforms.reading import NotNative

if TYPE_CHECKING:
    from idxmap._torch.tracing.trace import Trace

_MAX_CONSTANT_BYTES = 1 << 20  # It is compared for each batch.


def _is_all(index: Any) -> bool:
    is_slice = type(index) is slice
    return index is ... or (is_slice and index.start is index.stop is index.step is None)


class Container(Meaning):
    """A placeholder indexes it as a table, which is read for each batch. A constant, only now."""

    def __init__(self, trace: Trace, name: str, values: Any) -> None:
        super().__init__(trace, name)
        self.values = values

    def length(self) -> int:
        values = self.values
        length = len(values)
        self.trace.reads.hold(lambda: len(values) == length)
        return length

    def item(self, key: Any) -> Any:
        return self.trace.wrap(
            self.trace.reads.read(type(self.values).__getitem__, self.values, key), self.name
        )

    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator == "__len__":
            return self.length()
        if operator == "__getitem__":
            (key,) = arguments
            meaning = meaning_of(key)
            if isinstance(meaning, Number):
                return looked_up(self.trace, self.values, meaning).placeholder
            if type(key) in (int, str):
                return self.item(key)
        return super().operate(operator, arguments)


class Sequence(Container):
    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator == "__iter__":
            return map(self.item, range(self.length()))
        if operator == "__bool__":
            return self.length() > 0
        return super().operate(operator, arguments)

    def constant(self) -> Any:
        values = self.values
        if not all(map(is_constant, values)):
            return super().constant()
        if type(values) is not list:
            return tuple(values)
        # Equal numbers of other types would be other indices.
        copy = list(values)
        types = list(map(type, copy))
        self.trace.reads.hold(lambda: values == copy and list(map(type, values)) == types)
        return list(copy)


class Dictionary(Container):
    def _keys(self) -> list[Any]:
        values = self.values
        keys = list(values)
        if not all(type(key) in (int, str) for key in keys):
            raise NotNative(f"loops over {self.name}")
        self.trace.reads.hold(lambda: list(values) == keys)
        return keys

    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator == "__iter__":
            return iter(self._keys())
        return super().operate(operator, arguments)

    def attribute(self, name: str) -> Any:
        if name not in ("keys", "values", "items"):
            return super().attribute(name)
        copy = {key: self.item(key) for key in self._keys()}
        return Callback(self.trace, name, lambda given, _: getattr(copy, name)(*given)).placeholder


class Numbers(Container):
    """An array or a tensor."""

    def attribute(self, name: str) -> Any:
        if name not in ("shape", "size"):
            return super().attribute(name)
        values = self.values
        self.trace.reads.are_unchanged.equal(values.shape, getattr, values, "shape")
        return answering(self.trace, name, getattr(values, name))

    def operate(self, operator: str, arguments: Arguments) -> Any:
        key = arguments[0] if operator == "__getitem__" else None
        if type(key) is tuple and 1 < len(key) <= self.values.ndim and all(map(_is_all, key[1:])):
            self.trace.reads.read(getattr, self.values, "ndim")
            return super().operate(operator, key[:1])
        return super().operate(operator, arguments)

    def _copy(self, key: Any) -> Any:
        """Return a copy of `values[key]`, which must keep its values."""
        array = view_of(self.values)
        self.trace.reads.hold(watch_place(self.values))
        if np.asarray(array[key]).nbytes > _MAX_CONSTANT_BYTES:
            raise NotNative(f"passes on all of {self.name}")
        copy = np.array(array[key])
        facts = copy.dtype, copy.shape, copy.tobytes()

        def is_same() -> bool:
            now = array[key]
            return (now.dtype, now.shape, now.tobytes()) == facts

        self.trace.reads.hold(is_same)
        self.trace.constants.append(self.values)
        return torch.from_numpy(copy) if type(self.values) is torch.Tensor else copy[()]

    def item(self, key: Any) -> Any:
        return self.trace.wrap(self._copy(key), self.name)

    def constant(self) -> Any:
        return self._copy(...)

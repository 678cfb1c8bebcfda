"""What traced code is handed in place of anything that it could change, draw from or branch on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from idxmap._torch.transforms.reading import NotNative

if TYPE_CHECKING:
    from idxmap._torch.tracing.trace import Trace

Arguments = tuple[Any, ...]
Options = dict[str, Any]

_CONSTANT_TYPES: set[type] = {type(None), type(...), bool, int, float, str, torch.dtype}
_CONSTANT_TYPES |= {np.int32, np.int64, np.float32, np.float64}
ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow"
COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
# Python would answer some of these itself, and the others would raise a less telling error.
_OTHER_OPERATORS = (
    "neg abs getitem iter len bool index int float contains hash repr str format "
    "setitem setattr delitem delattr"
)
_DOES = {
    "__bool__": "branches on",
    "__setitem__": "stores into",
    "__setattr__": "stores into",
    "__getitem__": "indexes",
    "__iter__": "loops over",
}


def is_constant(value: Any) -> bool:
    """Such a value never changes and leads nowhere, so traced code gets it as it is."""
    return type(value) in _CONSTANT_TYPES


class Meaning:
    """What a placeholder stands for. Whatever a subclass does not allow ends the trace."""

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace = trace
        self.name = name

    @property
    def placeholder(self) -> Any:
        placeholder = Placeholder()
        object.__setattr__(placeholder, "__meaning__", self)
        return placeholder

    def attribute(self, name: str) -> Any:
        raise NotNative(f"uses {name} of {self.name}")

    def operate(self, operator: str, arguments: Arguments) -> Any:
        raise NotNative(f"{_DOES.get(operator, f'uses {operator} of')} {self.name}")

    def call(self, arguments: Arguments, options: Options) -> Any:
        raise NotNative(f"calls {self.name}")

    def constant(self) -> Any:
        """Return a private copy, as an argument of an operation, and watch the original."""
        raise NotNative(f"passes on {self.name}")


class Routine(Meaning):
    """A function, a method or a transform. Programs ask whether they have one."""

    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator == "__bool__":
            return True
        if operator in ("__eq__", "__ne__") and arguments[0] is None:
            return operator == "__ne__"
        return super().operate(operator, arguments)


class Callback(Routine):
    """A function of the tracer's own."""

    def __init__(self, trace: Trace, name: str, function: Callable[[Arguments, Options], Any]):
        super().__init__(trace, name)
        self._function = function

    def call(self, arguments: Arguments, options: Options) -> Any:
        return self._function(arguments, options)


class Placeholder:
    """Passes on all that is done to it. No code that names `__meaning__` is traced."""

    __slots__ = ("__meaning__",)
    __meaning__: Meaning
    __array_ufunc__ = None  # So NumPy's numbers leave an operator to it.

    def __getattr__(self, name: str) -> Any:
        return self.__meaning__.attribute(name)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self.__meaning__.call(arguments, options)


def _pass_on(word: str) -> None:
    operator = f"__{word}__"

    def method(self: Placeholder, *arguments: Any) -> Any:
        return self.__meaning__.operate(operator, arguments)

    setattr(Placeholder, operator, method)


for _word in ARITHMETIC:
    _pass_on(_word)
    _pass_on(f"r{_word}")
    _pass_on(f"i{_word}")
for _word in *COMPARISONS, *_OTHER_OPERATORS.split():
    _pass_on(_word)


def answering(trace: Trace, name: str, answer: Any) -> Any:
    """Return a size or a shape for traced code, or a placeholder for the method that tells it."""
    if not callable(answer):
        return answer
    return Callback(trace, name, lambda given, options: answer(*given, **options)).placeholder


def meaning_of(value: Any) -> Meaning | None:
    return value.__meaning__ if type(value) is Placeholder else None

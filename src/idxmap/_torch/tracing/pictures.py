"""A sample's picture in a trace: which images it comes from, and the steps since."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from idxmap._torch.tracing.operations import ABOUT_PICTURES, ON_PICTURES, THE_PICTURE
from idxmap._torch.tracing.placeholder import (
    Arguments,
    Callback,
    Meaning,
    Options,
    answering,
    is_constant,
    meaning_of,
)
from idxmap._torch.transforms.own import Kind, OwnStep
from idxmap._torch.transforms.reading import NotNative, walk

if TYPE_CHECKING:
    from idxmap._torch.tracing.strands import AnyStrand
    from idxmap._torch.tracing.trace import Trace


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Return the arguments with each innermost value changed."""
    if type(value) in (tuple, list, torch.Size):
        items = [_mapped(item, change) for item in value]
        return items if type(value) is list else tuple(items)
    if type(value) is dict:
        return {name: _mapped(item, change) for name, item in value.items()}
    if type(value) is slice:
        return slice(*_mapped((value.start, value.stop, value.step), change))
    return change(value)


def _bits(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor | np.ndarray):
        array = np.asarray(value)
        return type(value).__name__, array.dtype.str, array.shape, array.tobytes()
    return repr(value)


@dataclass(frozen=True)
class _Replay:
    """Does to a real tensor what was done to a placeholder."""

    function: Callable[..., Any]
    arguments: Arguments
    options: Options

    def __call__(self, tensor: torch.Tensor) -> Any:
        arguments, options = _mapped(
            (self.arguments, self.options), lambda value: tensor if value is THE_PICTURE else value
        )
        return self.function(*arguments, **options)


def _method(name: str, tensor: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):  # A Pillow image has some of the names too.
        raise NotNative("is not native on a Pillow image")
    return getattr(tensor, name)(*arguments, **options)


def _copy_of(tensor: torch.Tensor, **options: Any) -> torch.Tensor:
    """`torch.tensor` would warn, from a line of ours."""
    return torch.as_tensor(tensor, **options).clone()


class Family:
    """Tensors that may share memory. After work in place on one, the others are unknown."""

    edits = 0


class Picture(Meaning):
    """It has a strand for each part of a `ConcatDataset` that it may come from.

    A Pillow image has no family, since no step changes one or shares its memory.
    """

    def __init__(self, trace: Trace, strands: list[AnyStrand], family: Family | None) -> None:
        super().__init__(trace, "a picture")
        self._strands = strands
        self.family = family
        self._edits = family.edits if family else 0

    @property
    def strands(self) -> list[AnyStrand]:
        if self.family and self.family.edits != self._edits:
            raise NotNative("uses a tensor that may have been changed in place")
        return self._strands

    def after(self, step: Any, is_in_place: bool = False) -> Picture:
        """Return the result of a known step."""
        strands = [strand.after(step) for strand in self.strands]
        inner_steps = list(walk(step))
        family = self.family
        if family is None and any(kind is Kind.VALUES for _, kind in inner_steps):
            family = Family()
        if family and (is_in_place or any(vars(inner).get("inplace") for inner, _ in inner_steps)):
            family.edits += 1
        return Picture(self.trace, strands, family)

    def _argument(self, value: Any) -> Any:
        meaning = meaning_of(value)
        if meaning is self:
            return THE_PICTURE
        if meaning:
            return meaning.constant()
        if not is_constant(value):
            raise NotNative(f"passes on a {type(value).__name__}")
        return value

    def apply(
        self, name: str, function: Callable[..., Any], arguments: Arguments, options: Options
    ) -> Any:
        """Record an operation, one of whose arguments is this picture."""
        allowed = ON_PICTURES.get(name)
        if allowed is None:
            raise NotNative(f"uses {name} on a picture")
        arguments, options = _mapped((arguments, options), self._argument)
        others = [*arguments[arguments[0] is THE_PICTURE :], *options.values()]
        if not (all(map(allowed.accepts, others)) and options.keys() <= set(allowed.options)):
            raise NotNative(f"uses {name} with such arguments")
        key = name, getattr(function, "func", function), repr(_mapped((arguments, options), _bits))
        if function is torch.tensor:
            function = _copy_of
        step = OwnStep(allowed.kind, _Replay(function, arguments, options), name.strip("_"), key)
        result = self.after(step, allowed.is_in_place)
        if not allowed.is_in_place:
            return result.placeholder
        vars(self).update(vars(result))
        return self.placeholder

    def _call_method(self, name: str, arguments: Arguments, options: Options) -> Any:
        return self.apply(name, partial(_method, name), (self.placeholder, *arguments), options)

    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator not in ON_PICTURES:
            return super().operate(operator, arguments)
        return self._call_method(operator, arguments, {})

    def attribute(self, name: str) -> Any:
        if name in ON_PICTURES:
            return Callback(self.trace, name, partial(self._call_method, name)).placeholder
        if name == "copy" and self.family is None:  # Of a Pillow image, which nothing changes.
            return Callback(self.trace, name, lambda given, options: self.placeholder).placeholder
        if name not in ABOUT_PICTURES:
            return super().attribute(name)
        kinds = {strand.tensor_kind() for strand in self.strands}
        if len(kinds) > 1:
            raise NotNative(f"uses {name} of pictures that differ in it")
        ((shape, dtype),) = kinds
        like = torch.from_numpy(np.empty(shape)).to(dtype)
        return answering(self.trace, name, getattr(like, name))

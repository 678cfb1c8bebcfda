"""Reads a torchvision transform: the steps inside it, which of them are known, and as what."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from idxmap._torch.transforms.arguments import chance_of, is_v2_transform
from idxmap._torch.transforms.families import colour, moving, resizing, values, warping
from idxmap._torch.transforms.own import Kind as Kind
from idxmap._torch.transforms.own import OwnStep
from idxmap._torch.transforms.step import ExactStep, Given, Row, operations_of, sometimes
from idxmap._torch.transforms.step import NotNative as NotNative

_METHODS = "__call__", "forward", "transform", "_transform"
_METHODS_THAT_DRAW = "make_params", "get_params", "_get_params", "_generate_value"
_HOOKS = "_forward_hooks", "_forward_pre_hooks"
GLOBAL_HOOKS = (
    torch.nn.modules.module._global_forward_hooks,
    torch.nn.modules.module._global_forward_pre_hooks,
)


def name_of(transform: Any) -> str:
    if type(transform) is OwnStep:
        return transform.name
    return str(getattr(transform, "__name__", type(transform).__name__))


def _is_altered(transform: Any) -> bool:
    """Whether calling one of torchvision's transforms would run code of the program's."""
    own = vars(transform)
    has_hooks = any(GLOBAL_HOOKS) or any(own.get(name) for name in _HOOKS)
    if has_hooks and isinstance(transform, torch.nn.Module):
        return True
    for name in _METHODS + _METHODS_THAT_DRAW:
        if name in own:
            return True
        method = getattr(type(transform), name, None)
        module = getattr(method, "__globals__", {}).get("__name__", "")
        if method is not None and not module.startswith(("torch.", "torchvision.")):
            return True
    return False


def _has_an_order(steps: Any) -> bool:
    """Some programs write braces around their only step."""
    return type(steps) in (list, tuple) or (type(steps) is set and len(steps) == 1)


def row_of(transform: Any) -> Row | None:
    """Return None for all but torchvision's own classes, unaltered: a subclass may do anything."""
    cls = type(transform)
    if not cls.__module__.startswith("torchvision.transforms."):
        return None
    row = _ROWS.get(cls.__name__)
    return None if row is None or _is_altered(transform) else row


def kind_of(transform: Any) -> Kind | None:
    """Return None for a transform that is not known."""
    if type(transform) is OwnStep:
        return transform.kind
    row = row_of(transform)
    if row is None:
        return None
    if row.kind is Kind.COMPOSE and not _has_an_order(transform.transforms):
        return None
    if row is _RANDOM_APPLY:
        return _kind_of_all(transform.transforms)
    return row.kind


def _kind_of_all(steps: Any) -> Kind | None:
    if not _has_an_order(steps) and type(steps) is not torch.nn.ModuleList:
        return None
    kinds = set(map(kind_of, _leaves_of_all(steps)))
    if None in kinds:
        return None
    return Kind.MOVES if kinds <= {Kind.MOVES} else Kind.MIXES


def walk(transform: Any) -> Iterator[tuple[Any, Kind | None]]:
    """Yield a transform and, if it is known, all that is inside it, in order.

    A `ModuleList` in a `RandomApply` comes as a `Compose` would, since it can be edited too.
    """
    kind = kind_of(transform)
    yield transform, kind
    if kind is Kind.COMPOSE or (kind and row_of(transform) is _RANDOM_APPLY):
        if type(transform.transforms) is torch.nn.ModuleList:
            yield transform.transforms, Kind.COMPOSE
        for inner in transform.transforms:
            yield from walk(inner)


def _leaves_of_all(steps: Any) -> list[Any]:
    found = []
    for step in steps:
        found += _leaves_of_all(step.transforms) if kind_of(step) is Kind.COMPOSE else [step]
    return found


def leaves(transform: Any) -> list[Any]:
    """Return the steps that a transform comes to, without the `Compose`s."""
    return [] if transform is None else _leaves_of_all([transform])


def steps_for(transform: Any, given: Given) -> list[ExactStep]:
    """Return the native steps for a known transform, or raise NotNative with what is in the way."""
    row = row_of(transform)
    read = row and (row.on_tensor if given.is_tensor else row.on_pillow)
    if not read:
        raise NotNative("a tensor" if given.is_tensor else "a Pillow image")
    return read(transform, given)


def _random_apply(transform: Any, given: Given) -> list[ExactStep]:
    steps: list[ExactStep] = []
    for inner in _leaves_of_all(transform.transforms):
        try:
            added = steps_for(inner, given)
            shape = operations_of(added, given.shape, given.dtype)[-1].shape
        except NotNative as reason:
            raise NotNative(f"{name_of(inner)}, with {reason}") from None
        steps += added
        given = given._replace(shape=shape, examples=[])
    chance = np.float32(chance_of(transform))
    if not is_v2_transform(transform):  # v1 also acts on a coin that equals `p`.
        chance = np.nextafter(chance, np.float32(np.inf))
    return sometimes(float(chance), steps)


_RANDOM_APPLY = Row(Kind.MIXES, _random_apply, _random_apply)
_ROWS = {"Compose": Row(Kind.COMPOSE), "RandomApply": _RANDOM_APPLY}
_ROWS |= values.ROWS | moving.ROWS | resizing.ROWS | warping.ROWS | colour.ROWS

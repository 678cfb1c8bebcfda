"""Notices any edit of a transform, in about a microsecond for each step.

A step of the program's own, such as a bound method, may lead to its dataset. The patch keeps a
snapshot for as long as that dataset lives, so it must not keep such a step alive.
"""

import sys
import weakref
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
import torch

from idxmap._native.checks import Checks
from idxmap._torch.transforms.reading import GLOBAL_HOOKS, Kind, kind_of, walk

PLAIN_VALUES = type(None), int, float, str, Enum, torch.dtype, type
# This module keeps the setting of `tv_tensors.set_return_type`.
_RETURN_TYPE = "torchvision.tv_tensors._torch_function_helpers"


def weakly(value: Any) -> Callable[[], Any]:
    """Return a weak reference, or else a strong one."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


class _SameValues:
    """Equals an array or a tensor that has the values which this one has now."""

    def __init__(self, values: Any) -> None:
        self._facts = type(values), values.dtype, values.tolist()

    def __eq__(self, other: Any) -> bool:
        return self._facts == (type(other), other.dtype, other.tolist())


class _SameObject:
    """Equals one object alone, whatever its own `__eq__` says."""

    def __init__(self, original: object) -> None:
        self._original = weakly(original)

    def __eq__(self, other: object) -> bool:
        return other is not None and other is self._original()


class _SameCompose:
    """Equals one `Compose`, for as long as it has the same steps."""

    def __init__(self, original: object) -> None:
        self._original = weakref.ref(original)
        self.attributes = _copy(vars(original))

    def __eq__(self, other: object) -> bool:
        return other is self._original() and self.attributes == other.__dict__


def _copy(value: Any) -> Any:
    """Return what equals the value for as long as that stays as it is."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()} if value else {}
    if isinstance(value, PLAIN_VALUES):
        return value
    if isinstance(value, list):
        return [_copy(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_copy(item) for item in value)
    if isinstance(value, set):
        return set(value)
    if isinstance(value, np.ndarray | torch.Tensor):
        return _SameValues(value)
    if type(value) is torch.nn.ModuleList:
        return _SameCompose(value)
    kind = kind_of(value)
    if kind is Kind.COMPOSE:
        return _SameCompose(value)
    return value if kind else _SameObject(value)


def has_default_settings() -> bool:
    """Whether torch and torchvision are set as in a new process."""
    keeps_subclasses = getattr(sys.modules.get(_RETURN_TYPE), "_TORCHFUNCTION_SUBCLASS", False)
    return torch.get_default_dtype() is torch.float32 and not keeps_subclasses


def namespaces_of(steps: list[Any]) -> list[Any]:
    """Return the live dictionaries of torchvision's on which some known steps depend."""
    owners: set[object] = set()
    for step in steps:
        bases = type(step).__mro__
        owners.update(base for base in bases if base.__module__.startswith("torchvision."))
    if _RETURN_TYPE in sys.modules and any(".v2." in type(step).__module__ for step in steps):
        owners.add(sys.modules[_RETURN_TYPE])
    return [vars(owner) for owner in owners]


class Snapshot:
    """Copies of all the dictionaries on which the known steps of a transform depend.

    Comparing them with the live ones is one operation of Python's, which passes quickly over
    values that are still the same objects.
    """

    def __init__(self, transform: Any) -> None:
        self._transform = _copy(transform)
        kinds = [(inner, kind) for inner, kind in walk(transform) if kind]
        known = [inner for inner, _ in kinds]
        self._live: list[Any] = [vars(inner) for inner, kind in kinds if kind is not Kind.COMPOSE]
        if any(isinstance(inner, torch.nn.Module) for inner in known):
            self._live += GLOBAL_HOOKS
        self._copies = list(map(_copy, self._live))
        for namespace in namespaces_of(known):
            self._live.append(namespace)
            self._copies.append(dict(namespace))
        self._default_dtype = torch.get_default_dtype()

    def add_to(self, checks: Checks, transform: Any) -> None:
        """Add what `is_of` does for this very transform, which the checks then keep alive."""
        if isinstance(self._transform, _SameCompose):
            checks.equal(self._transform.attributes, vars, transform)
        checks.equal(self._copies, list, self._live)
        checks.same(self._default_dtype, torch.get_default_dtype)

    def is_of(self, transform: Any) -> bool:
        """Whether this is the transform that it was taken of, without an edit since."""
        try:
            return (
                self._transform == transform
                and self._copies == self._live
                and self._default_dtype is torch.get_default_dtype()
            )
        except Exception:  # Such as an array that has taken the place of a number.
            return False

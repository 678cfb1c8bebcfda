"""Notices any edit of a transform, in about a microsecond for each step."""

import sys
from typing import Any

import numpy as np
import torch

from idxmap._torch.transforms.reading import GLOBAL_HOOKS, walk

# This module keeps the setting of `tv_tensors.set_return_type`.
_RETURN_TYPE = "torchvision.tv_tensors._torch_function_helpers"


class _SameValues:
    """Equals an array or a tensor that has the values which this one has now."""

    def __init__(self, values: Any) -> None:
        self._facts = type(values), values.dtype, values.tolist()

    def __eq__(self, other: Any) -> bool:
        return self._facts == (type(other), other.dtype, other.tolist())


class _SameObject:
    """Equals one callable alone, whatever its own `__eq__` says."""

    def __init__(self, original: object) -> None:
        self._original = original

    def __eq__(self, other: object) -> bool:
        return other is self._original


def _copy(value: Any) -> Any:
    """Return what equals the value for as long as that stays as it is."""
    if isinstance(value, list):
        return [_copy(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_copy(item) for item in value)
    if isinstance(value, set):
        return set(value)
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | torch.Tensor):
        return _SameValues(value)
    equality: object = type(value).__eq__
    if callable(value) and equality is not object.__eq__:
        return _SameObject(value)
    return value


class Snapshot:
    """Copies of all the dictionaries on which the known steps of a transform depend.

    Comparing them with the live ones is one operation of Python's, which passes quickly over
    values that are still the same objects.
    """

    def __init__(self, transform: Any) -> None:
        known = [inner for inner, kind in walk(transform) if kind]
        self._live: list[Any] = [vars(inner) for inner in known]
        if any(isinstance(inner, torch.nn.Module) for inner in known):
            self._live += GLOBAL_HOOKS
        self._copies = _copy(self._live)

        owners: set[object] = set()
        for inner in known:
            bases = type(inner).__mro__
            owners.update(base for base in bases if base.__module__.startswith("torchvision."))
            if type(inner).__name__ == "ToImage" and _RETURN_TYPE in sys.modules:
                owners.add(sys.modules[_RETURN_TYPE])
        for owner in owners:
            self._live.append(vars(owner))
            self._copies.append(dict(vars(owner)))
        self._default_dtype = torch.get_default_dtype()

    def is_unchanged(self) -> bool:
        try:
            return self._copies == self._live and self._default_dtype is torch.get_default_dtype()
        except Exception:  # Such as an array that has taken the place of a number.
            return False


def have_same_settings(steps: list[Any], others: list[Any]) -> bool:
    """Whether two lists of known steps do the same."""
    copies = [(type(step), _copy(vars(step))) for step in steps]
    try:
        return copies == [(type(step), vars(step)) for step in others]
    except Exception:  # As in `is_unchanged`.
        return False

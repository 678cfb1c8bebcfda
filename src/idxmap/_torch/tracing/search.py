"""Finds the datasets that idxmap serves inside another one, without running any of its code."""

from collections.abc import Iterable
from types import CellType, FunctionType, MethodType
from typing import Any

from torch.utils.data import Dataset, Subset

from idxmap._torch.serving.server import serving_function
from idxmap._torch.tracing.objects import is_of_a_library

_MAX_OBJECTS = 1000


def _leads_on(value: Any) -> bool:
    cls = type(value)
    if cls in (list, tuple, dict):
        items = value.values() if cls is dict else value
        return issubclass(type(next(iter(items), None)), Dataset)
    if cls is FunctionType:
        return not is_of_a_library(value)
    return cls is MethodType or issubclass(cls, Dataset) or not is_of_a_library(cls)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # It is empty.
        return None


def _inside(value: Any) -> Iterable[Any]:
    cls = type(value)
    if cls in (list, tuple, dict):
        return list(value.values() if cls is dict else value)[:_MAX_OBJECTS]
    if cls is MethodType:
        return value.__self__, value.__func__
    if cls is FunctionType:
        named = [dict.get(value.__globals__, name) for name in value.__code__.co_names]
        return *named, *map(_contents, value.__closure__ or ()), *(value.__defaults__ or ())
    methods = [vars(base).get("__getitem__") for base in cls.__mro__]
    if not cls.__dictoffset__ or issubclass(cls, type):
        return methods
    return *methods, *object.__getattribute__(value, "__dict__").values()


def served_within(dataset: Any) -> list[Any]:
    """Return those that its attributes, and its functions' variables, lead to."""
    found = []
    seen = {id(dataset)}
    waiting = [dataset]
    for _ in range(_MAX_OBJECTS):
        if not waiting:
            break
        value = waiting.pop()
        while type(value) is Subset:
            value = value.dataset
        if serving_function(type(value)):
            found.append(value)
            continue
        for inner in _inside(value):
            if id(inner) not in seen and _leads_on(inner):
                seen.add(id(inner))
                waiting.append(inner)
    return found

"""Gives torchvision's own classes a fast `__getitem__` and `__getitems__`, and takes them back."""

import functools
import gc
import weakref
from typing import Any

import torch
from torchvision import datasets

from idxmap._torch.handover import Batch, GetItems, Sample
from idxmap._torch.serving import Layout, Server
from idxmap._types import Array

# Stored datasets name torchvision's classes by this module's path.
MNIST = datasets.MNIST
FashionMNIST = datasets.FashionMNIST
KMNIST = datasets.KMNIST
EMNIST = datasets.EMNIST
QMNIST = datasets.QMNIST

# The classes that have a `__getitem__` of their own. The others inherit one of these.
_LAYOUTS = {
    MNIST: Layout(),
    QMNIST: Layout(has_table=True),
}
_LOWEST_TORCH = "2.3"

# By `id`, since a subclass may be unhashable. Nothing is added to a dataset, or to its pickle.
_servers: dict[int, tuple[Server, weakref.ref[Any]]] = {}


def server_of(dataset: Any) -> Server:
    key = id(dataset)
    entry = _servers.get(key)
    if entry is None:
        entry = Server(dataset), weakref.ref(dataset, lambda _: _servers.pop(key, None))
        _servers[key] = entry
    return entry[0]


def _forget_plans(phase: str, collection: dict[str, int]) -> None:
    """A step such as a bound method leads from a plan to its dataset, and would keep it alive."""
    if phase == "start" and collection["generation"] == 2:
        _servers.clear()


def _patch_class(cls: Any, layout: Layout) -> None:
    original = cls.__getitem__

    @functools.wraps(original)
    def get_item(self: Any, index: int) -> Any:
        return server_of(self).sample(self, layout, index) or original(self, index)

    def get_items(self: Any, positions: Array) -> Batch | list[Sample] | None:
        if type(self).__getitem__ is not get_item:
            return None
        return server_of(self).batch(self, layout, positions)

    cls.__getitem__ = get_item
    cls.__getitems__ = GetItems(get_items)


def _home_of(method: Any) -> str:
    """The module whose code it is, which `functools.wraps` does not disguise."""
    return str(getattr(method, "__globals__", {}).get("__name__"))


def patch() -> None:
    if torch.__version__ < _LOWEST_TORCH:
        raise ImportError(f"idxmap needs torch {_LOWEST_TORCH} or later, not {torch.__version__}")
    if _forget_plans not in gc.callbacks:
        gc.callbacks.append(_forget_plans)
    for cls, layout in _LAYOUTS.items():
        is_original = _home_of(cls.__getitem__).startswith("torchvision.")
        if is_original and "__getitems__" not in vars(cls):
            _patch_class(cls, layout)


def unpatch() -> None:
    for cls in _LAYOUTS:
        if _home_of(cls.__getitem__) == __name__:
            cls.__getitem__ = cls.__getitem__.__wrapped__
        if isinstance(vars(cls).get("__getitems__"), GetItems):
            del cls.__getitems__
    if _forget_plans in gc.callbacks:
        gc.callbacks.remove(_forget_plans)
    _servers.clear()

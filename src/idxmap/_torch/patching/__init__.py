"""Gives torchvision's own classes fast samples, and a DataLoader over them a fast iterator."""

import functools
import gc
import weakref
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets

from idxmap._core.types import Array
from idxmap._torch.patching.iterator import native_iterator
from idxmap._torch.patching.nest import ServedDataset
from idxmap._torch.serving.handover import Batch, GetItems, Sample, defining_module
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.server import Server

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
    datasets.CIFAR10: Layout(np.ndarray, channels="last", is_int=False),
    datasets.SVHN: Layout(np.ndarray, channels="first", labels="labels"),
    datasets.USPS: Layout(np.ndarray),
}
_LOWEST_TORCH = "2.3"

# By `id`, since a subclass may be unhashable. Nothing is added to a dataset, or to its pickle.
_servers: dict[int, tuple[Server, weakref.ref[Any]]] = {}
_methods: dict[tuple[object, object], Layout] = {}  # Each pair that the patch has put in place.


def _server_of(dataset: Any, layout: Layout) -> Server:
    key = id(dataset)
    entry = _servers.get(key)
    if entry is None:
        entry = Server(dataset, layout), weakref.ref(dataset, lambda _: _servers.pop(key, None))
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
        return _server_of(self, layout).sample(self, layout, index) or original(self, index)

    def get_items(self: Any, positions: Array) -> Batch | list[Sample] | None:
        if type(self).__getitem__ is not get_item:
            return None
        return _server_of(self, layout).batch(self, layout, positions)

    cls.__getitem__ = get_item
    cls.__getitems__ = GetItems(get_items)
    _methods[get_item, cls.__getitems__] = layout


def _served(dataset: Any) -> ServedDataset | None:
    """Return None for a dataset that has methods of its own."""
    cls = type(dataset)
    layout = _methods.get((cls.__getitem__, getattr(cls, "__getitems__", None)))
    return layout and ServedDataset(_server_of(dataset, layout), layout)


def _patch_loader() -> None:
    original = DataLoader._get_iterator

    @functools.wraps(original)
    def get_iterator(self: Any) -> Any:
        iterator = native_iterator(self, _served)
        return original(self) if iterator is None else iterator

    DataLoader._get_iterator = get_iterator  # type: ignore[method-assign]


def _restore(cls: type, name: str) -> None:
    if defining_module(getattr(cls, name)) == __name__:
        setattr(cls, name, getattr(cls, name).__wrapped__)


def patch() -> None:
    """What the program has patched itself stays as it is."""
    if torch.__version__ < _LOWEST_TORCH:
        raise ImportError(f"idxmap needs torch {_LOWEST_TORCH} or later, not {torch.__version__}")
    if _forget_plans not in gc.callbacks:
        gc.callbacks.append(_forget_plans)
    for cls, layout in _LAYOUTS.items():
        is_original = defining_module(cls.__getitem__).startswith("torchvision.")
        if is_original and "__getitems__" not in vars(cls):
            _patch_class(cls, layout)
    if defining_module(DataLoader._get_iterator).startswith("torch."):
        _patch_loader()


def unpatch() -> None:
    _restore(DataLoader, "_get_iterator")
    for cls in _LAYOUTS:
        _restore(cls, "__getitem__")
        if isinstance(vars(cls).get("__getitems__"), GetItems):
            del cls.__getitems__
    if _forget_plans in gc.callbacks:
        gc.callbacks.remove(_forget_plans)
    _servers.clear()
    _methods.clear()

"""Gives torchvision's own classes fast samples, and a DataLoader over them a fast iterator."""

import functools
import weakref
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets

from idxmap._core.types import Array
from idxmap._torch.patching.iterator import native_iterator
from idxmap._torch.serving import budget
from idxmap._torch.serving.handover import Batch, GetItems, Sample, defining_module
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.server import SERVED, Served, Server
from idxmap._torch.uncompiled import uncompiled

# The classes that have a `__getitem__` of their own. The others inherit one of these.
_LAYOUTS = {
    datasets.MNIST: Layout(),
    datasets.QMNIST: Layout(has_table=True),
    datasets.CIFAR10: Layout(np.ndarray, channels="last", is_int=False),
    datasets.SVHN: Layout(np.ndarray, channels="first", labels="labels"),
    datasets.USPS: Layout(np.ndarray),
}
_LOWEST_TORCH = "2.3"

# By `id`, since a subclass may be unhashable. Nothing is added to a dataset, or to its pickle.
_servers: dict[int, tuple[Server, weakref.ref[Any]]] = {}
_originals: dict[object, object] = {}  # By the function that has taken the place of each.


def _server_of(dataset: Any, layout: Layout) -> Server:
    key = id(dataset)
    entry = _servers.get(key)
    if entry is None:
        # No Python code runs as the dataset is freed, for Ctrl-C would be lost in it.
        forget = functools.partial(_servers.pop, key)
        entry = Server(dataset, layout, is_thrifty=True), weakref.ref(dataset, forget)
        _servers[key] = entry
    return entry[0]


def _replace(cls: type, name: str, function: Any) -> Any:
    original = getattr(cls, name)
    replacement = uncompiled(functools.wraps(original)(function))
    _originals[replacement] = original
    setattr(cls, name, replacement)
    return replacement


def _restore(cls: type, name: str) -> None:
    current = getattr(cls, name)
    if current in _originals:
        setattr(cls, name, _originals[current])


def _patch_class(cls: Any, layout: Layout) -> None:
    original = cls.__getitem__

    def get_item(self: Any, index: int) -> Any:
        return _server_of(self, layout).sample(self, layout, index) or original(self, index)

    def get_items(self: Any, positions: Array) -> Batch | list[Sample] | None:
        if type(self).__getitem__ is not installed:
            return None
        return _server_of(self, layout).batch(self, layout, positions, original)

    installed = _replace(cls, "__getitem__", get_item)
    cls.__getitems__ = GetItems(get_items)
    SERVED[installed] = lambda dataset: Served(_server_of(dataset, layout), layout, dataset)


def _patch_loader() -> None:
    original = DataLoader._get_iterator

    def get_iterator(self: Any) -> Any:
        iterator = native_iterator(self)
        return original(self) if iterator is None else iterator

    _replace(DataLoader, "_get_iterator", get_iterator)


def patch() -> None:
    """What the program has patched itself stays as it is."""
    if torch.__version__ < _LOWEST_TORCH:
        raise ImportError(f"idxmap needs torch {_LOWEST_TORCH} or later, not {torch.__version__}")
    budget.refill()
    for cls, layout in _LAYOUTS.items():
        is_original = defining_module(cls.__getitem__).startswith("torchvision.")
        if is_original and "__getitems__" not in vars(cls):
            _patch_class(cls, layout)
    if defining_module(DataLoader._get_iterator) == DataLoader.__module__:
        _patch_loader()


def unpatch() -> None:
    _restore(DataLoader, "_get_iterator")
    for cls in _LAYOUTS:
        _restore(cls, "__getitem__")
        if isinstance(vars(cls).get("__getitems__"), GetItems):
            del cls.__getitems__
    for replacement in _originals:
        SERVED.pop(replacement, None)
    _originals.clear()
    _servers.clear()

"""Reads a torchvision transform: the steps inside it, and which of them are known."""

from collections.abc import Iterator
from typing import Any

import torch

from idxmap._torch.transforms.own import Kind as Kind
from idxmap._torch.transforms.own import OwnStep


class NotNative(Exception):
    """Says why some work must be left to torchvision, torch or the program."""


_KINDS = {
    "Compose": Kind.COMPOSE,
    "ToTensor": Kind.VALUES,
    "PILToTensor": Kind.VALUES,
    "ToImage": Kind.VALUES,
    "ToPureTensor": Kind.VALUES,
    "ToDtype": Kind.VALUES,
    "ConvertImageDtype": Kind.VALUES,
    "Normalize": Kind.VALUES,
    "Pad": Kind.MOVES,
    "CenterCrop": Kind.MOVES,
    "RandomCrop": Kind.MOVES,
    "RandomHorizontalFlip": Kind.MOVES,
    "RandomVerticalFlip": Kind.MOVES,
    "Grayscale": Kind.MIXES,
    "RGB": Kind.MIXES,
    "Resize": Kind.MIXES,
    "RandomResizedCrop": Kind.MIXES,
    "RandomRotation": Kind.MIXES,
    "RandomAffine": Kind.MIXES,
    "ElasticTransform": Kind.MIXES,
    "RandomErasing": Kind.MIXES,
}
_PILLOW_MODES = {0: "nearest", 2: "bilinear"}
_METHODS = "__call__", "forward", "transform", "_transform", "make_params", "get_params"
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
    for name in _METHODS:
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


def kind_of(transform: Any) -> Kind | None:
    """Return None for all but torchvision's own classes, unaltered: a subclass may do anything."""
    if type(transform) is OwnStep:
        return transform.kind
    cls = type(transform)
    if not cls.__module__.startswith("torchvision.transforms."):
        return None
    kind = _KINDS.get(cls.__name__)
    if kind is None or _is_altered(transform):
        return None
    if kind is Kind.COMPOSE and not _has_an_order(transform.transforms):
        return None
    return kind


def walk(transform: Any) -> Iterator[tuple[Any, Kind | None]]:
    """Yield a transform and, if it is a `Compose`, all that is inside it, in order."""
    kind = kind_of(transform)
    yield transform, kind
    if kind is Kind.COMPOSE:
        for inner in transform.transforms:
            yield from walk(inner)


def leaves(transform: Any) -> list[Any]:
    """Return the steps that a transform comes to, without the `Compose`s."""
    if transform is None:
        return []
    return [inner for inner, kind in walk(transform) if kind is not Kind.COMPOSE]


def is_v2_transform(transform: Any) -> bool:
    return ".v2." in type(transform).__module__


def interpolation_of(transform: Any, *known: str) -> Any:
    """Return the name of a transform's interpolation, which must be one of `known`."""
    mode = getattr(transform.interpolation, "value", transform.interpolation)
    mode = _PILLOW_MODES.get(mode, mode)
    if mode not in known:
        raise NotNative(f"interpolation={mode}")
    return mode


def stated_fill(transform: Any) -> Any:
    """Return the `fill` that a transform goes by. v2 keeps its own copy, `_fill`."""
    if not hasattr(transform, "_fill"):
        return getattr(transform, "fill", 0)
    if transform._fill.keys() != {"others"}:
        raise NotNative("a fill for each type")
    return transform._fill["others"]

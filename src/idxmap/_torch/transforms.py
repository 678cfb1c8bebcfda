"""Reads torchvision's transforms: which ones are known, and the step that each stands for."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._batch.steps import Affine, Crop, Elastic, Erase, Flip, Pad, Resize, Step
from idxmap._types import Shape


class Unfusable(Exception):
    """Its text says what prevents native batches."""


def _require(condition: object, what: str) -> None:
    if not condition:
        raise Unfusable(what)


def _interpolation(transform: Any, *known: str) -> Any:
    mode = getattr(transform.interpolation, "value", transform.interpolation)
    mode = {0: "nearest", 2: "bilinear"}.get(mode, mode)  # Pillow's numbers.
    _require(mode in known, f"interpolation={mode}")
    return mode


def _pad(transform: Any, shape: Shape, fill: float) -> Step:
    _require(transform.padding_mode == "constant", f"padding_mode={transform.padding_mode}")
    return Pad(transform.padding, fill)


def _center_crop(transform: Any, shape: Shape, fill: float) -> Step:
    tall, wide = (max(size - side, 0) for size, side in zip(transform.size, shape[1:], strict=True))
    return Crop(
        transform.size, (wide // 2, tall // 2, (wide + 1) // 2, (tall + 1) // 2), fill, True
    )


def _random_crop(transform: Any, shape: Shape, fill: float) -> Step:
    sides = np.resize(transform.padding or 0, 4)
    if ".v2." in type(transform).__module__:  # It keeps them as left, right, top, bottom.
        sides = sides[[0, 2, 1, 3]]
    if transform.pad_if_needed:
        lacking = np.subtract(transform.size, shape[1:])[::-1] - sides[:2] - sides[2:]
        sides = sides + np.resize(lacking.clip(0), 4)
    mode = transform.padding_mode
    _require(mode == "constant" or not sides.any(), f"padding_mode={mode}")
    return Crop(transform.size, sides.tolist(), fill)


def _affine(transform: Any, shape: Shape, fill: float) -> Step:
    _require(transform.center is None, "center")
    mode = _interpolation(transform, "nearest", "bilinear")
    ranges = sorted(transform.degrees), transform.translate, transform.scale, transform.shear
    return Affine(*ranges, mode, fill)


def _rotation(transform: Any, shape: Shape, fill: float) -> Step:
    _require(transform.center is None and not transform.expand, "center or expand")
    mode = _interpolation(transform, "nearest", "bilinear")
    clockwise = sorted(-angle for angle in transform.degrees)
    return Affine(clockwise, interpolation=mode, fill=fill)


def _elastic(transform: Any, shape: Shape, fill: float) -> Step:
    _interpolation(transform, "bilinear")
    return Elastic(transform.alpha, transform.sigma, fill)


def _resize(transform: Any, shape: Shape, fill: float) -> Step:
    _interpolation(transform, "bilinear")
    _require(transform.max_size is None, "max_size")
    shrinks = np.any(
        np.less(transform.size, shape[1:] if np.size(transform.size) > 1 else min(shape[1:]))
    )
    _require(transform.antialias or not shrinks, "antialias off")
    return Resize(transform.size)


class Known(NamedTuple):
    """`attributes` are all that a transform's result depends on."""

    attributes: str = ""
    step: Callable[[Any, Shape, float], Step] | None = None
    """None for a transform that maps each value by itself."""
    exact: bool = True
    """Whether the step has no randomness and gives torchvision's bits."""


def _drawn(attributes: str, step: Callable[[Any, Shape, float], Step]) -> Known:
    return Known(attributes, step, exact=False)


_METHODS = {"forward", "transform", "_transform", "make_params", "get_params"}
_MODULES = torch.nn.modules.module
_COMPOSE = Known()
_BY_NAME = {
    "Compose": _COMPOSE,
    "ToTensor": Known(),
    "PILToTensor": Known(),
    "ToImage": Known(),
    "ToPureTensor": Known(),
    "ToDtype": Known("dtype scale"),
    "ConvertImageDtype": Known("dtype"),
    "Normalize": Known("mean std"),
    "Pad": Known("padding padding_mode fill _fill", _pad),
    "CenterCrop": Known("size", _center_crop),
    "RandomCrop": _drawn("size padding pad_if_needed padding_mode fill _fill", _random_crop),
    "RandomHorizontalFlip": _drawn("p", lambda t, *_: Flip(t.p)),
    "RandomVerticalFlip": _drawn("p", lambda t, *_: Flip(t.p, vertical=True)),
    "RandomRotation": _drawn("degrees interpolation expand center fill _fill", _rotation),
    "RandomAffine": _drawn(
        "degrees translate scale shear interpolation center fill _fill", _affine
    ),
    "ElasticTransform": _drawn("alpha sigma interpolation fill _fill", _elastic),
    "RandomErasing": _drawn(
        "p scale ratio value", lambda t, _, fill: Erase(t.p, t.scale, t.ratio, fill)
    ),
    "Resize": _drawn("size interpolation max_size antialias", _resize),
}


@cache
def _known_class(cls: type) -> Known | None:
    """Only torchvision's own class: a subclass may do anything."""
    return (
        _BY_NAME.get(cls.__name__) if cls.__module__.startswith("torchvision.transforms.") else None
    )


def known(transform: Any) -> Known | None:
    """None also for an instance that has hooks, or a method of its own."""
    found = _known_class(type(transform))  # type: ignore[arg-type]
    if found is None:
        return None
    own = vars(transform)
    hooked = own.get("_forward_hooks") or own.get("_forward_pre_hooks")
    if isinstance(transform, torch.nn.Module):
        hooked = hooked or _MODULES._global_forward_hooks or _MODULES._global_forward_pre_hooks
    return None if hooked or not _METHODS.isdisjoint(own) else found


def leaves(transform: Any) -> Iterator[tuple[Any, Known | None]]:
    """The transforms inside any `Compose`s, in order."""
    found = known(transform)
    if found is _COMPOSE and isinstance(transform.transforms, list | tuple):
        for inner in transform.transforms:
            yield from leaves(inner)
    else:
        yield transform, None if found is _COMPOSE else found


def fill_of(transform: Any) -> float:
    """The one value that a transform writes beyond the image, or into its rectangle."""
    fill = getattr(transform, "value", getattr(transform, "fill", 0))
    if hasattr(transform, "_fill"):  # The second version reads this copy.
        _require(transform._fill.keys() == {"others"}, "a fill for each type")
        fill = transform._fill["others"]
    if hasattr(transform, "value"):
        _require(fill is not None and not isinstance(fill, str), "value=random")
    _require(np.size(fill) == 1, "several fill values")
    value: float = np.ravel(fill or 0).tolist()[0]
    return value


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_frozen, value)]
    if isinstance(value, dict):
        return _frozen([*value.items()])
    if isinstance(value, np.ndarray | torch.Tensor):
        return value.dtype, value.tolist()
    return value


def settings(transform: Any) -> list[Any]:
    """Compares equal for as long as the transform does the same, however it is edited."""
    found: list[Any] = [torch.get_default_dtype()]
    for leaf, kind in leaves(transform):
        cls, own = type(leaf), vars(leaf) if kind else {}
        found += cls, kind, cls.__call__, getattr(cls, "forward", None)
        found += [_frozen(own.get(name)) for name in kind.attributes.split()] if kind else ()
    return found

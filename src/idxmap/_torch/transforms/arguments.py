"""Reads the arguments that several transforms have.

One that is not plainly valid raises NotNative, so that torchvision raises or warns as ever.
"""

from typing import Any

import torch

from idxmap._native.exact import Rectangles
from idxmap._native.operation import MAX_SIDE
from idxmap._torch.transforms.step import BYTE, Fill, Given, NotNative

LARGEST = 1e9  # Of an angle or a factor, so that nothing made from them overflows a float32.
_PILLOW_MODES = {0: "nearest", 2: "bilinear"}


def is_v2_transform(transform: Any) -> bool:
    return ".v2." in type(transform).__module__


def require(condition: object, transform: Any, name: str) -> None:
    if not condition:
        raise NotNative(f"{name}={getattr(transform, name)!r}")


def numbers_of(
    transform: Any,
    name: str,
    lengths: tuple[int, ...],
    low: float = -LARGEST,
    high: float = LARGEST,
    *,
    whole: bool = False,
) -> list[Any]:
    """Return an attribute as a list. A bare number counts as a list of one."""
    values = getattr(transform, name)
    if not isinstance(values, list | tuple):
        values = [values]
    require(len(values) in lengths, transform, name)
    for value in values:
        require(isinstance(value, int if whole else int | float), transform, name)
        require(low <= value <= high, transform, name)
    return list(values)


def range_of(
    transform: Any, name: str, low: float = -LARGEST, high: float = LARGEST
) -> list[float]:
    ends = numbers_of(transform, name, (2,), low, high)
    require(ends[0] <= ends[1], transform, name)
    return ends


def size_of(transform: Any, lengths: tuple[int, ...] = (2,)) -> list[int]:
    return numbers_of(transform, "size", lengths, 1, MAX_SIDE, whole=True)


def chance_of(transform: Any) -> float:
    (chance,) = numbers_of(transform, "p", (1,))
    return float(chance)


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


def fill_values(transform: Any, given: Given, name: str = "fill") -> Fill:
    """Return a number for each channel."""
    fill = stated_fill(transform) if name == "fill" else getattr(transform, name)
    if fill is None:
        fill = 0
    if not isinstance(fill, list | tuple):
        fill = [fill]
    channels = given.shape[0]
    if len(fill) == 1:
        fill = list(fill) * channels
    low, high = (0, 255) if given.dtype == BYTE else (-LARGEST, LARGEST)
    fits = all(isinstance(value, int | float) and low <= value <= high for value in fill)
    require(fits and len(fill) == channels, transform, name)
    return tuple(fill)


def _torch_exp(value: float) -> float:
    return torch.tensor([value], dtype=torch.float32, device="cpu").exp().item()


def rectangles_of(transform: Any) -> Rectangles:
    """Return what draws rectangles by a transform's `scale` and `ratio`."""
    shares = range_of(transform, "scale", 0)
    range_of(transform, "ratio", 1 / LARGEST)
    if is_v2_transform(transform):
        log_ratios = transform._log_ratio
    else:
        log_ratios = torch.tensor(transform.ratio).log()
    require(log_ratios.dtype == torch.float32, transform, "ratio")
    return Rectangles(shares, log_ratios.tolist(), _torch_exp)

"""Reads torchvision's transforms of a Pillow image as native steps with the same bits and draws.

An argument that is not plainly valid is left to torchvision, which then raises or warns as ever.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._core.types import Array, DType, Shape
from idxmap._dataset.batch.steps import Step, middle_part
from idxmap._native import exact as native
from idxmap._native.operation import MAX_SIDE, Operation
from idxmap._torch.transforms.reading import (
    NotNative,
    interpolation_of,
    is_v2_transform,
    stated_fill,
)

_LARGEST = 1e9  # Of an angle or a factor, so that nothing made from them overflows a float32.
_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class ExactStep(Step):
    """A native operation, with its arguments after the shape and the type."""

    kind: Callable[..., Operation]
    arguments: tuple[Any, ...]
    fill: tuple[float, ...] | None = None
    """What a step that moves pixels writes into each channel, if it writes any such value."""

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        if self.fill is None:
            return self.kind(shape, dtype, *self.arguments)
        return self.kind(shape, dtype, *self.arguments, np.array(self.fill).astype(dtype).tobytes())

    def with_fills(self, change: Callable[[tuple[float, ...]], tuple[float, ...]]) -> "ExactStep":
        return self if self.fill is None else replace(self, fill=change(self.fill))


def _require(condition: object, transform: Any, name: str) -> None:
    if not condition:
        raise NotNative(f"{name}={getattr(transform, name)!r}")


def _numbers(
    transform: Any,
    name: str,
    lengths: tuple[int, ...],
    low: float = -_LARGEST,
    high: float = _LARGEST,
    *,
    whole: bool = False,
) -> list[Any]:
    """Return an attribute as a list. A bare number counts as a list of one."""
    values = getattr(transform, name)
    if not isinstance(values, list | tuple):
        values = [values]
    _require(len(values) in lengths, transform, name)
    for value in values:
        _require(isinstance(value, int if whole else int | float), transform, name)
        _require(low <= value <= high, transform, name)
    return list(values)


def _range(transform: Any, name: str, low: float = -_LARGEST) -> list[float]:
    ends = _numbers(transform, name, (2,), low)
    _require(ends[0] <= ends[1], transform, name)
    return ends


def _size(transform: Any, lengths: tuple[int, ...] = (2,)) -> list[int]:
    return _numbers(transform, "size", lengths, 1, MAX_SIDE, whole=True)


def fill_values(transform: Any, shape: Shape, dtype: DType) -> list[float]:
    """Return a number for each channel."""
    fill = stated_fill(transform)
    if fill is None:
        fill = 0
    if not isinstance(fill, list | tuple):
        fill = [fill]
    if len(fill) == 1:
        fill = list(fill) * shape[0]
    low, high = (0, 255) if dtype == _BYTE else (-_LARGEST, _LARGEST)
    fits = all(isinstance(value, int | float) and low <= value <= high for value in fill)
    _require(fits and len(fill) == shape[0], transform, "fill")
    return list(fill)


def _fill(transform: Any, shape: Shape) -> bytes:
    return np.array(fill_values(transform, shape, _BYTE), float).astype(_BYTE).tobytes()


def _grayscale(transform: Any, shape: Shape) -> ExactStep:
    _require(transform.num_output_channels in (1, 3), transform, "num_output_channels")
    return ExactStep(native.Recolour, (int(transform.num_output_channels), True))


def _rgb(transform: Any, shape: Shape) -> ExactStep:
    return ExactStep(native.Recolour, (3, False))


def _flip(transform: Any, shape: Shape) -> ExactStep:
    (chance,) = _numbers(transform, "p", (1,))
    vertical = type(transform).__name__ == "RandomVerticalFlip"
    return ExactStep(native.Flip, (chance, vertical))


def _padding(transform: Any) -> list[int]:
    sides = _numbers(transform, "padding", (1, 2, 4), -MAX_SIDE, MAX_SIDE, whole=True)
    return sides * (4 // len(sides))


def _padded(places: Array, before: int, after: int, mode: Any) -> Array:
    """Pad the numbers of the rows, or of the columns, as the image would be. The fill is -1."""
    if mode not in ("constant", "edge", "reflect", "symmetric"):
        raise NotNative(f"padding_mode={mode!r}")
    kept = places[max(-before, 0) : max(len(places) + min(after, 0), 0)]
    if not len(kept):
        raise NotNative("a padding that cuts off the whole image")
    widths = max(before, 0), max(after, 0)
    if mode == "constant":
        return np.pad(kept, widths, constant_values=-1)
    padded: Array = np.pad(kept, widths, mode)
    return padded


def _pad(transform: Any, shape: Shape) -> ExactStep:
    left, top, right, bottom = _padding(transform)
    rows = _padded(np.arange(shape[1]), top, bottom, transform.padding_mode)
    columns = _padded(np.arange(shape[2]), left, right, transform.padding_mode)
    size = len(rows), len(columns)
    return ExactStep(native.PaddedWindow, (size, rows, columns, (False, False)))


def _middle(side: int, size: int) -> Array:
    lacking = max(size - side, 0)
    places = _padded(np.arange(side), lacking // 2, (lacking + 1) // 2, "constant")
    start = round((len(places) - size) / 2)
    return places[start : start + size]


def _center_crop(transform: Any, shape: Shape) -> ExactStep:
    size = _size(transform)
    rows = _middle(shape[1], size[0])
    columns = _middle(shape[2], size[1])
    return ExactStep(native.PaddedWindow, (size, rows, columns, (False, False)))


def _padded_for_crop(transform: Any, side: int, before: int, after: int, size: int) -> Array:
    mode = transform.padding_mode
    lacking = 0
    if transform.pad_if_needed:
        lacking = max(size - (before + side + after), 0)
    if is_v2_transform(transform):
        return _padded(np.arange(side), before + lacking, after + lacking, mode)
    return _padded(_padded(np.arange(side), before, after, mode), lacking, lacking, mode)


def _random_crop(transform: Any, shape: Shape) -> ExactStep:
    size = _size(transform)
    if transform.padding is None:
        left = top = right = bottom = 0
    elif is_v2_transform(transform):
        left, right, top, bottom = _padding(transform)
    else:
        left, top, right, bottom = _padding(transform)
    rows = _padded_for_crop(transform, shape[1], top, bottom, size[0])
    columns = _padded_for_crop(transform, shape[2], left, right, size[1])
    drawn = len(rows) > size[0], len(columns) > size[1]
    if any(drawn) and not is_v2_transform(transform):  # v1 draws for both or for neither.
        drawn = True, True
    return ExactStep(native.PaddedWindow, (size, rows, columns, drawn))


@cache
def _resizes_in_either_order() -> bool:
    """Whether this Pillow begins with the height where that is less work. Older ones never do."""
    image = Image.frombytes("L", (8, 32), bytes(pow(3, at, 257) - 1 for at in range(256)))
    bilinear = Image.Resampling.BILINEAR
    width_first = image.resize((11, 32), bilinear).resize((11, 13), bilinear)
    return image.resize((11, 13), bilinear).tobytes() != width_first.tobytes()


def _check_resizing(transform: Any) -> None:
    interpolation_of(transform, "bilinear")
    _require(transform.antialias is not False, transform, "antialias")  # torchvision warns.


def resized(transform: Any, height: int, width: int) -> list[int]:
    """Return the height and the width that `Resize` gives."""
    short, long = sorted((height, width))
    limit = None
    if transform.max_size is not None:
        (limit,) = _numbers(transform, "max_size", (1,), 1, MAX_SIDE, whole=True)
    if transform.size is None and limit is not None:
        sides = [limit * short // long, limit]
    else:
        size = _size(transform, (1, 2))
        _require(limit is None or (len(size) == 1 and limit > size[0]), transform, "max_size")
        if len(size) == 2:
            return size
        sides = [size[0], size[0] * long // short]
        if limit is not None and sides[1] > limit:
            sides = [limit * sides[0] // sides[1], limit]
    if width <= height:
        sides.reverse()
    return sides


def _resize(transform: Any, shape: Shape) -> ExactStep:
    _check_resizing(transform)
    size = resized(transform, shape[1], shape[2])
    return ExactStep(native.Resize, (size, _resizes_in_either_order()))


def _torch_exp(value: float) -> float:
    return torch.tensor([value], dtype=torch.float32, device="cpu").exp().item()


def _resized_crop(transform: Any, shape: Shape) -> ExactStep:
    _check_resizing(transform)
    shares = _range(transform, "scale", 0)
    ratios = _range(transform, "ratio", 1 / _LARGEST)
    if is_v2_transform(transform):
        log_ratios = transform._log_ratio
    else:
        log_ratios = torch.tensor(transform.ratio).log()
    _require(log_ratios.dtype == torch.float32, transform, "ratio")
    rows, columns = middle_part(shape[1], shape[2], ratios)
    fallback = (shape[1] - rows) // 2, (shape[2] - columns) // 2, rows, columns
    resizing = _size(transform), _resizes_in_either_order()
    cropping = shares, log_ratios.tolist(), fallback, _torch_exp
    return ExactStep(native.ResizedCrop, (*resizing, *cropping))


@cache
def _warps_with_fused_arithmetic() -> bool:
    """Whether Pillow's compiler fused products with sums, as is usual on Arm. That changes pixels.

    The last pixel here lands exactly on the image's corner, unless only one product is rounded.
    """
    image = Image.new("L", (2, 2), 255)
    matrix = 0.1, -0.1, 0, -0.1, 0.1, 0
    warped = image.transform((2, 2), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return warped.getpixel((1, 1)) != 255


def _warping(transform: Any, shape: Shape) -> tuple[bool, list[float], bytes]:
    """Return the arguments that a rotation and an affine transform share."""
    nearest = interpolation_of(transform, "nearest", "bilinear") == "nearest"
    if not nearest and _warps_with_fused_arithmetic():
        raise NotNative("interpolation=bilinear in this build of Pillow")
    centre = [shape[2] / 2, shape[1] / 2]
    if transform.center is not None:
        centre = _numbers(transform, "center", (2,))
    return nearest, centre, _fill(transform, shape)


def _rotation(transform: Any, shape: Shape) -> ExactStep:
    _require(not transform.expand, transform, "expand")
    return ExactStep(native.Rotation, (*_warping(transform, shape), _range(transform, "degrees")))


def _affine_ranges(transform: Any, shape: Shape) -> tuple[Any, ...]:
    shift_x = shift_y = scale = shear_x = shear_y = None
    if transform.translate is not None:
        across, down = _numbers(transform, "translate", (2,), 0, 1)
        shift_x = -across * shape[2], across * shape[2]
        shift_y = -down * shape[1], down * shape[1]
    if transform.scale is not None:
        scale = _range(transform, "scale", 1 / _LARGEST)
    if transform.shear is not None:
        shear = _numbers(transform, "shear", (2, 4))
        shear_x = shear[:2]
        shear_y = shear[2:] or None
        _require(shear_x == sorted(shear_x) and shear[2:] == sorted(shear[2:]), transform, "shear")
    return _range(transform, "degrees"), shift_x, shift_y, scale, shear_x, shear_y


def _affine(transform: Any, shape: Shape) -> ExactStep:
    ranges = _affine_ranges(transform, shape)
    arguments = *_warping(transform, shape), ranges, is_v2_transform(transform)
    return ExactStep(native.Affine, arguments)


def tensor_matrices(transform: Any, shape: Shape) -> Operation:
    """Return what chooses the matrices for a warp of a tensor, whose origin is its middle."""
    centre = 0.0, 0.0
    if transform.center is not None:
        x, y = _numbers(transform, "center", (2,))
        centre = x - shape[2] / 2, y - shape[1] / 2
    common = shape, _BYTE, True, centre, bytes(shape[0])
    is_v2 = is_v2_transform(transform)
    if type(transform).__name__ == "RandomAffine":
        return native.Affine(*common, _affine_ranges(transform, shape), is_v2)
    _require(not transform.expand, transform, "expand")
    plain_turn = 0
    if is_v2 and transform.center is None:
        plain_turn = 90 if shape[1] == shape[2] else 180
    low, high = _range(transform, "degrees")
    return native.TensorRotation(*common, ((low, high), *[None] * 5), is_v2, plain_turn)


_READERS: dict[str, Callable[[Any, Shape], ExactStep]] = {
    "Grayscale": _grayscale,
    "RGB": _rgb,
    "RandomHorizontalFlip": _flip,
    "RandomVerticalFlip": _flip,
    "Pad": _pad,
    "CenterCrop": _center_crop,
    "RandomCrop": _random_crop,
    "Resize": _resize,
    "RandomResizedCrop": _resized_crop,
    "RandomRotation": _rotation,
    "RandomAffine": _affine,
}


def exact_step(transform: Any, shape: Shape, dtype: DType = _BYTE) -> ExactStep:
    """Return the step for a known transform, for an image of mode L or RGB.

    `shape` is (channels, height, width). NotNative names the argument that is not supported.
    A transform that only moves pixels may have another `dtype`.
    """
    read = _READERS.get(type(transform).__name__)
    if read is None:
        raise NotNative("torchvision's draws")
    step = read(transform, shape)
    if step.kind is native.PaddedWindow:
        fill = tuple(fill_values(transform, shape, dtype))
        if -1 in step.arguments[1] + step.arguments[2]:
            step = replace(step, fill=fill)
    return checked(step, shape, dtype)


def checked(step: ExactStep, shape: Shape, dtype: DType) -> ExactStep:
    """Return the step, or raise NotNative."""
    try:
        operation = step._operation(shape, dtype)
    except ValueError as error:
        raise NotNative(str(error)) from None
    if not operation.min_words:
        return step
    # torchvision draws with tensors of the default kind.
    default = torch.empty(0)
    if default.dtype != torch.float32 or not default.is_cpu:
        raise NotNative(f"{default.dtype} on {default.device} as torch's default")
    return step

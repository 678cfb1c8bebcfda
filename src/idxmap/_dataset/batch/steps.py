"""The steps of augmentation: frozen values, each of which can make its native operation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np

from idxmap._core.types import DType, Shape
from idxmap._dataset.batch.arguments import SCALAR, numbers, ordered, whole_numbers
from idxmap._dataset.batch.filters import gaussian
from idxmap._native.interpolate import AffineWarp, ElasticWarp, Resample, ResamplePart
from idxmap._native.operation import MAX_SIDE, Operation, check_shape
from idxmap._native.rearrange import EraseRectangle, Mirror, Window

Sizes: TypeAlias = int | Sequence[int]
Numbers: TypeAlias = float | Sequence[float]

_ABOVE_ZERO = math.ulp(0)


def _immutable(value: object) -> object:
    """Turn lists and arrays into tuples, and NumPy's numbers into Python's."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(_immutable(item) for item in value)
    return value


@dataclass(frozen=True)
class Step:
    """The base of all steps. Arguments are checked later, as their limits depend on the images."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _immutable(getattr(self, field.name)))

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            value = getattr(self, field.name)
            if value != field.default:
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        """Check the arguments, and make the operation for images of (channels, height, width)."""
        raise NotImplementedError


def _fill(name: str, given: Numbers, shape: Shape, dtype: DType) -> bytes:
    """Return the bytes of one stored value for each channel."""
    channels = shape[0]
    lengths = (SCALAR, 1, channels)
    expected = f"{dtype.name}, or one for each channel ({channels} here)"
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        values = numbers(name, given, lengths, f"a finite {expected}", -largest, largest)
    elif dtype.kind == "b":
        values = whole_numbers(name, given, lengths, f"a stored {expected}", 0, 1)
    else:
        limits = np.iinfo(dtype)
        values = whole_numbers(name, given, lengths, f"a stored {expected}", limits.min, limits.max)
    return np.broadcast_to(np.array(values, dtype), channels).tobytes()


def _probability(p: float) -> float:
    (value,) = numbers("p", p, (SCALAR,), "a number from 0 to 1", 0, 1)
    return float(value)


def _flag(name: str, given: bool) -> bool:
    if given not in (True, False):
        raise ValueError(f"{name} must be True or False, not {given!r}")
    return bool(given)


def _size(given: Sizes) -> list[int]:
    """Return one side, or the height and the width."""
    expected = "a whole number or (height, width)"
    return whole_numbers("size", given, (SCALAR, 1, 2), expected, 1, MAX_SIDE)


def _padding(given: Sizes) -> list[int]:
    """Return the padding on the left, top, right and bottom."""
    expected = "1, 2 or 4 whole numbers"
    sides = whole_numbers("padding", given, (SCALAR, 1, 2, 4), expected, -MAX_SIDE, MAX_SIDE)
    return sides * (4 // len(sides))


def _angles(name: str, given: Numbers, lengths: tuple[int, ...]) -> list[float]:
    """Return the ends of ranges of angles. A single number d means (-d, d)."""
    expected = "a finite number that is not negative, or (min, max)"
    if isinstance(given, tuple):
        return numbers(name, given, lengths, expected)
    (angle,) = numbers(name, given, lengths, expected, low=0)
    return [-angle, angle]


def _positive_range(name: str, given: Sequence[float]) -> tuple[float, float]:
    return ordered(name, numbers(name, given, (2,), "(min, max), finite and above 0", _ABOVE_ZERO))


def _x_and_y(name: str, given: Numbers) -> tuple[float, float]:
    """Return a number for each axis. A single one is for both."""
    expected = f"one or two numbers from 0 to {MAX_SIDE:,}"
    values = numbers(name, given, (SCALAR, 1, 2), expected, 0, MAX_SIDE)
    return values[0], values[-1]


@dataclass(frozen=True, repr=False)
class Pad(Step):
    """Add a border.

    Args:
        padding: Pixels on every side, on (left and right, top and bottom), or on (left, top,
            right, bottom). A negative number cuts pixels off.
        fill: The border's stored value, or one for each channel.

    Examples:
        >>> from idxmap.augment import Pad
        >>> ds = idxmap.Dataset(np.array([[[1, 2]]], np.uint8))
        >>> x, y = next(iter(ds.batches(dtype="native", augment=[Pad(1, fill=9)])))
        >>> print(x[0])
        [[9 9 9 9]
         [9 1 2 9]
         [9 9 9 9]]
    """

    padding: Sizes
    fill: Numbers = 0

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        left, top, right, bottom = _padding(self.padding)
        size = (shape[1] + top + bottom, shape[2] + left + right)
        # The window has only one place to start from, outside the image.
        tops = range(-top, -top + 1)
        lefts = range(-left, -left + 1)
        return Window(shape, dtype, size, tops, lefts, _fill("fill", self.fill, shape, dtype))


@dataclass(frozen=True, repr=False)
class Crop(Step):
    """Cut out a window at a random place, or the middle one.

    Args:
        size: The side of a square, or (height, width).
        padding: A border to add first, as in `Pad`.
        fill: That border's stored value, or one for each channel.
        center: Take the middle window.

    Examples:
        >>> from idxmap.augment import Crop
        >>> ds = idxmap.Dataset(np.arange(16, dtype=np.uint8).reshape(1, 4, 4))
        >>> steps = [Crop(2, center=True)]
        >>> x, y = next(iter(ds.batches(dtype="native", augment=steps)))
        >>> x[0].tolist()
        [[5, 6], [9, 10]]
    """

    size: Sizes
    padding: Sizes = 0
    fill: Numbers = 0
    center: bool = False

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        size = _size(self.size)
        height, width = size[0], size[-1]
        left, top, right, bottom = _padding(self.padding)
        padded_height = shape[1] + top + bottom
        padded_width = shape[2] + left + right
        if height > padded_height or width > padded_width:
            raise ValueError(
                f"the crop of {height} x {width} is larger than the image, which is "
                f"{padded_height} x {padded_width} here with its padding"
            )
        tops = self._starts(top, padded_height - height)
        lefts = self._starts(left, padded_width - width)
        fill = _fill("fill", self.fill, shape, dtype)
        return Window(shape, dtype, (height, width), tops, lefts, fill)

    def _starts(self, padding: int, spare: int) -> range:
        """Return where the window may start on one axis, counted from the unpadded image."""
        if _flag("center", self.center):
            middle = round(spare / 2) - padding
            return range(middle, middle + 1)
        return range(-padding, spare - padding + 1)


@dataclass(frozen=True, repr=False)
class Flip(Step):
    """Mirror an image at random.

    Args:
        p: The chance that an image is mirrored.
        vertical: Swap top and bottom instead of left and right.

    Examples:
        >>> from idxmap.augment import Flip
        >>> ds = idxmap.Dataset(np.array([[[1, 2, 3]]], np.uint8))
        >>> x, y = next(iter(ds.batches(dtype="native", augment=[Flip(p=1)])))
        >>> x[0].tolist()
        [[3, 2, 1]]
    """

    p: float = 0.5
    vertical: bool = False

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        return Mirror(shape, dtype, _probability(self.p), _flag("vertical", self.vertical))


@dataclass(frozen=True, repr=False)
class Resize(Step):
    """Resize by bilinear interpolation, antialiased where it shrinks.

    Args:
        size: The new length of the shorter side, with the other in proportion; or (height, width).

    Examples:
        >>> from idxmap.augment import Resize
        >>> ds = idxmap.Dataset(np.zeros((1, 20, 30), np.uint8))
        >>> x, y = next(iter(ds.batches(augment=[Resize(10)])))
        >>> x.shape
        (1, 10, 15)
    """

    size: Sizes

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        _, old_height, old_width = shape
        size = _size(self.size)
        if len(size) == 2:
            height, width = size
        else:
            shorter = min(old_height, old_width)
            height = size[0] * old_height // shorter
            width = size[0] * old_width // shorter
        return Resample(shape, dtype, (height, width))


def middle_part(height: int, width: int, ratios: Sequence[float]) -> tuple[int, int]:
    """Return the largest (height, width) in an image whose width over height is within `ratios`."""
    if width / height < min(ratios):
        return round(width / min(ratios)), width
    if width / height > max(ratios):
        return height, round(height * max(ratios))
    return height, width


@dataclass(frozen=True, repr=False)
class ResizedCrop(Step):
    """Cut out a part of random size and shape, and resize it as `Resize` does.

    If ten draws give no part that fits, it takes the largest middle one that `ratio` allows.

    Args:
        size: The side of a square result, or (height, width).
        scale: The range of the part's share of the area.
        ratio: The range of its width over its height.

    Examples:
        >>> from idxmap.augment import ResizedCrop
        >>> ds = idxmap.Dataset(np.zeros((1, 28, 28), np.uint8))
        >>> x, y = next(iter(ds.batches(augment=[ResizedCrop(32, scale=(0.5, 1))])))
        >>> x.shape
        (1, 32, 32)
    """

    size: Sizes
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        size = _size(self.size)
        scale = _positive_range("scale", self.scale)
        ratio = _positive_range("ratio", self.ratio)
        fallback = middle_part(shape[1], shape[2], ratio)
        return ResamplePart(shape, dtype, (size[0], size[-1]), scale, ratio, fallback)


@dataclass(frozen=True, repr=False)
class Affine(Step):
    """Turn, shear and scale about the centre, then shift. Each amount is drawn uniformly.

    Args:
        degrees: The range of the clockwise turn; a number d means (-d, d).
        translate: The largest shifts, as fractions of (width, height). A shift is whole pixels.
        scale: The range of the factor of enlargement.
        shear: The range in degrees along x, like `degrees`; four numbers add a range along y.
        interpolation: "bilinear" or "nearest".
        fill: The stored value beyond the image, or one for each channel.

    Examples:
        A range of one angle always gives that turn.

        >>> from idxmap.augment import Affine
        >>> ds = idxmap.Dataset(np.array([[[1, 2], [3, 4]]], np.uint8))
        >>> steps = [Affine(degrees=(90, 90))]
        >>> x, y = next(iter(ds.batches(dtype="native", augment=steps)))
        >>> x[0].tolist()
        [[3, 1], [4, 2]]
    """

    degrees: Numbers = 0
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Numbers | None = None
    interpolation: Literal["bilinear", "nearest"] = "bilinear"
    fill: Numbers = 0

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        if self.interpolation not in ("bilinear", "nearest"):
            raise ValueError("interpolation must be 'bilinear' or 'nearest'")
        shifts = [0.0, 0.0]
        if self.translate is not None:
            shifts = numbers("translate", self.translate, (2,), "two fractions from 0 to 1", 0, 1)
        scale = (1.0, 1.0)
        if self.scale is not None:
            scale = _positive_range("scale", self.scale)
        shear = [0.0, 0.0]
        if self.shear is not None:
            shear = _angles("shear", self.shear, (SCALAR, 2, 4))
        if len(shear) == 2:  # None along y.
            shear += [0.0, 0.0]
        across = shifts[0] * shape[2]
        down = shifts[1] * shape[1]
        ranges = [
            ordered("degrees", _angles("degrees", self.degrees, (SCALAR, 2))),
            (-across, across),
            (-down, down),
            scale,
            ordered("shear", shear[:2]),
            ordered("shear", shear[2:]),
        ]
        fill = _fill("fill", self.fill, shape, dtype)
        return AffineWarp(shape, dtype, ranges, self.interpolation == "nearest", fill)


@dataclass(frozen=True, repr=False)
class Elastic(Step):
    """Move each pixel by a smooth random field: uniform noise in -1..1, blurred, times alpha / 2.

    Args:
        alpha: The strength, or one for x and one for y.
        sigma: The blur's standard deviation in pixels, likewise.
        fill: The stored value beyond the image, or one for each channel.

    Examples:
        >>> from idxmap.augment import Elastic
        >>> ds = idxmap.Dataset(255 * np.eye(28, dtype=np.uint8)[None])
        >>> x, y = next(iter(ds.batches(seed=0, augment=[Elastic(34, 4)])))
        >>> x.shape, np.array_equal(x[0], np.eye(28))
        ((1, 28, 28), False)
    """

    alpha: Numbers = 50
    sigma: Numbers = 5
    fill: Numbers = 0

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        alphas = _x_and_y("alpha", self.alpha)
        sigmas = _x_and_y("sigma", self.sigma)
        filters = []
        for alpha, sigma in zip(alphas, sigmas, strict=True):
            radius = int(8 * sigma + 1) // 2
            filters.append(gaussian(shape[2], sigmas[0], radius))
            filters.append(gaussian(shape[1], sigmas[1], radius, alpha / 2))
        return ElasticWarp(shape, dtype, filters, _fill("fill", self.fill, shape, dtype))


@dataclass(frozen=True, repr=False)
class Erase(Step):
    """Overwrite a random rectangle. If ten draws give none that fits, the image stays as it is.

    Args:
        p: The chance that an image gets one.
        scale: The range of its share of the area.
        ratio: The range of its height over its width.
        value: The stored value to write, or one for each channel.

    Examples:
        >>> from idxmap.augment import Erase
        >>> ds = idxmap.Dataset(np.full((1, 28, 28), 255, np.uint8))
        >>> square = Erase(p=1, scale=(0.25, 0.25), ratio=(1, 1))
        >>> x, y = next(iter(ds.batches(augment=[square])))
        >>> float((x == 0).mean())
        0.25
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Numbers = 0

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        scale = numbers("scale", self.scale, (2,), "(min, max), from 0 to 1", 0, 1)
        ratio = _positive_range("ratio", self.ratio)
        fill = _fill("value", self.value, shape, dtype)
        chance = _probability(self.p)
        return EraseRectangle(shape, dtype, chance, ordered("scale", scale), ratio, fill)


STEPS = Pad, Crop, Flip, Resize, ResizedCrop, Affine, Elastic, Erase
for _step in STEPS:
    _step.__module__ = "idxmap.augment"  # So that a pickle holds the public name.


def as_steps(augment: Iterable[Step], name: str = "augment") -> tuple[Step, ...]:
    """Check the `augment` argument. A single step may stand without a list."""
    steps: tuple[Any, ...] = (augment,)
    if isinstance(augment, Iterable):
        steps = tuple(augment)
    for step in steps:
        if not isinstance(step, Step):
            found = augment if isinstance(step, str | list) else step
            raise TypeError(
                f"{name} must be a list of steps from idxmap.augment, such as [Flip()], "
                f"not {found!r}"
            )
    return steps


def as_views(views: Iterable[Iterable[Step]] | None) -> tuple[tuple[Step, ...], ...]:
    """Check the `views` argument."""
    if views is None:
        return ()
    expected = "views must have a list of steps for each view, such as [[Flip()], [Affine(15)]]"
    if not isinstance(views, Iterable):
        raise TypeError(f"{expected}, not {views!r}")
    lists = list(views)
    if not lists or not all(isinstance(steps, Iterable) for steps in lists):
        raise TypeError(f"{expected}, not {lists!r}")
    return tuple(as_steps(steps, "each view") for steps in lists)


def operations_for(steps: Sequence[Step], shape: Shape, dtype: DType) -> list[Operation]:
    """Make each step's operation, for the images that the one before it gives."""
    operations = []
    for step in steps:
        try:
            check_shape(shape)
            operation = step._operation(shape, dtype)
        except ValueError as error:
            raise ValueError(f"{step!r}: {error}") from None
        operations.append(operation)
        shape = operation.shape
        dtype = operation.dtype
    return operations

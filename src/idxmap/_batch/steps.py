"""The steps of augmentation: frozen values, each of which can make its native operation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Literal, TypeAlias

import numpy as np

from idxmap._batch.arguments import numbers, ordered, whole_numbers
from idxmap._batch.filters import gaussian, triangle
from idxmap._native.interpolate import AffineWarp, ElasticWarp, Resample
from idxmap._native.operation import MAX_SIDE, Operation, check_shape
from idxmap._native.rearrange import Blot, Mirror, Window
from idxmap._types import DType, Shape

Sizes: TypeAlias = int | Sequence[int]
Numbers: TypeAlias = float | Sequence[float]

_TINY = math.ulp(0)


def _plain(value: object) -> object:
    """Lists and arrays as tuples, which cannot change; NumPy's numbers as Python's."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Step:
    """Its arguments are checked when it meets the images, since their limits depend on those."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _plain(getattr(self, field.name)))

    def __repr__(self) -> str:
        given = ((field, getattr(self, field.name)) for field in fields(self))
        shown = [f"{field.name}={value!r}" for field, value in given if value != field.default]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        """For images of this (channels, height, width) and type."""
        raise NotImplementedError


def _fill(name: str, given: Numbers, shape: Shape, dtype: DType) -> bytes:
    """One stored value for each channel."""
    lengths, each = (0, 1, shape[0]), f", or one for each channel ({shape[0]} here)"
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)
        values = numbers(name, given, lengths, f"a finite {dtype.name}{each}", -most, most)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = whole_numbers(name, given, lengths, f"a stored {dtype.name}{each}", low, high)
    return np.broadcast_to(np.array(values, dtype), shape[0]).tobytes()


def _chance(p: float) -> float:
    return float(numbers("p", p, (0,), "a number from 0 to 1", 0, 1)[0])


def _switch(name: str, given: bool) -> bool:
    if given not in (True, False):
        raise ValueError(f"{name} must be True or False, not {given!r}")
    return bool(given)


def _size(given: Sizes) -> list[int]:
    return whole_numbers("size", given, (0, 1, 2), "a whole number or (height, width)", 1, MAX_SIDE)


def _padding(given: Sizes) -> list[int]:
    """Left, top, right and bottom."""
    sides = whole_numbers(
        "padding", given, (0, 1, 2, 4), "1, 2 or 4 whole numbers", -MAX_SIDE, MAX_SIDE
    )
    return sides * (4 // len(sides))


def _angles(name: str, given: Numbers, lengths: tuple[int, ...]) -> list[float]:
    expected = "a finite number that is not negative, or (min, max)"
    ends = numbers(name, given, lengths, expected, -math.inf if isinstance(given, tuple) else 0)
    return ends if len(ends) > 1 else [-ends[0], ends[0]]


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
        size = shape[1] + top + bottom, shape[2] + left + right
        tops, lefts = range(-top, 1 - top), range(-left, 1 - left)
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
        height, width = (_size(self.size) * 2)[:2]
        left, top, right, bottom = _padding(self.padding)
        padded = shape[1] + top + bottom, shape[2] + left + right
        if height > padded[0] or width > padded[1]:
            raise ValueError(
                f"the crop of {height} x {width} is larger than the image, which is {padded[0]} x "
                f"{padded[1]} here with its padding"
            )

        def corners(before: int, spare: int) -> range:
            places = range(-before, spare + 1 - before)
            return places[round(spare / 2) :][:1] if _switch("center", self.center) else places

        tops, lefts = corners(top, padded[0] - height), corners(left, padded[1] - width)
        fill = _fill("fill", self.fill, shape, dtype)
        return Window(shape, dtype, (height, width), tops, lefts, fill)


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
        return Mirror(shape, dtype, _chance(self.p), _switch("vertical", self.vertical))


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
        channels, *sides = shape
        size = _size(self.size)
        height, width = size if len(size) == 2 else (size[0] * n // min(sides) for n in sides)
        for between in sides[1], width:  # The height is done first.
            check_shape((channels, height, between))
        return Resample(shape, dtype, triangle(sides[0], height), triangle(sides[1], width))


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
        shifts, scale, shear = [0.0, 0.0], [1.0, 1.0], [0.0] * 4
        if self.translate is not None:
            shifts = numbers("translate", self.translate, (2,), "two fractions from 0 to 1", 0, 1)
        if self.scale is not None:
            scale = numbers("scale", self.scale, (2,), "(min, max), finite and above 0", _TINY)
        if self.shear is not None:
            shear = [*_angles("shear", self.shear, (0, 2, 4)), 0, 0]
        across, down = shifts[0] * shape[2], shifts[1] * shape[1]
        ranges = [
            ordered("degrees", _angles("degrees", self.degrees, (0, 2))),
            (-across, across),
            (-down, down),
            ordered("scale", scale),
            ordered("shear", shear[:2]),
            ordered("shear", shear[2:4]),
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
        expected = f"one or two numbers from 0 to {MAX_SIDE:,}"
        alphas, sigmas = (
            (numbers(name, given, (0, 1, 2), expected, 0, MAX_SIDE) * 2)[:2]
            for name, given in (("alpha", self.alpha), ("sigma", self.sigma))
        )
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
        ratio = numbers("ratio", self.ratio, (2,), "(min, max), finite and above 0", _TINY)
        fill = _fill("value", self.value, shape, dtype)
        return Blot(
            shape, dtype, _chance(self.p), ordered("scale", scale), ordered("ratio", ratio), fill
        )


STEPS = Pad, Crop, Flip, Resize, Affine, Elastic, Erase
for _step in STEPS:
    _step.__module__ = "idxmap.augment"  # So that a pickle holds the public name.


def as_steps(augment: Iterable[Step]) -> tuple[Step, ...]:
    steps = tuple(augment) if isinstance(augment, Iterable) else (augment,)
    for step in steps:
        if not isinstance(step, Step):
            raise TypeError(
                f"augment must be a list of steps from idxmap.augment, such as [Flip()], "
                f"not {augment if isinstance(augment, str) else step!r}"
            )
    return steps


def operations_for(steps: Sequence[Step], shape: Shape, dtype: DType) -> list[Operation]:
    """Each step's operation, for what the one before it makes."""
    operations = []
    for step in steps:
        try:
            check_shape(shape)
            operations.append(step._operation(shape, dtype))
        except ValueError as error:
            raise ValueError(f"{step!r}: {error}") from None
        shape, dtype = operations[-1].shape, operations[-1].dtype
    return operations

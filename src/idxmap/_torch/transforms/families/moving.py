"""Pads, crops, flips and erasing. They mix no pixels, so one reader serves any image."""

from typing import Any

import numpy as np

from idxmap._core.types import Array
from idxmap._native import exact
from idxmap._native.operation import MAX_SIDE
from idxmap._native.rearrange import Mirror
from idxmap._torch.transforms.arguments import (
    chance_of,
    fill_values,
    is_v2_transform,
    numbers_of,
    rectangles_of,
    size_of,
)
from idxmap._torch.transforms.own import Kind
from idxmap._torch.transforms.step import FLOAT, ExactStep, Given, NotNative, Row, sometimes


def _padding(transform: Any) -> list[int]:
    sides = numbers_of(transform, "padding", (1, 2, 4), -MAX_SIDE, MAX_SIDE, whole=True)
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


def _window(
    transform: Any, given: Given, size: list[int], places: list[Array], drawn: tuple[bool, bool]
) -> list[ExactStep]:
    """`places` are the padded rows and columns."""
    fill = fill_values(transform, given)
    shows_fill = any(-1 in along for along in places)
    return [ExactStep(exact.PaddedWindow, (size, *places, drawn), fill if shows_fill else None)]


def _pad(transform: Any, given: Given) -> list[ExactStep]:
    left, top, right, bottom = _padding(transform)
    rows = _padded(np.arange(given.shape[1]), top, bottom, transform.padding_mode)
    columns = _padded(np.arange(given.shape[2]), left, right, transform.padding_mode)
    size = [len(rows), len(columns)]
    return _window(transform, given, size, [rows, columns], (False, False))


def _middle(side: int, size: int) -> Array:
    lacking = max(size - side, 0)
    places = _padded(np.arange(side), lacking // 2, (lacking + 1) // 2, "constant")
    start = round((len(places) - size) / 2)
    return places[start : start + size]


def _center_crop(transform: Any, given: Given) -> list[ExactStep]:
    size = size_of(transform)
    rows = _middle(given.shape[1], size[0])
    columns = _middle(given.shape[2], size[1])
    return _window(transform, given, size, [rows, columns], (False, False))


def _padded_for_crop(transform: Any, side: int, before: int, after: int, size: int) -> Array:
    mode = transform.padding_mode
    lacking = 0
    if transform.pad_if_needed:
        lacking = max(size - (before + side + after), 0)
    if is_v2_transform(transform):
        return _padded(np.arange(side), before + lacking, after + lacking, mode)
    return _padded(_padded(np.arange(side), before, after, mode), lacking, lacking, mode)


def _random_crop(transform: Any, given: Given) -> list[ExactStep]:
    size = size_of(transform)
    if transform.padding is None:
        left = top = right = bottom = 0
    elif is_v2_transform(transform):
        left, right, top, bottom = _padding(transform)
    else:
        left, top, right, bottom = _padding(transform)
    rows = _padded_for_crop(transform, given.shape[1], top, bottom, size[0])
    columns = _padded_for_crop(transform, given.shape[2], left, right, size[1])
    drawn = len(rows) > size[0], len(columns) > size[1]
    if any(drawn) and not is_v2_transform(transform):  # v1 draws for both or for neither.
        drawn = True, True
    return _window(transform, given, size, [rows, columns], drawn)


def _flip_across(transform: Any, given: Given) -> list[ExactStep]:
    return sometimes(chance_of(transform), [ExactStep(Mirror, (1, False))])


def _flip_down(transform: Any, given: Given) -> list[ExactStep]:
    return sometimes(chance_of(transform), [ExactStep(Mirror, (1, True))])


def _erase(transform: Any, given: Given) -> list[ExactStep]:
    if transform.value is None or isinstance(transform.value, str):
        raise NotNative("value=random")
    fill = np.array(fill_values(transform, given, "value"), FLOAT).tolist()
    erase = ExactStep(exact.Erase, (rectangles_of(transform),), tuple(fill))
    return sometimes(chance_of(transform), [erase])


ROWS = {
    "Pad": Row(Kind.MOVES, _pad, _pad),
    "CenterCrop": Row(Kind.MOVES, _center_crop, _center_crop),
    "RandomCrop": Row(Kind.MOVES, _random_crop, _random_crop),
    "RandomHorizontalFlip": Row(Kind.MOVES, _flip_across, _flip_across),
    "RandomVerticalFlip": Row(Kind.MOVES, _flip_down, _flip_down),
    "RandomErasing": Row(Kind.MOVES, _erase, _erase),
}

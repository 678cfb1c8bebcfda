"""The weights by which a step resizes or blurs one axis."""

import math

import numpy as np

from idxmap._native.interpolate import Filter
from idxmap._native.operation import MAX_VALUES
from idxmap._types import Array


def _banded(given: int, rows: Array, weights: Array, gain: float = 1) -> Filter:
    """Output i is the weighted mean of rows[i], which has no gaps but may name a row twice."""
    weights = weights * (gain / weights.sum(axis=1, keepdims=True))
    firsts = rows.min(axis=1)
    counts = rows.max(axis=1) - firsts + 1
    places = rows + (counts.cumsum() - counts - firsts)[:, None]
    summed = np.bincount(places.ravel(), weights.ravel())
    return Filter(given, np.stack([firsts, counts], axis=1), summed)


def triangle(given: int, made: int) -> Filter:
    """Linear interpolation, widened when it shrinks so that every row counts."""
    reach = max(given / made, 1)
    centres = (np.arange(made)[:, None] + 0.5) * (given / made) - 0.5
    rows = np.floor(centres - reach).astype(np.int64) + 1 + np.arange(math.ceil(2 * reach))
    weights = (1 - abs(rows - centres) / reach).clip(0) * ((rows >= 0) & (rows < given))
    # A row without weight stays out of the band, where a NaN in it would spread.
    nearest = np.rint(centres).astype(np.int64).clip(0, given - 1)
    return _banded(given, np.where(weights > 0, rows, nearest), weights)


def gaussian(size: int, sigma: float, radius: int, gain: float = 1) -> Filter:
    """A blur, with the image reflected about its first and last row."""
    radius = radius if sigma else 0
    if size * (2 * radius + 1) > MAX_VALUES // 16:
        raise ValueError(f"sigma is too large for a side of {size} pixels")
    offsets = np.arange(-radius, radius + 1)
    with np.errstate(over="ignore"):
        weights = np.exp(-0.5 * (offsets / (sigma or 1)) ** 2)
    # Rows get their bands in pairs, one tap wider, since two at once take little longer than one.
    centres, period = np.arange(size)[:, None], max(2 * size - 2, 1)
    rows = (centres // 2 * 2 + np.arange(-radius, radius + 2)) % period
    weights = np.where(centres % 2, [0, *weights], [*weights, 0])
    return _banded(size, np.minimum(rows, period - rows), weights, gain)

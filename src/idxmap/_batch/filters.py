"""The weights by which a step resizes or blurs one axis."""

import math

import numpy as np

from idxmap._native.interpolate import Filter
from idxmap._native.operation import MAX_VALUES
from idxmap._types import Array


def _make_filter(old_size: int, rows: Array, weights: Array, gain: float = 1) -> Filter:
    """Make the filter whose output i is the mean of `rows[i]`, weighted by `weights[i]`.

    Each `rows[i]` is a band without gaps. Where it names a row twice, the weights are added.
    """
    weights = weights * (gain / weights.sum(axis=1, keepdims=True))
    firsts = rows.min(axis=1)
    counts = rows.max(axis=1) - firsts + 1
    band_starts = counts.cumsum() - counts  # The bands' weights lie end to end in one array.
    places = rows + (band_starts - firsts)[:, None]
    summed = np.bincount(places.ravel(), weights.ravel())
    return Filter(old_size, np.stack([firsts, counts], axis=1), summed)


def triangle(old_size: int, new_size: int) -> Filter:
    """Linear interpolation, widened when it shrinks so that every row counts."""
    ratio = old_size / new_size
    reach = max(ratio, 1)
    centres = (np.arange(new_size)[:, None] + 0.5) * ratio - 0.5
    firsts = np.floor(centres - reach).astype(np.int64) + 1
    rows = firsts + np.arange(math.ceil(2 * reach))
    weights = (1 - abs(rows - centres) / reach).clip(0)
    weights[(rows < 0) | (rows >= old_size)] = 0
    # A row without weight stays out of the band, where a NaN in it would spread.
    nearest = np.rint(centres).astype(np.int64).clip(0, old_size - 1)
    return _make_filter(old_size, np.where(weights > 0, rows, nearest), weights)


def gaussian(size: int, sigma: float, radius: int, gain: float = 1) -> Filter:
    """A blur, with the image reflected about its first and last row."""
    if sigma == 0:  # No blur: a single weight.
        radius = 0
        sigma = 1
    if size * (2 * radius + 1) > MAX_VALUES // 16:
        raise ValueError(f"sigma is too large for a side of {size} pixels")
    offsets = np.arange(-radius, radius + 1)
    with np.errstate(over="ignore"):
        weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    # Each pair of outputs shares one band, a row wider: two take little longer than one.
    centres = np.arange(size)[:, None]
    rows = centres // 2 * 2 + np.arange(-radius, radius + 2)
    weights = np.where(centres % 2, [0, *weights], [*weights, 0])
    period = max(2 * size - 2, 1)
    rows %= period
    reflected = np.minimum(rows, period - rows)
    return _make_filter(size, reflected, weights, gain)

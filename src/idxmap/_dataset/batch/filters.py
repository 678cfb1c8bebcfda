"""The weights by which a step blurs one axis."""

import numpy as np

from idxmap._native.interpolate import Filter
from idxmap._native.operation import MAX_VALUES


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
    weights = weights * (gain / weights.sum(axis=1, keepdims=True))
    firsts = reflected.min(axis=1)
    counts = reflected.max(axis=1) - firsts + 1
    band_starts = counts.cumsum() - counts  # The bands' weights lie end to end in one array.
    places = reflected + (band_starts - firsts)[:, None]
    summed = np.bincount(places.ravel(), weights.ravel())  # A reflected row counts twice.
    return Filter(size, np.stack([firsts, counts], axis=1), summed)

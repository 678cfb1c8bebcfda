"""Statistics of a dataset, in one pass and bounded memory."""

import math
from dataclasses import dataclass

import numpy as np

from idxmap._batch.prepare import Preparation
from idxmap._data.store import Store
from idxmap._types import Array

_VALUES_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False)
class Stats:
    """What `Dataset.stats` returns. Without any pixels, the three floats are NaN."""

    class_counts: Array
    mean: float
    """Of all pixels; on a 0..1 scale for uint8."""
    std: float
    zero_fraction: float
    blank_images: int
    """How many images are all zeros."""


def compute_stats(store: Store, rows: Array, num_classes: int) -> Stats:
    """`rows` is sorted in place, so that the file is read from front to back."""
    rows.sort()
    step = max(_VALUES_AT_ONCE // max(math.prod(store.images.shape[1:]), 1), 1)
    stops = (min(start + step, len(rows)) for start in range(0, len(rows), step))
    class_counts = np.zeros(num_classes, np.int64)
    count = nonzero = blank = 0
    mean = squares = 0.0
    for pixels, labels in Preparation(store, "f8", False, flatten=True).gather(rows, stops):
        np.add.at(class_counts, labels, 1)
        lit = pixels != 0
        nonzero += int(np.count_nonzero(lit))
        blank += len(lit) - int(np.count_nonzero(lit.any(axis=1)))
        if pixels.size:
            # Merging centred sums (Chan et al.) stays accurate where the mean dwarfs the spread.
            centre = float(pixels.mean())
            pixels -= centre
            shift, weight = centre - mean, pixels.size / (count + pixels.size)
            squares += float(np.einsum("ij,ij", pixels, pixels)) + shift * shift * count * weight
            mean += shift * weight
            count += pixels.size
    if not count:
        return Stats(class_counts, math.nan, math.nan, math.nan, blank)
    scale = 255 if store.images.dtype == np.uint8 else 1
    std = math.sqrt(squares / count)
    return Stats(class_counts, mean / scale, std / scale, (count - nonzero) / count, blank)

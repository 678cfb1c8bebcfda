"""Statistics of a dataset, in one pass and bounded memory."""

import math
from dataclasses import dataclass, field

import numpy as np

from idxmap._batch.assembler import Assembler
from idxmap._batch.batchable import in_file_order, row_array
from idxmap._batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._types import Array

_VALUES_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False)
class Stats:
    """What `Dataset.stats` returns. Without any pixels, the floats are NaN."""

    class_counts: Array
    """Unlabelled samples are in no class."""
    mean: float
    """Of all pixels; on a 0..1 scale for uint8."""
    std: float
    zero_fraction: float
    blank_images: int
    """How many images are all zeros."""
    channel_mean: Array = field(default_factory=lambda: np.empty(0))
    """One for each channel. Images with fewer than three axes have one channel."""
    channel_std: Array = field(default_factory=lambda: np.empty(0))


def compute_stats(samples: Samples) -> Stats:
    shape, order = samples.item_shape, row_array(in_file_order(samples.rows))
    channels = shape[0 if samples.channels_first else -1] if len(shape) > 2 else 1
    step = max(_VALUES_AT_ONCE // max(math.prod(shape), 1), 1)
    bounds = (min(start, len(order)) for start in range(0, len(order) + step, step))
    spec = BatchSpec(dtype="f8", normalize=False, flatten=True, channels_first=True)

    try:
        class_counts = np.zeros(samples.num_classes, np.int64)
    except (MemoryError, ValueError):
        raise samples.classes.too_many("count") from None
    count = nonzero = blank = 0  # The count is of one channel's values.
    means, squares = np.zeros((2, channels))
    for pixels, labels in Assembler(samples, spec).batches(order, bounds):
        np.add.at(class_counts, labels[labels >= 0], 1)
        lit = pixels != 0
        nonzero += int(np.count_nonzero(lit))
        blank += len(lit) - int(np.count_nonzero(lit.any(axis=1)))
        if pixels.size:
            # Merging centred sums (Chan et al.) stays accurate where the mean dwarfs the spread.
            planes, added = pixels.reshape(len(pixels), channels, -1), pixels.size // channels
            centres = planes.mean(axis=(0, 2))
            planes -= centres[:, None]
            shifts, weight = centres - means, added / (count + added)
            squares += np.einsum("icj,icj->c", planes, planes) + shifts * shifts * count * weight
            means += shifts * weight
            count += added
    if not count:
        nans = np.full((2, channels), math.nan)
        return Stats(class_counts, math.nan, math.nan, math.nan, blank, *nans)
    scale, variances = 255 if samples.dtype == np.uint8 else 1, squares / count
    return Stats(
        class_counts,
        mean=float(means.mean()) / scale,
        std=math.sqrt(variances.mean() + means.var()) / scale,
        zero_fraction=(count * channels - nonzero) / (count * channels),
        blank_images=blank,
        channel_mean=means / scale,
        channel_std=np.sqrt(variances) / scale,
    )

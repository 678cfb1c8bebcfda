"""Statistics of a dataset, in one pass and bounded memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from idxmap._batch.assembler import Assembler
from idxmap._batch.batchable import in_file_order, row_array
from idxmap._batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._native.tally import tally
from idxmap._types import Array

_VALUES_AT_ONCE = 1 << 17
_UNCOPIED_AT_ONCE = 1 << 26  # Ctrl-C is noticed only between two calls.


@dataclass(frozen=True, eq=False)
class Stats:
    """What `Dataset.stats` returns. Without any pixels, the floats are NaN.

    Attributes:
        class_counts: The number of samples in each class. Unlabelled samples are in none.
        mean: The mean of all values, on a scale of 0 to 1 for uint8.
        std: Their population standard deviation, on the same scale.
        zero_fraction: The share of the values that are zero.
        blank_images: How many images are all zeros.
        channel_mean: The mean of each channel. Images with fewer than three axes have one channel.
        channel_std: The standard deviation of each channel.

    Examples:
        >>> images = np.array([[[0, 0]], [[255, 255]]], np.uint8)
        >>> stats = idxmap.Dataset(images, [0, 2]).stats()
        >>> stats.class_counts.tolist(), stats.mean, stats.blank_images
        ([1, 0, 1], 0.5, 1)
    """

    class_counts: Array
    mean: float
    std: float
    zero_fraction: float
    blank_images: int
    channel_mean: Array = field(default_factory=lambda: np.empty(0))
    channel_std: Array = field(default_factory=lambda: np.empty(0))


class _Pixels(NamedTuple):
    """Of each channel, the mean and the variance; of all, the lit values and the blank images."""

    means: Array
    variances: Array
    lit: int
    blank: int


def _planes(samples: Samples, dtype: str, channels: int) -> Iterator[Array]:
    """The images, a few at a time and in the order of the file, as image x channel x pixel."""
    size, rows = math.prod(samples.item_shape), samples.rows
    is_as_stored = dtype == "native" and (channels == 1 or samples.channels_first)
    if is_as_stored and isinstance(rows, range) and rows.step == 1:
        parts = [
            images[max(rows.start - start, 0) : max(rows.stop - start, 0)]
            for images, start in zip(samples.arrays, samples.starts, strict=False)
        ]
        if all(part.flags.c_contiguous for part in parts):
            step = max(_UNCOPIED_AT_ONCE // size, 1)
            for part in parts:
                for start in range(0, len(part), step):
                    yield part[start : start + step].reshape(-1, channels, size // channels)
            return
    order, step = row_array(in_file_order(rows)), max(_VALUES_AT_ONCE // size, 1)
    bounds = (min(start, len(order)) for start in range(0, len(order) + step, step))
    spec = BatchSpec(dtype=dtype, normalize=False, flatten=True, channels_first=True)
    for pixels, _ in Assembler(samples, spec).batches(order, bounds):
        yield pixels.reshape(-1, channels, size // channels)


def _of_bytes(samples: Samples, channels: int) -> _Pixels:
    """In whole numbers, so exactly; on a scale of 0 to 1."""
    totals, count = np.zeros((channels, 3), np.uint64), len(samples)
    blank = sum(tally(planes, totals) for planes in _planes(samples, "native", channels))
    count *= math.prod(samples.item_shape) // channels
    sums, squares, lit = totals.astype(object).T
    variances = (count * squares - sums * sums) / (count * 255) ** 2
    return _Pixels((sums / (count * 255)).astype(float), variances.astype(float), sum(lit), blank)


def _of_any_type(samples: Samples, channels: int) -> _Pixels:
    count = lit = blank = 0  # The count is of one channel's values.
    means, squares = np.zeros((2, channels))
    for planes in _planes(samples, "f8", channels):
        nonzero = planes != 0
        lit += int(np.count_nonzero(nonzero))
        blank += len(planes) - int(np.count_nonzero(nonzero.any(axis=(1, 2))))
        # Merging centred sums (Chan et al.) stays accurate where the mean dwarfs the spread.
        added, centres = planes.size // channels, planes.mean(axis=(0, 2))
        planes -= centres[:, None]
        shifts, weight = centres - means, added / (count + added)
        squares += np.einsum("icj,icj->c", planes, planes) + shifts * shifts * count * weight
        means += shifts * weight
        count += added
    return _Pixels(means, squares / count, lit, blank)


def _class_counts(samples: Samples) -> Array:
    try:
        counts = np.zeros(samples.num_classes + 1, np.int64)  # The last is for the label -1.
    except (MemoryError, ValueError):
        raise samples.classes.too_many("count") from None
    np.add.at(counts, samples.labels, 1)
    return counts[:-1]


def compute_stats(samples: Samples) -> Stats:
    shape, class_counts = samples.item_shape, _class_counts(samples)
    channels = shape[0 if samples.channels_first else -1] if len(shape) > 2 else 1
    if not (size := len(samples) * math.prod(shape)):
        nans = np.full((2, channels), math.nan)
        return Stats(class_counts, math.nan, math.nan, math.nan, len(samples), *nans)
    measure = _of_bytes if samples.dtype == np.uint8 else _of_any_type
    means, variances, lit, blank = measure(samples, channels)
    return Stats(
        class_counts,
        mean=float(means.mean()),
        std=math.sqrt(variances.mean() + means.var()),
        zero_fraction=(size - lit) / size,
        blank_images=blank,
        channel_mean=means,
        channel_std=np.sqrt(variances),
    )

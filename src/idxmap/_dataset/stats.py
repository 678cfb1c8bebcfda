"""Statistics of a dataset, in one pass and bounded memory."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.samples import Samples, in_file_order, row_array
from idxmap._native.tally import tally

_VALUES_AT_ONCE = 1 << 17
_VALUES_AT_ONCE_WITHOUT_COPY = 1 << 26  # Ctrl-C is noticed only between two calls.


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
            It is empty if the axis of the channels is not known.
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


class _PixelStats(NamedTuple):
    channel_means: Array
    channel_variances: Array
    nonzero_values: int
    blank_images: int


def _contiguous_parts(samples: Samples) -> list[Array] | None:
    """Return the images as one contiguous array for each segment, or None if that needs a copy."""
    rows = samples.rows
    if not isinstance(rows, range) or rows.step != 1:
        return None
    parts = [
        images[max(rows.start - start, 0) : max(rows.stop - start, 0)]
        for images, start in zip(samples.arrays, samples.starts, strict=False)
    ]
    if all(part.flags.c_contiguous for part in parts):
        return parts
    return None


def _pieces(samples: Samples, dtype: str, channels: int) -> Iterator[Array]:
    """Yield the images, a few at a time and in the file's order, as image x channel x pixel."""
    size = math.prod(samples.item_shape)
    piece_shape = (-1, channels, size // channels)
    parts = None
    if dtype == "native" and (channels == 1 or samples.channels_first):
        parts = _contiguous_parts(samples)
    if parts is not None:
        step = max(_VALUES_AT_ONCE_WITHOUT_COPY // size, 1)
        for part in parts:
            for start in range(0, len(part), step):
                yield part[start : start + step].reshape(piece_shape)
        return
    order = row_array(in_file_order(samples.rows))
    step = max(_VALUES_AT_ONCE // size, 1)
    bounds = itertools.chain(range(0, len(order), step), [len(order)])
    spec = BatchSpec(dtype=dtype, flatten=True, channels_first=True)
    for pixels, _ in Assembler(samples, spec).batches(order, bounds):
        yield pixels.reshape(piece_shape)


def _measure_uint8(samples: Samples, channels: int) -> _PixelStats:
    """Sum in whole numbers, which is exact. The result is on a scale of 0 to 1."""
    totals = np.zeros((channels, 3), np.uint64)
    blank = 0
    for piece in _pieces(samples, "native", channels):
        blank += tally(piece, totals)
    sums, squares, nonzero = totals.astype(object).T  # Python's integers cannot overflow.
    count = len(samples) * math.prod(samples.item_shape) // channels
    means = sums / (count * 255)
    variances = (count * squares - sums * sums) / (count * 255) ** 2
    return _PixelStats(means.astype(float), variances.astype(float), sum(nonzero), blank)


def _measure_as_floats(samples: Samples, channels: int) -> _PixelStats:
    """Merge centred sums (Chan et al.), which stays accurate where the mean dwarfs the spread."""
    count = 0  # Of one channel's values.
    nonzero = 0
    blank = 0
    means = np.zeros(channels)
    squares = np.zeros(channels)
    for piece in _pieces(samples, "f8", channels):
        is_nonzero = piece != 0
        nonzero += int(np.count_nonzero(is_nonzero))
        blank += len(piece) - int(np.count_nonzero(is_nonzero.any(axis=(1, 2))))

        piece_count = piece.size // channels
        piece_means = piece.mean(axis=(0, 2))
        piece -= piece_means[:, None]
        piece_squares = np.einsum("icj,icj->c", piece, piece)
        shifts = piece_means - means
        weight = piece_count / (count + piece_count)
        squares += piece_squares + shifts * shifts * count * weight
        means += shifts * weight
        count += piece_count
    return _PixelStats(means, squares / count, nonzero, blank)


def _class_counts(samples: Samples) -> Array:
    try:
        counts = np.zeros(samples.num_classes + 1, np.int64)  # The last is for the label -1.
    except (MemoryError, ValueError):
        raise samples.classes.too_many_error("count") from None
    np.add.at(counts, samples.labels, 1)
    return counts[:-1]


def compute_stats(samples: Samples) -> Stats:
    class_counts = _class_counts(samples)
    shape = samples.item_shape
    channels = 1
    if len(shape) > 2 and samples.channels_first is not None:
        channels = shape[0] if samples.channels_first else shape[-1]
    known = slice(0 if samples.channels_first is None else channels)
    num_values = len(samples) * math.prod(shape)
    if not num_values:
        return Stats(
            class_counts,
            mean=math.nan,
            std=math.nan,
            zero_fraction=math.nan,
            blank_images=len(samples),
            channel_mean=np.full(channels, math.nan)[known],
            channel_std=np.full(channels, math.nan)[known],
        )
    if samples.dtype == np.uint8:
        means, variances, nonzero, blank = _measure_uint8(samples, channels)
    else:
        means, variances, nonzero, blank = _measure_as_floats(samples, channels)
    return Stats(
        class_counts,
        mean=float(means.mean()),
        std=math.sqrt(variances.mean() + means.var()),
        zero_fraction=(num_values - nonzero) / num_values,
        blank_images=blank,
        channel_mean=means[known],
        channel_std=np.sqrt(variances)[known],
    )

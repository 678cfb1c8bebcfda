"""Seeded orders, splits and the ranks' shares.

What a seed gives is part of the public contract. So all of it rests on PCG64's raw stream, which
NumPy keeps stable, and on none of Generator's methods, which it may change.
"""

from typing import TypeAlias

import numpy as np

from idxmap._native.gather import shuffle
from idxmap._types import Array

Rows: TypeAlias = range | Array

_EPOCH, _SPLIT = 0, 1  # Keep the streams of the two uses apart.
_DRAWS = 1 << 16
_BLOCK_ROWS = 1024
WINDOW_ROWS = 64 * _BLOCK_ROWS


def row_array(rows: Rows) -> Array:
    """The row numbers as a new array."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows.copy()


def _bits(seed: int, *purpose: int) -> "np.random.PCG64":
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))


def _shuffle(items: Array, bits: "np.random.PCG64") -> Array:
    for start in range(0, len(items), _DRAWS):
        shuffle(items, bits.random_raw(min(_DRAWS, len(items) - start)), start)
    return items


def shuffle_epoch(rows: Rows, seed: int, epoch: int) -> Array:
    return _shuffle(row_array(rows), _bits(seed, _EPOCH, epoch))


def shuffle_blocks(rows: Rows, seed: int, epoch: int) -> Array:
    """Shuffle blocks of neighbouring rows, then the rows within each window of blocks."""
    bits = _bits(seed, _EPOCH, epoch)
    rows = rows if isinstance(rows, range) and rows.step > 0 else np.sort(rows)
    starts = _shuffle(np.arange(0, len(rows), _BLOCK_ROWS, dtype=np.int64), bits)
    order, filled = np.empty(len(rows), np.int64), 0
    for start in starts:
        block = row_array(rows[start : start + _BLOCK_ROWS])
        order[filled : filled + len(block)] = block
        filled += len(block)
    for start in range(0, len(order), WINDOW_ROWS):
        _shuffle(order[start : start + WINDOW_ROWS], bits)
    return order


def split_positions(labels: Array, ratio: float, seed: int, stratify: bool) -> tuple[Array, Array]:
    """Shuffle the positions of `labels` and cut them in two."""
    order = _shuffle(np.arange(len(labels), dtype=np.int64), _bits(seed, _SPLIT))
    size = round(ratio * len(order))
    if not stratify or not len(order):
        return order[:size], order[size:]

    _, classes, counts = np.unique(labels[order], return_inverse=True, return_counts=True)
    # Round each class's share down, then up where most was lost, until the total is right.
    quotas, lost = np.divmod(counts * size, len(order))
    quotas[np.argsort(-lost, kind="stable")[: size - quotas.sum()]] += 1
    by_class = np.argsort(classes, kind="stable")
    first = np.empty(len(order), bool)
    first[by_class] = np.arange(len(order)) < np.repeat(counts.cumsum() - counts + quotas, counts)
    return order[first], order[~first]


def count_steps(samples: int, batch_size: int, world_size: int, drop_last: bool) -> int:
    """The number of batches that each rank gets."""
    steps, rest = divmod(samples, batch_size * world_size)
    if rest and not drop_last:
        steps += 1
    if steps * world_size > samples:
        raise ValueError(
            f"{samples} samples in batches of {batch_size} cannot give each of {world_size} ranks "
            "the same number of non-empty batches with every sample seen once. "
            "Use drop_last=True, a larger batch_size or fewer ranks."
        )
    return steps

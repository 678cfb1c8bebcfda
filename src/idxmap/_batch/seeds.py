"""The random streams that a seed gives.

They are part of the public contract. So all of them rest on PCG64's raw output, which NumPy keeps
stable, and on none of Generator's methods, which it may change.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from idxmap._batch.arguments import at_least
from idxmap._native.order import shuffle
from idxmap._types import Array

EPOCH, SPLIT = 0, 1  # Keep the streams of the uses apart.
_DRAWS = 1 << 16


def choose_seed(seed: int | None) -> int:
    """The caller's seed, checked, or a random one."""
    return int(np.random.PCG64().random_raw()) if seed is None else at_least("seed", seed, 0)


def stream(seed: int, *purpose: int) -> np.random.PCG64:
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))


def draws(bits: np.random.PCG64, count: int) -> Iterator[tuple[int, Array]]:
    """`count` raw numbers in pieces, each with the place of its first."""
    for start in range(0, count, _DRAWS):
        yield start, bits.random_raw(min(_DRAWS, count - start))


def shuffled(items: Array, bits: np.random.PCG64) -> Array:
    """Shuffle in place."""
    for start, piece in draws(bits, len(items)):
        shuffle(items, piece, start)
    return items

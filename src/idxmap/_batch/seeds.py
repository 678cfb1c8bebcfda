"""The random streams that a seed gives.

They are part of the public contract. So all of them rest on PCG64's raw output, which NumPy keeps
stable, and on none of Generator's methods, which it may change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from idxmap._batch.arguments import at_least
from idxmap._native.order import shuffle
from idxmap._types import Array

EPOCH, SPLIT, AUGMENT = 0, 1, 2  # Keep the streams of the uses apart.
_DRAWS = 1 << 16


def choose_seed(seed: int | None) -> int:
    """The caller's seed, checked, or a random one."""
    return int(np.random.PCG64().random_raw()) if seed is None else at_least("seed", seed, 0)


def stream(seed: int, *purpose: int) -> np.random.PCG64:
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))


class Draws(NamedTuple):
    """What augmentation draws from: an epoch's key, and the places in its whole order."""

    key: int = 0
    first_place: int = 0
    place_step: int = 1

    @classmethod
    def of(cls, seed: int, epoch: int, first_place: int = 0, place_step: int = 1) -> Draws:
        return cls(int(stream(seed, AUGMENT, epoch).random_raw()), first_place, place_step)


NO_DRAWS = Draws()


def raw_numbers(bits: np.random.PCG64, count: int) -> Iterator[tuple[int, Array]]:
    """`count` raw numbers in pieces, each with the place of its first."""
    for start in range(0, count, _DRAWS):
        yield start, bits.random_raw(min(_DRAWS, count - start))


def shuffled(items: Array, bits: np.random.PCG64) -> Array:
    """Shuffle in place."""
    for start, piece in raw_numbers(bits, len(items)):
        shuffle(items, piece, start)
    return items

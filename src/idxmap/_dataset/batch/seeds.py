"""The random streams that a seed gives.

They are part of the public contract. So all of them rest on PCG64's raw output, which NumPy keeps
stable, and on none of Generator's methods, which it may change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.batch.arguments import at_least
from idxmap._native.order import shuffle

# Each use of a seed has a stream of its own.
EPOCH = 0
SPLIT = 1
AUGMENT = 2
VIEW = 3

_NUMBERS_AT_ONCE = 1 << 16


def choose_seed(seed: int | None) -> int:
    """Check the caller's seed, or pick a random one for None."""
    if seed is None:
        return int(np.random.PCG64().random_raw())
    return at_least("seed", seed, 0)


def random_stream(seed: int, *purpose: int) -> np.random.PCG64:
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))


class Draws(NamedTuple):
    """What fixes the draws of augmentation: a key, and each sample's place in the whole epoch.

    A shard's sample i has the place `first_place + i * place_step`. Steps that follow torch's
    generator have no use for those: they read row i of `choices`.
    """

    key: int = 0
    first_place: int = 0
    place_step: int = 1
    choices: Array | None = None

    @classmethod
    def for_epoch(cls, seed: int, epoch: int, first_place: int = 0, place_step: int = 1) -> Draws:
        key = int(random_stream(seed, AUGMENT, epoch).random_raw())
        return cls(key, first_place, place_step)

    def for_view(self, view: int) -> Draws:
        """The first view draws what `augment` would, and each other one has a key of its own."""
        if view == 0:
            return self
        return self._replace(key=int(random_stream(self.key, VIEW, view).random_raw()))


NO_DRAWS = Draws()


def raw_numbers(stream: np.random.PCG64, count: int) -> Iterator[tuple[int, Array]]:
    """Yield `count` raw numbers in pieces, each after the index at which it starts."""
    for start in range(0, count, _NUMBERS_AT_ONCE):
        yield start, stream.random_raw(min(_NUMBERS_AT_ONCE, count - start))


def shuffle_in_place(items: Array, stream: np.random.PCG64) -> None:
    for start, piece in raw_numbers(stream, len(items)):
        shuffle(items, piece, start)


def permutation(count: int, stream: np.random.PCG64) -> Array:
    """Return the numbers below `count`, shuffled."""
    order = np.arange(count, dtype=np.int64)
    shuffle_in_place(order, stream)
    return order

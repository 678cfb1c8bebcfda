"""Epochs of batches."""

import operator
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from idxmap._batch.order import (
    WINDOW_ROWS,
    Rows,
    count_steps,
    row_array,
    shuffle_blocks,
    shuffle_epoch,
)
from idxmap._batch.prepare import Preparation
from idxmap._types import Array

Shuffle: TypeAlias = bool | Literal["blocks"]


def at_least(name: str, value: int, minimum: int) -> int:
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def choose_seed(seed: int | None) -> int:
    """The caller's seed, checked, or a random one."""
    return int(np.random.PCG64().random_raw()) if seed is None else at_least("seed", seed, 0)


class Batches:
    """What `Dataset.batches` returns. Each pass over it is the next epoch."""

    def __init__(
        self,
        preparation: Preparation,
        rows: Rows,
        batch_size: int,
        *,
        shuffle: Shuffle,
        seed: int | None,
        epoch: int,
        drop_last: bool,
        rank: int,
        world_size: int,
        start: int,
    ) -> None:
        if shuffle not in (True, False, "blocks"):
            raise ValueError(f"shuffle must be True, False or 'blocks', not {shuffle!r}")
        self._preparation, self._rows, self._shuffle = preparation, rows, shuffle
        self._size = at_least("batch_size", batch_size, 1)
        self._world_size = at_least("world_size", world_size, 1)
        self._rank = at_least("rank", rank, 0)
        if rank >= world_size:
            raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
        if seed is None and shuffle and world_size > 1:
            raise ValueError("with several ranks, pass a seed: they must all shuffle alike")
        self._seed = choose_seed(seed)
        self._steps = count_steps(len(rows), self._size, self._world_size, drop_last)
        self._skip = at_least("start", start, 0)
        if start > self._steps:
            raise ValueError(f"start is {start}, but an epoch has {self._steps} batches")
        self.set_epoch(epoch)

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return self._steps

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass."""
        self._epoch = at_least("epoch", epoch, 0)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        if self._shuffle:
            reorder = shuffle_blocks if self._shuffle == "blocks" else shuffle_epoch
            rows = reorder(self._rows, self._seed, self._epoch)
        else:
            rows = row_array(self._rows)
        rows = np.ascontiguousarray(rows[self._rank :: self._world_size])
        # A rank that is one sample short may have to keep one back for its last batch.
        size, steps = self._size, self._steps
        bounds: Iterator[int] = (
            min(step * size, len(rows) - steps + step) for step in range(self._skip, steps + 1)
        )
        self._epoch, self._skip = self._epoch + 1, 0
        if self._shuffle == "blocks":
            bounds = self._reading_ahead(rows, bounds)
        return self._preparation.gather(rows, bounds, start=next(bounds))

    def _reading_ahead(self, rows: Array, bounds: Iterator[int]) -> Iterator[int]:
        """Keep the disk one window ahead, which halves the time of an epoch read from it."""
        asked, window = 0, -(-WINDOW_ROWS // self._world_size)
        for bound in bounds:
            if asked < bound + window:
                self._preparation.store.will_need(rows[max(asked, bound) :][:window])
                asked = max(asked, bound) + window
            yield bound

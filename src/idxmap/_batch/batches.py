"""Epochs of batches: a sampler's order, one rank's shard of it, and an assembler."""

import math
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from idxmap._batch.arguments import at_least
from idxmap._batch.assembler import Assembler, images_to_draw
from idxmap._batch.samplers import WINDOW_ROWS, Blocks, InOrder, Sampler
from idxmap._batch.seeds import NO_DRAWS, Draws, choose_seed
from idxmap._batch.shard import Shard
from idxmap._batch.views import Views, make_assembler
from idxmap._types import Array

_GALLERY_IMAGES = 32
_epoch_locks: dict[int, threading.Lock] = {}


def _epoch_lock() -> threading.Lock:
    """Return this process's lock. A forked child needs its own, as the parent's may be held."""
    return _epoch_locks.setdefault(os.getpid(), threading.Lock())


class Epoch(NamedTuple):
    """One epoch, whose batches any thread can ask for by number."""

    number: int
    assembler: Assembler | Views
    order: Array
    bounds: list[int]
    draws: Draws

    def batch(self, index: int) -> tuple[Any, ...]:
        index = range(len(self.bounds) - 1)[index]
        return next(self.assembler.batches(self.order, self.bounds[index : index + 2], self.draws))


class Batches:
    """The epochs of a dataset. Get one from `Dataset.batches`; do not make it yourself.

    Each pass over it is the next epoch, whichever thread begins it. `len(batches)` is the number of
    batches in a whole epoch.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
        >>> batches = ds.batches(4, seed=0)
        >>> len(batches)
        3
        >>> for epoch in range(2):
        ...     print(sum(len(y) for x, y in batches))
        10
        10
    """

    def __init__(
        self,
        assembler: Assembler | Views,
        sampler: Sampler,
        shard: Shard,
        seed: int | None,
        epoch: int,
        start: int,
    ) -> None:
        self._assembler = assembler
        self._sampler = sampler
        self._has_seed = seed is not None
        self._seed = choose_seed(seed)
        self._start = at_least("start", start, 0)
        self._set_shard(shard)
        self.set_epoch(epoch)
        # Until it has freed a block this large, glibc hands the batches' memory back to the system
        # after each epoch. Faulting it in again adds a tenth to an epoch of MNIST.
        np.empty(3 << 20, np.uint8)

    def _set_shard(self, shard: Shard) -> None:
        if shard.world_size > 1 and not self._has_seed and not isinstance(self._sampler, InOrder):
            raise ValueError("with several ranks, pass a seed: they must all shuffle alike")
        if self._start > shard.num_batches:
            count = shard.num_batches
            raise ValueError(f"start is {self._start}, but an epoch has {count} batches")
        self._shard = shard

    def _set_rank(self, rank: int, world_size: int) -> None:
        self._set_shard(self._shard.for_rank(rank, world_size))

    def _put_channels_first(self) -> None:
        """Give the axes that PyTorch expects."""
        spec = replace(self._assembler.spec, channels_first=True)
        self._assembler = make_assembler(self._assembler.dataset, spec)

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return self._shard.num_batches

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Later passes count on from there.

        Args:
            epoch: The epoch's number, counted from 0.

        Raises:
            ValueError: `epoch` is negative.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
            >>> batches = ds.batches(4, seed=0)
            >>> first = [y.tolist() for x, y in batches]
            >>> batches.set_epoch(0)
            >>> [y.tolist() for x, y in batches] == first
            True
        """
        with _epoch_lock():
            self._epoch = at_least("epoch", epoch, 0)

    def _uses_seed(self) -> bool:
        return self._assembler.spec.has_steps or not isinstance(self._sampler, InOrder)

    def _reseed(self, seed: int) -> None:
        self._seed = seed

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        epoch, start = self._claim_epoch()
        return self._run_epoch(epoch, start)

    def _claim_epoch(self) -> tuple[int, int]:
        """Return the epoch and the first batch of the next pass, and move on to the one after."""
        with _epoch_lock():
            claimed = (self._epoch, self._start)
            self._epoch += 1
            self._start = 0
        return claimed

    def _run_epoch(self, epoch: int, start: int) -> Iterator[tuple[Any, ...]]:
        self._assembler.dataset.check_files()
        order = self._order(epoch)
        bounds = self._shard.bounds(len(order), start)
        if isinstance(self._sampler, Blocks):
            bounds = self._prefetching(order, bounds)
        return self._assembler.batches(order, bounds, self._draws(epoch))

    def _numbered_epoch(self, epoch: int, in_order: bool = False) -> Epoch:
        dataset = self._assembler.dataset
        dataset.check_files()
        sampler = InOrder(len(dataset.rows)) if in_order else self._sampler
        order = self._shard.take(sampler.order(self._seed, epoch))
        bounds = list(self._shard.bounds(len(order), 0))
        return Epoch(epoch, self._assembler, order, bounds, self._draws(epoch))

    def _order(self, epoch: int) -> Array:
        """Return this rank's positions in an epoch."""
        return self._shard.take(self._sampler.order(self._seed, epoch))

    def _draws(self, epoch: int) -> Draws:
        if not self._assembler.spec.has_steps:
            return NO_DRAWS
        return Draws.for_epoch(self._seed, epoch, self._shard.rank, self._shard.world_size)

    def _next_positions(self) -> Array:
        """Return the positions of the next epoch, without those that `drop_last` leaves out."""
        return self._order(self._epoch)[: len(self) * self._shard.batch_size]

    def _prefetching(self, order: Array, bounds: Iterator[int]) -> Iterator[int]:
        """Yield the bounds while the disk reads one window ahead, which halves an epoch's time."""
        window = math.ceil(WINDOW_ROWS / self._shard.world_size)
        prefetched = 0
        for bound in bounds:
            if prefetched < bound + window:
                first = max(prefetched, bound)
                prefetched = first + window
                self._assembler.dataset.prefetch(order[first:prefetched])
            yield bound

    def _summary(self) -> str:
        shard = self._shard
        assembler = self._assembler
        one_batch = assembler.describe(shard.batch_size)
        parts = [
            f"{shard.num_batches} batches of {one_batch}",
            f"{len(assembler.dataset.rows)} samples",
            str(self._sampler),
            f"seed {self._seed}",
            f"next epoch {self._epoch}",
        ]
        if shard.world_size > 1:
            parts.append(f"rank {shard.rank} of {shard.world_size}")
        parts.extend(assembler.spec.describe_steps())
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"<Batches: {self._summary()}>"

    def _repr_html_(self) -> str:
        """Show the first images of the next batch, without using it up."""
        from idxmap._display.notebook import html_gallery

        dataset = self._assembler.dataset
        spec = self._assembler.spec
        order = self._order(self._epoch)
        bounds = self._shard.bounds(len(order), self._start)
        start = next(bounds)
        views = spec.views or (spec.augment,)
        stop = min(next(bounds, start), start + _GALLERY_IMAGES // len(views))
        pictures = []
        for view, steps in enumerate(views):
            draws = self._draws(self._epoch).for_view(view)
            pictures.append(images_to_draw(dataset, steps, order, (start, stop), draws))
        items: list[tuple[Array, str]] = []
        for views_of_a_sample in zip(*pictures, strict=True):
            items.extend((image, dataset.describe(label)) for image, label in views_of_a_sample)
        return html_gallery(self._summary(), items)

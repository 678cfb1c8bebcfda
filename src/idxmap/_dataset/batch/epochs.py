"""A sampler's order, one rank's shard of it and an assembler, with the count of epochs.

`Batches`, `Loader` and `KerasDataset` each wrap one.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from idxmap._core.types import Array
from idxmap._dataset.batch.arguments import at_least
from idxmap._dataset.batch.assembler import Assembler, images_to_draw
from idxmap._dataset.batch.samplers import WINDOW_ROWS, Blocks, InOrder, Sampler
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws, choose_seed
from idxmap._dataset.batch.shard import Shard
from idxmap._dataset.batch.views import Views, make_assembler

_GALLERY_IMAGES = 32
_locks: dict[int, threading.Lock] = {}


def _lock() -> threading.Lock:
    """Return this process's lock. A forked child needs its own, as the parent's may be held."""
    return _locks.setdefault(os.getpid(), threading.Lock())


class Epoch(NamedTuple):
    """One rank's batches in one epoch. Any thread can ask for them."""

    assembler: Assembler | Views
    shard: Shard
    order: Array
    draws: Draws
    is_in_blocks: bool

    def batch(self, index: int) -> tuple[Any, ...]:
        index = range(self.shard.num_batches)[index]
        bounds = islice(self.shard.bounds(len(self.order), index), 2)
        return next(self.assembler.batches(self.order, bounds, self.draws))

    def batches(self, start: int) -> Iterator[tuple[Any, ...]]:
        bounds = self.shard.bounds(len(self.order), start)
        if self.is_in_blocks:
            bounds = self._prefetching(bounds)
        return self.assembler.batches(self.order, bounds, self.draws)

    def positions(self) -> Array:
        """Return the order, without the samples that `drop_last` leaves out."""
        return self.order[: self.shard.num_batches * self.shard.batch_size]

    def _prefetching(self, bounds: Iterator[int]) -> Iterator[int]:
        """Yield the bounds while the disk reads one window ahead, which halves an epoch's time."""
        window = math.ceil(WINDOW_ROWS / self.shard.world_size)
        prefetched = 0
        for bound in bounds:
            if prefetched < bound + window:
                first = max(prefetched, bound)
                prefetched = first + window
                self.assembler.dataset.prefetch(self.order[first:prefetched])
            yield bound


class Epochs:
    """Makes any epoch, and knows which is next."""

    def __init__(
        self,
        assembler: Assembler | Views,
        sampler: Sampler,
        shard: Shard,
        seed: int | None,
        epoch: int,
        start: int,
    ) -> None:
        is_shuffled = not isinstance(sampler, InOrder)
        self._assembler = assembler
        self._sampler = sampler
        self._seed = choose_seed(seed)
        self._has_random_order = seed is None and is_shuffled
        self._needs_seed = seed is None and (is_shuffled or assembler.spec.has_steps)
        self._start = at_least("start", start, 0)
        self._shard = shard
        self.set_rank(shard.rank, shard.world_size)
        self.set_next(epoch)

    def __len__(self) -> int:
        return self._shard.num_batches

    def require_one_order(self, processes: int) -> None:
        if processes > 1 and self._has_random_order:
            raise ValueError("with several ranks, pass a seed: they must all shuffle alike")

    def set_rank(self, rank: int, world_size: int) -> None:
        self.require_one_order(world_size)
        shard = self._shard.for_rank(rank, world_size)
        if self._start > shard.num_batches:
            count = shard.num_batches
            raise ValueError(f"start is {self._start}, but an epoch has {count} batches")
        self._shard = shard

    def adapt_to_torch(self, thread_limit: Callable[[], int]) -> None:
        """Give the axes that PyTorch expects, and keep to its count of threads."""
        spec = replace(self._assembler.spec, channels_first=True, thread_limit=thread_limit)
        self._assembler = make_assembler(self._assembler.dataset, spec)

    def seed_from(self, draw: Callable[[], int]) -> None:
        """Let a framework draw the seed, once, if one is needed and the caller gave none."""
        if self._needs_seed:
            self._needs_seed = False
            self._seed = draw()

    def set_next(self, epoch: int) -> None:
        with _lock():
            self.next = at_least("epoch", epoch, 0)

    def claim(self) -> tuple[int, int]:
        """Return the epoch and the first batch of the next pass, and move on to the one after."""
        with _lock():
            claimed = (self.next, self._start)
            self.next += 1
            self._start = 0
        return claimed

    def epoch(self, number: int, in_order: bool = False) -> Epoch:
        dataset = self._assembler.dataset
        dataset.check_files()
        shard = self._shard
        sampler = InOrder(len(dataset.rows)) if in_order else self._sampler
        order = shard.take(sampler.order(self._seed, number))
        draws = NO_DRAWS
        if self._assembler.spec.has_steps:
            draws = Draws.for_epoch(self._seed, number, shard.rank, shard.world_size)
        return Epoch(self._assembler, shard, order, draws, isinstance(sampler, Blocks))

    def __str__(self) -> str:
        shard = self._shard
        assembler = self._assembler
        one_batch = assembler.describe(shard.batch_size)
        parts = [
            f"{shard.num_batches} batches of {one_batch}",
            f"{len(assembler.dataset.rows)} samples",
            str(self._sampler),
            f"seed {self._seed}",
            f"next epoch {self.next}",
        ]
        if shard.world_size > 1:
            parts.append(f"rank {shard.rank} of {shard.world_size}")
        parts.extend(assembler.spec.describe_steps())
        return ", ".join(parts)

    def html(self) -> str:
        """Show the first images of the next batch, without using it up."""
        from idxmap._dataset.display.notebook import html_gallery

        dataset = self._assembler.dataset
        spec = self._assembler.spec
        epoch = self.epoch(self.next)
        bounds = self._shard.bounds(len(epoch.order), self._start)
        start = next(bounds)
        views = spec.views or (spec.augment,)
        stop = min(next(bounds, start), start + _GALLERY_IMAGES // len(views))
        pictures = []
        for view, steps in enumerate(views):
            draws = epoch.draws.for_view(view)
            pictures.append(images_to_draw(dataset, steps, epoch.order, (start, stop), draws))
        items: list[tuple[Array, str]] = []
        for views_of_a_sample in zip(*pictures, strict=True):
            items.extend((image, dataset.describe(label)) for image, label in views_of_a_sample)
        return html_gallery(str(self), items)

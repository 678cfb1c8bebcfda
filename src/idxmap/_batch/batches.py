"""Epochs of batches: a sampler's order, one rank's share of it, and an assembler."""

import itertools
import os
import threading
from collections.abc import Iterator
from dataclasses import replace

from idxmap._batch.arguments import at_least
from idxmap._batch.assembler import Assembler, drawable
from idxmap._batch.samplers import WINDOW_ROWS, Blocks, InOrder, Sampler
from idxmap._batch.seeds import NO_DRAWS, Draws, choose_seed
from idxmap._batch.share import Share
from idxmap._format.header import describe_array
from idxmap._types import Array

_GALLERY_IMAGES = 32
_turns: dict[int, threading.Lock] = {}


def _turn() -> threading.Lock:
    """The lock on the count of epochs. A forked child has its own: the parent's may be held."""
    return _turns.setdefault(os.getpid(), threading.Lock())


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
        assembler: Assembler,
        sampler: Sampler,
        share: Share,
        seed: int | None,
        epoch: int,
        start: int,
    ) -> None:
        if seed is None and not isinstance(sampler, InOrder) and share.world_size > 1:
            raise ValueError("with several ranks, pass a seed: they must all shuffle alike")
        if at_least("start", start, 0) > share.steps:
            raise ValueError(f"start is {start}, but an epoch has {share.steps} batches")
        self._assembler, self._sampler, self._share = assembler, sampler, share
        self._seed, self._skip = choose_seed(seed), int(start)
        self.set_epoch(epoch)

    def _with_channels_first(self) -> "Batches":
        """The same batches, with the axes that PyTorch expects."""
        spec = replace(self._assembler.spec, channels_first=True)
        assembler = Assembler(self._assembler.dataset, spec)
        return Batches(assembler, self._sampler, self._share, self._seed, self._epoch, self._skip)

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return self._share.steps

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
        with _turn():
            self._epoch = at_least("epoch", epoch, 0)

    def _uses_seed(self) -> bool:
        return bool(self._assembler.spec.augment) or not isinstance(self._sampler, InOrder)

    def _reseed(self, seed: int) -> None:
        self._seed = seed

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return self._pass(*self._claim())

    def _claim(self) -> tuple[int, int]:
        """The next pass's epoch and batches to skip, which no other pass will get."""
        with _turn():
            claimed = self._epoch, self._skip
            self._epoch, self._skip = self._epoch + 1, 0
        return claimed

    def _next_positions(self) -> Array:
        order, _ = self._plan(self._epoch)
        return order[: self._share.steps * self._share.batch_size]

    def _pass(self, epoch: int, skip: int) -> Iterator[tuple[Array, ...]]:
        order, draws = self._plan(epoch)
        bounds = self._share.bounds(len(order), skip)
        if isinstance(self._sampler, Blocks):
            bounds = self._reading_ahead(order, bounds)
        return self._assembler.batches(order, bounds, draws)

    def _plan(self, epoch: int) -> tuple[Array, Draws]:
        """This rank's positions in an epoch, and what its steps draw from."""
        share, draws = self._share, NO_DRAWS
        if self._assembler.spec.augment:
            draws = Draws.of(self._seed, epoch, share.rank, share.world_size)
        return share.take(self._sampler.order(self._seed, epoch)), draws

    def _reading_ahead(self, order: Array, bounds: Iterator[int]) -> Iterator[int]:
        """Keep the disk one window ahead, which halves the time of an epoch read from it."""
        asked, window = 0, -(-WINDOW_ROWS // self._share.world_size)
        for bound in bounds:
            if asked < bound + window:
                self._assembler.dataset.will_need(order[max(asked, bound) :][:window])
                asked = max(asked, bound) + window
            yield bound

    def _summary(self) -> str:
        share, assembler = self._share, self._assembler
        each = describe_array(assembler.dtype, (share.batch_size, *assembler.item_shape))
        parts = [f"{share.steps} batches of {each}", f"{len(assembler.dataset.rows)} samples"]
        parts += [str(self._sampler), f"seed {self._seed}", f"next epoch {self._epoch}"]
        if share.world_size > 1:
            parts.append(f"rank {share.rank} of {share.world_size}")
        return ", ".join([*parts, *map(repr, assembler.spec.augment)])

    def __repr__(self) -> str:
        return f"<Batches: {self._summary()}>"

    def _repr_html_(self) -> str:
        """The first images of the next pass, which stays the next."""
        from idxmap._display.notebook import html_gallery

        dataset, (order, draws) = self._assembler.dataset, self._plan(self._epoch)
        start, *stops = itertools.islice(self._share.bounds(len(order), self._skip), 2)
        bounds = start, min([start + _GALLERY_IMAGES, *(stops or [start])])
        pictures = drawable(dataset, self._assembler.spec.augment, order, bounds, draws)
        items = [(image, dataset.describe(label)) for image, label in pictures]
        return html_gallery(self._summary(), items)

"""Samplers: which samples an epoch has, and in which order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from idxmap._batch.batchable import Batchable, in_file_order, row_array
from idxmap._batch.seeds import EPOCH, raw_numbers, shuffled, stream
from idxmap._native.order import draw_weighted, make_guide
from idxmap._types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shuffle: TypeAlias = bool | Literal["blocks"]

_BLOCK_ROWS = 1024
WINDOW_ROWS = 64 * _BLOCK_ROWS


class Sampler(Protocol):
    """Its `str` describes it in a word or two."""

    def order(self, seed: int, epoch: int) -> Array:
        """A new int64 array of as many positions as the dataset has samples."""


class InOrder(NamedTuple):
    samples: int

    def order(self, seed: int, epoch: int) -> Array:
        return np.arange(self.samples, dtype=np.int64)

    def __str__(self) -> str:
        return "in order"


class Shuffled(NamedTuple):
    samples: int

    def order(self, seed: int, epoch: int) -> Array:
        return shuffled(np.arange(self.samples, dtype=np.int64), stream(seed, EPOCH, epoch))

    def __str__(self) -> str:
        return "shuffled"


class Blocks(NamedTuple):
    """Shuffles blocks of neighbouring rows, then the rows within each window of blocks."""

    dataset: Batchable

    def order(self, seed: int, epoch: int) -> Array:
        bits, positions = stream(seed, EPOCH, epoch), in_file_order(self.dataset.rows)
        starts = shuffled(np.arange(0, len(positions), _BLOCK_ROWS, dtype=np.int64), bits)
        order, filled = np.empty(len(positions), np.int64), 0
        for start in starts:
            block = row_array(positions[start : start + _BLOCK_ROWS])
            order[filled : filled + len(block)] = block
            filled += len(block)
        for start in range(0, len(order), WINDOW_ROWS):
            shuffled(order[start : start + WINDOW_ROWS], bits)
        return order

    def __str__(self) -> str:
        return "shuffled in blocks"


class Weighted:
    """Draws with replacement, each sample with a chance in proportion to its weight."""

    def __init__(self, weights: Array) -> None:
        # Dividing by the largest first keeps the sums finite.
        self._cumulative = np.cumsum(weights / weights.max(initial=0))
        self._cumulative /= self._cumulative[-1:].copy()
        self._guide = np.empty(1 << len(weights).bit_length(), np.uint32)
        make_guide(self._cumulative, self._guide)

    def order(self, seed: int, epoch: int) -> Array:
        order = np.empty(len(self._cumulative), np.int64)
        for start, piece in raw_numbers(stream(seed, EPOCH, epoch), len(order)):
            draw_weighted(self._cumulative, self._guide, piece, order[start : start + len(piece)])
        return order

    def __str__(self) -> str:
        return "drawn by weight"


def _balanced(labels: Array) -> Array:
    if len(labels) and labels.max() < 0:
        raise ValueError("weights='balanced' needs labels, and no sample has one")
    if labels.max(initial=0) > len(labels):  # Too sparse to count in a table.
        labels = np.where(labels < 0, -1, np.unique(labels, return_inverse=True)[1])
    shares = 1 / np.bincount(labels + 1, minlength=1).clip(1)
    shares[0] = 0  # Unlabelled samples are no class.
    weights: Array = shares[labels + 1]
    return weights


def _checked_weights(weights: ArrayLike, labels: Array) -> Array:
    if isinstance(weights, str) and weights == "balanced":
        return _balanced(labels)
    values = np.asarray(weights)
    if values.dtype.kind not in "biuf" or values.shape != labels.shape:
        found = repr(weights) if values.ndim == 0 else f"{values.dtype} of shape {values.shape}"
        raise ValueError(
            f"weights must be 'balanced', or one number for each of the {len(labels)} samples, "
            f"not {found}. For a weight per class, pass np.append(weights, 0)[ds.labels]."
        )
    values = values.astype(np.float64, copy=False)
    if not (sound := np.isfinite(values) & (values >= 0)).all():
        at = int(sound.argmin())
        raise ValueError(f"weights must be finite and not negative, but [{at}] is {values[at]}")
    if len(values) and not values.any():
        raise ValueError("weights must not all be zero: at least one sample has to be drawn")
    return values


def choose_sampler(dataset: Batchable, shuffle: Shuffle, weights: ArrayLike | None) -> Sampler:
    if shuffle not in (True, False, "blocks"):
        raise ValueError(f"shuffle must be True, False or 'blocks', not {shuffle!r}")
    if weights is not None:
        if shuffle in (False, "blocks"):
            raise ValueError(f"weights draw at random, so shuffle must be True, not {shuffle!r}")
        return Weighted(_checked_weights(weights, dataset.labels))
    if shuffle == "blocks":
        return Blocks(dataset)
    return Shuffled(len(dataset.rows)) if shuffle else InOrder(len(dataset.rows))

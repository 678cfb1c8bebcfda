"""Samplers: which samples an epoch has, and in which order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.batch.seeds import (
    EPOCH,
    permutation,
    random_stream,
    raw_numbers,
    shuffle_in_place,
)
from idxmap._dataset.samples import Samples, in_file_order, row_array
from idxmap._native.order import draw_weighted, make_guide

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shuffle: TypeAlias = bool | Literal["blocks"] | None

_BLOCK_ROWS = 1024
WINDOW_ROWS = 64 * _BLOCK_ROWS


class Sampler(Protocol):
    """Gives the order of each epoch. Its `str` appears in the repr of `Batches`."""

    def order(self, seed: int, epoch: int) -> Array:
        """Return a new int64 array of as many positions as the dataset has samples."""


class InOrder(NamedTuple):
    num_samples: int

    def order(self, seed: int, epoch: int) -> Array:
        return np.arange(self.num_samples, dtype=np.int64)

    def __str__(self) -> str:
        return "in order"


class Shuffled(NamedTuple):
    num_samples: int

    def order(self, seed: int, epoch: int) -> Array:
        return permutation(self.num_samples, random_stream(seed, EPOCH, epoch))

    def __str__(self) -> str:
        return "shuffled"


class Blocks(NamedTuple):
    """Shuffles blocks of neighbouring rows, then the rows within each window of blocks."""

    dataset: Samples

    def order(self, seed: int, epoch: int) -> Array:
        stream = random_stream(seed, EPOCH, epoch)
        positions = in_file_order(self.dataset.rows)
        starts = np.arange(0, len(positions), _BLOCK_ROWS, dtype=np.int64)
        shuffle_in_place(starts, stream)
        order = np.empty(len(positions), np.int64)
        filled = 0
        for start in starts.tolist():
            block = row_array(positions[start : start + _BLOCK_ROWS])
            order[filled : filled + len(block)] = block
            filled += len(block)
        for start in range(0, len(order), WINDOW_ROWS):
            shuffle_in_place(order[start : start + WINDOW_ROWS], stream)
        return order

    def __str__(self) -> str:
        return "shuffled in blocks"


class Weighted:
    """Draws with replacement, each sample with a chance in proportion to its weight."""

    def __init__(self, weights: Array) -> None:
        # Dividing by the largest first keeps the sums finite.
        self._cumulative = np.cumsum(weights / weights.max(initial=0))
        self._cumulative /= self._cumulative[-1:].copy()
        # The guide table tells where to start searching the sums for each random number.
        self._guide = np.empty(1 << len(weights).bit_length(), np.uint32)
        make_guide(self._cumulative, self._guide)

    def order(self, seed: int, epoch: int) -> Array:
        order = np.empty(len(self._cumulative), np.int64)
        stream = random_stream(seed, EPOCH, epoch)
        for start, piece in raw_numbers(stream, len(order)):
            draw_weighted(self._cumulative, self._guide, piece, order[start : start + len(piece)])
        return order

    def __str__(self) -> str:
        return "drawn by weight"


def _balanced_weights(labels: Array) -> Array:
    """Return the weights that give each class the same chance."""
    if len(labels) and labels.max() < 0:
        raise ValueError("weights='balanced' needs labels, and no sample has one")
    if labels.max(initial=0) > len(labels):  # Too sparse to count in a table.
        _, renumbered = np.unique(labels, return_inverse=True)
        labels = np.where(labels < 0, -1, renumbered)
    class_weights = 1 / np.bincount(labels + 1, minlength=1).clip(1)
    class_weights[0] = 0  # The label -1 is no class.
    weights: Array = class_weights[labels + 1]
    return weights


def _checked_weights(weights: ArrayLike, labels: Array) -> Array:
    if isinstance(weights, str) and weights == "balanced":
        return _balanced_weights(labels)
    values = np.asarray(weights)
    if values.dtype.kind not in "biuf" or values.shape != labels.shape:
        found = repr(weights) if values.ndim == 0 else f"{values.dtype} of shape {values.shape}"
        raise ValueError(
            f"weights must be 'balanced', or one number for each of the {len(labels)} samples, "
            f"not {found}. For a weight per class, pass np.append(weights, 0)[ds.labels]."
        )
    values = values.astype(np.float64, copy=False)
    is_valid = np.isfinite(values) & (values >= 0)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise ValueError(
            f"weights must be finite and not negative, but [{index}] is {values[index]}"
        )
    if len(values) and not values.any():
        raise ValueError("weights must not all be zero: at least one sample has to be drawn")
    return values


def choose_sampler(
    dataset: Samples, shuffle: Shuffle, seed: int | None, weights: ArrayLike | None
) -> Sampler:
    if shuffle is None:
        shuffle = seed is not None or weights is not None or dataset.is_for_training
    if shuffle is None:
        raise ValueError(
            "this data is not known to be for training or for testing. Pass shuffle=True to "
            "train, or shuffle=False to keep the order."
        )
    if shuffle not in (True, False, "blocks"):
        raise ValueError(f"shuffle must be None, True, False or 'blocks', not {shuffle!r}")
    if weights is not None:
        if shuffle in (False, "blocks"):
            raise ValueError(f"weights draw at random, so shuffle must be True, not {shuffle!r}")
        return Weighted(_checked_weights(weights, dataset.labels))
    if shuffle == "blocks":
        return Blocks(dataset)
    if shuffle:
        return Shuffled(len(dataset.rows))
    return InOrder(len(dataset.rows))

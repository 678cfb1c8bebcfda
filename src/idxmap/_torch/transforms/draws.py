"""Takes from torch's generator the very words that torchvision's transforms would take."""

from collections.abc import Iterable
from functools import cache, partial

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._native.operation import Operation, choose_all
from idxmap._native.words import Words


def _take_pairs(generator: torch.Generator | None, count: int) -> Array:
    pairs = np.empty(count, np.int64)
    torch.from_numpy(pairs).random_(-(2**63), None, generator=generator)
    return pairs


def _take_one(generator: torch.Generator | None, modulus: int) -> int:
    word = np.empty(1, np.int64)
    torch.from_numpy(word).random_(modulus, generator=generator)
    return word.item()


def _uniform(low: float, high: float) -> Array:
    """Return numbers from a generator of their own, which always gives the same words."""
    values = np.empty(64, np.float32)
    torch.from_numpy(values).uniform_(low, high, generator=torch.Generator().manual_seed(0))
    return values


@cache
def _rounding() -> tuple[bool, bool]:
    """Find `fused` and `wraps` for `Words`. They depend on the processor and on torch's release."""
    rounded_twice = _uniform(0, 1) * np.float32(7) - np.float32(3)
    fused = np.any(_uniform(-3, 4) != rounded_twice)
    next_after_one = 1 + 2**-23
    wraps = np.all(_uniform(1, next_after_one) == 1)
    return bool(fused), bool(wraps)


def choices_for(
    choosers: tuple[Operation, ...],
    count: int,
    generator: torch.Generator | None = None,
    taken: Array | None = None,
    coin: float | None = None,
) -> Array:
    """Return a row of choices for each of `count` samples, by default from the global generator.

    That is left as torchvision would leave it, by drawing alone: its state is never set.
    `taken` has a bool for each sample and chooser. Where it is false, nothing is drawn, and the
    choices are zeros, which no operation may be given. `coin` is as for `PrivateDraws`.
    """
    take_pairs = partial(_take_pairs, generator)
    words = Words(take_pairs, partial(_take_one, generator), *_rounding(), coin)
    return choose_all(choosers, words, count, taken)


def choosers_among(operations: Iterable[Operation]) -> tuple[Operation, ...]:
    return tuple(operation for operation in operations if operation.choice_count)

"""Takes from torch's generator the very words that torchvision's transforms would take."""

from functools import cache, partial

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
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


def draws_for(assembler: Assembler, count: int, generator: torch.Generator | None = None) -> Draws:
    """Draw for `count` samples in order, by default from the global generator.

    It is left as torchvision would leave it, by drawing alone: its state is never set.
    """
    if not assembler.follows_torch:
        return NO_DRAWS
    words = Words(partial(_take_pairs, generator), partial(_take_one, generator), *_rounding())
    return assembler.choose(words, count)

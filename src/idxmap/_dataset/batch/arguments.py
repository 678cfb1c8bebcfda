"""Checks of the numbers that callers pass."""

import math
import operator
import sys
from collections.abc import Container, Sequence
from typing import Any

SCALAR = 0
"""Among the allowed lengths of an argument, this stands for a number outside a tuple."""


def at_least(name: str, value: int, minimum: int) -> int:
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def _is_finite(value: object) -> bool:
    # math.isfinite would overflow on a huge int.
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def numbers(
    name: str,
    given: object,
    lengths: Container[int],
    expected: str,
    low: float = -math.inf,
    high: float = math.inf,
) -> list[Any]:
    """Return a number or a tuple as a list, if all values are finite and from `low` to `high`."""
    if isinstance(given, tuple):
        values = list(given)
        length_fits = len(values) > 0 and len(values) in lengths
    else:
        values = [given]
        length_fits = SCALAR in lengths
    if not length_fits or not all(_is_finite(value) and low <= value <= high for value in values):
        raise ValueError(f"{name} must be {expected}, not {given!r}")
    return values


def whole_numbers(
    name: str, given: object, lengths: Container[int], expected: str, low: int, high: int
) -> list[int]:
    expected += f", from {low:,} to {high:,}"
    values = numbers(name, given, lengths, expected, low, high)
    if any(value % 1 for value in values):
        raise ValueError(f"{name} must be {expected}, not {given!r}")
    return [int(value) for value in values]


def ordered(name: str, ends: Sequence[float]) -> tuple[float, float]:
    """Return (min, max), or raise if they were given the other way round."""
    low, high = ends
    if low > high:
        raise ValueError(f"the range of {name} is reversed: expected ({high}, {low})")
    return low, high

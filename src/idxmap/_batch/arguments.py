"""Checks of the numbers that callers pass."""

import math
import operator
import sys
from collections.abc import Container, Sequence
from typing import Any


def at_least(name: str, value: int, minimum: int) -> int:
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def numbers(
    name: str,
    given: object,
    lengths: Container[int],
    expected: str,
    low: float = -math.inf,
    high: float = math.inf,
) -> list[Any]:
    """Finite numbers from `low` to `high`. In `lengths`, 0 stands for a number on its own."""
    values = given if isinstance(given, tuple) else (given,)
    length = len(given) or -1 if isinstance(given, tuple) else 0
    finite = all(
        isinstance(value, int | float) and abs(value) <= sys.float_info.max for value in values
    )
    if length not in lengths or not finite or not all(low <= value <= high for value in values):
        raise ValueError(f"{name} must be {expected}, not {given!r}")
    return list(values)


def whole_numbers(
    name: str, given: object, lengths: Container[int], expected: str, low: int, high: int
) -> list[int]:
    expected += f", from {low:,} to {high:,}"
    values = numbers(name, given, lengths, expected, low, high)
    if any(value % 1 for value in values):
        raise ValueError(f"{name} must be {expected}, not {given!r}")
    return [int(value) for value in values]


def ordered(name: str, ends: Sequence[float]) -> tuple[float, float]:
    low, high = ends
    if low > high:
        raise ValueError(f"the range of {name} is reversed: expected ({high}, {low})")
    return low, high

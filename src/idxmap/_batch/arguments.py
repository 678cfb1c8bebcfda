"""Checks of the numbers that callers pass."""

import operator


def at_least(name: str, value: int, minimum: int) -> int:
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)

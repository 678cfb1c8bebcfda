"""The options of an import, and the shape that they give to rows of pixels."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from idxmap._core.advice import caller, spelled
from idxmap._core.errors import DatasetError


def _sizes(name: str, value: int | Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value if isinstance(value, Iterable) else [value]))
    except TypeError:
        raise TypeError(f"{name} must be whole numbers, such as (28, 28), not {value!r}") from None
    if min(sizes, default=0) < 1:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return sizes


def _require_known(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError:
        cause = f"encoding must be one that Python knows, such as 'cp1252', not {encoding!r}"
        raise ValueError(cause) from None


class ImportOptions(NamedTuple):
    split: str | None
    size: tuple[int, int] | None
    color: bool | None
    label_column: int | str | None
    shape: tuple[int, ...] | None
    encoding: str | None
    skip_unmatched: bool

    @classmethod
    def checked(
        cls,
        split: str | None,
        size: int | Sequence[int] | None,
        color: bool | None,
        label_column: int | str | None,
        shape: int | Sequence[int] | None,
        encoding: str | None,
        skip_unmatched: bool,
    ) -> Self:
        sides = () if size is None else _sizes("size", size)
        if len(sides) > 2:
            raise ValueError(f"size must be one number, or height and width, not {size!r}")
        if color not in (None, True, False):
            raise TypeError(f"color must be True, False or None, not {color!r}")
        if isinstance(label_column, bool):
            raise TypeError("label_column must be a name, a number, 'first', 'last' or 'none'")
        if not (label_column is None or isinstance(label_column, str)):
            label_column = operator.index(label_column)
        if encoding is not None:
            _require_known(encoding)
        both_sides = (sides[0], sides[-1]) if sides else None
        item = None if shape is None else _sizes("shape", shape)
        return cls(split, both_sides, color, label_column, item, encoding, skip_unmatched)

    def allow_only(self, name: str, kind: str, *allowed: str) -> None:
        for option in "size", "color", "label_column", "shape":
            if option not in allowed and getattr(self, option) is not None:
                flag = "--" + option.replace("_", "-") if caller().is_command else option
                flag = flag.replace("--color", "--color or --gray")
                raise DatasetError._about(name, f"is {kind}, to which {flag} does not apply.")


def spelled_with_labels(source: str, labels: str) -> str:
    """How the caller gives a second file."""
    return spelled("labels", labels) if caller().is_command else repr((source, labels))


def is_square(count: int) -> bool:
    return count > 0 and math.isqrt(count) ** 2 == count


def shape_example(count: int) -> str:
    """An option that fits so many values."""
    if count % 3 == 0 and is_square(count // 3):
        side = math.isqrt(count // 3)
        return f"{spelled('shape', (side, side, 3))} or {spelled('shape', (3, side, side))}"
    height = max(side for side in range(1, math.isqrt(count) + 1) if count % side == 0)
    return spelled("shape", (height, count // height))

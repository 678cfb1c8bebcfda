"""Labels that come as text: numbers, or the names of classes."""

import math
import re
from collections.abc import Sequence

from idxmap._dataset.segment import UNLABELLED
from idxmap._errors import warn
from idxmap._exchange.names import sort_key
from idxmap._types import Array

_MISSING = re.compile(r"|nan|n/?a|<na>|null|-?inf(inity)?|#.+|\?|-", re.IGNORECASE)


def as_number(text: str) -> float | None:
    """None for what is no finite number."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def is_missing(text: str) -> bool:
    """Whether programs write this where they have no value."""
    return bool(_MISSING.fullmatch(text))


def doubt_about(names: Sequence[str]) -> tuple[str, str] | None:
    """A name that may not be meant as one, and what to say of it."""
    for name in filter(is_missing, names):
        return name, f"the label {name!r} is taken as the name of a class, not as missing."
    if 0 < len(words := [name for name in names if as_number(name) is None]) < len(names):
        return words[0], f"the label {words[0]!r} is no number, so all labels are taken as names."
    return None


def warn_of_signs(source: str, labels: Array) -> None:
    if (labels == UNLABELLED).any() and (labels == 1).any() and (abs(labels) == 1).all():
        warn(source, "its labels are -1 and 1, but -1 means no label. Two classes are 0 and 1.")


def number_names(texts: Sequence[str]) -> tuple[tuple[str, ...], list[int]]:
    """The names in the order that folders have, and the label of each text."""
    names = tuple(sorted({*texts}, key=sort_key))
    labels = {name: label for label, name in enumerate(names)}
    return names, [labels[text] for text in texts]

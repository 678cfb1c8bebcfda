"""Labels that come as text: numbers, or the names of classes."""

import math
from collections.abc import Sequence

from idxmap._exchange.names import sort_key


def as_number(text: str) -> float | None:
    """None for what is no finite number."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def number_names(texts: Sequence[str]) -> tuple[tuple[str, ...], list[int]]:
    """The names in the order that folders have, and the label of each text."""
    names = tuple(sorted({*texts}, key=sort_key))
    labels = {name: label for label, name in enumerate(names)}
    return names, [labels[text] for text in texts]

"""The kinds of steps, and a step of a program's own that is known to be of one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any


class Kind(Enum):
    """What a known transform does."""

    COMPOSE = auto()
    VALUES = auto()
    """Maps each value by itself."""
    SHAPE = auto()
    """Rearranges, repeats or leaves out the values of a tensor, always in the same way."""
    MOVES = auto()
    """Moves pixels without mixing them, alike in a Pillow image and in a tensor."""
    MIXES = auto()
    """Computes new pixels, which depend on whether it has a Pillow image or a tensor."""


@dataclass(frozen=True)
class OwnStep:
    """A pure function of a tensor, of the kind VALUES or SHAPE. Steps with one `key` do the same.

    One that maps values takes any shape, treats all places alike, and may work in place.
    """

    kind: Kind = field(compare=False)
    function: Callable[[Any], Any] = field(compare=False)
    name: str = field(compare=False)
    key: Hashable

    def __call__(self, tensor: Any) -> Any:
        return self.function(tensor)

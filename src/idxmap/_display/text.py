"""Draws an image in shades of text."""

import math
import sys

import numpy as np

from idxmap._display.pixels import to_bytes
from idxmap._types import Array

_MAX_TEXT_SIDE = 40


class _Printed(str):
    """Text that is already on the screen, so that a prompt does not echo it again."""

    def __repr__(self) -> str:
        return ""


def print_once(text: str) -> str:
    print(text)
    return _Printed(text)


def can_print(text: str) -> bool:
    """Whether standard output has these characters."""
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeError:
        return False
    return True


def text_picture(image: Array) -> str:
    """Two characters a pixel, which makes it about square; a large image is scaled down."""
    grey = to_bytes(image).mean(axis=2)
    step = math.ceil(max(grey.shape) / _MAX_TEXT_SIDE)
    for axis, length in enumerate(grey.shape):
        starts = np.arange(0, length, step)
        sizes = np.expand_dims(np.diff(starts, append=length), 1 - axis)
        grey = np.add.reduceat(grey, starts, axis) / sizes
    shades = " ░▒▓█" if can_print("░▒▓█") else " .:-=+*#%@"
    levels = np.rint(grey / 255 * (len(shades) - 1)).astype(int)
    return "\n".join("".join(shades[level] * 2 for level in row).rstrip() for row in levels)

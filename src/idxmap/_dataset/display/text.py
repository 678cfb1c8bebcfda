"""Draws an image in shades of text."""

import math
import sys

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.display.pixels import to_uint8

_MAX_TEXT_SIDE = 40
_SHADES = " ░▒▓█"
_ASCII_SHADES = " .:-=+*#%@"


class _Printed(str):
    """Text that is already on the screen, so that a prompt does not echo it again."""

    def __repr__(self) -> str:
        return ""


def print_once(text: str) -> str:
    """Print the text, and return it in a form that a prompt does not show again."""
    print(text)
    return _Printed(text)


def can_print(text: str) -> bool:
    """Whether standard output has these characters."""
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeError:
        return False
    return True


def _shrink(grey: Array) -> Array:
    """Average square blocks of pixels, large enough that the image fits on a terminal."""
    step = math.ceil(max(grey.shape) / _MAX_TEXT_SIDE)
    for axis, length in enumerate(grey.shape):
        starts = np.arange(0, length, step)
        sizes = np.diff(starts, append=length)
        grey = np.add.reduceat(grey, starts, axis) / np.expand_dims(sizes, 1 - axis)
    return grey


def text_picture(image: Array) -> str:
    """Draw an image with two characters for each pixel, which makes a pixel about square."""
    grey = _shrink(to_uint8(image).mean(axis=2))
    shades = _SHADES if can_print(_SHADES) else _ASCII_SHADES
    levels = np.rint(grey / 255 * (len(shades) - 1)).astype(int)
    lines = []
    for row in levels:
        line = "".join(shades[level] * 2 for level in row)
        lines.append(line.rstrip())
    return "\n".join(lines)

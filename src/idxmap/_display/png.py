"""Draws images as PNG: one alone, or many on a contact sheet."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from idxmap._display.pixels import to_bytes
from idxmap._errors import require_extra
from idxmap._types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_TILE = 112


def _tile(image: Array) -> Image:
    with require_extra("png"):
        from PIL import Image

    pixels = to_bytes(image)
    picture = Image.fromarray(np.repeat(pixels, 3 // pixels.shape[2], axis=2))
    longest = max(picture.size)
    zoom = _TILE // longest or _TILE / longest
    size = max(round(picture.width * zoom), 1), max(round(picture.height * zoom), 1)
    return picture.resize(size, Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX)


def _png(picture: Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def thumbnail(image: Array) -> bytes:
    return _png(_tile(image))


def contact_sheet(items: Sequence[tuple[Array, str]], columns: int | None = None) -> bytes:
    """A PNG of images in a grid, each above a caption of up to two lines."""
    with require_extra("png"):
        from PIL import Image, ImageDraw, ImageFont

    gap, caption_height = 8, 32
    columns = columns or min(len(items), max(8, math.isqrt(len(items))))
    width, height = _TILE + gap, _TILE + caption_height + gap
    size = columns * width + gap, math.ceil(len(items) / columns) * height + gap
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for number, (image, caption) in enumerate(items):
        left, top = gap + number % columns * width, gap + number // columns * height
        sheet.paste(_tile(image), (left, top))
        draw.multiline_text((left, top + _TILE + 2), caption, "black", font, spacing=2)
    return _png(sheet)

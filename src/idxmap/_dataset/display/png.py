"""Draws images as PNG: one alone, or many on a contact sheet."""

from __future__ import annotations

import io
import math
import os
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from idxmap._core.errors import IdxError, require_extra
from idxmap._core.io.output import is_stream, replacing
from idxmap._core.io.paths import local_path
from idxmap._core.types import Array, StrPath
from idxmap._dataset.display.pixels import to_uint8

if TYPE_CHECKING:
    from PIL.Image import Image

_TILE = 112
_GAP = 8
_CAPTION_HEIGHT = 32
_LETTERS_IN_A_LINE = 20


def _tile(image: Array) -> Image:
    """Return the image in RGB, enlarged by a whole factor or shrunk to fit a tile."""
    with require_extra("png"):
        from PIL import Image

    pixels = to_uint8(image)
    picture = Image.fromarray(np.repeat(pixels, 3 // pixels.shape[2], axis=2))
    longest = max(picture.size)
    if longest <= _TILE:
        zoom = _TILE // longest
        size = (picture.width * zoom, picture.height * zoom)
        return picture.resize(size, Image.Resampling.NEAREST)
    shrink = _TILE / longest
    size = (max(round(picture.width * shrink), 1), max(round(picture.height * shrink), 1))
    return picture.resize(size, Image.Resampling.BOX)


def _png(picture: Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def thumbnail(image: Array) -> bytes:
    return _png(_tile(image))


def _may_replace(path: str) -> bool:
    """Whether the path is new, a pipe or device, an empty file or an earlier PNG."""
    if not os.path.exists(path) or is_stream(path):
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) in (b"\x89PNG", b"")


def save_sheet(path: StrPath, items: Sequence[tuple[Array, str]], columns: int | None) -> None:
    """Write a PNG of images in a grid, each above a caption of up to two lines."""
    path = local_path(path)
    if not _may_replace(path):
        raise IdxError._about(path, "exists and is not a PNG. Choose another name.")
    with require_extra("png"):
        from PIL import Image, ImageDraw, ImageFont

    if columns is None:
        columns = max(8, math.isqrt(len(items)))
    columns = min(columns, len(items))
    rows = math.ceil(len(items) / columns)
    cell_width = _TILE + _GAP
    cell_height = _TILE + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * cell_width + _GAP, rows * cell_height + _GAP), "white")
    font = ImageFont.load_default(12)
    for number, (image, caption) in enumerate(items):
        row, column = divmod(number, columns)
        left = _GAP + column * cell_width
        top = _GAP + row * cell_height
        sheet.paste(_tile(image), (left, top))
        if "\n" not in caption and font.getlength(caption) > _TILE:
            caption = textwrap.fill(caption, _LETTERS_IN_A_LINE)
        # A strip of its own cuts off a long caption, which would run into the next one.
        strip = Image.new("RGB", (cell_width - 2, _CAPTION_HEIGHT), "white")
        ImageDraw.Draw(strip).multiline_text((0, 2), caption, "black", font, spacing=2)
        sheet.paste(strip, (left, top + _TILE))
    with replacing(path) as file:
        file.write(_png(sheet))

"""Draws images: in shades of text, on a contact sheet, and for notebooks."""

from __future__ import annotations

import base64
import html
import io
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from idxmap._errors import IdxError, require_extra
from idxmap._types import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_TEXT_SIDE = 40
_TILE = 112


def can_print(text: str) -> bool:
    """Whether standard output has these characters."""
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeError:
        return False
    return True


def _to_bytes(image: Array) -> Array:
    """Height x width x (1 or 3) uint8; other types are stretched over that range."""
    if image.ndim == 1:  # Flattened: a square if it can be one.
        side = math.isqrt(image.size)
        image = image.reshape(side if side * side == image.size else 1, -1) if side else image
    if image.ndim == 2:
        image = image[:, :, None]
    if image.ndim != 3 or image.shape[2] > 4 or not image.size:
        raise IdxError(
            f"cannot draw an item of shape {image.shape}: expected height x width, and at most "
            "4 channels after them"
        )
    image = image[:, :, : 3 if image.shape[2] >= 3 else 1]
    if image.dtype == np.uint8:
        return image
    halves = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0) / 2  # Cannot overflow.
    low, high = halves.min(), halves.max()
    stretched: Array = (halves - low) / ((high - low) or 1) * 255
    return stretched.round().astype(np.uint8)


def text_picture(image: Array) -> str:
    """Two characters a pixel, which makes it about square; a large image is scaled down."""
    grey = _to_bytes(image).mean(axis=2)
    step = math.ceil(max(grey.shape) / _MAX_TEXT_SIDE)
    for axis, length in enumerate(grey.shape):
        starts = np.arange(0, length, step)
        sizes = np.expand_dims(np.diff(starts, append=length), 1 - axis)
        grey = np.add.reduceat(grey, starts, axis) / sizes
    shades = " ░▒▓█" if can_print("░▒▓█") else " .:-=+*#%@"
    levels = np.rint(grey / 255 * (len(shades) - 1)).astype(int)
    return "\n".join("".join(shades[level] * 2 for level in row).rstrip() for row in levels)


def _tile(image: Array) -> Image:
    with require_extra("png"):
        from PIL import Image

    pixels = _to_bytes(image)
    picture = Image.fromarray(np.repeat(pixels, 3 // pixels.shape[2], axis=2))
    longest = max(picture.size)
    zoom = _TILE // longest or _TILE / longest
    size = max(round(picture.width * zoom), 1), max(round(picture.height * zoom), 1)
    return picture.resize(size, Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX)


def _png(picture: Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def contact_sheet(items: Sequence[tuple[Array, str]]) -> bytes:
    """A PNG of images in a grid, each above a caption of up to two lines."""
    with require_extra("png"):
        from PIL import Image, ImageDraw, ImageFont

    gap, caption_height = 8, 32
    columns = min(len(items), max(8, math.isqrt(len(items))))
    width, height = _TILE + gap, _TILE + caption_height + gap
    size = columns * width + gap, math.ceil(len(items) / columns) * height + gap
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for number, (image, caption) in enumerate(items):
        left, top = gap + number % columns * width, gap + number // columns * height
        sheet.paste(_tile(image), (left, top))
        draw.multiline_text((left, top + _TILE + 2), caption, "black", font, spacing=2)
    return _png(sheet)


def html_gallery(summary: str, items: Sequence[tuple[Array, str]]) -> str:
    """A summary above labelled pictures, which are drawn as text where Pillow is missing."""
    figures = []
    for image, caption in items:
        try:
            data = base64.b64encode(_png(_tile(image))).decode()
            picture = f'<img alt="" src="data:image/png;base64,{data}">'
        except ImportError:
            picture = f'<pre style="font-size:4px;line-height:1">{text_picture(image)}</pre>'
        except IdxError:
            break
        figures.append(
            f'<figure style="display:inline-block;margin:4px">{picture}'
            f"<figcaption>{html.escape(caption)}</figcaption></figure>"
        )
    return f"<div><p>{html.escape(summary)}</p>{''.join(figures)}</div>"

"""Draws images as HTML, for notebooks."""

import base64
import html
from collections.abc import Sequence

from idxmap._core.errors import IdxError
from idxmap._core.types import Array
from idxmap._dataset.display.png import thumbnail
from idxmap._dataset.display.text import text_picture


def html_gallery(summary: str, items: Sequence[tuple[Array, str]]) -> str:
    """Return a summary above captioned pictures. Without Pillow, they are drawn as text."""
    figures = []
    for image, caption in items:
        try:
            data = base64.b64encode(thumbnail(image)).decode()
            picture = f'<img alt="" src="data:image/png;base64,{data}">'
        except ImportError:
            picture = f'<pre style="font-size:4px;line-height:1">{text_picture(image)}</pre>'
        except IdxError:  # The items are not pictures.
            break
        figures.append(
            f'<figure style="display:inline-block;margin:4px">{picture}'
            f"<figcaption>{html.escape(caption)}</figcaption></figure>"
        )
    return f"<div><p>{html.escape(summary)}</p>{''.join(figures)}</div>"

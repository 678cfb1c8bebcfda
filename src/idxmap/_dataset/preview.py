"""A dataset's images with their labels, ready to be drawn."""

from collections.abc import Iterable

import numpy as np

from idxmap._core.errors import LimitError
from idxmap._core.types import Array, StrPath
from idxmap._dataset.batch.arguments import at_least
from idxmap._dataset.batch.assembler import images_to_draw
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
from idxmap._dataset.batch.steps import Step
from idxmap._dataset.display.notebook import html_gallery
from idxmap._dataset.display.png import save_sheet
from idxmap._dataset.display.text import can_print, text_picture
from idxmap._dataset.samples import Samples

_GALLERY_IMAGES = 8
_MAX_SHEET_IMAGES = 4096


def picture_and_label(
    samples: Samples, position: int, steps: tuple[Step, ...] = (), seed: int = 0, epoch: int = 0
) -> tuple[Array, int]:
    """Return an image with its channels last, and its label.

    The image is as `batches(shuffle=False, seed=seed, augment=steps)` gives it in that epoch.
    """
    position = samples.checked_position(position)
    one_sample = samples.take(slice(position, position + 1))
    draws = Draws.for_epoch(seed, epoch, first_place=position)
    return images_to_draw(one_sample, steps, np.zeros(1, np.int64), (0, 1), draws)[0]


def sample_as_text(
    samples: Samples, position: int, steps: tuple[Step, ...], seed: int, epoch: int = 0
) -> str:
    image, label = picture_and_label(samples, position, steps, seed, epoch)
    caption = samples.describe(label)
    if not can_print(caption):
        caption = str(label)
    return f"#{position}: label {caption}\n{text_picture(image)}"


def first_samples_as_html(samples: Samples) -> str:
    items = []
    for position in range(min(len(samples), _GALLERY_IMAGES)):
        image, label = picture_and_label(samples, position)
        items.append((image, samples.describe(label)))
    return html_gallery(samples.summary(), items)


def ascii_caption(name: str, label: int) -> str:
    """Return a class's name for a sheet, or its number: Pillow's font has no kana."""
    return name if name.isascii() else str(label)


def _class_name(samples: Samples, label: int) -> str:
    return "" if label < 0 else ascii_caption(samples.classes.name(label), label)


def save_samples_as_sheet(
    samples: Samples, path: StrPath, columns: int, captions: Iterable[object] | None
) -> None:
    count = len(samples)
    if count == 0:
        raise ValueError("there are no images to draw")
    if count > _MAX_SHEET_IMAGES:
        raise LimitError(
            f"a sheet holds at most {_MAX_SHEET_IMAGES:,} images, not {count:,}. Choose some, "
            "as in ds[:40].sheet(path)."
        )
    samples.check_files()
    pictures = images_to_draw(samples, (), np.arange(count, dtype=np.int64), (0, count), NO_DRAWS)
    if captions is None:
        captions = [_class_name(samples, label) for _, label in pictures]
    texts = [captions] if isinstance(captions, str) else [str(caption) for caption in captions]
    if len(texts) != count:
        raise ValueError(f"expected a caption for each of the {count} images, not {len(texts)}")
    items = [(image, text) for (image, _), text in zip(pictures, texts, strict=True)]
    save_sheet(path, items, at_least("columns", columns, 1))

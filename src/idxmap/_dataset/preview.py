"""A dataset's images with their labels, ready to be drawn."""

import numpy as np

from idxmap._batch.assembler import images_to_draw
from idxmap._batch.seeds import Draws
from idxmap._batch.steps import Step
from idxmap._dataset.samples import Samples
from idxmap._display.notebook import html_gallery
from idxmap._display.text import can_print, text_picture
from idxmap._types import Array

_GALLERY_IMAGES = 8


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

"""A dataset's images with their labels, ready to be drawn."""

from typing import NamedTuple

import numpy as np

from idxmap._batch.assembler import images_to_draw
from idxmap._batch.seeds import Draws
from idxmap._batch.steps import Step
from idxmap._dataset.samples import Samples
from idxmap._display.notebook import html_gallery
from idxmap._display.text import can_print, text_picture
from idxmap._types import Array

_GALLERY_IMAGES = 8


class Variant(NamedTuple):
    """An image as `batches(shuffle=False, seed=seed, augment=steps)` has it in this epoch."""

    steps: tuple[Step, ...] = ()
    seed: int = 0
    epoch: int = 0


ORIGINAL = Variant()


def picture_of(samples: Samples, position: int, variant: Variant = ORIGINAL) -> tuple[Array, int]:
    """An image with its channels last, and its label."""
    one = samples.take(slice(place := samples.checked(position), place + 1))
    draws = Draws.for_epoch(variant.seed, variant.epoch, place)
    return images_to_draw(one, variant.steps, np.zeros(1, np.int64), (0, 1), draws)[0]


def text_of(samples: Samples, position: int, variant: Variant = ORIGINAL) -> str:
    image, label = picture_of(samples, position, variant)
    caption = samples.classes.describe(label)
    return f"#{position}: label {caption if can_print(caption) else label}\n{text_picture(image)}"


def html_of(samples: Samples) -> str:
    pictures = (picture_of(samples, at) for at in range(min(len(samples), _GALLERY_IMAGES)))
    items = [(image, samples.classes.describe(label)) for image, label in pictures]
    return html_gallery(samples.summary(), items)

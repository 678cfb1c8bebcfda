"""A dataset's images with their labels, ready to be drawn."""

import numpy as np

from idxmap._dataset.samples import Samples
from idxmap._display.notebook import html_gallery
from idxmap._display.text import can_print, text_picture
from idxmap._types import Array

_GALLERY_IMAGES = 8


def picture_of(samples: Samples, position: int) -> tuple[Array, int]:
    """An image with its channels last, and its label."""
    image, label = samples.sample(position)
    return np.moveaxis(image, 0, -1) if samples.channels_first else image, label


def text_of(samples: Samples, position: int) -> str:
    image, label = picture_of(samples, position)
    caption = samples.classes.describe(label)
    return f"#{position}: label {caption if can_print(caption) else label}\n{text_picture(image)}"


def html_of(samples: Samples) -> str:
    pictures = (picture_of(samples, at) for at in range(min(len(samples), _GALLERY_IMAGES)))
    items = [(image, samples.classes.describe(label)) for image, label in pictures]
    return html_gallery(samples.summary(), items)

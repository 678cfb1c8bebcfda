"""Turns an image of any type into what a screen can show."""

import math

import numpy as np

from idxmap._core.errors import IdxError
from idxmap._core.pixel_scale import is_binary
from idxmap._core.types import Array


def to_uint8(image: Array) -> Array:
    """Return height x width x (1 or 3) uint8. Other types, and 0 and 1, are stretched to fit."""
    if image.ndim == 1 and image.size:  # A flat image is drawn square if it can be, else as a row.
        side = math.isqrt(image.size)
        height = side if side * side == image.size else 1
        image = image.reshape(height, -1)
    if image.ndim == 2:
        image = image[:, :, None]
    if image.ndim != 3 or image.shape[2] > 4 or not image.size:
        raise IdxError(
            f"cannot draw an item of shape {image.shape}: expected height x width, and at most "
            "4 channels after them"
        )
    without_alpha = 3 if image.shape[2] >= 3 else 1
    image = image[:, :, :without_alpha]
    if image.dtype == np.uint8 and not is_binary(image):
        return image
    # Halved, so that the highest less the lowest cannot overflow.
    values = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0) / 2
    values -= values.min()
    if values.any():
        values /= values.max()
    rounded: Array = (values * 255).round()
    return rounded.astype(np.uint8)

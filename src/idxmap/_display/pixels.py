"""Turns an image of any type into what a screen can show."""

import math

import numpy as np

from idxmap._errors import IdxError
from idxmap._types import Array


def to_bytes(image: Array) -> Array:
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

"""On which scale pixels are, and whether `normalize` divides them by 255."""

from typing import Literal, TypeAlias

import numpy as np

from idxmap._core.errors import DatasetError
from idxmap._core.types import Array

Scale: TypeAlias = Literal["bytes", "binary", "wide", "unit", "small", "large"]
"""uint8 is "bytes" or "binary". Other types are "wide" if they hold whole numbers in 0..255 that
reach its upper half. The rest are "unit" up to 1, "small" up to 127, and "large" above that."""

Reach: TypeAlias = Literal["within", "beyond"] | None

_SAMPLED_VALUES = 1 << 18
_AMBIGUOUS_SCALES = {
    "binary": "its uint8 values are only 0 and 1, which dividing by 255 would make all but black",
    "wide": "its values look like pixels in 0..255, but only uint8 is divided by 255 unasked",
}


def _sample_of(images: Array) -> Array:
    """Rows from all over the array."""
    return images[:: max(images.size // _SAMPLED_VALUES, 1)]


def is_binary(images: Array, one: float = 1) -> bool:
    """Whether bytes hold both 0 and 1, and nothing else. `one` is what 1 has been scaled to."""
    if not images.size or images[0].max() > one or _sample_of(images).max() > one:
        return False
    return bool(images.max() == one and images.min() == 0)


def scale_of(images: Array) -> Scale:
    if images.dtype == np.uint8:
        return "binary" if is_binary(images) else "bytes"
    sample = _sample_of(images)
    highest = sample.max(initial=0).item()
    if highest <= 1:
        return "unit"
    if not highest > 127:  # It may be NaN.
        return "small"
    are_pixels = highest <= 255 and sample.min() >= 0 and (sample % 1 == 0).all()
    return "wide" if are_pixels else "large"


def reach_of(images: Array) -> Reach:
    """Whether batches keep within 0..1, or go well beyond. None between, and where they ask."""
    if images.dtype == np.uint8:
        return "within"
    sample = _sample_of(images)
    lowest = sample.min(initial=0).item()
    highest = sample.max(initial=0).item()
    if lowest >= 0 and highest <= 1:
        return "within"
    return "beyond" if (lowest < -0.5 or highest > 2) and scale_of(images) != "wide" else None


def should_divide(name: str, scale: Scale, normalize: bool | None) -> bool:
    """Return what `normalize`, which is None or true, means for values that become floats."""
    if normalize is None and scale in _AMBIGUOUS_SCALES:
        advice = "Pass normalize=True to divide them by 255, or normalize=False to keep them."
        raise DatasetError._about(name, f"{_AMBIGUOUS_SCALES[scale]}. {advice}")
    if normalize and scale in ("small", "large"):
        cause = (
            "normalize=True divides pixels in 0..255, and these do not look like it. Leave it out, "
            "and divide them yourself; for a dataset, give the number as std, such as std=255."
        )
        raise DatasetError._about(name, cause)
    return scale in ("bytes", "binary", "wide")

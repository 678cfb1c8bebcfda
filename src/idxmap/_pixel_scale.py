"""Tells when `normalize=None` would leave the scale of pixels in doubt, which is an error."""

from typing import Literal, TypeAlias

from idxmap._errors import DatasetError
from idxmap._types import Array

Doubt: TypeAlias = Literal["binary", "wide"] | None

_SAMPLED_VALUES = 1 << 18
_DOUBTS = {
    "binary": "its uint8 values are only 0 and 1, which dividing by 255 would make all but black",
    "wide": "its values look like pixels in 0..255, but only uint8 is divided by 255 unasked",
}


def sample_of(images: Array) -> Array:
    """Rows from all over the array."""
    return images[:: max(images.size // _SAMPLED_VALUES, 1)]


def is_binary(images: Array, one: float = 1) -> bool:
    """Whether bytes hold both 0 and 1, and nothing else. `one` is what 1 has been scaled to."""
    if not images.size or images[0].max() > one or sample_of(images).max() > one:
        return False
    return bool(images.max() == one and images.min() == 0)


def are_wide_pixels(images: Array) -> bool:
    """Whether a sample holds whole numbers in 0..255 that reach its upper half."""
    sample = sample_of(images)
    if not sample.size or not (sample.min() >= 0 and 127 < sample.max().item() <= 255):
        return False
    return bool((sample % 1 == 0).all())


def doubt_error(name: str, doubt: Literal["binary", "wide"]) -> DatasetError:
    advice = "Pass normalize=True to divide them by 255, or normalize=False to keep them."
    return DatasetError._about(name, f"{_DOUBTS[doubt]}. {advice}")

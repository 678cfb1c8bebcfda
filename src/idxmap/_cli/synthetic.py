"""Digit-like images for the demo and the benchmarks, so that neither needs a network."""

from pathlib import Path

import numpy as np

from idxmap._core.format.write import save
from idxmap._core.types import Array

# A seven-segment display: each segment's ends as (x, y), and the segments of each digit.
_SEGMENTS = {
    "a": (-1, -2, 1, -2),
    "b": (1, -2, 1, 0),
    "c": (1, 0, 1, 2),
    "d": (-1, 2, 1, 2),
    "e": (-1, 0, -1, 2),
    "f": (-1, -2, -1, 0),
    "g": (-1, 0, 1, 0),
}
_DIGITS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
_STYLES = 200


def _draw(digit: int, rng: np.random.Generator) -> Array:
    """Draw a digit in every style: a random size, slant, place and stroke width."""
    for_each_style = (_STYLES, 1, 1)
    size = rng.uniform(3.6, 4.8, for_each_style)
    slant = rng.uniform(-0.1, 0.3, for_each_style)
    left = rng.uniform(12, 15, for_each_style)
    top = rng.uniform(12, 15, for_each_style)
    stroke = rng.uniform(1.4, 2.2, for_each_style)
    y = (np.arange(28)[:, None] - top) / size
    x = (np.arange(28) - left) / size + slant * y
    distances = []
    for segment in _DIGITS[digit]:
        x0, y0, x1, y1 = _SEGMENTS[segment]
        distances.append(np.hypot(x - x.clip(x0, x1), y - y.clip(y0, y1)))
    ink: Array = (stroke - np.min(distances, axis=0) * size).clip(0, 1) * 255
    return ink.astype(np.uint8)


def write_digits(folder: Path, count: int = 60_000) -> tuple[Path, Path]:
    """Write gzipped images and labels under MNIST's training names."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, count, dtype=np.uint8)
    glyphs = np.stack([_draw(digit, rng) for digit in range(10)])
    images = glyphs[labels, rng.integers(0, _STYLES, count)]
    images -= np.minimum(images, rng.integers(0, 16, images.shape, dtype=np.uint8))
    images_path = folder / "train-images-idx3-ubyte.gz"
    labels_path = folder / "train-labels-idx1-ubyte.gz"
    save(images_path, images)
    save(labels_path, labels)
    return images_path, labels_path

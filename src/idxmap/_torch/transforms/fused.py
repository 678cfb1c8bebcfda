"""The step of `idxmap.augment` that matches a torchvision transform, for `fuse=True`.

Its draws have the transform's distribution, but are others. Only a pad and a centre crop have
torchvision's bits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from idxmap._core.types import Shape
from idxmap._dataset.batch.steps import (
    Affine,
    Crop,
    Elastic,
    Erase,
    Flip,
    Numbers,
    Pad,
    Resize,
    Step,
)
from idxmap._torch.transforms.reading import NotNative, interpolation_of, is_v2_transform


def _pad(transform: Any, shape: Shape, fill: Numbers) -> Step:
    if transform.padding_mode != "constant":
        raise NotNative(f"padding_mode={transform.padding_mode}")
    return Pad(transform.padding, fill)


def _center_crop(transform: Any, shape: Shape, fill: Numbers) -> Step:
    height, width = transform.size
    rows = max(height - shape[1], 0)
    columns = max(width - shape[2], 0)
    padding = columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2
    return Crop(transform.size, padding, fill, True)


def _random_crop(transform: Any, shape: Shape, fill: Numbers) -> Step:
    sides = np.resize(transform.padding or 0, 4)
    if is_v2_transform(transform):  # v2 keeps them as left, right, top, bottom.
        sides = sides[[0, 2, 1, 3]]
    if transform.pad_if_needed:
        lacking = np.subtract(transform.size, shape[1:])[::-1] - sides[:2] - sides[2:]
        sides = sides + np.resize(lacking.clip(0), 4)
    if transform.padding_mode != "constant" and sides.any():
        raise NotNative(f"padding_mode={transform.padding_mode}")
    return Crop(transform.size, sides.tolist(), fill)


def _horizontal_flip(transform: Any, shape: Shape, fill: Numbers) -> Step:
    return Flip(transform.p)


def _vertical_flip(transform: Any, shape: Shape, fill: Numbers) -> Step:
    return Flip(transform.p, vertical=True)


def _affine(transform: Any, shape: Shape, fill: Numbers) -> Step:
    if transform.center is not None:
        raise NotNative("center")
    mode = interpolation_of(transform, "nearest", "bilinear")
    degrees = sorted(transform.degrees)
    return Affine(degrees, transform.translate, transform.scale, transform.shear, mode, fill)


def _rotation(transform: Any, shape: Shape, fill: Numbers) -> Step:
    if transform.center is not None or transform.expand:
        raise NotNative("center or expand")
    mode = interpolation_of(transform, "nearest", "bilinear")
    clockwise = sorted(-angle for angle in transform.degrees)
    return Affine(clockwise, interpolation=mode, fill=fill)


def _elastic(transform: Any, shape: Shape, fill: Numbers) -> Step:
    interpolation_of(transform, "bilinear")
    return Elastic(transform.alpha, transform.sigma, fill)


def _erase(transform: Any, shape: Shape, fill: Numbers) -> Step:
    return Erase(transform.p, transform.scale, transform.ratio, fill)


def _resize(transform: Any, shape: Shape, fill: Numbers) -> Step:
    interpolation_of(transform, "bilinear")
    if transform.max_size is not None:
        raise NotNative("max_size")
    sides = shape[1:] if np.size(transform.size) > 1 else min(shape[1:])
    if np.any(np.less(transform.size, sides)) and not transform.antialias:
        raise NotNative("antialias off")
    return Resize(transform.size)


class Match(NamedTuple):
    step: Callable[[Any, Shape, Numbers], Step]
    """Makes the step from the transform, the shape of its images, and its fill."""
    is_random: bool = True
    is_exact: bool = False


MATCHES = {
    "Pad": Match(_pad, is_random=False, is_exact=True),
    "CenterCrop": Match(_center_crop, is_random=False, is_exact=True),
    "Resize": Match(_resize, is_random=False),
    "RandomCrop": Match(_random_crop),
    "RandomHorizontalFlip": Match(_horizontal_flip),
    "RandomVerticalFlip": Match(_vertical_flip),
    "RandomRotation": Match(_rotation),
    "RandomAffine": Match(_affine),
    "ElasticTransform": Match(_elastic),
    "RandomErasing": Match(_erase),
}


def interpolates(step: Step) -> bool:
    return isinstance(step, Resize | Elastic) or getattr(step, "interpolation", "") == "bilinear"


def is_random(transform: Any) -> bool:
    """Whether a known transform has a match that draws."""
    match = MATCHES.get(type(transform).__name__)
    return match is not None and match.is_random

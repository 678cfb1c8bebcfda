"""Rotations and affine transforms, by Pillow's `transform` or by torch's `grid_sample`."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from idxmap._core.types import DType, Shape
from idxmap._native import exact, floats
from idxmap._native.operation import Operation
from idxmap._torch.transforms.arguments import (
    LARGEST,
    fill_values,
    interpolation_of,
    is_v2_transform,
    numbers_of,
    range_of,
    require,
    stated_fill,
)
from idxmap._torch.transforms.own import Kind
from idxmap._torch.transforms.step import (
    BYTE,
    FLOAT,
    ExactStep,
    Given,
    NotNative,
    Row,
    through_floats,
)
from idxmap._torch.transforms.trial import NO_MATCH, agree, noise_images, product_settings

_Matrices = Callable[[Any, Shape], Operation]


@cache
def _warps_with_fused_arithmetic() -> bool:
    """Whether Pillow's compiler fused products with sums, as is usual on Arm. That changes pixels.

    The last pixel here lands exactly on the image's corner, unless only one product is rounded.
    """
    image = Image.new("L", (2, 2), 255)
    matrix = 0.1, -0.1, 0, -0.1, 0.1, 0
    warped = image.transform((2, 2), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return warped.getpixel((1, 1)) != 255


def _warping(transform: Any, given: Given) -> tuple[bool, list[float], bytes]:
    """Return the arguments that a rotation and an affine transform share."""
    nearest = interpolation_of(transform, "nearest", "bilinear") == "nearest"
    if not nearest and _warps_with_fused_arithmetic():
        raise NotNative("interpolation=bilinear in this build of Pillow")
    centre = [given.shape[2] / 2, given.shape[1] / 2]
    if transform.center is not None:
        centre = numbers_of(transform, "center", (2,))
    return nearest, centre, np.array(fill_values(transform, given)).astype(BYTE).tobytes()


def _rotation(transform: Any, given: Given) -> list[ExactStep]:
    require(not transform.expand, transform, "expand")
    arguments = *_warping(transform, given), range_of(transform, "degrees")
    return [ExactStep(exact.Rotation, arguments)]


def _affine_ranges(transform: Any, shape: Shape) -> tuple[Any, ...]:
    shift_x = shift_y = scale = shear_x = shear_y = None
    if transform.translate is not None:
        across, down = numbers_of(transform, "translate", (2,), 0, 1)
        shift_x = -across * shape[2], across * shape[2]
        shift_y = -down * shape[1], down * shape[1]
    if transform.scale is not None:
        scale = range_of(transform, "scale", 1 / LARGEST)
    if transform.shear is not None:
        shear = numbers_of(transform, "shear", (2, 4))
        shear_x = shear[:2]
        shear_y = shear[2:] or None
        require(shear_x == sorted(shear_x) and shear[2:] == sorted(shear[2:]), transform, "shear")
    return range_of(transform, "degrees"), shift_x, shift_y, scale, shear_x, shear_y


def _affine(transform: Any, given: Given) -> list[ExactStep]:
    ranges = _affine_ranges(transform, given.shape)
    arguments = *_warping(transform, given), ranges, is_v2_transform(transform)
    return [ExactStep(exact.Affine, arguments)]


def _about_the_middle(transform: Any, shape: Shape) -> tuple[Shape, DType, bool, Any, bytes]:
    """Return the first arguments of what chooses matrices for a tensor, whose origin is there."""
    centre = 0.0, 0.0
    if transform.center is not None:
        x, y = numbers_of(transform, "center", (2,))
        centre = x - shape[2] / 2, y - shape[1] / 2
    return shape, BYTE, True, centre, bytes(shape[0])


def _affine_matrices(transform: Any, shape: Shape) -> Operation:
    ranges = _affine_ranges(transform, shape)
    return exact.Affine(*_about_the_middle(transform, shape), ranges, is_v2_transform(transform))


def _rotation_matrices(transform: Any, shape: Shape) -> Operation:
    require(not transform.expand, transform, "expand")
    is_v2 = is_v2_transform(transform)
    plain_turn = 0
    if is_v2 and transform.center is None:
        plain_turn = 90 if shape[1] == shape[2] else 180
    low, high = range_of(transform, "degrees")
    ranges = (low, high), *[None] * 5
    return exact.TensorRotation(*_about_the_middle(transform, shape), ranges, is_v2, plain_turn)


def _sampling(
    matrices: _Matrices, transform: Any, given: Given, fusing: tuple[bool, bool]
) -> list[ExactStep]:
    nearest = interpolation_of(transform, "nearest", "bilinear") == "nearest"
    fill = b""
    if stated_fill(transform) is not None:
        fill = np.array(fill_values(transform, given), FLOAT).tobytes()
    chooser = matrices(transform, given.shape)
    return [ExactStep(floats.Warp, (chooser, nearest, fill, is_v2_transform(transform), fusing))]


def _fusing_in_warps(transform: Any, shape: Shape) -> tuple[bool, bool]:
    """Whether torch fuses products with sums as it makes the grid, and as it samples.

    The transform itself cannot tell: a wrong last bit seldom changes the nearest pixel.
    """
    from torchvision import transforms

    version = transforms.v2 if is_v2_transform(transform) else transforms
    bilinear = transforms.InterpolationMode.BILINEAR
    probes = [version.RandomAffine(180, (0.1, 0.1), (1, 1.5), 20, bilinear)]
    # One of these puts many points halfway between two pixels.
    probes += [version.RandomAffine(0, scale=(scale, scale)) for scale in (0.5, 2)]
    plane = Given((1, *shape[1:]), FLOAT, True, [])
    images = noise_images(plane.shape, FLOAT, min(shape[1:]))
    for fusing in product((False, True), (True, False)):
        ways = ((_sampling(_affine_matrices, probe, plane, fusing), probe) for probe in probes)
        if all(agree(steps, probe, images) for steps, probe in ways):
            return fusing
    raise NotNative(NO_MATCH)


def _warp_tensor(matrices: _Matrices, transform: Any, given: Given) -> list[ExactStep]:
    if product_settings()[0]:
        raise NotNative("autocast")
    fusing = _fusing_in_warps(transform, given.shape)
    return through_floats(_sampling(matrices, transform, given, fusing), given.dtype)


def _elastic(transform: Any, given: Given) -> list[ExactStep]:
    raise NotNative("torchvision's bits (idxmap.augment.Elastic is a native step like it)")


ROWS = {
    "RandomRotation": Row(Kind.MIXES, _rotation, partial(_warp_tensor, _rotation_matrices)),
    "RandomAffine": Row(Kind.MIXES, _affine, partial(_warp_tensor, _affine_matrices)),
    "ElasticTransform": Row(Kind.MIXES, _elastic, _elastic),
}

"""Grey, RGB and jitter. How a build rounds them is found by trying each known way."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, DType, Shape
from idxmap._native import colour
from idxmap._torch.transforms.arguments import (
    chance_of,
    is_v2_transform,
    range_of,
    require,
)
from idxmap._torch.transforms.forms import as_pillow
from idxmap._torch.transforms.own import Kind
from idxmap._torch.transforms.step import (
    BYTE,
    FLOAT,
    ExactStep,
    Given,
    NotNative,
    Row,
    sometimes,
    through_floats,
)
from idxmap._torch.transforms.trial import NO_MATCH, agree, noise, noise_images

_Ranges = tuple[list[float] | None, ...]
_LANES = 8, 16, 4  # The floats in a vector with which torch sums.
_MEANS_TO_TRY = 32  # About half of them come out the same in any order.
_VALUES_FOR_ONE_THREAD = 32768


def _grayscale(transform: Any, given: Given) -> list[ExactStep]:
    require(transform.num_output_channels in (1, 3), transform, "num_output_channels")
    return [ExactStep(colour.Recolour, (int(transform.num_output_channels), True))]


def _rgb(transform: Any, given: Given) -> list[ExactStep]:
    return [ExactStep(colour.Recolour, (3, False))]


def _random_grey(transform: Any, given: Given) -> list[ExactStep]:
    return sometimes(chance_of(transform), [ExactStep(colour.Recolour, (given.shape[0], True))])


def _channels_last(planes: Array) -> torch.Tensor:
    return torch.from_numpy(planes.transpose(1, 2, 0).copy()).permute(2, 0, 1)


def _fusing_on_tensors(
    steps_for: Callable[[bool], list[ExactStep]], probe: Any, shape: Shape
) -> bool:
    """Find the way on floats even if the images are bytes, which seldom show a wrong last bit.

    torch has other loops for a tensor whose channels lie last, as `ToImage` leaves them.
    """
    images = noise_images(shape, FLOAT, shape[1] * shape[2])
    for fused in is_v2_transform(probe), not is_v2_transform(probe):
        steps = steps_for(fused)
        if agree(steps, probe, images) and agree(steps, probe, images, _channels_last):
            return fused
    raise NotNative(NO_MATCH)


def _random_grey_tensor(transform: Any, given: Given) -> list[ExactStep]:
    def on_floats(fused: bool) -> list[ExactStep]:
        return sometimes(1, [ExactStep(colour.TensorGrey, (False, fused))])

    fused = _fusing_on_tensors(on_floats, type(transform)(1), given.shape)
    grey = ExactStep(colour.TensorGrey, (given.dtype == BYTE, fused))
    return sometimes(chance_of(transform), through_floats([grey], given.dtype))


def _jitter_ranges(transform: Any) -> _Ranges:
    ranges = []
    for name in "brightness", "contrast", "saturation":
        ranges.append(None if getattr(transform, name) is None else range_of(transform, name, 0))
    ranges.append(None if transform.hue is None else range_of(transform, "hue", -0.5, 0.5))
    return tuple(ranges)


def _jitter(transform: Any, given: Given) -> list[ExactStep]:
    # With this factor, many products are almost whole, and a fused sum then gives another byte.
    factors = 0.8, 0.8
    hues = 0 if transform.hue is None else (-0.3, -0.3)
    probe = type(transform)(factors, factors, factors, hues)
    images = noise(1, 3, 32, 32)
    for fused in False, True:
        steps = [ExactStep(colour.PillowJitter, (_jitter_ranges(probe), fused))]
        if agree(steps, probe, images, as_pillow):
            return [ExactStep(colour.PillowJitter, (_jitter_ranges(transform), fused))]
    raise NotNative("the rounding of this build of Pillow")


def _tensor_jitter(transform: Any, dtype: DType, fused: bool, lanes: int) -> list[ExactStep]:
    arguments = _jitter_ranges(transform), fused, dtype == BYTE, is_v2_transform(transform), lanes
    return through_floats([ExactStep(colour.TensorJitter, arguments)], dtype)


def _grey_lies_in_order(image: torch.Tensor) -> bool:
    """A grey image is summed where it lies. A colour image's grey is new, with axes like its."""
    grey = image if image.shape[-3] == 1 else torch.empty_like(image[..., 0, :, :])
    return grey.is_contiguous()


def _lanes_in_sums(transform: Any, given: Given) -> int:
    """Find the order in which torch adds up the mean of a contrast."""
    is_in_order = given.examples and all(map(_grey_lies_in_order, given.examples))
    if given.dtype == FLOAT and not is_in_order:
        raise NotNative("the contrast of a tensor that may not be contiguous")
    probe = type(transform)(contrast=(0, 0))  # It gives the mean itself.
    plane = 1, *given.shape[1:]
    images = noise(_MEANS_TO_TRY, *plane) / np.float32(255)
    for lanes in _LANES:
        if agree(_tensor_jitter(probe, FLOAT, False, lanes), probe, images):
            return lanes
    raise NotNative(NO_MATCH)


def _jitter_tensor(transform: Any, given: Given) -> list[ExactStep]:
    lanes = _LANES[0]
    if transform.contrast is not None:
        lanes = _lanes_in_sums(transform, given)
        # v2 rounds otherwise in what is left after the last pair of vectors, on each thread.
        count = math.prod(given.shape)
        if is_v2_transform(transform) and (count % 16 or count > _VALUES_FOR_ONE_THREAD):
            raise NotNative(f"v2's contrast of a tensor of {count:,} values")
    probe = type(transform)(*(0 if ends is None else 0.4 for ends in _jitter_ranges(transform)))
    on_floats = partial(_tensor_jitter, probe, FLOAT, lanes=lanes)
    fused = _fusing_on_tensors(on_floats, probe, given.shape)
    return _tensor_jitter(transform, given.dtype, fused, lanes)


ROWS = {
    "Grayscale": Row(Kind.MIXES, _grayscale),
    "RGB": Row(Kind.MIXES, _rgb),
    "RandomGrayscale": Row(Kind.MIXES, _random_grey, _random_grey_tensor),
    "ColorJitter": Row(Kind.MIXES, _jitter, _jitter_tensor),
}

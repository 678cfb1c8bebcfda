"""Resizing, by Pillow's filter in whole numbers or by torch's in floats."""

from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._core.types import Shape
from idxmap._dataset.batch.steps import middle_part
from idxmap._native import exact, floats
from idxmap._native.operation import MAX_SIDE
from idxmap._torch.transforms.arguments import (
    interpolation_of,
    is_v2_transform,
    numbers_of,
    rectangles_of,
    require,
    size_of,
)
from idxmap._torch.transforms.own import Kind
from idxmap._torch.transforms.step import FLOAT, ExactStep, Given, NotNative, Row, through_floats
from idxmap._torch.transforms.trial import NO_MATCH, agree, noise, noise_images

_LONGEST_SIDE = 2048  # The weights of a tensor's resizing take the square of this.


@cache
def _resizes_in_either_order() -> bool:
    """Whether this Pillow begins with the height where that is less work. Older ones never do."""
    image = Image.frombytes("L", (8, 32), bytes(pow(3, at, 257) - 1 for at in range(256)))
    bilinear = Image.Resampling.BILINEAR
    width_first = image.resize((11, 32), bilinear).resize((11, 13), bilinear)
    return image.resize((11, 13), bilinear).tobytes() != width_first.tobytes()


def _check_resizing(transform: Any) -> None:
    interpolation_of(transform, "bilinear")
    require(transform.antialias is not False, transform, "antialias")  # torchvision warns.


def _resized(transform: Any, height: int, width: int) -> list[int]:
    """Return the height and the width that `Resize` gives."""
    short, long = sorted((height, width))
    limit = None
    if transform.max_size is not None:
        (limit,) = numbers_of(transform, "max_size", (1,), 1, MAX_SIDE, whole=True)
    if transform.size is None and limit is not None:
        sides = [limit * short // long, limit]
    else:
        size = size_of(transform, (1, 2))
        require(limit is None or (len(size) == 1 and limit > size[0]), transform, "max_size")
        if len(size) == 2:
            return size
        sides = [size[0], size[0] * long // short]
        if limit is not None and sides[1] > limit:
            sides = [limit * sides[0] // sides[1], limit]
    if width <= height:
        sides.reverse()
    return sides


def _resize(transform: Any, given: Given) -> list[ExactStep]:
    _check_resizing(transform)
    size = _resized(transform, *given.shape[1:])
    return [ExactStep(exact.Resize, (size, _resizes_in_either_order()))]


def _resized_crop(transform: Any, given: Given) -> list[ExactStep]:
    _check_resizing(transform)
    rectangles = rectangles_of(transform)
    _, height, width = given.shape
    rows, columns = middle_part(height, width, transform.ratio)
    fallback = (height - rows) // 2, (width - columns) // 2, rows, columns
    resizing = size_of(transform), _resizes_in_either_order()
    return [ExactStep(exact.ResizedCrop, (*resizing, rectangles, fallback))]


def _filter(given: int, made: int, mode: str, group: int) -> ExactStep:
    """Return one pass of a resizing. After the first product, whole `group`s are not fused."""
    blends = mode == "bilinear"
    columns = torch.from_numpy(np.eye(given, dtype=FLOAT))[None, None]
    spread = torch.nn.functional.interpolate(columns, (given, made), mode=mode, antialias=blends)
    weights = spread[0, 0].numpy().T
    firsts = weights.argmax(1)
    taps = np.ones(made, int)
    if blends:  # Weights of zero count too, since they shift the groups.
        scale = np.float32(given / made)
        reach = max(scale, np.float32(1))
        centres = scale * (np.arange(made, dtype=FLOAT) + 0.5)
        firsts = ((centres - reach).astype(float) + 0.5).astype(int).clip(0)
        taps = ((centres + reach).astype(float) + 0.5).astype(int).clip(0, given) - firsts
    unfused = taps - (taps - 1) % group
    return ExactStep(floats.ColumnsToRows, (weights.tobytes(), firsts, taps, unfused))


def _resize_of_floats(transform: Any, mode: str, shape: Shape, size: list[int]) -> list[ExactStep]:
    """Find the way on floats even if the images are bytes, which seldom show a wrong last bit."""
    images = noise_images(shape, FLOAT, min(size))
    for group in 4, _LONGEST_SIDE, 8, 1:
        across = _filter(shape[2], size[1], mode, group)
        down = _filter(shape[1], size[0], mode, group)
        if agree([across, down], transform, images):
            return [across, down]
    raise NotNative(NO_MATCH)


def _v2_resizes_bytes_through_floats() -> bool:
    """In some versions and on some processors, it uses torch's code for bytes instead."""
    from torchvision.transforms import v2

    probe = v2.Resize([17, 19], antialias=True)
    image = torch.from_numpy(noise(1, 28, 28))
    return torch.equal(probe(image), probe(image.float()).round().byte())


def _resize_tensor(transform: Any, given: Given) -> list[ExactStep]:
    shape = given.shape
    dtype = given.dtype
    mode = interpolation_of(transform, "bilinear", "nearest")
    if mode == "bilinear" and transform.antialias is not True:
        raise NotNative(f"antialias={transform.antialias}")
    size = _resized(transform, shape[1], shape[2])
    if max(*shape, *size) > _LONGEST_SIDE:
        raise NotNative(f"a side above {_LONGEST_SIDE}")
    blends_bytes = dtype != FLOAT and mode == "bilinear"
    if blends_bytes and is_v2_transform(transform) and not _v2_resizes_bytes_through_floats():
        if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
            raise NotNative("uint8 on this processor")
        steps = [ExactStep(exact.TorchByteResize, (size, False))]
    else:
        steps = through_floats(_resize_of_floats(transform, mode, shape, size), dtype)
    if dtype != FLOAT and not agree(steps, transform, noise_images(shape, dtype, min(size))):
        raise NotNative(NO_MATCH)
    return steps


ROWS = {
    "Resize": Row(Kind.MIXES, _resize, _resize_tensor),
    "RandomResizedCrop": Row(Kind.MIXES, _resized_crop),
}

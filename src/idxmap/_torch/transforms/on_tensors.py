"""Reads the transforms that mix the pixels of a tensor as native steps with the same bits.

How torch rounds depends on its build and on the processor. Each way that is known is tried on
noise, in which every bit of the arithmetic shows.
"""

from itertools import product
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, DType, Shape
from idxmap._dataset.batch.seeds import Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.batch.steps import operations_for
from idxmap._native import exact, floats
from idxmap._native.rearrange import Lookup
from idxmap._torch.transforms.draws import choices_for, choosers_among
from idxmap._torch.transforms.exact import ExactStep, checked, fill_values, resized, tensor_matrices
from idxmap._torch.transforms.reading import (
    NotNative,
    interpolation_of,
    is_v2_transform,
    stated_fill,
)
from idxmap._torch.transforms.trial import (
    PrivateDraws,
    assembler_for,
    noise,
    product_settings,
    trial_generator,
)

FLOAT = np.dtype(np.float32)
_TO_FLOATS = ExactStep(Lookup, (np.arange(256, dtype=FLOAT).tobytes(), FLOAT))
_TO_BYTES = ExactStep(floats.RoundToBytes, ())
_LONGEST_SIDE = 2048  # The weights of a resizing take the square of this.
_NO_MATCH = "the rounding of this build of torch"


def _agree(steps: list[ExactStep], transform: Any, images: Array) -> bool:
    with PrivateDraws():
        theirs = torch.stack([transform(torch.from_numpy(image)) for image in images])
    assembler = assembler_for(images, BatchSpec(dtype="native", augment=tuple(steps)))
    choosers = choosers_among(operations_for(steps, images.shape[1:], images.dtype))
    draws = Draws(choices=choices_for(choosers, len(images), trial_generator()))
    ours = torch.from_numpy(assembler.images(np.arange(len(images), dtype=np.int64), draws))
    return ours.dtype == theirs.dtype and torch.equal(ours, theirs)


def _noise(shape: Shape, dtype: DType, shortest_side: int) -> Array:
    images = noise(2 + 64 // shortest_side, *shape)
    return images / np.float32(255) if dtype == FLOAT else images


def _through_floats(steps: list[ExactStep], dtype: DType) -> list[ExactStep]:
    return steps if dtype == FLOAT else [_TO_FLOATS, *steps, _TO_BYTES]


def _warp(transform: Any, shape: Shape, dtype: DType, fusing: tuple[bool, bool]) -> ExactStep:
    nearest = interpolation_of(transform, "nearest", "bilinear") == "nearest"
    fill = b""
    if stated_fill(transform) is not None:
        fill = np.array(fill_values(transform, shape, dtype), FLOAT).tobytes()
    chooser = tensor_matrices(transform, shape)
    arguments = chooser, nearest, fill, is_v2_transform(transform), fusing
    return checked(ExactStep(floats.Warp, arguments), shape, FLOAT)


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
    plane = 1, *shape[1:]
    images = _noise(plane, FLOAT, min(shape[1:]))
    for fusing in product((False, True), (True, False)):
        if all(_agree([_warp(probe, plane, FLOAT, fusing)], probe, images) for probe in probes):
            return fusing
    raise NotNative(_NO_MATCH)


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
    images = _noise(shape, FLOAT, min(size))
    for group in 4, _LONGEST_SIDE, 8, 1:
        across = _filter(shape[2], size[1], mode, group)
        down = _filter(shape[1], size[0], mode, group)
        if _agree([across, down], transform, images):
            return [across, down]
    raise NotNative(_NO_MATCH)


def _v2_resizes_bytes_through_floats() -> bool:
    """In some versions and on some processors, it uses torch's code for bytes instead."""
    from torchvision.transforms import v2

    probe = v2.Resize([17, 19], antialias=True)
    image = torch.from_numpy(noise(1, 28, 28))
    return torch.equal(probe(image), probe(image.float()).round().byte())


def _resize(transform: Any, shape: Shape, dtype: DType) -> list[ExactStep]:
    mode = interpolation_of(transform, "bilinear", "nearest")
    if mode == "bilinear" and transform.antialias is not True:
        raise NotNative(f"antialias={transform.antialias}")
    size = resized(transform, shape[1], shape[2])
    if max(*shape, *size) > _LONGEST_SIDE:
        raise NotNative(f"a side above {_LONGEST_SIDE}")
    blends_bytes = dtype != FLOAT and mode == "bilinear"
    if blends_bytes and is_v2_transform(transform) and not _v2_resizes_bytes_through_floats():
        if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
            raise NotNative("uint8 on this processor")
        steps = [ExactStep(exact.TorchByteResize, (size, False))]
    else:
        steps = _through_floats(_resize_of_floats(transform, mode, shape, size), dtype)
    if dtype != FLOAT and not _agree(steps, transform, _noise(shape, dtype, min(size))):
        raise NotNative(_NO_MATCH)
    return steps


def mixing_steps(transform: Any, shape: Shape, dtype: DType) -> list[ExactStep]:
    """Return the steps for a known transform of a tensor of uint8 or float32."""
    name = type(transform).__name__
    if name == "Resize":
        return _resize(transform, shape, dtype)
    if name not in ("RandomAffine", "RandomRotation"):
        raise NotNative("a tensor")
    if product_settings()[0]:
        raise NotNative("autocast")
    fusing = _fusing_in_warps(transform, shape)
    return _through_floats([_warp(transform, shape, dtype, fusing)], dtype)


def normalize_step(transform: Any) -> ExactStep:
    mean = np.array(torch.as_tensor(transform.mean, dtype=torch.float32).tolist())
    std = np.array(torch.as_tensor(transform.std, dtype=torch.float32).tolist())
    return ExactStep(floats.Normalize, (mean, std))

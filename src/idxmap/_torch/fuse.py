"""Turns a torchvision transform into one native call for a whole batch.

No arithmetic of torchvision's is written again here. The transforms that map each value by itself
are run on all 256 bytes, which gives a table with their bits, whatever the release. The result is
then tried against the real transform, and is used only if the two agree.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._batch.assembler import Assembler
from idxmap._batch.seeds import NO_DRAWS
from idxmap._batch.spec import BatchSpec
from idxmap._batch.steps import Elastic, Resize, Step, operations_for
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap._native.operation import Operation
from idxmap._native.rearrange import Lookup
from idxmap._torch.handover import draws_from_torch
from idxmap._torch.transforms import Known, Unfusable, fill_of, leaves, settings
from idxmap._types import Array, DType, Shape

_BYTES = np.arange(256, dtype=np.uint8).reshape(16, 16)
_HALVES = torch.float16, torch.bfloat16  # The kernel carries their bits as int16.


@dataclass(frozen=True)
class _Table(Step):
    values: bytes
    dtype: DType

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        return Lookup(shape, dtype, self.values, self.dtype)


def _as_array(values: torch.Tensor) -> Array:
    values = values.as_subclass(torch.Tensor)
    return (values.view(torch.int16) if values.dtype in _HALVES else values).numpy()


def _name(transform: Any) -> str:
    return str(getattr(transform, "__name__", type(transform).__name__))


def _known_leaves(transform: Any, inexact: bool) -> list[tuple[Any, Known]]:
    found = []
    for leaf, kind in leaves(transform) if transform is not None else ():
        if kind is None:
            raise Unfusable(f"{_name(leaf)} is not a known step")
        if not (kind.exact or inexact):
            raise Unfusable(f"{_name(leaf)} needs fuse=True")
        found.append((leaf, kind))
    return found


def _mapped(image: Any, transforms: list[tuple[Any, Known]]) -> Any:
    """An image after those of the transforms that map each value by itself."""
    for transform, kind in transforms:
        image = image if kind.step else transform(image)
    return image


def _interpolates(step: Step) -> bool:
    return isinstance(step, Resize | Elastic) or getattr(step, "interpolation", "") == "bilinear"


def _steps(transforms: list[tuple[Any, Known]], shape: Shape) -> tuple[Step, ...]:
    """The table stands where the values first change, and does the later changes too.

    So a step that comes after it has its fill changed likewise.
    """
    final = _mapped(Image.fromarray(_BYTES), transforms)
    if not isinstance(final, torch.Tensor):
        raise Unfusable("no step makes a tensor")
    if final.shape != (1, 16, 16):
        raise Unfusable("a step changes the number of channels")
    table, dtype = _as_array(final), _BYTES.dtype
    steps: list[Step] = []
    image: Any = Image.fromarray(_BYTES)
    looked_up = False
    for at, (transform, kind) in enumerate(transforms):
        if not kind.step:
            image = transform(image)
            now = _as_array(image)[0] if isinstance(image, torch.Tensor) else _BYTES
            if not looked_up and (now.dtype != dtype or (now != _BYTES).any()):
                steps.append(_Table(table.tobytes(), dtype := table.dtype))
                looked_up = True
            continue
        try:
            fill = fill_of(transform)
            if looked_up:
                filled = _mapped(
                    torch.full_like(image, fill).as_subclass(type(image)), transforms[at:]
                )
                fill = _as_array(filled).item(0)
            steps.append(step := kind.step(transform, shape, fill))
            if looked_up and _interpolates(step) and dtype.kind != "f":
                raise Unfusable(f"a result in {final.dtype}")
            shape = operations_for([step], shape, dtype)[0].shape
        except (Unfusable, ValueError) as reason:
            raise Unfusable(f"{_name(transform)} is not supported with {reason}") from None
    return tuple(steps)


def _assembler(images: Array, steps: tuple[Step, ...]) -> Assembler:
    spec = BatchSpec(dtype="native", augment=steps, channels_first=True)
    return Assembler(Samples.of(Segment(images, None)), spec)


class Fused:
    """Makes what `transform` would of each of `images`. Raises Unfusable if it cannot."""

    def __init__(self, images: Array, transform: Any, inexact: bool) -> None:
        transforms = _known_leaves(transform, inexact)
        self._exact = all(kind.exact for _, kind in transforms)
        state = torch.get_rng_state()
        try:
            steps = _steps(transforms, (1, images.shape[1], images.shape[2]))
            self._try_out(steps, transform, images.shape[1:])
        except Unfusable:
            raise
        except Exception as error:  # Image by image, the program gets it as torchvision raises it.
            raise Unfusable(f"the transform fails ({error})") from error
        finally:
            drew = not torch.equal(state, torch.get_rng_state())
            if drew:
                torch.set_rng_state(state)
        if drew and self._exact:
            raise Unfusable("this torchvision draws random numbers in these steps")
        self._assembler = _assembler(images, steps)

    def _try_out(self, steps: tuple[Step, ...], transform: Any, size: tuple[int, ...]) -> None:
        noise = (
            np.random.default_rng(0).permutation(size[0] * size[1]).astype(np.uint8).reshape(size)
        )
        self.sample: torch.Tensor = transform(Image.fromarray(noise))
        theirs = _as_array(self.sample)
        (ours,), _ = _assembler(noise[None], steps).batch(np.zeros(1, np.int64))
        alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if not alike or (self._exact and ours.tobytes() != theirs.tobytes()):
            raise Unfusable("this torchvision gives other values for these steps")

    def __call__(self, positions: Array) -> torch.Tensor:
        draws = NO_DRAWS if self._exact else draws_from_torch()
        images, sample = torch.from_numpy(self._assembler.batch(positions, draws)[0]), self.sample
        if (
            type(sample) is not torch.Tensor
        ):  # A setting of torchvision's says if stacking keeps it.
            sample = sample[0]
            images = images if type(sample) is torch.Tensor else images.as_subclass(type(sample))
        return images.view(sample.dtype) if sample.dtype in _HALVES else images


class Planner:
    """Keeps a `Fused` for as long as neither the images' place nor the transform changes."""

    def __init__(self) -> None:
        self._last: tuple[object, Fused | Unfusable] | None = None

    def plan(self, data: object, transform: Any, inexact: bool) -> Fused | Unfusable | str:
        """A str says why the data cannot be read natively."""
        if type(data) is not torch.Tensor or torch.overrides.has_torch_function((data,)):
            return "data is not a plain tensor"
        if data.dtype != torch.uint8 or data.ndim != 3 or not data.is_cpu or not data.numel():
            return "data is not grey uint8 images in memory"
        state = data.data_ptr(), data.shape, data.stride(), settings(transform)
        if (last := self._last) is None or last[0] != state:
            try:
                last = state, Fused(data.numpy(), transform, inexact)
            except Unfusable as reason:
                last = state, Unfusable(str(reason))  # Without the frames, which hold the data.
            self._last = last
        return last[1]

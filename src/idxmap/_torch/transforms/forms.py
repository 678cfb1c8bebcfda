"""Gives native results the form that torchvision's have: Pillow images, or tensors of its kind."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._core.types import Array
from idxmap._torch.transforms.step import NotNative

_HALF_TYPES = torch.float16, torch.bfloat16  # The kernels carry their bits as int16.


def as_array(image: Any) -> Array:
    """Return the values of a tensor or a Pillow image, with the channels first."""
    if not isinstance(image, torch.Tensor):
        return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    values = image.as_subclass(torch.Tensor)
    if values.dtype in _HALF_TYPES:
        values = values.view(torch.int16)
    return values.numpy()


def as_pillow(planes: Array) -> Image.Image:
    """Return the Pillow image of an array with one or three channels, which come first."""
    if len(planes) == 1:
        return Image.fromarray(planes[0])
    return Image.fromarray(planes.transpose(1, 2, 0))


def rows_of(batch: torch.Tensor) -> list[torch.Tensor]:
    """Return each row with memory of its own, as a dataset's samples have."""
    unbind: Callable[..., Any] = torch.unbind_copy  # Its stub wrongly says that it returns None.
    return list(unbind(batch))


class PillowForm:
    """Makes Pillow images like an example."""

    def __init__(self, example: Image.Image, is_writable: bool) -> None:
        self._blank = Image.new("L", (0, 0))
        self._size = example.size
        self._is_grey = example.mode == "L"
        self._is_writable = is_writable

    def sample(self, planes: Array) -> Image.Image:
        # What Image.fromarray comes to, in a third of its time. The trial shows that it still does.
        core = Image.core  # type: ignore[attr-defined]
        if not self._is_grey:
            area = planes.size // 3
            red = core.map_buffer(planes, self._size, "raw", 0, ("L", 0, 1))
            green = core.map_buffer(planes, self._size, "raw", area, ("L", 0, 1))
            blue = core.map_buffer(planes, self._size, "raw", 2 * area, ("L", 0, 1))
            return self._blank._new(core.merge("RGB", red, green, blue))
        pixels = core.map_buffer(planes, self._size, "raw", 0, ("L", 0, 1))
        if self._is_writable:
            return self._blank._new(pixels.copy())
        image = self._blank._new(pixels)
        image.readonly = 1
        return image

    def samples(self, batch: Array) -> list[Any]:
        return [self.sample(planes) for planes in batch]


def _unusual_strides(tensor: torch.Tensor) -> tuple[int, ...] | None:
    return None if tensor.is_contiguous() else tensor.stride()


class TensorForm:
    """Makes tensors with the class, the dtype and the strides of some examples.

    The strides decide whether a later `view` works, and in which order a later sum adds.
    """

    def __init__(self, examples: list[torch.Tensor]) -> None:
        self._example = examples[0]
        self.image_class = type(self._example)
        self.shape = tuple(self._example.shape)
        self._dtype = self._example.dtype
        self._strides = _unusual_strides(self._example)
        if len(set(map(type, examples))) > 1:
            raise NotNative("gives tensors of several classes")
        self.has_one_layout = len(set(map(_unusual_strides, examples))) == 1
        """If not, only what `stacked` gives is like the real thing."""
        self._is_half = self._dtype in _HALF_TYPES
        self._is_plain = (
            self.image_class is torch.Tensor and not self._strides and not self._is_half
        )

    def _finish(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._is_half:
            tensor = tensor.view(self._dtype)
        if self._strides:
            # Along an axis with a stride of 0, as after `expand`, all values are one.
            distinct = tensor[tuple(slice(None if stride else 1) for stride in self._strides)]
            spaced = torch.empty_strided(distinct.shape, self._strides, dtype=self._dtype)
            tensor = spaced.copy_(distinct).as_strided(tensor.shape, self._strides)
        if self.image_class is not torch.Tensor:
            tensor = tensor.as_subclass(self.image_class)
        return tensor

    def sample(self, planes: Array) -> torch.Tensor:
        tensor = torch.from_numpy(planes)
        return tensor if self._is_plain else self._finish(tensor)

    def samples(self, batch: Array) -> list[Any]:
        rows = rows_of(torch.from_numpy(batch))
        return rows if self._is_plain else [self._finish(row) for row in rows]

    def stacker(self) -> Callable[[Array], torch.Tensor]:
        """Return the quickest function that does what `stacked` does."""
        is_plain = self.image_class is torch.Tensor and not self._is_half
        return torch.from_numpy if is_plain else self.stacked

    def stacked(self, batch: Array) -> torch.Tensor:
        """Return what `torch.stack` would make of the samples."""
        tensor = torch.from_numpy(batch)
        if self._is_half:
            tensor = tensor.view(self._dtype)
        # A setting of torchvision's says whether operations keep its subclass.
        if self.image_class is not torch.Tensor and type(self._example[None]) is self.image_class:
            tensor = tensor.as_subclass(self.image_class)
        return tensor

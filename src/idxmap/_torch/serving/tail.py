"""The steps after the head of a plan, which Python calls on each sample."""

import weakref
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from idxmap._core.types import Array
from idxmap._torch.transforms.chain import all_bytes, map_values
from idxmap._torch.transforms.forms import TensorForm, as_array, as_pillow
from idxmap._torch.transforms.reading import Kind, kind_of
from idxmap._torch.transforms.trial import PrivateDraws, noise, require_alike, trial_generator

_CHANNELS = {"L": 1, "RGB": 3}


class _Tables(NamedTuple):
    """The 256 values of each channel, and the form of the result."""

    values: Array
    form: TensorForm

    def look_up(self, image: Image.Image) -> torch.Tensor:
        width, height = image.size
        channels = len(self.values)
        pixels = np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, channels)
        planes = np.empty((channels, height, width), self.values.dtype)
        for channel in range(channels):
            # No byte is outside a table, and this mode does not check.
            self.values[channel].take(pixels[:, :, channel], out=planes[channel], mode="wrap")
        return self.form.sample(planes)


def _tables_for(transforms: list[Any], channels: int) -> _Tables | None:
    """Return None if the transforms do anything else to a Pillow image than tables would."""
    image = as_pillow(noise(channels, 5, 7))
    try:
        with PrivateDraws() as private:
            probe = map_values(all_bytes(channels), transforms)
            theirs = map_values(image, transforms)
        if not isinstance(theirs, torch.Tensor) or not theirs.is_contiguous():
            return None
        tables = _Tables(as_array(probe).reshape(channels, 256), TensorForm([theirs]))
        private.require_state_of(trial_generator())
        require_alike(tables.look_up(image), theirs)
    except Exception:  # On the sample, the program gets it as torchvision raises it.
        return None
    return tables


class ValueSteps:
    """Transforms such as `ToTensor` and `Normalize`, which for a Pillow image are one look-up."""

    def __init__(self, transforms: list[Any]) -> None:
        self._transforms = transforms
        self._tables: dict[str, _Tables | None] = {}

    def __call__(self, image: Any) -> Any:
        if type(image) is Image.Image and image.mode in _CHANNELS:
            if image.mode not in self._tables:
                self._tables[image.mode] = _tables_for(self._transforms, _CHANNELS[image.mode])
            tables = self._tables[image.mode]
            if tables:
                return tables.look_up(image)
        for transform in self._transforms:
            image = transform(image)
        return image


def _weak_step(step: Any) -> Any:
    """A step such as a bound method leads from a plan to its dataset, and would keep that alive."""
    try:
        return weakref.proxy(step)
    except TypeError:
        return step


def tail_of(transforms: list[Any]) -> list[Callable[[Any], Any]]:
    """Return what to call in turn, so that an unknown step does not slow the later ones."""
    tail: list[Callable[[Any], Any]] = []
    for kind, run in groupby(transforms, kind_of):
        if kind is Kind.VALUES:
            tail.append(ValueSteps(list(run)))
        else:
            tail.extend(map(_weak_step, run))
    return tail

"""The first steps of a transform, run natively. They are tried against torchvision before use."""

import copy
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, Shape
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._torch.transforms.chain import Chain
from idxmap._torch.transforms.draws import choices_for
from idxmap._torch.transforms.forms import PillowForm, TensorForm, as_pillow
from idxmap._torch.transforms.trial import (
    PrivateDraws,
    assembler_for,
    noise,
    product_settings,
    require_alike,
    trial_generator,
)

_RANDOM_TRIALS = 12


def planes_shape(samples: Samples) -> Shape:
    """Return the channels, height and width of the images."""
    shape = samples.item_shape
    if len(shape) == 2:
        return 1, shape[0], shape[1]
    if samples.channels_first:
        return shape[0], shape[1], shape[2]
    return shape[2], shape[0], shape[1]


class Head:
    """Makes what known `transforms` would of the samples' Pillow images, or raises NotNative."""

    form: PillowForm | TensorForm

    def __init__(self, samples: Samples, transforms: list[Any]) -> None:
        self.samples = samples
        self.transforms = transforms
        self.count = len(samples)
        shape = planes_shape(samples)
        with PrivateDraws():
            chain = Chain(transforms, shape)
        self._choosers = sum(chain.choosers, ())
        self.takes_torchs_draws = bool(self._choosers)
        self.mixes_tensors = chain.mixes_tensors
        self._product_settings = product_settings() if self.mixes_tensors else None
        spec = chain.spec()
        self._check_against_torchvision(spec, shape)
        self._assembler = Assembler(samples, spec)

    def _check_against_torchvision(self, spec: BatchSpec, shape: Shape) -> None:
        """Compare results and draws with the real transforms', and learn the form of a sample."""
        count = _RANDOM_TRIALS if self.takes_torchs_draws or self.mixes_tensors else 1
        images = noise(count, *shape)
        theirs: list[Any] = [as_pillow(planes) for planes in images]
        with PrivateDraws() as private:
            for at in range(count):
                for transform in self.transforms:
                    theirs[at] = transform(theirs[at])
        if isinstance(theirs[0], torch.Tensor):
            self.form = TensorForm(theirs)
        else:
            self.form = PillowForm(theirs[0], is_writable=bool(self.transforms))

        assembler = assembler_for(images, spec)
        generator = trial_generator()
        draws = Draws(choices=choices_for(self._choosers, count, generator))
        ours = self.form.samples(assembler.images(np.arange(count, dtype=np.int64), draws))
        private.require_state_of(generator)
        for our_sample, their_sample in zip(ours, theirs, strict=True):
            require_alike(our_sample, their_sample)

    def has_trial_precision(self) -> bool:
        """Whether torch still multiplies as in the trial. Only ask if it `mixes_tensors`."""
        return self._product_settings == product_settings()

    def over(self, samples: Samples) -> "Head":
        """Return the same steps for other images of the same shape, without a new trial."""
        other = copy.copy(self)
        other.samples = samples
        other.count = len(samples)
        other._assembler = Assembler(samples, self._assembler.spec)
        return other

    def batch(self, positions: Array, generator: torch.Generator | None = None) -> Array:
        """Return the values, with the channels first. Raises IndexError for a wrong position.

        torchvision's draws come from `generator`, by default the global one.
        """
        draws = NO_DRAWS
        if self.takes_torchs_draws:
            if positions.view(np.uint64).max() >= self.count:  # Draws cannot be given back.
                raise IndexError("a position is outside the samples")
            draws = Draws(choices=choices_for(self._choosers, len(positions), generator))
        return self._assembler.images(positions, draws)

    def single(self, position: int) -> Array:
        """Return the values at a position that exists, with torchvision's draws."""
        if self.takes_torchs_draws:
            return self._assembler.image(position, Draws(choices=choices_for(self._choosers, 1)))
        return self._assembler.image(position)

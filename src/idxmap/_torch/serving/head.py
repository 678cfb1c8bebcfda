"""The first steps of a transform, run natively. They are tried against torchvision before use."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, Shape
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap._torch.transforms.chain import Chain
from idxmap._torch.transforms.draws import choices_for
from idxmap._torch.transforms.forms import PillowForm, TensorForm, as_array, as_pillow
from idxmap._torch.transforms.trial import (
    PrivateDraws,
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
    """Makes what known `steps` would of Pillow images of a shape, or raises NotNative.

    It refers to no images and to none of the steps, so any number of datasets can share it.
    """

    form: PillowForm | TensorForm

    def __init__(self, steps: list[Any], shape: Shape) -> None:
        with PrivateDraws():
            chain = Chain(steps, shape)
        self.choosers_by_step = chain.choosers
        self.choosers = tuple(chooser for of_step in chain.choosers for chooser in of_step)
        self._product_settings = product_settings() if chain.mixes_tensors else None
        self.mixes_tensors = chain.mixes_tensors
        self.spec = replace(chain.spec(), thread_limit=torch.get_num_threads)
        self._on_batch = chain.on_batch
        self._check_against_torchvision(steps, shape, chain.examples)

    def _check_against_torchvision(
        self, steps: list[Any], shape: Shape, examples: list[Any]
    ) -> None:
        """Compare results and draws with the real steps', and learn the form of a sample."""
        count = _RANDOM_TRIALS if self.choosers or self.mixes_tensors else 1
        images = noise(count, *shape)
        theirs: list[Any] = [as_pillow(planes) for planes in images]
        with PrivateDraws() as private:
            for at in range(count):
                for step in steps:
                    theirs[at] = step(theirs[at])
        if isinstance(theirs[0], torch.Tensor):
            self.form = TensorForm([*theirs, *examples])
            self.dtype = theirs[0].dtype
        else:
            self.form = PillowForm(theirs[0], is_writable=bool(steps))

        assembler = self.assembler_for(Samples.of(Segment(images, None), channels="first"))
        self.needs_finish = isinstance(self.form, TensorForm) and (
            bool(self._on_batch) or assembler.item_shape != self.form.shape
        )
        generator = trial_generator()
        made = assembler.images(np.arange(count, dtype=np.int64), self.draws(count, generator))
        private.require_state_of(generator)
        ours = self.form.samples(self.finish(made) if self.needs_finish else made)
        for our_sample, their_sample in zip(ours, theirs, strict=True):
            require_alike(our_sample, their_sample)

    def has_trial_precision(self) -> bool:
        """Whether torch still multiplies as in the trial."""
        return not self.mixes_tensors or self._product_settings == product_settings()

    def assembler_for(self, samples: Samples) -> Assembler:
        return Assembler(samples, self.spec)

    def draws(self, count: int, generator: torch.Generator | None = None) -> Draws:
        """Take torchvision's draws for some samples, by default from the global generator."""
        if not self.choosers:
            return NO_DRAWS
        return Draws(choices=choices_for(self.choosers, count, generator))

    def finish(self, images: Array) -> Array:
        """Do to an assembler's batch what is left of the program's own steps."""
        for step in self._on_batch:
            images = as_array(step(torch.from_numpy(images)))
        assert isinstance(self.form, TensorForm)
        return images.reshape(len(images), *self.form.shape)

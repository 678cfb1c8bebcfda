"""Real images that go through the transforms with their coins forced, however rare a branch is.

A trial with free draws would seldom see a step with `p=0.05` act.
"""

from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, Shape
from idxmap._dataset.batch.seeds import Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._native.operation import Operation
from idxmap._torch.transforms.draws import choices_for
from idxmap._torch.transforms.forms import as_array, as_pillow
from idxmap._torch.transforms.own import OwnStep
from idxmap._torch.transforms.step import NotNative
from idxmap._torch.transforms.trial import PrivateDraws, assembler_for, noise, trial_generator

_ACTS = 0.0
_RESTS = 1 - 2**-24


class Branches:
    """One image on which no step with a `p` acts, one on which all do, and one for each alone."""

    def __init__(self, transforms: list[Any], shape: Shape) -> None:
        with_chance = [at for at, step in enumerate(transforms) if hasattr(step, "p")]
        self._acting: list[list[int]] = [[]] + [[at] for at in with_chance]
        if len(with_chance) > 1:
            self._acting.append(with_chance)
        self._first = noise(len(self._acting), *shape)
        self.images: list[Any] = [as_pillow(planes) for planes in self._first]
        """What the transforms so far have made."""
        self._their_draws = PrivateDraws()
        self._our_generator = trial_generator()
        self._choices: list[Array] = []

    def follow(self, transform: Any, choosers: tuple[Operation, ...]) -> None:
        """Pass the images through the next transform, and make our choices for it."""
        rows = []
        for at, acting in enumerate(self._acting):
            coin = _ACTS if len(self._choices) in acting else _RESTS
            self._their_draws.coin = coin
            with self._their_draws:
                self.images[at] = transform(self.images[at])
            rows.append(choices_for(choosers, 1, self._our_generator, coin=coin))
        self._choices.append(np.concatenate(rows))

    def check(self, spec: BatchSpec, on_batch: list[OwnStep]) -> None:
        """Raise NotNative unless each branch has torchvision's values and draws."""
        count = len(self.images)
        if count == 1:
            return
        self._their_draws.require_state_of(self._our_generator)
        draws = Draws(choices=np.hstack(self._choices))
        ours = assembler_for(self._first, spec).images(np.arange(count, dtype=np.int64), draws)
        for step in on_batch:
            ours = as_array(step(torch.from_numpy(ours)))
        if ours.tobytes() != b"".join(as_array(image).tobytes() for image in self.images):
            raise NotNative("gives other values in this torchvision")

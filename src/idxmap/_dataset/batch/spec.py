"""The form of a batch, as a caller asks for it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from idxmap._dataset.batch.steps import Step


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchSpec:
    """The arguments of `Dataset.batches`, which an Assembler checks against the data."""

    dtype: DTypeLike = "float32"
    scale: bool = False
    """Divide by 255."""
    mean: ArrayLike | None = None
    std: ArrayLike | None = None
    flatten: bool = False
    one_hot: bool = False
    positions: bool = False
    augment: tuple[Step, ...] = ()
    views: tuple[tuple[Step, ...], ...] = ()
    channels_first: bool = False
    """Put a channel axis first, as PyTorch expects, even for grey images."""
    thread_limit: Callable[[], int] | None = None
    """A limit besides the usable cores, which is asked for each heavy batch."""

    def __post_init__(self) -> None:
        if self.augment and self.views:
            raise ValueError("give augment or views, not both. Add the steps to each view.")
        for name in "mean", "std":  # The caller's array may change later.
            object.__setattr__(self, name, copy.deepcopy(getattr(self, name)))

    @property
    def has_steps(self) -> bool:
        return bool(self.augment or self.views)

    @property
    def needs_channels(self) -> bool:
        sizes = {np.size(moment) for moment in (self.mean, self.std) if moment is not None}
        return self.has_steps or self.channels_first or not sizes <= {1}

    def describe_steps(self) -> list[str]:
        if self.views:
            return [repr(list(steps)) for steps in self.views]
        return [repr(step) for step in self.augment]

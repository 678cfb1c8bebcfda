"""The form of a batch, as a caller asks for it."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from idxmap._batch.steps import Step


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchSpec:
    """The fields are the arguments of `Dataset.batches`. An Assembler holds them against data."""

    dtype: DTypeLike = "float32"
    normalize: bool = True
    mean: ArrayLike | None = None
    std: ArrayLike | None = None
    flatten: bool = False
    one_hot: bool = False
    positions: bool = False
    augment: tuple[Step, ...] = ()
    channels_first: bool = False
    """As PyTorch has images, even grey ones. Otherwise they keep their axes."""

    def __post_init__(self) -> None:
        for name in "mean", "std":  # The caller's array may change later.
            object.__setattr__(self, name, copy.deepcopy(getattr(self, name)))

"""What batching needs to know of a dataset."""

from typing import Protocol

import numpy as np

from idxmap._core.types import Array, Rows


class Batchable(Protocol):
    """A *position* counts the dataset's samples. A *row* counts the images in `arrays`."""

    @property
    def arrays(self) -> list[Array]:
        """The images of each segment, all of one shape and type."""

    @property
    def rows(self) -> Rows:
        """The row at each position."""

    @property
    def labels(self) -> Array:
        """The label at each position."""

    @property
    def num_classes(self) -> int: ...

    @property
    def channels_first(self) -> bool:
        """Whether images of three axes or more have their channels on the first."""

    @property
    def is_for_training(self) -> bool | None:
        """Whether it is shuffled unless the caller says otherwise. None if that is not known."""

    def check_files(self) -> None:
        """Raise ChangedError if a file has been rewritten under the dataset."""

    def describe(self, label: int) -> str:
        """Return the caption for a label."""

    def prefetch(self, positions: Array) -> None:
        """Have the system read these samples in the background."""


def row_array(rows: Rows) -> Array:
    """Return the rows as an array. An array is not copied."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows


def in_file_order(rows: Rows) -> Rows:
    """Return the positions, sorted by their rows."""
    if isinstance(rows, range):
        positions = range(len(rows))
        return positions if rows.step > 0 else positions[::-1]
    return np.argsort(rows, kind="stable").astype(np.int64, copy=False)

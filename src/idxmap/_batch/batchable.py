"""What batching needs to know of a dataset."""

from typing import Protocol

import numpy as np

from idxmap._types import Array, Rows


class Batchable(Protocol):
    """A sample has a position, from 0 on. Its image is a row of the segments laid end to end."""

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

    def describe(self, label: int) -> str: ...

    def will_need(self, positions: Array) -> None:
        """Have the system read these samples in the background."""


def row_array(rows: Rows) -> Array:
    """The numbers as an array; the same one, if they are one already."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows


def in_file_order(rows: Rows) -> Rows:
    """The positions, sorted by their rows."""
    if isinstance(rows, range):
        return range(len(rows))[:: 1 if rows.step > 0 else -1]
    return np.argsort(rows, kind="stable").astype(np.int64, copy=False)

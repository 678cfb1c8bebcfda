"""What `Dataset.batches` returns."""

from collections.abc import Iterator
from typing import Any

from idxmap._core.io.files import keep_freed_memory
from idxmap._dataset.batch.epochs import Epochs


class Batches:
    """The epochs of a dataset. Get one from `Dataset.batches`; do not make it yourself.

    Each pass over it is the next epoch, whichever thread begins it. `len(batches)` is the number of
    batches in a whole epoch.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
        >>> batches = ds.batches(4, seed=0)
        >>> len(batches)
        3
        >>> for epoch in range(2):
        ...     print(sum(len(y) for x, y in batches))
        10
        10
    """

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        keep_freed_memory()

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return len(self._epochs)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Later passes count on from there.

        Args:
            epoch: The epoch's number, counted from 0.

        Raises:
            ValueError: `epoch` is negative.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
            >>> batches = ds.batches(4, seed=0)
            >>> first = [y.tolist() for x, y in batches]
            >>> batches.set_epoch(0)
            >>> [y.tolist() for x, y in batches] == first
            True
        """
        self._epochs.set_next(epoch)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        number, start = self._epochs.claim()
        return self._epochs.epoch(number).batches(start)

    def __repr__(self) -> str:
        return f"<Batches: {self._epochs}>"

    def _repr_html_(self) -> str:
        return self._epochs.html()

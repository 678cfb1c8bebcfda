"""Native batches as a Keras PyDataset."""

import random
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from keras.utils import PyDataset

from idxmap._dataset.dataset import Dataset, check_is_dataset
from idxmap._types import Array

_REFUSED_OPTIONS = {
    "positions": "Keras would take positions for sample weights. Leave out positions.",
    "start": "Keras runs only whole epochs. Leave out start, and resume with epoch.",
}


def _is_predicting() -> bool:
    """Whether `Model.predict` is the caller. Keras has no way to tell a dataset that."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "predict" and module.startswith("keras."):
            return True
    return False


class KerasDataset(PyDataset):  # type: ignore[misc]
    """A dataset for a Keras model's `fit`, `evaluate` and `predict`.

    Images have their channels last, and grey ones get a channel axis. Each epoch, and each loop
    over it, is shuffled and drawn anew by the rules of `Dataset.batches`. `predict` always gets the
    dataset's own order, so compare its results with `dataset.labels`.

    Without a seed, it draws one from Python's `random`, so `keras.utils.set_random_seed` fixes it.

    Args:
        dataset: Any idxmap dataset or view.
        batch_size: Samples in a batch.
        workers: Accepted as by any `PyDataset`, but batches are made when Keras asks for them.
        use_multiprocessing: Likewise.
        max_queue_size: Likewise.
        **batch_options: The options of `Dataset.batches`, but for `positions` and `start`.

    Raises:
        TypeError: `dataset` is not an `idxmap.Dataset`, or an option is unknown.
        ValueError: An option does not fit, as in `Dataset.batches`.

    Examples:
        >>> from idxmap.keras import KerasDataset
        >>> ds = idxmap.Dataset(np.zeros((6, 28, 28), np.uint8), range(6))
        >>> [x.shape for x, y in KerasDataset(ds, 4)]
        [(4, 28, 28, 1), (2, 28, 28, 1)]
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 64,
        *,
        workers: int = 1,
        use_multiprocessing: bool = False,
        max_queue_size: int = 10,
        **batch_options: Any,
    ) -> None:
        super().__init__(workers, use_multiprocessing, max_queue_size)
        check_is_dataset(dataset)
        for name, reason in _REFUSED_OPTIONS.items():
            if batch_options.get(name):
                raise ValueError(reason)
        self._has_channels_first = dataset._samples.channels_first
        self._batches = dataset.batches(batch_size, **batch_options)
        if batch_options.get("seed") is None and self._batches._uses_seed():
            self._batches._reseed(random.getrandbits(64))
        self._epoch = self._batches._numbered_epoch(batch_options.get("epoch", 0))

    @property
    def workers(self) -> int:
        """Always 0, so that Keras keeps no queue of batches.

        It carries what is left in that queue over to the next pass. Keras 3.16 then repeats and
        skips samples, and misorders predictions.
        """
        return 0

    @workers.setter
    def workers(self, count: int) -> None:
        pass

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> tuple[Any, Array]:
        return self._for_keras(self._epoch.batch(index))

    def __iter__(self) -> Iterator[tuple[Any, Array]]:
        """Each loop of the user's own is a new epoch. Keras itself asks for batches by number."""
        return map(self._for_keras, self._batches)

    def _for_keras(self, batch: tuple[Any, ...]) -> tuple[Any, Array]:
        images, labels = batch
        if isinstance(images, tuple):
            return tuple(map(self._with_channels_last, images)), labels
        return self._with_channels_last(images), labels

    def _with_channels_last(self, images: Array) -> Array:
        if images.ndim == 3:
            return images[..., None]
        if images.ndim > 3 and self._has_channels_first:
            return np.ascontiguousarray(np.moveaxis(images, 1, -1))
        return images

    def on_epoch_begin(self) -> None:
        # Keras calls this before each pass, and the next one after it.
        self._epoch = self._batches._numbered_epoch(self._epoch.number, _is_predicting())

    def on_epoch_end(self) -> None:
        self._epoch = self._batches._numbered_epoch(self._epoch.number + 1)
        self._batches.set_epoch(self._epoch.number)  # For a loop, and the repr.

    def __repr__(self) -> str:
        return f"<KerasDataset: {self._batches._summary()}>"

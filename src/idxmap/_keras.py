"""Native batches as a Keras PyDataset."""

import inspect
import json
import os
import random
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras.utils import PyDataset

from idxmap._core.types import Array
from idxmap._dataset.batch.epochs import Epoch
from idxmap._dataset.dataset import Dataset, check_is_dataset


def _is_called_by_predict() -> bool:
    """Whether `Model.predict` is the caller. Keras has no way to tell a dataset that."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "predict" and module.startswith("keras."):
            return True
    return False


def _locals_of_pass() -> dict[str, Any]:
    """Return the variables of the generator that is going through the batches, if there is one.

    Keras does not say to which pass a batch belongs. One pass may last several of its epochs, and
    a callback may run another meanwhile.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if is_generator and module.startswith(("keras.", __name__)):
            return frame.f_locals
    return {}


def _count_processes() -> int:
    """Return how many share the training. Each back end has its own way to say."""
    backend = keras.backend.backend()
    if backend == "jax":
        return int(sys.modules["jax"].process_count())
    if backend == "torch":
        group = sys.modules["torch"].distributed
        return int(group.get_world_size()) if group.is_available() and group.is_initialized() else 1
    cluster = json.loads(os.environ.get("TF_CONFIG", "{}")).get("cluster", {})
    return len(cluster.get("chief", ())) + len(cluster.get("worker", ()))


class KerasDataset(PyDataset):  # type: ignore[misc]
    """A dataset for a Keras model's `fit`, `evaluate` and `predict`.

    Images have their channels last, and grey ones get a channel axis. Each epoch, and each loop
    over it, is shuffled and drawn anew by the rules of `Dataset.batches`. `predict` always gets the
    dataset's own order, so compare its results with `dataset.labels`.

    Without a seed, it draws one from Python's `random`, so `keras.utils.set_random_seed` fixes it.
    Shuffling in several processes needs a seed.

    Args:
        dataset: Any idxmap dataset or view.
        batch_size: Samples in a batch.
        workers: Accepted as by any `PyDataset`, but batches are made when Keras asks for them.
        use_multiprocessing: Likewise.
        max_queue_size: Likewise.
        **batch_options: The options of `Dataset.batches`, but for `start`. `positions` is for a
            subclass with its own `__getitem__`.

    Raises:
        TypeError: `dataset` is not an `idxmap.Dataset`, or an option is unknown.
        ValueError: An option does not fit, as in `Dataset.batches`.

    Examples:
        >>> from idxmap.keras import KerasDataset
        >>> ds = idxmap.Dataset(np.zeros((6, 28, 28), np.uint8), range(6))
        >>> [x.shape for x, y in KerasDataset(ds, 4, seed=0)]
        [(4, 28, 28, 1), (2, 28, 28, 1)]
    """

    _is_predicting = False
    _upcoming: Epoch | None = None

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
        if batch_options.get("start"):
            raise ValueError(
                "Keras runs only whole epochs. Leave out start, and resume with epoch."
            )
        if batch_options.get("positions") and type(self).__getitem__ is KerasDataset.__getitem__:
            raise ValueError("Keras would take positions for sample weights. Leave out positions.")
        self._has_channels_first = dataset._samples.channels_first
        self._is_shared_out_by_keras = batch_options.keys().isdisjoint({"rank", "world_size"})
        self._epochs = dataset.batches(batch_size, **batch_options)._epochs
        self._epochs.seed_from(lambda: random.getrandbits(64))

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass's `on_epoch_begin` may not call ours, and `predict` would then be shuffled."""
        super().__init_subclass__(**options)
        own = cls.on_epoch_begin

        def on_epoch_begin(self: KerasDataset) -> None:
            KerasDataset.on_epoch_begin(self)
            own(self)

        if own.__module__ != __name__:
            cls.on_epoch_begin = on_epoch_begin  # type: ignore[method-assign]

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
        return len(self._epochs)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        images, *rest = self._epoch_of_pass().batch(index)
        if isinstance(images, tuple):
            return tuple(map(self._with_channels_last, images)), *rest
        return self._with_channels_last(images), *rest

    def __iter__(self) -> Iterator[Any]:
        """Each loop of the user's own is a new epoch. Keras itself asks for batches by number."""
        self._epoch_of_pass()
        self._move_on()
        for index in range(self.num_batches):
            yield self[index]

    def _epoch_of_pass(self) -> Epoch:
        """A pass keeps the epoch that it began with, and so has every sample once."""
        kept = _locals_of_pass()
        key = f"epoch of {id(self)}"
        if key not in kept:
            kept[key] = self._upcoming = self._upcoming or self._make_epoch()
        epoch: Epoch = kept[key]
        return epoch

    def _make_epoch(self) -> Epoch:
        if self._is_shared_out_by_keras and not self._is_predicting:
            self._epochs.require_one_order(_count_processes())
        return self._epochs.epoch(self._epochs.next, in_order=self._is_predicting)

    def _move_on(self) -> None:
        self._epochs.claim()
        self._is_predicting = False
        self._upcoming = None

    def _with_channels_last(self, images: Array) -> Array:
        if images.ndim == 3:
            return images[..., None]
        if images.ndim > 3 and self._has_channels_first:
            return np.ascontiguousarray(np.moveaxis(images, 1, -1))
        return images

    def on_epoch_begin(self) -> None:
        """Note whether the coming pass is for `predict`. This also runs before a subclass's.

        Examples:
            >>> from idxmap.keras import KerasDataset
            >>> ds = idxmap.Dataset(np.zeros((6, 28, 28), np.uint8), range(6))
            >>> KerasDataset(ds, 4, seed=0).on_epoch_begin()
        """
        self._is_predicting = _is_called_by_predict()
        self._upcoming = None

    def on_epoch_end(self) -> None:
        """Give the next pass a new order and new draws. A subclass's method must call this one.

        Examples:
            >>> from idxmap.keras import KerasDataset
            >>> ds = idxmap.Dataset(np.zeros((6, 28, 28), np.uint8), range(6))
            >>> data = KerasDataset(ds, 6, seed=0)
            >>> first = data[0][1].tolist()
            >>> data.on_epoch_end()
            >>> data[0][1].tolist() == first
            False
        """
        self._move_on()

    def __repr__(self) -> str:
        return f"<KerasDataset: {self._epochs}>"

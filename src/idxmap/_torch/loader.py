"""Native batches as tensors, without a DataLoader."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import distributed
from torch.utils.data import DataLoader

from idxmap._core.types import Array
from idxmap._dataset.batch.epochs import Epochs
from idxmap._dataset.dataset import Dataset, check_is_dataset
from idxmap._torch.serving.handover import draws_from_torch
from idxmap._torch.uncompiled import uncompiled

_REMEDY = "DataLoader(idxmap.torch.TorchDataset(dataset), ...)"
_DATA_LOADER_ONLY_OPTIONS = (
    inspect.signature(DataLoader.__init__).parameters.keys()
    - inspect.signature(Dataset.batches).parameters.keys()
)


def _in_a_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _as_tensors(arrays: tuple[Array, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, arrays))


class Loader:
    """Yields `(images, labels)` tensors, channels first, that share the batches' memory.

    It is not a `DataLoader`, and has no workers. Each pass over it is the next epoch, and
    `len(loader)` is the number of batches in a whole epoch.

    Without a seed, its first pass draws one from torch. Unless the options name a rank or a world
    size, both come from `torch.distributed`, as that is when a pass begins or the length is asked.
    Shuffling on several ranks needs a seed.

    Args:
        dataset: Any idxmap dataset or view.
        batch_size: Samples in a batch, on each rank.
        **batch_options: The options of `Dataset.batches`. `dtype` may also be one of torch's.

    Attributes:
        dataset (Dataset): The dataset that was given.
        batch_size (int): The batch size that was given.
        sampler (Iterable[int]): This rank's positions in the next pass. Frameworks call its
            `set_epoch`.
        batch_sampler (None): Always None. Lightning reads it.

    Raises:
        TypeError: `dataset` is not an `idxmap.Dataset`, or an option is unknown or belongs to
            `DataLoader`, such as `num_workers`.
        ValueError: An option does not fit, as in `Dataset.batches`.

    Examples:
        >>> from idxmap.torch import Loader
        >>> ds = idxmap.Dataset(np.zeros((6, 28, 28), np.uint8), range(6))
        >>> for x, y in Loader(ds, 4, seed=0):
        ...     print(x.shape, y.dtype)
        torch.Size([4, 1, 28, 28]) torch.int64
        torch.Size([2, 1, 28, 28]) torch.int64
    """

    batch_sampler = None  # Lightning reads this of whatever has a sampler.

    @uncompiled
    def __init__(self, dataset: Dataset, batch_size: int = 64, **batch_options: Any) -> None:
        check_is_dataset(dataset, "a DataLoader for a dataset with transforms")
        foreign = sorted(batch_options.keys() & _DATA_LOADER_ONLY_OPTIONS)
        if foreign:
            raise TypeError(f"a Loader has no {', '.join(foreign)}. For that, use {_REMEDY}.")
        dtype = batch_options.get("dtype")
        if isinstance(dtype, torch.dtype):
            if dtype == torch.bfloat16:  # Which NumPy lacks.
                raise ValueError(f"dtype must be float32, float64 or 'native', not {dtype}")
            batch_options["dtype"] = str(dtype).removeprefix("torch.")
        self.dataset = dataset
        self.batch_size = batch_size
        self._follows_group = batch_options.keys().isdisjoint({"rank", "world_size"})
        self._epochs = dataset.batches(batch_size, **batch_options)._epochs
        self._epochs.adapt_to_torch(torch.get_num_threads)
        self.sampler = self._sampler = _Sampler(self._own_epochs)
        self._own_epochs()

    def _own_epochs(self) -> Epochs:
        """Those of the rank that this process has now. Frameworks make their group late."""
        if self._follows_group and _in_a_group():
            self._epochs.set_rank(distributed.get_rank(), distributed.get_world_size())
        elif self._follows_group:
            self._epochs.set_rank(0, 1)
        return self._epochs

    @uncompiled
    def __len__(self) -> int:
        return len(self._own_epochs())

    @uncompiled
    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Later passes count on from there.

        Args:
            epoch: The epoch's number, counted from 0.

        Raises:
            ValueError: `epoch` is negative.

        Examples:
            >>> from idxmap.torch import Loader
            >>> ds = idxmap.Dataset(np.zeros((6, 28, 28), np.uint8), range(6))
            >>> loader = Loader(ds, 4, seed=0)
            >>> first = [y.tolist() for x, y in loader]
            >>> loader.set_epoch(0)
            >>> [y.tolist() for x, y in loader] == first
            True
        """
        self._epochs.set_next(epoch)

    @uncompiled
    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        epochs = self._own_epochs()
        epochs.seed_from(lambda: draws_from_torch().key)  # Only now, as a DataLoader does.
        return _Pass(self._batches(*epochs.claim(), self._sampler.set_epoch_calls))

    def _batches(self, number: int, start: int, set_epoch_calls: int) -> Iterator[tuple[Any, ...]]:
        # On resuming, Lightning takes an iterator first and tells the sampler the epoch afterwards.
        if self._sampler.set_epoch_calls != set_epoch_calls:
            number, _ = self._epochs.claim()
        for batch in self._epochs.epoch(number).batches(start):
            if type(batch[0]) is tuple:
                yield _as_tensors(batch[0]), *_as_tensors(batch[1:])
            else:
                yield _as_tensors(batch)

    def __repr__(self) -> str:
        return f"<Loader: {self._epochs}>"

    def _repr_html_(self) -> str:
        return self._epochs.html()


class _Pass(Iterator[tuple[Any, ...]]):
    """`torch.compile` would trace into a bare generator."""

    def __init__(self, batches: Iterator[tuple[Any, ...]]) -> None:
        self._batches = batches

    @uncompiled
    def __next__(self) -> tuple[Any, ...]:
        return next(self._batches)


class _Sampler:
    """What frameworks expect of `loader.sampler`: this rank's positions, and `set_epoch`."""

    def __init__(self, epochs: Callable[[], Epochs]) -> None:
        self._epochs = epochs
        self.set_epoch_calls = 0

    @uncompiled
    def set_epoch(self, epoch: int) -> None:
        self._epochs().set_next(epoch)
        self.set_epoch_calls += 1

    def _positions(self) -> Array:
        epochs = self._epochs()
        return epochs.epoch(epochs.next).positions()

    @uncompiled
    def __iter__(self) -> Iterator[int]:
        return map(int, self._positions())

    @uncompiled
    def __len__(self) -> int:
        return len(self._positions())

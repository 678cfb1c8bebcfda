"""A DataLoader's iterator that makes each batch in one native call, and starts no workers.

torch's own constructor draws the base seed, and its samplers draw at the same moments as ever.
"""

import inspect
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch._C._autograd import _profiler_enabled
from torch.utils import data
from torch.utils.data import dataloader
from torch.utils.data._utils import fetch, pin_memory, worker

from idxmap._torch.patching.nest import Nest, ServedDataset, copy_indices
from idxmap._torch.serving.handover import as_positions, defining_module
from idxmap._torch.transforms.reading import NotNative
from idxmap._torch.transforms.trial import PrivateDraws

_KNOWN_SAMPLERS = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
)
# What the iterator does itself. A program may have put its own code in any of these places.
_IMITATED = (
    (data.Subset, "__getitem__"),
    (data.Subset, "__getitems__"),
    (data.ConcatDataset, "__getitem__"),
    (data.BatchSampler, "__iter__"),
    (data.RandomSampler, "__iter__"),
    (data.SequentialSampler, "__iter__"),
    (fetch._MapDatasetFetcher, "fetch"),
    (dataloader._SingleProcessDataLoaderIter, "__next__"),
    (dataloader._SingleProcessDataLoaderIter, "_next_data"),
    (dataloader._MultiProcessingDataLoaderIter, "__init__"),
    (dataloader._MultiProcessingDataLoaderIter, "__next__"),
    (worker, "_worker_loop"),
)
# Copying so many bytes takes about as long as starting workers, or as torchvision making a sample.
_COPY_BYTES_PER_WORKER_START = 64 << 20
_COPY_BYTES_PER_SAMPLE = 50_000


def _whole_order(sampler: Any) -> Any:
    """Return the order as one array, or None for a sampler that must run itself."""
    if type(sampler) is data.SequentialSampler:
        return np.arange(len(sampler.data_source), dtype=np.int64)
    if type(sampler) is not data.RandomSampler or sampler.generator or sampler.replacement:
        return None
    count = len(sampler.data_source)
    if not 0 < count == sampler.num_samples:
        return None
    seed = int(torch.empty((), dtype=torch.int64).random_())
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()


def _index_batches(batch_sampler: Any, theirs: Iterator[Any]) -> Iterator[Any]:
    """Yield what `theirs`, the batch sampler's unused iterator, would; as arrays where it can."""
    is_usual = type(batch_sampler) is data.BatchSampler
    order = _whole_order(batch_sampler.sampler) if is_usual else None
    if order is None:
        yield from theirs
    elif batch_sampler.drop_last:
        size = batch_sampler.batch_size
        yield from order[: len(order) // size * size].reshape(-1, size)
    else:
        start = 0
        count = len(order)
        while start < count:
            stop = start + batch_sampler.batch_size  # Some programs raise it as they train.
            yield order[start:stop]
            start = stop


@cache
def _matches_installed_torch() -> bool:
    """Compare orders and draws. Trying workers would start some, so their code is read instead."""
    for kind in data.SequentialSampler, data.RandomSampler:
        for drop_last in True, False:
            batches = data.BatchSampler(kind(range(50)), 8, drop_last)
            with PrivateDraws() as private:
                theirs = list(batches), private.generator.get_state().tolist()
            with PrivateDraws() as private:
                order = [list(each) for each in _index_batches(batches, iter(batches))]
                if (order, private.generator.get_state().tolist()) != theirs:
                    return False
    code = inspect.getsource(worker._worker_loop)
    takes_turns = "cycle" in dataloader._MultiProcessingDataLoaderIter._reset.__code__.co_names
    return takes_turns and "seed = base_seed + worker_id" in code and "manual_seed(seed)" in code


class _Native(dataloader._BaseDataLoaderIter):
    def __next__(self) -> Any:
        if _profiler_enabled():
            batch = super().__next__()
        else:  # The profiler's hook would take as long as the batch.
            batch = self._next_data()
            self._num_yielded += 1
        return pin_memory.pin_memory(batch, self._pin_memory_device) if self._pin_memory else batch


class _WithoutWorkers(_Native, dataloader._SingleProcessDataLoaderIter):
    def __init__(
        self, loader: Any, nest: Nest, served: Callable[[Any], ServedDataset | None]
    ) -> None:
        super().__init__(loader)
        self._nest: Nest | None = nest
        self._served = served
        self._sampler_iter = _index_batches(self._index_sampler, self._sampler_iter)
        self._is_own_order = type(self._index_sampler) is data.BatchSampler

    def _next_data(self) -> Any:
        indices = next(self._sampler_iter)
        is_array = self._is_own_order and type(indices) is np.ndarray
        positions = indices if is_array else as_positions(indices)
        if self._nest and positions is not None:
            try:
                return self._nest.batch(positions)
            except (NotNative, LookupError):
                self._nest = _nest_or_none(self._dataset, self._served)  # For the next batch.
        return self._dataset_fetcher.fetch(indices.tolist() if is_array else indices)


class _InPlaceOfWorkers(_Native):
    """Worker k would make every n-th batch, from its own generator and its own copy of the data."""

    def __init__(self, loader: Any, nest: Nest) -> None:
        loader.check_worker_number_rationality()
        super().__init__(loader)
        self._nest: Any = nest
        seeds = [int(self._base_seed) + number for number in range(self._num_workers)]
        self._generators = cycle([torch.Generator().manual_seed(seed) for seed in seeds])
        self._prefetched = loader.prefetch_factor * self._num_workers
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._sampler_iter = _index_batches(self._index_sampler, self._sampler_iter)
        self._queued = deque(islice(self._sampler_iter, self._prefetched))

    def _next_data(self) -> Any:
        if not self._queued:
            if not self._persistent_workers:
                self._shutdown_workers()
            raise StopIteration
        self._queued.extend(islice(self._sampler_iter, 1))
        indices = self._queued.popleft()
        positions = indices if type(indices) is np.ndarray else as_positions(indices)
        return self._nest.batch(positions, next(self._generators))

    def _shutdown_workers(self) -> None:
        """Free the copy. Some programs call this themselves."""
        self._queued.clear()
        self._nest = None


def _copy_for_workers(loader: Any, nest: Nest) -> None:
    """Raise NotNative unless the nest can then stand for all workers, through any pass."""
    sampler: Any = getattr(loader.batch_sampler, "sampler", None)
    is_known = type(loader.batch_sampler) is data.BatchSampler and type(sampler) in _KNOWN_SAMPLERS
    if not is_known or loader.worker_init_fn or not getattr(loader, "in_order", True):
        raise NotNative
    # After a pass that is left early, such workers have drawn for batches that nobody took.
    if loader.persistent_workers and nest.is_random:
        raise NotNative
    if nest.nbytes > _COPY_BYTES_PER_WORKER_START + _COPY_BYTES_PER_SAMPLE * len(sampler):
        raise NotNative
    if type(sampler) is data.SubsetRandomSampler:
        copy_indices(sampler.indices)
    context = loader.multiprocessing_context or multiprocessing
    method = context.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    if method != "fork" and torch.get_default_dtype() != torch.float32:  # They start afresh.
        raise NotNative

    def is_shared(value: Any) -> bool:
        """Sending a tensor to a worker that is not forked moves it into shared memory."""
        return isinstance(value, torch.Tensor) and (method != "fork" or value.is_shared())

    nest.become_copy(is_shared)


def _nest_or_none(dataset: Any, served: Callable[[Any], ServedDataset | None]) -> Nest | None:
    try:
        return Nest(dataset, served)
    except Exception:  # If it is the program's fault, torch will say so in its own words.
        return None


def native_iterator(loader: Any, served: Callable[[Any], ServedDataset | None]) -> Any:
    """Return an iterator, or None if torch's own must run."""
    if loader.batch_sampler is None or loader.collate_fn is not data.default_collate:
        return None
    try:
        nest = Nest(loader.dataset, served)
        modules = [defining_module(getattr(*place)) for place in _IMITATED]
        is_torchs = all(module.startswith("torch.") for module in modules)
        if not is_torchs or _profiler_enabled() or not _matches_installed_torch():
            return None
        if loader.num_workers:
            _copy_for_workers(loader, nest)
    except Exception:  # As in _nest_or_none.
        return None
    if loader.num_workers:
        return _InPlaceOfWorkers(loader, nest)
    return _WithoutWorkers(loader, nest, served)

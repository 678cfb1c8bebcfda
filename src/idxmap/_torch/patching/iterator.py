"""A DataLoader's iterator that makes each batch natively, and starts no workers.

torch's own constructor draws the base seed, and its samplers draw at the same moments as ever.
"""

import multiprocessing
from collections import deque
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch._C._autograd import _profiler_enabled
from torch.utils import data
from torch.utils.data import dataloader
from torch.utils.data._utils import pin_memory

from idxmap._core.types import Array
from idxmap._torch.patching.ahead import Ahead
from idxmap._torch.patching.order import MAX_POSITIONS_AT_ONCE, can_imitate_torch, index_batches
from idxmap._torch.serving import budget
from idxmap._torch.serving.batcher import Batcher, Columns
from idxmap._torch.serving.copies import WorkerCopies
from idxmap._torch.serving.nest import is_nest, picked, positions_of
from idxmap._torch.serving.snapshot import has_default_settings
from idxmap._torch.serving.usage import usage_of
from idxmap._torch.tracing.batchers import batcher_for
from idxmap._torch.tracing.search import served_within
from idxmap._torch.transforms.reading import NotNative
from idxmap._torch.uncompiled import uncompiled

# For each sampler whose draws are known, what has as many items as it has positions.
_SPANS = {
    data.SequentialSampler: "data_source",
    data.RandomSampler: "data_source",
    data.WeightedRandomSampler: "weights",
    data.DistributedSampler: "dataset",
    data.SubsetRandomSampler: None,
}
_HEAVY_NANOSECONDS = 1e6  # About as long as it takes to receive a batch from a worker.
# A wrong index or label. torch's fetcher then raises the error as the program knows it.
_FAILURES = NotNative, LookupError, OverflowError, TypeError


class _Native(dataloader._BaseDataLoaderIter):
    @uncompiled
    def __next__(self) -> Any:
        if _profiler_enabled():
            return super().__next__()
        batch: Any = self._next_data()  # The profiler's hook would take as long as the batch.
        self._num_yielded += 1
        return batch

    def _pinned(self, batch: Any) -> Any:
        return pin_memory.pin_memory(batch, self._pin_memory_device) if self._pin_memory else batch


class _WithoutWorkers(_Native, dataloader._SingleProcessDataLoaderIter):
    """After an edit, the dataset is traced anew. Where that fails, torch's fetcher stands in."""

    def __init__(self, loader: Any, batcher: Batcher | None) -> None:
        super().__init__(loader)
        self._batcher = batcher
        self._can_be_traced = True
        self._sampler_iter = index_batches(self._index_sampler, self._sampler_iter)
        self._is_own_order = type(self._index_sampler) is data.BatchSampler

    def _trace_anew(self) -> None:
        self._batcher = None
        if self._can_be_traced and budget.has_credit():
            try:
                self._batcher = batcher_for(self._dataset)
            except NotNative:
                self._can_be_traced = False

    def _next_data(self) -> Any:
        indices = next(self._sampler_iter)
        is_array = self._is_own_order and type(indices) is np.ndarray
        for is_last_try in False, True:
            if batcher := self._batcher:
                try:
                    positions = indices if is_array else positions_of(indices, batcher.has_own_code)
                    columns, draws = batcher.prepare(positions)
                    batch = batcher.output(columns, draws)
                except _FAILURES:  # Nothing has been drawn.
                    pass
                else:
                    batcher.count(columns)
                    return self._pinned(batch) if self._pin_memory else batch
            if not is_last_try:
                self._trace_anew()
        return self._pinned(self._dataset_fetcher.fetch(indices.tolist() if is_array else indices))


class _InPlaceOfWorkers(_Native):
    """Worker k would make every n-th batch, from its own generator and its own copy of the data."""

    def __init__(self, loader: Any, batcher: Batcher) -> None:
        loader.check_worker_number_rationality()
        super().__init__(loader)
        self._batcher: Any = batcher
        seeds = [int(self._base_seed) + number for number in range(self._num_workers)]
        self._generators = cycle([torch.Generator().manual_seed(seed) for seed in seeds])
        self._prefetched = loader.prefetch_factor * self._num_workers
        self._is_heavy = batcher.nanoseconds * loader.batch_sampler.batch_size > _HEAVY_NANOSECONDS
        self._reset(loader, first_iter=True)

    @uncompiled
    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._sampler_iter = index_batches(self._index_sampler, self._sampler_iter)
        self._queued: deque[Any] = deque()
        self._last_ahead: Ahead | None = None
        self._queue(self._prefetched)

    def _prepare(self, indices: Any) -> tuple[Columns, Any]:
        positions = indices if type(indices) is np.ndarray else positions_of(indices, False)
        prepared: tuple[Columns, Any] = self._batcher.prepare(positions, next(self._generators))
        return prepared

    def _queue(self, count: int) -> None:
        """Take indices as far ahead as torch would. Heavy batches are also drawn for, and begun."""
        for indices in islice(self._sampler_iter, count):
            if not self._is_heavy:
                self._queued.append(indices)
                continue
            columns, draws = self._prepare(indices)
            make = partial(self._batcher.output, columns, draws)
            if self._pin_memory and torch.cuda.is_available():
                make = partial(_pinned_for, torch.cuda.current_device(), make)
            self._last_ahead = Ahead(make, self._last_ahead)
            self._queued.append((columns, self._last_ahead))

    def _next_data(self) -> Any:
        if not self._queued:
            self._last_ahead = None
            if not self._persistent_workers:
                self._shutdown_workers()
            raise StopIteration
        self._queue(1)
        if self._is_heavy:
            columns, ahead = self._queued.popleft()
            batch = ahead.result()
        else:
            columns, draws = self._prepare(self._queued.popleft())
            batch = self._batcher.output(columns, draws)
        self._batcher.count(columns)
        return self._pinned(batch)  # A tensor that is pinned already stays as it is.

    def _shutdown_workers(self) -> None:
        """Free the copy. Some programs call this themselves."""
        self._queued.clear()
        self._batcher = self._last_ahead = None


def _pinned_for(device: int, make: Any) -> Any:
    with torch.cuda.device(device):  # A new thread would use the first.
        return pin_memory.pin_memory(make(), "cuda")


def _possible_positions(loader: Any, is_strict: bool) -> Array:
    """Return all that the dataset has, and any others that the sampler now gives."""
    sampler = loader.batch_sampler.sampler
    span = _SPANS[type(sampler)]
    count = max(len(loader.dataset), len(getattr(sampler, span)) if span else 0)
    if count > MAX_POSITIONS_AT_ONCE:
        raise NotNative("the dataset is too long to look up each sample")
    positions = np.arange(count, dtype=np.int64)
    if span:
        return positions
    listed = picked(sampler.indices, np.arange(len(sampler.indices), dtype=np.int64), is_strict)
    return np.concatenate([positions, listed])


def _require_known_workers(loader: Any) -> None:
    if loader.worker_init_fn:
        raise NotNative("the loader has a worker_init_fn")
    if type(loader.batch_sampler) is not data.BatchSampler:
        raise NotNative(
            f"the loader has its own batch sampler, {type(loader.batch_sampler).__name__}"
        )
    if type(loader.batch_sampler.sampler) not in _SPANS:
        raise NotNative(
            f"the loader has its own sampler, {type(loader.batch_sampler.sampler).__name__}"
        )
    if not getattr(loader, "in_order", True):
        raise NotNative("the loader has in_order=False")


def _batcher_for_workers(loader: Any) -> Batcher:
    """Return one that can stand for all workers through any pass, or raise NotNative."""
    _require_known_workers(loader)
    context = loader.multiprocessing_context or multiprocessing
    method = context.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    if method != "fork" and not has_default_settings():
        raise NotNative("they would not have the program's default dtype or return type")
    batcher = batcher_for(loader.dataset)
    # After a pass that is left early, such workers have drawn for batches that nobody took.
    if loader.persistent_workers and batcher.is_random:
        raise NotNative("they are persistent and a step is random")
    try:
        positions = _possible_positions(loader, batcher.has_own_code)
        # The program's own `__len__` may say more for a later pass.
        may_grow = (
            loader.persistent_workers and batcher.has_own_code and not is_nest(loader.dataset)
        )
        copies = WorkerCopies(method == "fork", len(loader.sampler))
        batcher.become_copy(copies, positions, are_all=not may_grow)
    except NotNative:
        raise
    except Exception as error:  # A worker will raise it as the program knows it, if ever.
        raise NotNative(f"some sample cannot be looked up ({error})") from None
    return batcher


def _native_iterator(loader: Any) -> _Native:
    if loader.batch_sampler is None:
        raise NotNative("the loader has batch_size=None")
    if loader.collate_fn is not data.default_collate:
        raise NotNative("the loader has its own collate_fn")
    if _profiler_enabled() or not can_imitate_torch():
        raise NotNative("a profiler is on, or torch's loading is not as idxmap knows it")
    if loader.num_workers:
        return _InPlaceOfWorkers(loader, _batcher_for_workers(loader))
    return _WithoutWorkers(loader, batcher_for(loader.dataset) if budget.has_credit() else None)


def native_iterator(loader: Any) -> _Native | None:
    """Return None if torch's own must run, and note why for the closing lines."""
    if isinstance(loader.dataset, data.IterableDataset):
        return None
    try:
        datasets = served_within(loader.dataset)
    except Exception:  # It meets objects of any library, and some have odd ways.
        return None
    if not datasets:
        return None
    try:
        return _native_iterator(loader)
    except NotNative as refusal:
        reason = f"workers ran, since {refusal}" if loader.num_workers else str(refusal)
    for dataset in datasets:
        if usage := usage_of(dataset):
            usage.remark(reason)
    return None

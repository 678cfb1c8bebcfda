"""The indices of each batch, as torch's samplers give them and with the same draws."""

import inspect
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import starmap
from typing import Any

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import dataloader
from torch.utils.data._utils import fetch, worker

from idxmap._torch.serving.handover import defining_module
from idxmap._torch.transforms.trial import PrivateDraws

MAX_POSITIONS_AT_ONCE = 1 << 21
"""A dataset that repeats its samples may give any length, and torch never lists those in order."""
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


def _whole_order(sampler: Any) -> Any:
    """Return the order as one array, or None for a sampler that must run itself."""
    if type(sampler) is data.SequentialSampler:
        count = len(sampler.data_source)
        return np.arange(count, dtype=np.int64) if count <= MAX_POSITIONS_AT_ONCE else None
    if type(sampler) is not data.RandomSampler or sampler.generator or sampler.replacement:
        return None
    count = len(sampler.data_source)
    if not 0 < count == sampler.num_samples:
        return None
    seed = int(torch.empty((), dtype=torch.int64).random_())
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()


def index_batches(batch_sampler: Any, theirs: Iterator[Any]) -> Iterator[Any]:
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
                order = [list(each) for each in index_batches(batches, iter(batches))]
                if (order, private.generator.get_state().tolist()) != theirs:
                    return False
    code = inspect.getsource(worker._worker_loop)
    takes_turns = "cycle" in dataloader._MultiProcessingDataLoaderIter._reset.__code__.co_names
    return takes_turns and "seed = base_seed + worker_id" in code and "manual_seed(seed)" in code


@lru_cache(1)
def _are_torchs(functions: tuple[Any, ...]) -> bool:
    return all(defining_module(function).startswith("torch.") for function in functions)


def can_imitate_torch() -> bool:
    try:
        return _are_torchs(tuple(starmap(getattr, _IMITATED))) and _matches_installed_torch()
    except Exception:  # Such as where torch comes without its source.
        return False

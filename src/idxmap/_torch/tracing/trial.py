"""Tries a traced plan against the program's own code, on a few samples."""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

from idxmap._torch.serving import budget
from idxmap._torch.serving.batcher import Batcher
from idxmap._torch.serving.usage import uncounted
from idxmap._torch.tracing.strands import Ended
from idxmap._torch.transforms.reading import NotNative
from idxmap._torch.transforms.trial import PrivateDraws, require_alike, trial_generator

_SAMPLES_ON_TRIAL = 3
_MAX_TRIED = 64
_ONE_LINE_CALL = (lambda function, given, options: function(*given, **options)).__code__

_tried: set[object] = set()


class _ProgramsDraws(PrivateDraws):
    """`torch.tensor` of a tensor warns from the line that calls it, which must be the program's."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not torch.tensor:
            return super().__torch_function__(func, types, args, kwargs)
        caller = sys._getframe(1)
        file = caller.f_code.co_filename
        code = _ONE_LINE_CALL.replace(co_filename=file, co_firstlineno=caller.f_lineno)
        return FunctionType(code, caller.f_globals)(func, args, kwargs or {})


def _require_same(ours: Any, theirs: Any) -> None:
    if type(ours) is not type(theirs):
        raise NotNative
    if isinstance(ours, torch.Tensor):
        require_alike(ours, theirs)
        if not theirs.is_contiguous() or theirs.requires_grad:
            raise NotNative
    elif type(ours) is dict:
        if list(ours) != list(theirs):
            raise NotNative
        _require_same(list(ours.values()), list(theirs.values()))
    else:
        for our_item, their_item in zip(ours, theirs, strict=True):
            _require_same(our_item, their_item)


def try_against_the_program(batcher: Batcher, dataset: Any, size: int, key: object) -> None:
    """Raise Ended unless both give the same. One trial does for all traces with the same key.

    The trace has shown that the real code has no effect but its draws, which are private here.
    """
    for rule in default_collate_fn_map.values():  # The trial would call one of the program's.
        if not str(getattr(rule, "__module__", "")).startswith(("torch.", "idxmap.")):
            raise Ended("default_collate has rules of the program's own")
    if key in _tried:
        return
    budget.spend(budget.TRACED_TRIAL)
    positions = np.linspace(0, size - 1, _SAMPLES_ON_TRIAL).astype(np.int64)
    generator = trial_generator()
    ours = batcher.output(*batcher.prepare(positions, generator))
    with uncounted(), _ProgramsDraws() as private:
        theirs = default_collate([dataset[position] for position in positions.tolist()])
    try:
        private.require_state_of(generator)
        _require_same(ours, theirs)
    except (NotNative, ValueError):
        raise Ended("the program's own code gives other values than its trace") from None
    if len(_tried) >= _MAX_TRIED:
        _tried.clear()
    _tried.add(key)

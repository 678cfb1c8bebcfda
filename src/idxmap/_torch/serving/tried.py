"""The heads that have been tried of late, by their steps' settings and their images' shape."""

import sys
from collections import OrderedDict
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._core.types import Shape
from idxmap._torch.serving import budget
from idxmap._torch.serving.head import Head
from idxmap._torch.serving.snapshot import PLAIN_VALUES, namespaces_of
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.own import OwnStep
from idxmap._torch.transforms.reading import NotNative, kind_of, name_of
from idxmap._torch.transforms.trial import product_settings

_MAX_HEADS = 64
_HASHED_AS_THEY_ARE = *PLAIN_VALUES, np.integer, OwnStep
# A program may have patched a function in one of these since a trial.
_FUNCTION_MODULES = [
    f"torchvision.transforms.{name}"
    for name in ("functional", "_functional_pil", "_functional_tensor", "v2.functional")
]


class _Trial(NamedTuple):
    outcome: Head | str
    namespaces: list[Any]
    copies: list[dict[str, Any]]


_trials: dict[object, _Trial] = {}


def _settings(value: Any) -> object:
    """Return what is equal only for values of one type and the same bits."""
    if isinstance(value, dict):
        # A torch module has a dozen empty tables of hooks.
        return tuple(
            [
                (key, _settings(item))
                for key, item in value.items()
                if type(item) is not OrderedDict or item
            ]
        )
    if isinstance(value, float):
        return type(value), value.hex()
    if isinstance(value, _HASHED_AS_THEY_ARE):
        return type(value), value
    if isinstance(value, (list, tuple, set)):
        return type(value), *map(_settings, value)
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return type(value), value.dtype, _settings(value.tolist())
    if kind_of(value) or type(value) is torch.nn.ModuleList:
        return type(value), _settings(vars(value))
    return object()  # It equals nothing, so the steps are tried each time.


def _try(steps: list[Any], shape: Shape) -> _Trial:
    budget.spend(budget.TRIAL)
    outcome: Head | str
    try:
        outcome = Head(steps, shape)
    except NotNative as refusal:
        outcome = str(refusal)
    except Exception as error:  # The program will get it as torchvision raises it.
        outcome = f"fails ({error})"
    namespaces = namespaces_of(steps)
    namespaces += [vars(sys.modules[name]) for name in _FUNCTION_MODULES if name in sys.modules]
    return _Trial(outcome, namespaces, list(map(dict, namespaces)))


def _outcome(steps: list[Any], shape: Shape) -> Head | str:
    """Return the head, or the end of a sentence about the last step that says why there is none."""
    key = _settings(steps), shape, torch.get_default_dtype(), product_settings()
    trial = _trials.pop(key, None)
    if trial is None or trial.copies != trial.namespaces:
        trial = _try(steps, shape)
    _trials[key] = trial
    for oldest in list(_trials)[:-_MAX_HEADS]:
        _trials.pop(oldest, None)
    return trial.outcome


def longest_head(
    steps: list[Any], shape: Shape, is_for_stacking: bool = False
) -> tuple[Head | None, int, str]:
    """Return a head for the first steps, their number, and why it does not have the next one.

    A sample's layout in memory shows only if it is not stacked at once.
    """
    known = list(takewhile(kind_of, steps))
    reason = ""
    if len(known) < len(steps):
        reason = f"{name_of(steps[len(known)])} is not a known step"
    for length in range(len(known), -1, -1):
        outcome = _outcome(known[:length], shape)
        if isinstance(outcome, Head):
            form = outcome.form
            if is_for_stacking or not isinstance(form, TensorForm) or form.has_one_layout:
                return outcome, length, reason
            outcome = "lays out its results in several ways"
        last = name_of(known[length - 1]) if length else "making an image"
        reason = f"{last} {outcome}"
    return None, 0, reason

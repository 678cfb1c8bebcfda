"""Keeps `torch.compile` out of idxmap, whose NumPy code it would trace as torch's."""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar, cast

import torch
from torch._compile import _disable_dynamo

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILER = "torch._dynamo"
_WRAPPING_MODULES = {__name__, "torch._compile", "torch._dynamo.eval_frame"}


def uncompiled(function: Function) -> Function:
    """Mark a function that a program calls, or that torch calls for it."""
    if _COMPILER in sys.modules:
        return cast(Function, torch.compiler.disable(function))
    # Importing the compiler takes a second, and until that is done nothing is being compiled.
    disabled = _disable_dynamo(function)

    @functools.wraps(function)
    def entry(*arguments: Any, **options: Any) -> Any:
        if _COMPILER in sys.modules:
            return disabled(*arguments, **options)
        return function(*arguments, **options)

    return cast(Function, entry)


def calling_frame() -> FrameType:
    """Return the frame that called the uncompiled function which asks."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in _WRAPPING_MODULES:
        frame = frame.f_back
    return frame

"""Keeps a fork from handing its child an import that another thread has half done.

Python leaves that module locked in the child for good. idxmap imports most of itself on first
use, so a child would hang in a call that does not look like an import.
"""

import os
import sys
import time
from _thread import get_ident
from types import FrameType

_STALLED_SECONDS = 1.0


def _is_ours(module_name: object) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] == "idxmap"


def _is_importing_for_us(frame: FrameType | None) -> bool:
    """Whether a thread's stack shows an import of idxmap's modules, or one made by them."""
    importing = False
    while frame:
        if frame.f_code.co_name == "_find_and_load":
            importing = True
            if _is_ours(frame.f_locals.get("name")):
                return True
        elif importing and _is_ours(frame.f_globals.get("__name__")):
            return True
        frame = frame.f_back
    return False


def _await_imports() -> None:
    """Let such imports finish, unless they stall: they may be waiting for the forking thread."""
    modules, deadline = 0, 0.0
    while any(
        thread != get_ident() and _is_importing_for_us(sys._current_frames().get(thread))
        for thread in list(sys._current_frames())
    ):
        if len(sys.modules) != modules:
            modules, deadline = len(sys.modules), time.monotonic() + _STALLED_SECONDS
        elif time.monotonic() > deadline:
            return
        time.sleep(0.001)


def _forget_unfinished_imports() -> None:
    """Have the child start afresh any import that stalled, or began after the wait.

    This alone would not do, since a half-run extension module cannot be run again.
    """
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) == get_ident():
            continue
        locks.pop(name, None)
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            # A package that is run again gets its submodules only by importing them again.
            for loaded in list(sys.modules):
                if f"{loaded}.".startswith(f"{name}."):
                    del sys.modules[loaded]


def guard_imports() -> None:
    if sys.platform != "win32":
        os.register_at_fork(before=_await_imports, after_in_child=_forget_unfinished_imports)

"""A progress bar for long work."""

import os
import sys
import time
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from idxmap._core.errors import printable
from idxmap._core.io.imports import import_lock

_QUIET_SECONDS = 1.0


def _has_display() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # Missing, replaced by a logger, or closed.
        return False


def _new_bar(name: str, done: int, total: int, unit: str) -> Any:
    with import_lock():
        from tqdm.auto import tqdm

        # No monitor thread, and a lock of its own: a forked child may find tqdm's lock held.
        bar_class: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
        bar_class.set_lock(RLock())
        title = printable(os.path.basename(name))
        return bar_class(desc=title, total=total, initial=done, unit=unit, unit_scale=True)


@contextmanager
def progress_bar(
    name: str, wanted: bool | None, unit: str = "B"
) -> Iterator[Callable[[int, int], None]]:
    """Give a function to call with the units done so far and their total (0 if unknown).

    With `wanted=None` the bar appears after a second, on a terminal or in a notebook.
    """
    bar = None
    started = time.monotonic()

    def is_due() -> bool:
        if wanted is None:
            return time.monotonic() - started >= _QUIET_SECONDS and _has_display()
        return wanted

    def report(done: int, total: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif is_due():
            bar = _new_bar(name, done, total, unit)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()

"""A progress bar that imports tqdm, which is slow to import, only once it is to be shown."""

import os
import sys
import time
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from idxmap._errors import printable

_QUIET_SECONDS = 1.0
_FIRST_PROCESS = os.getpid()
_forked_classes: dict[int, Any] = {}


def _bar_class() -> Any:
    """tqdm; in a forked child with a new lock, since a thread of the parent may hold the old."""
    from tqdm.auto import tqdm

    if (process := os.getpid()) == _FIRST_PROCESS:
        return tqdm
    if process not in _forked_classes:
        forked: Any = type("tqdm", (tqdm,), {"monitor_interval": 0})
        forked.set_lock(RLock())
        _forked_classes.setdefault(process, forked)
    return _forked_classes[process]


def _is_watched() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # Missing, replaced by a logger, or closed.
        return False


@contextmanager
def progress_bar(
    name: str, wanted: bool | None, unit: str = "B"
) -> Iterator[Callable[[int, int], None]]:
    """Give a function to call with the units done so far and their total (0 if unknown).

    With `wanted=None` the bar appears after a second, on a terminal or in a notebook.
    """
    bar = None
    due = time.monotonic() + (0 if wanted else _QUIET_SECONDS)

    def report(done: int, total: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif time.monotonic() >= due and (_is_watched() if wanted is None else wanted):
            title = printable(os.path.basename(name))
            bar = _bar_class()(desc=title, total=total, initial=done, unit=unit, unit_scale=True)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()

"""Makes a heavy batch on a thread while the program does other work, as a worker would."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_NOT_MADE = object()


def _make(reference: weakref.ref[Ahead], before: threading.Thread | None) -> None:
    if before:
        before.join()
    ahead = reference()  # It is gone if the pass was left early.
    if ahead:
        with suppress(Exception):  # `result` tries again, and raises it to the program.
            ahead.made = ahead.make()


class Ahead:
    """`make` must give the same whenever it is called, so it must not draw.

    The thread ends with its one batch. So nothing has to be shut down, and a program's exit waits
    at most for the batches that are under way.
    """

    def __init__(self, make: Callable[[], Any], before: Ahead | None) -> None:
        self.make = make
        self.made = _NOT_MADE
        self._thread: threading.Thread | None = None
        arguments = weakref.ref(self), before and before._thread
        thread = threading.Thread(target=_make, args=arguments, name="idxmap", daemon=False)
        with suppress(RuntimeError):  # There are too many threads, or Python is about to end.
            thread.start()
            self._thread = thread

    def result(self) -> Any:
        if self._thread:
            self._thread.join()  # In a forked child, it counts as ended.
        return self.make() if self.made is _NOT_MADE else self.made

"""Shares a stream of work with a second thread."""

from _queue import SimpleQueue
from _thread import start_new_thread
from collections.abc import Callable, Iterator
from typing import TypeVar

from idxmap._core.io.files import keep_freed_memory

_T = TypeVar("_T")
_QUEUED_CHUNKS = 8


def consume_on_a_thread(chunks: Iterator[_T], consume: Callable[[_T], object]) -> None:
    """Consume each chunk while the next ones are made, or in turn if no thread can start.

    This uses the C parts of `threading` and `queue`. A ThreadPoolExecutor takes 7 ms to import,
    and Ctrl-C can leave its locks held.
    """
    waiting: SimpleQueue[_T | None] = SimpleQueue()
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()  # One for each chunk.
    finished: SimpleQueue[None] = SimpleQueue()

    def work() -> None:
        for chunk in iter(waiting.get, None):
            try:
                consume(chunk)
                outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)
        finished.put(None)

    def await_one() -> None:
        error = outcomes.get()
        if error is not None:
            raise error

    keep_freed_memory()
    try:
        start_new_thread(work, ())
    except RuntimeError:  # Under a limit, or as the interpreter ends.
        for chunk in chunks:
            consume(chunk)
        return
    pending = 0
    try:
        for chunk in chunks:
            waiting.put(chunk)
            pending += 1
            if pending == _QUEUED_CHUNKS:
                await_one()
                pending -= 1
        for _ in range(pending):
            await_one()
    finally:
        waiting.put(None)
        finished.get()

"""Hands a stream's chunks to a second thread while the first one decompresses."""

from _thread import LockType, allocate_lock, start_new_thread
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from idxmap._format.reader import CHUNK
from idxmap._format.stream import Stream
from idxmap._io.progress import progress_bar

_QUEUED_CHUNKS = 8


def _wake(sleeper: LockType) -> None:
    if sleeper.locked():
        sleeper.release()


def _overlap(chunks: Iterable[bytes], consume: Callable[[bytes], object]) -> bool:
    """Consume on a second thread, if there is one. A failure on either side is raised here.

    This uses bare locks. Thread, Queue and Semaphore are written in Python, and a Ctrl-C in the
    middle of one can leave it locked for good.
    """
    waiting: deque[bytes | None] = deque()
    failures: list[BaseException] = []
    worker, caller, finished = allocate_lock(), allocate_lock(), allocate_lock()

    def work() -> None:
        try:
            while True:
                while not waiting:
                    worker.acquire()
                if (chunk := waiting.popleft()) is None:
                    return
                _wake(caller)
                consume(chunk)
        except BaseException as error:
            failures.append(error)
            _wake(caller)
        finally:
            finished.release()

    # Freeing one large block makes glibc reuse memory for the chunks. Otherwise it maps fresh
    # pages for each, and faulting those in slows a first load by a third.
    bytes(_QUEUED_CHUNKS * CHUNK)
    finished.acquire()
    try:
        start_new_thread(work, ())
    except RuntimeError:  # No thread is to be had: under a limit, or as the interpreter ends.
        return False
    try:
        for chunk in chunks:
            while len(waiting) >= _QUEUED_CHUNKS and not failures:
                caller.acquire()
            if failures:
                break
            waiting.append(chunk)
            _wake(worker)
    finally:
        waiting.append(None)
        _wake(worker)
        finished.acquire()
    if failures:
        raise failures.pop()
    return True


def pump(stream: Stream, consume: Callable[[bytes], object]) -> None:
    """Pass a stream's stored bytes to `consume`, on a second thread if much is to be unpacked."""
    with progress_bar(stream.name, stream.options.progress) as report:

        def counted() -> Iterator[bytes]:
            done = 0
            for chunk in stream.chunks():
                yield chunk
                done += len(chunk)
                report(done, stream.header.nbytes)

        much = stream.header.compression and stream.header.nbytes > CHUNK
        if not (much and _overlap(counted(), consume)):
            for chunk in counted():
                consume(chunk)

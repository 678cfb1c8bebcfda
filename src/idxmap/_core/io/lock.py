"""A lock between threads and processes, which saves them from doing the same work twice.

It is written here because importing filelock would add 50 ms to a first load. It uses lockf
rather than flock, since a forked child would inherit an flock and could outlive its holder.
"""

import os
import sys
from _thread import LockType, allocate_lock
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from typing import TypeVar

from idxmap._core.io.files import remove

_T = TypeVar("_T")
_thread_locks: dict[tuple[int, str], LockType] = {}

if sys.platform == "win32":
    import msvcrt
    import time

    def _try_to_lock(file: FileIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

    def _lock(file: FileIO) -> None:
        while True:
            with suppress(PermissionError):
                return _try_to_lock(file)
            time.sleep(0.02)

else:
    import fcntl

    def _try_to_lock(file: FileIO) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _lock(file: FileIO) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX)


def _thread_lock(path: str) -> LockType:
    """lockf does not keep threads apart. Each process has its own locks for that."""
    return _thread_locks.setdefault((os.getpid(), path), allocate_lock())


def _was_deleted(file: FileIO, path: str) -> bool:
    try:
        return not os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except OSError:
        return True


def run_locked(path: str, work: Callable[[], _T]) -> _T:
    """Call `work` while holding the lock file at `path`, or without it if none can be had.

    This is no context manager, because Ctrl-C can keep one that is written in Python from ending.
    """
    with _thread_lock(path):
        while True:
            try:
                file = FileIO(path, "a")
            except PermissionError:  # It is another user's.
                break
            with file:
                with suppress(OSError):  # Not every file system has locks.
                    _lock(file)
                if _was_deleted(file, path):  # By its last holder. Lock the new file instead.
                    continue
                try:
                    return work()
                finally:
                    if sys.platform == "win32":  # Which deletes no file that is open.
                        file.close()
                    remove(path)
        return work()


def is_free(path: str) -> bool:
    """Whether nobody holds the lock. False if that cannot be told."""
    if _thread_lock(path).locked():
        return False
    try:
        with FileIO(path, "r+") as file:
            _try_to_lock(file)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True

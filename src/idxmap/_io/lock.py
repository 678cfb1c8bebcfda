"""A lock between threads and processes that the system releases when its holder dies.

Written here because importing filelock would add 50 ms to a first load.
"""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from idxmap._io.files import remove

_NO_LOCKING = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
_open_locks: set[int] = set()

if sys.platform == "win32":
    import msvcrt
    import time
    from contextlib import suppress

    def _acquire(fd: int, wait: bool) -> bool | None:
        while True:
            with suppress(PermissionError):
                msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
                return True
            if not wait:
                return False
            time.sleep(0.02)

else:
    import fcntl

    def _acquire(fd: int, wait: bool) -> bool | None:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno not in _NO_LOCKING:
                raise
            return None
        return True

    def _disown_in_child() -> None:
        # A forked worker would otherwise hold the lock for as long as it lives.
        while _open_locks:
            os.close(_open_locks.pop())

    os.register_at_fork(after_in_child=_disown_in_child)


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        # Another user's lock file, which can be locked all the same.
        return os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)


def _still_named(fd: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(fd), os.stat(path))
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: str, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock at `path`; without `wait`, give False if someone else does.

    On a file system without locks it gives False too: work may then be done twice.

    Only the holder deletes the file, as it leaves. A waiter therefore checks that what it has
    locked still bears the name, and starts again if not.
    """
    while True:
        fd, ours = _open(path), False
        _open_locks.add(fd)
        try:
            acquired = _acquire(fd, wait)
            ours = acquired is not False and _still_named(fd, path)
            if ours or not acquired:
                yield bool(acquired)
                return
        finally:
            if ours and sys.platform != "win32":
                remove(path)
            _open_locks.discard(fd)
            os.close(fd)
            if ours and sys.platform == "win32":
                remove(path)  # This fails, as it should, while a waiter has it open.

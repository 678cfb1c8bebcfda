"""A lock between threads and processes that the system releases when its holder dies.

Written here because importing filelock would add 50 ms to a first load.
"""

import errno
import os
import sys
from contextlib import AbstractContextManager, suppress
from io import FileIO

from idxmap._io.files import remove

_NO_LOCKING = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EBADF)


class _LockFile(FileIO):
    """A file object, because its `__exit__` is written in C and closes it whatever happens.

    Ctrl-C can stop an `__exit__` written in Python before its first line. The lock would then be
    held for as long as the traceback is kept, which in a notebook is until the next error.
    """

    def __init__(self, path: str, wait: bool) -> None:
        self._path, self._wait = path, wait
        self._deletes = False

    def __enter__(self) -> bool:  # type: ignore[override]
        try:
            _in_use.add(self)
            return self._acquire()
        except BaseException:
            self.close()
            raise

    def _open(self) -> bool:
        """Open the file that now bears the name, and close any earlier one."""
        try:
            super().__init__(self._path, "a+")
        except PermissionError:
            try:
                super().__init__(self._path, "r")  # Another user's.
            except (PermissionError, FileNotFoundError):
                return False  # If the folder cannot be written, the caller's own write says so.
        return True

    def _acquire(self) -> bool:
        while self._open():
            taken = _lock(self.fileno(), self._wait, shared=False)
            # NFS locks a read-only descriptor only as shared, which does to outwait a holder.
            outwaiting = taken is None and not self.writable()
            if outwaiting:
                taken = _lock(self.fileno(), self._wait, shared=True)
            if not taken:
                self._deletes = taken is None and self.writable()
                break
            if not self._bears_the_name():
                continue
            if not outwaiting:
                self._deletes = True
                return True
            if not remove(self._path):  # Its holder died: make way for a file of our own.
                break
        return False

    def _bears_the_name(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.fileno()), os.stat(self._path))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
            return False

    def flush(self) -> None:
        """Delete the file. `close` calls this first, and goes on even if it is interrupted."""
        _in_use.discard(self)
        if self._deletes:
            self._deletes = False
            if sys.platform == "win32":
                self.close()
                remove(self._path)  # This fails, as it should, while a waiter has it open.
            else:
                remove(self._path)
                with suppress(OSError):  # A child forked during the open has a copy of it.
                    fcntl.flock(self, fcntl.LOCK_UN)

    def disown(self) -> None:
        self._deletes = False
        self.close()


_in_use: set[_LockFile] = set()

if sys.platform == "win32":
    import msvcrt
    import time

    def _lock(fd: int, wait: bool, shared: bool) -> bool | None:
        while True:
            with suppress(PermissionError):
                msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
                return True
            if not wait:
                return False
            time.sleep(0.02)

else:
    import fcntl

    def _lock(fd: int, wait: bool, shared: bool) -> bool | None:
        """Whether the lock was free; None if the file system has no such lock."""
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(fd, kind if wait else kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno == errno.ESTALE:  # NFS: its holder has deleted it, as the caller finds.
                return True
            if error.errno not in _NO_LOCKING:
                raise
            return None
        return True

    def _disown_in_child() -> None:
        # A forked worker would otherwise hold the lock for as long as it lives.
        while _in_use:
            _in_use.pop().disown()

    os.register_at_fork(after_in_child=_disown_in_child)


def locked(path: str, *, wait: bool = True) -> AbstractContextManager[bool]:
    """Hold the lock at `path`; without `wait`, give False if someone else does.

    Where no lock can be had it gives False too: work may then be done twice. Use it in a `with`
    statement of its own, since an ExitStack or a generator would undo its safety from Ctrl-C.

    Only the holder deletes the file, as it leaves. A waiter therefore checks that what it has
    locked still bears the name, and starts again if not.
    """
    return _LockFile(path, wait)

"""Finds and claims room on a disk."""

import errno
import os
import sys
from collections.abc import Callable
from functools import cache

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def free_bytes(folder: str) -> int:
    """The room left on the folder's disk."""
    if sys.platform == "win32":
        import shutil

        return shutil.disk_usage(folder).free
    else:
        disk = os.statvfs(folder)
        # Some network file systems report no size at all.
        return disk.f_bavail * disk.f_frsize if disk.f_blocks else sys.maxsize


@cache
def _fallocate() -> Callable[[int, int], int] | None:
    """Linux's own call, as a function of a descriptor and a size that gives an errno or 0."""
    if sys.platform == "linux":
        try:
            import ctypes  # NumPy has imported it, if this Python has it.

            libc = ctypes.CDLL(None, use_errno=True)
            call = getattr(libc, "fallocate64", None) or libc.fallocate
        except (ImportError, OSError, AttributeError):
            return None
        call.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64
        return lambda fd, size: ctypes.get_errno() if call(fd, 0, 0, size) else 0
    else:
        return None


def reserve(fd: int, size: int) -> None:
    """Claim the space first: a full disk then fails at once, and writing is a third faster.

    Not by posix_fallocate: where a file system cannot do this, glibc writes to every block
    instead, which is slow, and breaks a mount that takes writes only in order.
    """
    if (fallocate := _fallocate()) and (code := fallocate(fd, size)) in (*NO_ROOM, errno.EFBIG):
        raise OSError(code, os.strerror(code))

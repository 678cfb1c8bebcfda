"""File operations that differ between systems: reading, mapping, syncing, removing."""

import errno
import mmap
import os
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from idxmap._errors import ChangedError, LimitError
from idxmap._types import Array, DType

READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)

if sys.platform == "win32":

    def read_at(fd: int, size: int, offset: int, /) -> bytes:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, size)

else:
    read_at = os.pread


def map_array(
    fd: int, path: str, dtype: DType, shape: tuple[int, ...], offset: int, private: bool
) -> Array:
    """Map an open file, read-only or copy-on-write.

    np.memmap's constructor would check again what the caller has, in more time than all the
    rest of a load takes. This fills in the same attributes.
    """
    try:
        memory = mmap.mmap(fd, 0, access=mmap.ACCESS_COPY if private else mmap.ACCESS_READ)
        array: Any = np.ndarray.__new__(np.memmap, shape, dtype, memory, offset)
    except (ValueError, TypeError) as error:  # The map is empty, or too short for the array.
        cause = "shrank while it was being mapped. Try again once it is completely written."
        raise ChangedError._about(path, cause) from error
    except OSError as error:
        if private and error.errno == errno.ENOMEM:
            cause = "too large to map copy-on-write in this machine's memory. Use mmap=True."
            raise LimitError._about(path, cause) from error
        raise OSError(error.errno, error.strerror, path) from None
    array._mmap, array.filename = memory, path
    array.offset, array.mode = offset, "c" if private else "r"
    return array  # type: ignore[no-any-return]


def sync(fd: int) -> None:
    """Wait until the file's data is on the disk."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # There, fsync stops at the drive's own cache.
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def free_bytes(folder: str) -> int:
    """The room left on the folder's disk."""
    if sys.platform == "win32":
        import shutil

        return shutil.disk_usage(folder).free
    else:
        disk = os.statvfs(folder)
        # Some network file systems report no size at all.
        return disk.f_bavail * disk.f_frsize if disk.f_blocks else sys.maxsize


def remove(path: str) -> bool:
    """Delete a file if that is possible: Windows keeps one that is open or mapped."""
    try:
        os.unlink(path)
    except OSError:
        return False
    return True

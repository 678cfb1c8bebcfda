"""File operations that differ between systems: reading, mapping, syncing, removing."""

import errno
import mmap
import os
import stat
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from idxmap._core.errors import ChangedError, printable
from idxmap._core.types import Array, DType

try:
    from zlib_ng import zlib_ng as zlib
except ImportError:  # setup.py asks for zlib-ng only where it has wheels.
    import zlib  # type: ignore[no-redef]

fast_zlib: Any = zlib

READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""The process or the system has run out of something. No file is to blame."""

if sys.platform == "win32":
    import shutil

    def read_at(fd: int, size: int, offset: int, /) -> bytes:
        """Like os.pread, which Windows lacks."""
        position = os.lseek(fd, 0, os.SEEK_CUR)
        os.lseek(fd, offset, os.SEEK_SET)
        data = os.read(fd, size)
        os.lseek(fd, position, os.SEEK_SET)
        return data

    def free_bytes(folder: str) -> int:
        return shutil.disk_usage(folder).free

else:
    import fcntl

    read_at = os.pread

    def free_bytes(folder: str) -> int:
        disk = os.statvfs(folder)
        if disk.f_blocks == 0:  # Some network file systems report no size at all.
            return sys.maxsize
        return disk.f_bavail * disk.f_frsize


def map_array(
    fd: int, path: str, dtype: DType, shape: tuple[int, ...], offset: int, private: bool
) -> Array:
    """Map an open file, read-only or copy-on-write.

    This fills in the attributes of an np.memmap by hand. Its constructor would check again what
    the caller has checked, and take 44 us in place of 26.
    """
    try:
        memory = mmap.mmap(fd, 0, access=mmap.ACCESS_COPY if private else mmap.ACCESS_READ)
        array: Any = np.ndarray.__new__(np.memmap, shape, dtype, memory, offset)
    except (ValueError, TypeError) as error:  # The map is empty, or too short for the array.
        cause = "shrank while it was being mapped. Try again once it is completely written."
        raise ChangedError._about(path, cause) from error
    array._mmap = memory
    array.filename = path
    array.offset = offset
    array.mode = "c" if private else "r"
    return array  # type: ignore[no-any-return]


def sync(fd: int) -> None:
    """Wait until the file's data is on the disk."""
    if sys.platform == "darwin":
        with suppress(OSError):  # There, fsync stops at the drive's own cache.
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def delete(path: str) -> None:
    """Like os.unlink, but Windows too deletes a read-only file."""
    if sys.platform == "win32":
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def remove(path: str) -> bool:
    """Delete a file if that is possible, and say whether it was."""
    try:
        delete(path)
    except OSError:
        return False
    return True


def not_found(path: str, cause: str = os.strerror(errno.ENOENT)) -> FileNotFoundError:
    """Return the error for a path that leads nowhere. A link does show in a listing."""
    if os.path.islink(path):
        cause = f"Is a link to {printable(os.readlink(path))}, which does not exist"
    return FileNotFoundError(errno.ENOENT, cause, path)


def why_refused(error: OSError) -> str:
    """The cause of a failure to delete or rename a file."""
    if sys.platform == "win32" and isinstance(error, PermissionError):
        return (
            "Windows keeps a file that is open or mapped, or that you may not change. If this or "
            "another program holds an array or a dataset of it, let go of that first"
        )
    return str(error.strerror)

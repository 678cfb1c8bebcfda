"""File operations that differ between systems: reading, syncing, removing."""

import errno
import io
import os
import stat
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any

from idxmap._core.errors import printable
from idxmap._core.types import Readable

try:
    from zlib_ng import zlib_ng as zlib
except ImportError:  # setup.py asks for zlib-ng only where it has wheels.
    import zlib  # type: ignore[no-redef]

fast_zlib: Any = zlib

SUFFIXES = [".gz", ".xz", ".bz2", ".zip"]
"""The suffixes of the containers that a load reads through."""
READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""The process or the system has run out of something. It is not the fault of a file."""

if sys.platform == "win32":
    import shutil
    from _thread import allocate_lock

    _seeking = allocate_lock()

    def read_at(fd: int, size: int, offset: int, /) -> bytes:
        """Like os.pread, which Windows lacks."""
        with _seeking:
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


def read_some(file: Readable, size: int) -> bytes:
    while (data := file.read(size)) is None:  # A non-blocking pipe has nothing yet.
        time.sleep(0.001)
    return bytes(data)


def read_fully(file: Readable, size: int) -> bytes:
    """Read `size` bytes, or all that are left. A pipe or a container may give fewer at a time."""
    data = b""
    while len(data) < size:
        piece = read_some(file, size - len(data))
        if not piece:
            break
        data += piece
    return data


def bytes_left(file: Any) -> int | None:
    """How much an open file still holds, if it is on a disk or in memory."""
    is_on_disk = type(getattr(file, "raw", file)) is io.FileIO and os.path.isfile(file.fileno())
    if not is_on_disk and type(file) is not io.BytesIO:
        return None
    position = file.tell()
    end: int = file.seek(0, os.SEEK_END)
    file.seek(position)
    return end - int(position)


@cache
def keep_freed_memory() -> None:
    """Make glibc reuse freed memory, which it does for blocks up to the largest it has freed.

    Faulting it in again adds a third to a first load, and a tenth to an epoch of MNIST.
    """
    bytes(4 << 20)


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
    """Return the error for a missing file. It names a broken link, or a compressed variant."""
    if os.path.islink(path):
        cause = f"Is a link to {printable(os.readlink(path))}, which does not exist"
    for packed in filter(os.path.isfile, [path + suffix for suffix in SUFFIXES]):
        cause += f" ({printable(os.path.basename(packed))} lies beside it, and loads as it is)"
    return FileNotFoundError(errno.ENOENT, cause, path)


def why_refused(error: OSError) -> str:
    """The cause of a failure to delete or rename a file."""
    if sys.platform == "win32" and isinstance(error, PermissionError):
        return (
            "Windows keeps a file that is open or mapped, or that you may not change. If this or "
            "another program holds an array or a dataset of it, let go of that first"
        )
    return str(error.strerror)

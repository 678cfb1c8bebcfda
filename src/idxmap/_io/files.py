"""File operations that differ between systems: reading, mapping, syncing, removing."""

import errno
import mmap
import os
import stat
import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np

from idxmap._errors import ChangedError, LimitError
from idxmap._types import Array, DType

READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""What the process or the system has run out of, through no fault of a file or the cache."""

_WINDOWS_IN_USE = (5, 32, 1224)  # Access denied, sharing violation, a mapped section.
_PAUSES = (0.01, 0.05, 0.2, 0)

if sys.platform == "win32":

    def read_at(fd: int, size: int, offset: int, /) -> bytes:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, size)

else:
    read_at = os.pread


class ExhaustedError(LimitError, OSError):
    """No descriptor or no address space is left. It has the `errno` of the call that failed."""


def _exhausted(path: str, error: OSError, cause: str) -> ExhaustedError:
    explained = ExhaustedError._about(path, cause)
    explained.errno = error.errno
    return explained


def no_descriptors(path: str, error: OSError) -> ExhaustedError:
    """The error to raise for EMFILE or ENFILE."""
    who, hint = "the system", ""
    if error.errno == errno.EMFILE:
        who, hint = "this process", "" if sys.platform == "win32" else ", or raise `ulimit -n`"
    cause = (
        f"too many open files: {who} has no file descriptor left. Each mapped array holds one. "
        f"Let go of arrays and files that are no longer needed{hint}."
    )
    return _exhausted(path, error, cause)


def _no_room_to_map(fd: int, path: str, private: bool, error: OSError) -> LimitError:
    if private:  # Only such a map is counted against memory, so see whether that is the cause.
        with suppress(OSError), mmap.mmap(fd, 0, access=mmap.ACCESS_READ):
            cause = "too large to map copy-on-write in this machine's memory. Use mmap=True."
            return LimitError._about(path, cause)
    hint = ", or raise `ulimit -v` or vm.max_map_count" if sys.platform == "linux" else ""
    cause = (
        f"this process has no address space left for a map of {os.fstat(fd).st_size:,} bytes. "
        f"Let go of arrays that are no longer needed{hint}."
    )
    return _exhausted(path, error, cause)


def map_array(
    fd: int, path: str, dtype: DType, shape: tuple[int, ...], offset: int, private: bool, name: str
) -> Array:
    """Map an open file, read-only or copy-on-write. `name` is the file that was asked for.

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
        if error.errno == errno.ENOMEM:
            raise _no_room_to_map(fd, name, private, error) from error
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


def _is_in_use(error: OSError) -> bool:
    """Windows refuses so to delete or replace a file that is open or mapped."""
    return getattr(error, "winerror", None) in _WINDOWS_IN_USE


def why_refused(error: OSError) -> str:
    """The cause of a failure to delete or rename, with a remedy where there is one."""
    if not _is_in_use(error):
        return str(error.strerror)
    return (
        "Windows keeps a file that is open or mapped, or that you may not change. If this or "
        "another program holds an array or a dataset of it, let go of that first"
    )


def delete(path: str) -> None:
    """os.unlink, also of a read-only file, as it is everywhere but on Windows."""
    try:
        os.unlink(path)
    except PermissionError:
        if sys.platform != "win32" or os.access(path, os.W_OK):
            raise
        os.chmod(path, stat.S_IWRITE)
        os.unlink(path)


def remove(path: str) -> bool:
    """Delete a file if that is possible."""
    try:
        delete(path)
    except OSError:
        return False
    return True


def move(start: str, end: str, name: str) -> None:
    """os.replace, whose failure is said of `name`. A virus scanner's brief look is waited out."""
    for pause in _PAUSES:
        try:
            return os.replace(start, end)
        except OSError as error:
            if not (pause and _is_in_use(error)):
                advice = ", or write under another name" * _is_in_use(error)
                raise OSError(error.errno, why_refused(error) + advice, name) from error
        time.sleep(pause)

"""Writes a file that gets its name only when it is whole."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from idxmap._core.errors import IdxError
from idxmap._core.io.files import remove, sync, why_refused

PARTIAL_SUFFIX = r"\.[0-9a-f]{12}\.part"
"""A pattern for the end of every `partial_name`."""


def partial_name(path: str) -> str:
    """A hidden name beside `path`. tempfile ignores the umask, and takes 4 ms to import."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:56]}.{os.urandom(6).hex()}.part")


def check_replaceable(path: str) -> None:
    """Raise unless `path` is free, or is an ordinary file that may be written."""
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            cause = "is a folder, a disk or a socket, which cannot be replaced. Name a file."
            raise IdxError._about(path, cause)
        os.close(os.open(path, os.O_WRONLY))  # Renaming would ask only the folder.


def copy_access(old: str, new: str) -> None:
    """Give `new` the mode and access lists of `old`; and its owner and group, where allowed."""
    import shutil

    if sys.platform != "win32":
        status = os.stat(old)
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    with suppress(PermissionError):  # Some file systems have no modes.
        shutil.copystat(old, new)
    os.utime(new)  # copystat has copied the times too.


def rename(start: str, end: str, name: str) -> None:
    """os.replace, whose failure is reported of the file that the user knows as `name`."""
    try:
        os.replace(start, end)
    except OSError as error:
        raise OSError(error.errno, why_refused(error), name) from error


@contextmanager
def partial_file(path: str, opener: Callable[[str, int], int] | None = None) -> Iterator[BinaryIO]:
    """A new hidden file beside `path`. It is removed unless the block renames it."""
    partial = partial_name(path)
    process = os.getpid()
    try:
        with open(partial, "xb", opener=opener) as file:
            yield file
    except OSError as error:
        if error.errno and error.filename in (None, partial):
            raise OSError(error.errno, error.strerror, path) from error
        raise
    finally:
        if os.getpid() == process:  # A forked child that ends must not take its parent's file.
            remove(partial)


@contextmanager
def atomic_write(path: str) -> Iterator[BinaryIO]:
    """Write under a hidden name, then rename. Maps of the file that is replaced stay valid."""
    with partial_file(path) as file:
        yield file
        file.flush()
        sync(file.fileno())
        file.close()
        rename(file.name, path, path)

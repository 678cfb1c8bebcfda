"""Files that get their name only when whole."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from idxmap._io.files import move, remove, sync

PARTIAL_SUFFIX = r"\.[0-9a-f]{12}\.part"  # How the names of atomic_write's unfinished files end.


def partial_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:56]}.{os.urandom(6).hex()}.part")


def _open_unnamed(folder: str) -> BinaryIO | None:
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Not every file system can.
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


@contextmanager
def atomic_write(
    path: str, *, durable: bool = True, partial: str | None = None, unnamed: bool = False
) -> Iterator[BinaryIO]:
    """Write a file that gets its name only when whole.

    Until then it is called `partial`; or nothing, if `unnamed` and the system allows. Renaming
    also keeps maps of an older file alive, where truncating it would crash its readers.
    """
    partial, process = partial or partial_name(path), os.getpid()
    try:
        nameless = _open_unnamed(os.path.dirname(path)) if unnamed else None
        with nameless or open(partial, "xb") as file:  # Unlike mkstemp, this follows the umask.
            yield file
            file.flush()
            if durable:
                sync(file.fileno())
            if nameless:  # Naming a folder makes Python call linkat, which follows this link.
                os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
        move(partial, path, path)
    except BaseException as error:
        if os.getpid() == process:  # A forked child that ends must not take its parent's file.
            remove(partial)
        if isinstance(error, OSError) and error.errno and error.filename in (None, partial):
            raise OSError(error.errno, error.strerror, path) from error
        raise

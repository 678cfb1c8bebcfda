"""Writes to a path that a user named, which may be a link, a pipe or a device."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from idxmap._core.io.atomic import atomic_write, check_replaceable, copy_access


def _named_descriptor(path: str) -> int | None:
    """The open descriptor that a path such as /dev/stdout stands for."""
    if os.path.islink(path) and os.readlink(path).startswith(("/dev/", "/proc/self/fd/")):
        path = os.readlink(path)
    path = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}.get(path, path)
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)
    return int(match[1]) if match else None


def is_stream(path: str) -> bool:
    """Whether output goes into what is there, such as a pipe, rather than replacing it."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or _named_descriptor(path) is not None


def is_standard_output(path: str) -> bool:
    try:
        return is_stream(path) and os.path.samestat(os.stat(path), os.fstat(1))
    except OSError:
        return False


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Replace the file at `path`, keeping its link and its mode; or write into a stream."""
    if is_stream(path):
        descriptor = _named_descriptor(path)
        # Opened anew by its name, a log that the output is appended to would be emptied.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
            yield file
        return
    check_replaceable(path)
    with atomic_write(os.path.realpath(path)) as file:
        if os.path.exists(path):
            copy_access(path, file.name)
        yield file

"""Tells whether a file still holds what it held when a dataset or a Dask array was made of it.

A stamp alone would do for a cache, where a false alarm costs a rebuild. Here it would end a run,
so a file whose stamp has changed gets its content looked at.
"""

import os
import stat
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from idxmap._errors import ChangedError, IdxError
from idxmap._io.source import STAMP, Source

_MAX_SUMMED_BYTES = 1 << 30  # Opening a larger file must not wait until all of it has been read.
_T = TypeVar("_T")


class Identity(NamedTuple):
    stamp: bytes
    """The quick one."""
    checksum: int | None = None
    access: tuple[int, ...] | None = None
    """What can change the ctime without changing a byte."""


def _access(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink


def _of_settled(path: str, describe: Callable[[Source], _T]) -> _T | None:
    """None for a pipe or a device, which cannot be read again."""
    if stat.S_ISFIFO(os.stat(path).st_mode):
        return None
    with Source(path) as source:
        if source.size is None:
            return None
        source.settle()
        return describe(source)


def current_stamp(path: str) -> bytes | None:
    return _of_settled(path, Source.stamp)


def _identity(source: Source) -> Identity:
    summed = (source.size or 0) <= _MAX_SUMMED_BYTES or not source.has_own_times()
    checksum = source.checksum() if summed else None
    return Identity(source.quick_stamp(), checksum, _access(source.status))


def identify(path: str) -> Identity | None:
    return _of_settled(path, _identity)


def require_reopenable(path: str) -> None:
    if stat.S_ISFIFO(mode := os.stat(path).st_mode) or stat.S_ISCHR(mode):
        raise IdxError._about(path, "is a pipe, which can be read only once. Save it as a file.")


def _doubt(source: Source, known: Identity) -> str | None:
    """Why the file is not taken for the one known, if it is not."""
    stamp = source.quick_stamp()
    if stamp == known.stamp and (known.checksum is None or source.has_own_times()):
        return None
    now, then = STAMP.unpack(stamp), STAMP.unpack(known.stamp)
    size, mtime, ctime, inode, ends = (a != b for a, b in zip(now, then, strict=True))
    if size or ends:
        return "has changed"
    if known.checksum is not None:
        return None if source.checksum() == known.checksum else "has changed"
    remounted = not (mtime or ctime)
    permitted = not (mtime or inode) and known.access not in (None, _access(source.status))
    return None if remounted or permitted else "has been written, replaced or touched"


def require_same(path: str, known: Identity | None, since: str) -> None:
    """Raise ChangedError unless the file at `path` holds what it did."""
    if known is None:
        return
    require_reopenable(path)
    with Source(path) as source:
        if doubt := _doubt(source, known):
            raise ChangedError._about(path, f"{doubt} since {since}. Open it again.")

"""Finds the cache folder, and maps a source's entry from it."""

import os
import sys
from functools import lru_cache
from typing import TypeAlias

from idxmap._cache.entry import NAMES, Record, entry_name, read_entry, version_key
from idxmap._cache.last_use import note_hit
from idxmap._cache.power_cut import is_trusted
from idxmap._errors import DOUBTFUL, SOUND
from idxmap._format.target import Request, Target
from idxmap._io.files import EXHAUSTED, READ_ONLY, map_array, remove
from idxmap._io.source import Source, absolute
from idxmap._types import Array, StrPath

Found: TypeAlias = tuple[Array, Record]


class UnmappableError(OSError):
    """An entry is sound, but its file system will not map it. Building it again is of no use."""


def cache_folder(cache: StrPath | None = None) -> str:
    """The folder named, else IDXMAP_CACHE_DIR, else the user's cache folder.

    The last is the one platformdirs gives, whose import would add 19 ms to a first load.
    """
    folder = os.environ.get("IDXMAP_CACHE_DIR") if cache is None else os.fspath(cache)
    if folder:
        return absolute(os.path.expanduser(folder) if folder[0] == "~" else folder)
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")
        return os.path.join(base, "idxmap", "Cache")
    else:
        base = os.environ.get("XDG_CACHE_HOME", "")
        if not base.startswith("/"):
            home = os.environ.get("HOME") or os.path.expanduser("~")
            base = f"{home}/Library/Caches" if sys.platform == "darwin" else f"{home}/.cache"
        return f"{base}/idxmap"


@lru_cache(maxsize=64)
def _entry_path(folder: str, source: str, stamp: bytes, target: Target, spare: int) -> str:
    return os.path.join(folder, entry_name(version_key(source, stamp, spare), target))


class Slot:
    """The place in a cache folder for the entries of one source, as that is now."""

    __slots__ = ("folder", "path", "stamp")

    def __init__(self, folder: str, source: Source) -> None:
        self.folder, self.path, self.stamp = folder, source.real_path(), source.stamp()

    def free_path(self, target: Target) -> str:
        """Where a new entry goes: past any damaged ones that cannot be removed."""
        for spare in range(NAMES):
            path = _entry_path(self.folder, self.path, self.stamp, target, spare)
            if remove(path) or not os.path.lexists(path):
                break
        return path

    def open(self, target: Target, private: bool, spare: int = 0) -> Found | None:
        """Map the entry for this target, unless it is missing, damaged or someone else's."""
        path = _entry_path(self.folder, self.path, self.stamp, target, spare)
        try:
            fd = os.open(path, READ_ONLY)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            return None
        try:
            if found := self.map(fd, path, target, private):
                note_hit(fd, path)
                return found
        finally:
            os.close(fd)
        return self.open(target, private, spare + 1) if spare + 1 < NAMES else None

    def map(self, fd: int, path: str, target: Target, private: bool) -> Found | None:
        """Like `open`, for a file that is open already."""
        try:
            entry = read_entry(fd)
            if entry is None:
                return None
            record = entry.record
            ours = record.stamp == self.stamp and record.source == self.path
            if record.surplus and not record.surplus.endswith((SOUND, DOUBTFUL)):
                return None  # Its extra bytes were never examined, and may mean wrong values.
            if not (ours and record.target == target and is_trusted(fd, path, entry)):
                return None
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            return None
        try:
            shape = record.header.shape
            return map_array(fd, path, target.dtype, shape, entry.start, private, self.path), record
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            raise UnmappableError(error.errno, error.strerror, path) from None

    def find(self, request: Request, private: bool) -> Found | None:
        """Map the entry for a compressed source without decompressing any of it.

        The target depends on the stored type, so try what each type would call for, uint8 first.
        """
        for target in request.entry_targets:
            found = self.open(target, private)
            if found and request.if_compressed[found[1].header.dtype] == target:
                return found
        return None

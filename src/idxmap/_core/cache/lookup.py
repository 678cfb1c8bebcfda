"""Finds the cache folder, and maps a source's entry from it."""

import os
import sys
import time
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

from idxmap._core.cache.entry import Entry, entry_name, read_entry, version_key
from idxmap._core.cache.trust import is_trusted
from idxmap._core.format.read import has_current_wording
from idxmap._core.format.target import Request, Target
from idxmap._core.io.files import EXHAUSTED, READ_ONLY
from idxmap._core.io.maps import map_array
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import Source, absolute
from idxmap._core.types import Array, MapMode, StrPath

Found: TypeAlias = tuple[Array, Entry]

_RECORD_USE_EVERY_NS = 10**7  # So that a run of loads does not write each time.


def cache_folder(cache: StrPath | None = None) -> str:
    """The folder named, else IDXMAP_CACHE_DIR, else the user's cache folder.

    The last is the one platformdirs gives, whose import would add 19 ms to a first load.
    """
    folder = os.environ.get("IDXMAP_CACHE_DIR") if cache is None else cache
    if folder:
        return absolute(local_path(folder))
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
def _entry_path(folder: str, source: str, stamp: bytes, target: Target) -> str:
    return os.path.join(folder, entry_name(version_key(source, stamp), target))


def _record_use(fd: int, path: str, status: os.stat_result) -> None:
    """Set the access time by hand, which works under noatime too. Eviction goes by it."""
    now = time.time_ns()
    if abs(now - status.st_atime_ns) > _RECORD_USE_EVERY_NS:
        with suppress(OSError):
            os.utime(fd if os.utime in os.supports_fd else path, ns=(now, status.st_mtime_ns))


class Slot:
    """The place in a cache folder for the entries of one source, as that is now."""

    __slots__ = ("folder", "source", "stamp")

    def __init__(self, folder: str, source: Source) -> None:
        self.folder = folder
        self.source = source.real_path()
        self.stamp = source.stamp()

    def path_for(self, target: Target) -> str:
        return _entry_path(self.folder, self.source, self.stamp, target)

    def open(self, target: Target, mode: MapMode) -> Found | None:
        """Map the entry for this target, unless it is missing, damaged or another file's."""
        path = self.path_for(target)
        try:
            fd = os.open(path, READ_ONLY)
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise
            return None
        try:
            status = os.fstat(fd)
            found = read_entry(fd, status.st_size)
            if found is None:
                return None
            entry, start = found
            if entry.stamp != self.stamp or entry.source != self.source or entry.target != target:
                return None
            if entry.surplus and not has_current_wording(entry.surplus):
                return None
            _record_use(fd, path, status)
            if not is_trusted(fd, path, status, entry):
                return None
            return map_array(fd, path, target.dtype, entry.header.shape, start, mode), entry
        finally:
            os.close(fd)

    def find(self, request: Request, mode: MapMode) -> Found | None:
        """Map the entry for a compressed source without decompressing any of it.

        The target depends on the stored type, so try what each type would call for, uint8 first.
        """
        for target in request.entry_targets:
            found = self.open(target, mode)
            if found and request.if_compressed[found[1].header.dtype] == target:
                return found
        return None

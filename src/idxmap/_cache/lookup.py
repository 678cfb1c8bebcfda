"""Finds the cache folder, and maps a source's entry from it."""

import os
import sys
from typing import NamedTuple

from idxmap._cache.entry import Record, entry_name, read_entry, version_key
from idxmap._cache.trust import is_trusted
from idxmap._files import READ_ONLY, map_array
from idxmap._format.header import DTYPES
from idxmap._format.target import Request, Target
from idxmap._source import Source
from idxmap._types import Array, StrPath


class Found(NamedTuple):
    array: Array
    record: Record


def cache_folder(cache: StrPath | None = None) -> str:
    """The folder named, else IDXMAP_CACHE_DIR, else the user's cache folder.

    The last is the one platformdirs gives, whose import would add 19 ms to a first load.
    """
    folder = os.environ.get("IDXMAP_CACHE_DIR") if cache is None else os.fspath(cache) or "."
    if folder:
        return os.path.abspath(os.path.expanduser(folder))
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")
        return os.path.join(base, "idxmap", "Cache")
    else:
        base = os.environ.get("XDG_CACHE_HOME", "")
        if not os.path.isabs(base):
            base = os.path.expanduser(
                "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
            )
        return f"{base}/idxmap"


class Slot:
    """The place in a cache folder for the entries of one source, as that is now."""

    __slots__ = ("folder", "path", "stamp", "version")

    def __init__(self, folder: str, source: Source) -> None:
        self.folder, self.path, self.stamp = folder, source.real_path(), source.stamp()
        self.version = version_key(self.path, self.stamp)

    def entry_path(self, target: Target) -> str:
        return f"{self.folder}{os.sep}{entry_name(self.version, target)}"

    def open(self, target: Target, private: bool) -> Found | None:
        """Map the entry for this target, unless it is missing, damaged or someone else's."""
        path = self.entry_path(target)
        try:
            fd = os.open(path, READ_ONLY)
        except OSError:
            return None
        try:
            entry = read_entry(fd)
            if entry is None:
                return None
            record = entry.record
            ours = record.stamp == self.stamp and record.source == self.path
            if not (ours and record.target == target and is_trusted(fd, path, entry)):
                return None
            array = map_array(fd, path, target.dtype, record.header.shape, entry.start, private)
            return Found(array, record)
        except OSError:
            return None
        finally:
            os.close(fd)

    def find(self, request: Request, private: bool) -> Found | None:
        """Map the entry for a compressed source without decompressing any of it.

        The target depends on the stored type, so try what each type would call for, uint8 first.
        """
        tried = []
        for stored in DTYPES.values():
            target = request.target(stored, True)
            if target not in tried:
                found = self.open(target, private)
                if found and (
                    found.record.header.dtype is stored
                    or request.target(found.record.header.dtype, True) == target
                ):
                    return found
                tried.append(target)
        return None

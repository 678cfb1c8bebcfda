"""Lists, verifies and removes cache entries, for idxmap.cache."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from idxmap._cache.entry import Record, read_entry, source_key
from idxmap._cache.lookup import cache_folder
from idxmap._cache.power_cut import data_is_intact
from idxmap._cache.sweep import entry_paths, remove_leftovers
from idxmap._errors import IdxError
from idxmap._io.files import remove
from idxmap._io.source import current_stamp
from idxmap._types import DType, StrPath

State = Literal["fresh", "stale", "orphaned", "unknown", "damaged"]


@dataclass(frozen=True)
class CacheEntry:
    """One cached array. What cannot be read from the entry is None."""

    path: Path
    nbytes: int
    state: State
    """Its source is unchanged (fresh), changed (stale) or gone (orphaned); the source or the
    entry may not be read (unknown); or the entry itself is damaged."""
    source: Path | None = None
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    normalized: bool | None = None


def _state(record: Record) -> State:
    try:
        return "fresh" if current_stamp(record.source) == record.stamp else "stale"
    except (FileNotFoundError, NotADirectoryError):
        return "orphaned"
    except OSError:
        return "unknown"
    except IdxError:
        return "stale"


def _describe(path: str, read_data: bool) -> CacheEntry:
    size = os.path.getsize(path)
    try:
        with open(path, "rb", buffering=0) as file:
            entry = read_entry(file.fileno())
            if entry is None:
                return CacheEntry(Path(path), size, "damaged")
            intact = not read_data or data_is_intact(file.fileno(), entry)
    except PermissionError:
        return CacheEntry(Path(path), size, "unknown")
    record = entry.record
    state = _state(record) if intact else "damaged"
    dtype, scaled = record.target
    source = Path(record.source)
    return CacheEntry(Path(path), size, state, source, dtype, record.header.shape, scaled)


def _scan(folder: StrPath | None, read_data: bool = False, key: str = "") -> list[CacheEntry]:
    found = []
    for path in entry_paths(cache_folder(folder), key):
        with suppress(FileNotFoundError):  # Another process has just removed it.
            found.append(_describe(path, read_data))
    return found


def _remove(folder: StrPath | None, doomed: Callable[[CacheEntry], bool]) -> list[CacheEntry]:
    remove_leftovers(cache_folder(folder))
    return [entry for entry in _scan(folder) if doomed(entry) and remove(str(entry.path))]


def directory() -> Path:
    """The default cache folder: IDXMAP_CACHE_DIR, else the platform's user cache folder."""
    return Path(cache_folder())


def entries(folder: StrPath | None = None) -> list[CacheEntry]:
    """List the entries, without reading their data."""
    return _scan(folder)


def entries_of(source_path: StrPath, folder: StrPath | None = None) -> list[CacheEntry]:
    """The entries of one source, fresh or not, without opening any other entry."""
    source = os.path.realpath(source_path)
    named_for_it = _scan(folder, key=source_key(source))
    return [entry for entry in named_for_it if entry.source == Path(source)]


def verify(folder: StrPath | None = None) -> list[CacheEntry]:
    """Check all data against its checksums. Return the damaged entries, and remove them."""
    damaged = [entry for entry in _scan(folder, read_data=True) if entry.state == "damaged"]
    for entry in damaged:
        remove(str(entry.path))
    return damaged


def prune(folder: StrPath | None = None) -> list[CacheEntry]:
    """Remove and return the entries that can never be served again."""
    return _remove(folder, lambda entry: entry.state in ("stale", "orphaned", "damaged"))


def clear(folder: StrPath | None = None) -> list[CacheEntry]:
    """Remove and return all entries. Arrays that map them stay valid."""
    return _remove(folder, lambda _: True)

"""Lists, verifies and removes cache entries, for idxmap.cache."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from idxmap._cache.entry import Record, possible_names, read_entry, source_key, version_key
from idxmap._cache.index import remove_index
from idxmap._cache.inventory import indexed_names
from idxmap._cache.lookup import cache_folder
from idxmap._cache.power_cut import data_is_intact
from idxmap._cache.sweep import list_names, remove_leftovers, stat_entries
from idxmap._errors import IdxError
from idxmap._io.files import EXHAUSTED, remove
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
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        return "unknown"
    except IdxError:
        return "stale"


def _describe(path: str, size: int, read_data: bool) -> CacheEntry:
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


def _describe_all(folder: str, names: Iterable[str], read_data: bool = False) -> list[CacheEntry]:
    found = []
    for name, status in stat_entries(folder, sorted(names)):
        with suppress(FileNotFoundError):  # Another process has just removed it.
            found.append(_describe(os.path.join(folder, name), status.st_size, read_data))
    return found


def _scan(folder: StrPath | None, read_data: bool = False) -> list[CacheEntry]:
    folder = cache_folder(folder)
    return _describe_all(folder, list_names(folder), read_data)


def _remove(folder: StrPath | None, doomed: Callable[[CacheEntry], bool]) -> list[CacheEntry]:
    folder = cache_folder(folder)
    remove_leftovers(folder, list_names(folder))
    removed = [entry for entry in _scan(folder) if doomed(entry) and remove(str(entry.path))]
    remove_index(folder)
    return removed


def directory() -> Path:
    """The default cache folder: IDXMAP_CACHE_DIR, else the platform's user cache folder."""
    return Path(cache_folder())


def entries(folder: StrPath | None = None) -> list[CacheEntry]:
    """List the entries, without reading their data."""
    return _scan(folder)


def entries_of(source_path: StrPath, folder: StrPath | None = None) -> list[CacheEntry]:
    """The entries of one source, fresh or not, without opening any other entry."""
    source, folder = os.path.realpath(source_path), cache_folder(folder)
    key = source_key(source)
    if (names := indexed_names(folder, key)) is None:
        names = [name for name in list_names(folder) if name.startswith(key)]
    else:  # The index can miss an entry, but one that a load would be served must be found.
        with suppress(OSError, IdxError):
            if stamp := current_stamp(source):
                names += possible_names(version_key(source, stamp))
    return [entry for entry in _describe_all(folder, set(names)) if entry.source == Path(source)]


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

"""Lists, verifies and removes cache entries, for idxmap.cache."""

import os
import stat
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from idxmap._core.cache.entry import Entry, entry_name, read_entry, source_key, version_key
from idxmap._core.cache.lookup import cache_folder
from idxmap._core.cache.sweep import is_crowded, list_names, remove_leftovers, stat_entries
from idxmap._core.cache.trust import data_is_intact
from idxmap._core.errors import warn
from idxmap._core.format.target import Target
from idxmap._core.io.files import EXHAUSTED, delete, why_refused
from idxmap._core.io.source import Source
from idxmap._core.types import DType, StrPath

State = Literal["fresh", "stale", "orphaned", "unknown", "damaged"]
DAMAGED: tuple[State, ...] = ("damaged",)
USELESS: tuple[State, ...] = ("stale", "orphaned", "damaged")
ALL: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class CacheEntry:
    """One cached array, as `entries` lists it. What cannot be read from the entry is None.

    Attributes:
        path: The entry's file.
        nbytes: The size of that file.
        state: "fresh" if its source is unchanged, "stale" if that has changed, and "orphaned" if it
            is gone; "unknown" if the source or the entry may not be read; or "damaged".
        source: The IDX file that it was made from.
        dtype: The type of its values.
        shape: The shape of the array.
        normalized: Whether the values were divided by 255.

    Examples:
        >>> idxmap.save("numbers.idx.gz", np.array([3, 1, 4], np.uint8))
        >>> x = idxmap.load("numbers.idx.gz", mmap=False, cache="my-cache")
        >>> (entry,) = idxmap.cache.entries("my-cache")
        >>> entry.source.name, entry.shape, entry.dtype
        ('numbers.idx.gz', (3,), dtype('float32'))
    """

    path: Path
    nbytes: int
    state: State
    source: Path | None = None
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    normalized: bool | None = None


def _current_stamp(path: str) -> bytes | None:
    """None if the path no longer leads to a regular file."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        return None
    with Source(path) as source:
        return source.stamp()


def _state(entry: Entry) -> State:
    try:
        return "fresh" if _current_stamp(entry.source) == entry.stamp else "stale"
    except (FileNotFoundError, NotADirectoryError):
        return "orphaned"
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        return "unknown"


def _describe(path: str, size: int, read_data: bool) -> CacheEntry:
    try:
        with open(path, "rb", buffering=0) as file:
            found = read_entry(file.fileno(), size)
            if found is None:
                return CacheEntry(Path(path), size, "damaged")
            entry, _ = found
            intact = not read_data or data_is_intact(file.fileno(), entry)
    except PermissionError:
        return CacheEntry(Path(path), size, "unknown")
    state = _state(entry) if intact else "damaged"
    dtype, scaled = entry.target
    source = Path(entry.source)
    return CacheEntry(Path(path), size, state, source, dtype, entry.header.shape, scaled)


def _describe_all(folder: str, names: list[str], read_data: bool = False) -> list[CacheEntry]:
    found = []
    for path, status in stat_entries(folder, sorted(names)).items():
        with suppress(FileNotFoundError):  # Another process has just removed it.
            found.append(_describe(path, status.st_size, read_data))
    return found


class Outcome(NamedTuple):
    """The entries that were removed, and those that could not be."""

    removed: list[CacheEntry]
    kept: list[CacheEntry]


def remove_entries(folder: StrPath | None, states: Container[State], read_data: bool) -> Outcome:
    """Remove the entries in these states, and warn of each that cannot be removed."""
    folder = cache_folder(folder)
    remove_leftovers(folder)
    removed = []
    refusals = {}
    for entry in _describe_all(folder, list_names(folder), read_data):
        if entry.state not in states:
            continue
        try:
            with suppress(FileNotFoundError):  # Another process was quicker.
                delete(str(entry.path))
            removed.append(entry)
        except OSError as error:
            refusals[entry] = why_refused(error)
            with suppress(OSError):
                os.utime(entry.path)  # Breaks its seal, so that damaged data is not served.
    for entry, cause in refusals.items():  # Last, since a program may have made warnings errors.
        warn(str(entry.path), f"could not be removed. {cause}.")
    return Outcome(removed, list(refusals))


def directory() -> Path:
    """Find the default cache folder.

    Returns:
        The folder that `IDXMAP_CACHE_DIR` names, or else idxmap's in the platform's user cache
            folder. It may not exist yet.

    Examples:
        >>> idxmap.save("numbers.idx.gz", [3, 1, 4])
        >>> x = idxmap.load("numbers.idx.gz")
        >>> idxmap.cache.directory().is_dir()
        True
    """
    return Path(cache_folder())


def entries(folder: StrPath | None = None) -> list[CacheEntry]:
    """List the entries, without reading their data.

    Args:
        folder: A cache folder, or None for the default one.

    Returns:
        The entries, in the order of their file names. A missing folder has none.

    Raises:
        OSError: The folder may not be read.

    Examples:
        >>> idxmap.save("numbers.idx.gz", [3, 1, 4])
        >>> x = idxmap.load("numbers.idx.gz", mmap=False, cache="my-cache")
        >>> [entry.state for entry in idxmap.cache.entries("my-cache")]
        ['fresh']
    """
    folder = cache_folder(folder)
    return _describe_all(folder, list_names(folder))


def _possible_names(version: str) -> list[str]:
    """Every name that an entry for one state of one source can have."""
    names = set()
    for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]:
        for dtype in np.dtype(code), np.dtype(code).newbyteorder():
            names.add(entry_name(version, Target(dtype)))
            if dtype.kind == "f":
                names.add(entry_name(version, Target(dtype, scaled=True)))
    return list(names)


def entries_of(source_path: StrPath, folder: StrPath | None = None) -> list[CacheEntry]:
    """The entries of one source. A crowded folder is listed only if none is fresh."""
    source = os.path.realpath(source_path)
    folder = cache_folder(folder)
    found = []
    stamp = _current_stamp(source) if is_crowded(folder) else None
    if stamp:
        found = _describe_all(folder, _possible_names(version_key(source, stamp)))
    if not found:
        key = source_key(source)
        found = _describe_all(folder, [name for name in list_names(folder) if name.startswith(key)])
    return [entry for entry in found if entry.source == Path(source)]


def verify(folder: StrPath | None = None) -> list[CacheEntry]:
    """Check the data of every entry against its checksum, and remove the damaged entries.

    Args:
        folder: A cache folder, or None for the default one.

    Returns:
        The damaged entries, including any that could not be removed.

    Raises:
        OSError: The folder may not be read.

    Examples:
        >>> idxmap.save("numbers.idx.gz", [3, 1, 4])
        >>> x = idxmap.load("numbers.idx.gz", mmap=False, cache="my-cache")
        >>> idxmap.cache.verify("my-cache")
        []
    """
    removed, kept = remove_entries(folder, DAMAGED, read_data=True)
    return removed + kept


def prune(folder: StrPath | None = None) -> list[CacheEntry]:
    """Remove the entries that are stale, orphaned or damaged, without reading their data.

    Args:
        folder: A cache folder, or None for the default one.

    Returns:
        The entries that were removed.

    Raises:
        OSError: The folder may not be read.

    Examples:
        >>> import os
        >>> idxmap.save("numbers.idx.gz", [3, 1, 4])
        >>> x = idxmap.load("numbers.idx.gz", mmap=False, cache="my-cache")
        >>> os.remove("numbers.idx.gz")
        >>> [entry.state for entry in idxmap.cache.prune("my-cache")]
        ['orphaned']
    """
    return remove_entries(folder, USELESS, read_data=False).removed


def clear(folder: StrPath | None = None) -> list[CacheEntry]:
    """Remove all entries. Arrays that map them stay valid.

    Args:
        folder: A cache folder, or None for the default one.

    Returns:
        The entries that were removed.

    Raises:
        OSError: The folder may not be read.

    Examples:
        >>> idxmap.save("numbers.idx.gz", [3, 1, 4])
        >>> x = idxmap.load("numbers.idx.gz", mmap=False, cache="my-cache")
        >>> len(idxmap.cache.clear("my-cache"))
        1
        >>> idxmap.cache.entries("my-cache")
        []
    """
    return remove_entries(folder, ALL, read_data=False).removed

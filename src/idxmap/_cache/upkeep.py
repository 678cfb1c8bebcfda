"""Lists, verifies and removes cache entries, for idxmap.cache."""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from idxmap._cache.entry import Record, possible_names, read_entry, source_key, spoil, version_keys
from idxmap._cache.index import remove_index
from idxmap._cache.inventory import indexed_names
from idxmap._cache.lookup import cache_folder
from idxmap._cache.power_cut import data_is_intact
from idxmap._cache.sweep import list_names, remove_leftovers, stat_entries
from idxmap._errors import IdxError, warn
from idxmap._io.files import EXHAUSTED, delete, why_refused
from idxmap._io.identity import current_stamp
from idxmap._types import DType, StrPath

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


class Outcome(NamedTuple):
    removed: list[CacheEntry]
    kept: list[CacheEntry]
    """Those that could not be removed, each with a warning."""


def _keep(entry: CacheEntry, error: OSError) -> str:
    cause = f"could not be removed. {why_refused(error)}."
    if entry.state == "damaged":
        try:
            spoil(str(entry.path))
            cause += " It is damaged, and will not be served again."
        except OSError:
            cause += " It is damaged, and may still be served: have its owner delete it."
    return cause


def remove_entries(folder: StrPath | None, states: Container[State], read_data: bool) -> Outcome:
    folder, outcome, refusals = cache_folder(folder), Outcome([], []), []
    remove_leftovers(folder, list_names(folder))
    for entry in _scan(folder, read_data):
        if entry.state in states:
            try:
                with suppress(FileNotFoundError):  # Another process was quicker.
                    delete(str(entry.path))
                outcome.removed.append(entry)
            except OSError as error:
                outcome.kept.append(entry)
                refusals.append((entry.path, _keep(entry, error)))
    if outcome.removed or not read_data:
        remove_index(folder)
    for path, cause in refusals:  # Last, since a program may have made warnings errors.
        warn(str(path), cause)
    return outcome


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
                for version in version_keys(source, stamp):
                    names += possible_names(version)
    return [entry for entry in _describe_all(folder, set(names)) if entry.source == Path(source)]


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

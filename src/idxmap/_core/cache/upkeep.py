"""Lists, verifies and removes cache entries, for idxmap.cache."""

import os
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from idxmap._core.cache.entry import Entry, read_entry
from idxmap._core.cache.folder import cache_folder, list_names, stat_entries
from idxmap._core.cache.lookup import Slot
from idxmap._core.cache.names import (
    stem_of,
)
from idxmap._core.cache.pointers import Pointer, Pointers, open_again
from idxmap._core.cache.sweep import remove_idle_pointers, remove_leftovers
from idxmap._core.cache.trust import data_is_intact
from idxmap._core.errors import ChangedError, warn
from idxmap._core.io.files import EXHAUSTED, delete, remove, why_refused
from idxmap._core.types import DType, StrPath

State = Literal["fresh", "stale", "orphaned", "unknown", "damaged"]
DAMAGED: tuple[State, ...] = ("damaged",)
USELESS: tuple[State, ...] = ("stale", "orphaned", "damaged")
ALL: tuple[State, ...] = get_args(State)
_MOST_USEFUL_FIRST: tuple[State, ...] = ("fresh", "unknown", "stale", "orphaned")


@dataclass(frozen=True)
class CacheEntry:
    """One cached array, as `entries` lists it. What cannot be read from the entry is None.

    Attributes:
        path: The entry's file.
        nbytes: The size of that file.
        state: "fresh" if a file that was loaded from it still has that content, "stale" if they
            have changed, and "orphaned" if all are gone; "unknown" if a source or the entry may
            not be read; or "damaged".
        source: One of those files, which is in that state.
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


def _is_unchanged(slot: Slot, stamp: bytes, pointer: Pointer | None) -> bool:
    if slot.stamp == stamp:
        return True
    # After a chmod or a new checkout, only the content can tell.
    return pointer is not None and slot.ends == pointer.ends and slot.digest() == pointer.digest


def _state(folder: str, path: str, stamp: bytes, pointer: Pointer | None = None) -> State:
    """The state of one source. That of an entry of format 1 has no pointer."""
    try:
        source = open_again(path)
        if source is None:
            return "stale"
        with source:
            return "fresh" if _is_unchanged(Slot(folder, source), stamp, pointer) else "stale"
    except ChangedError:
        return "unknown"
    except (FileNotFoundError, NotADirectoryError):
        return "orphaned"
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        return "unknown"


class _Survey:
    """Describes entries among the names in a folder. Each pointer's source is looked at once."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self._folder = folder
        self._names = sorted(names)
        self._pointers = Pointers(folder, self._names)
        self.states: dict[Pointer, State] = {}

    def _best_source(self, name: str, entry: Entry) -> tuple[State, str | None]:
        stamp, path = entry.origin
        if path:
            return _state(self._folder, path, stamp), path
        stem = stem_of(name)
        sources: list[tuple[State, str | None]] = []
        for pointer in self._pointers.to(stem):
            if pointer not in self.states:
                self.states[pointer] = _state(self._folder, pointer.source, pointer.stamp, pointer)
            sources.append((self.states[pointer], pointer.source))
        sources.append(("unknown" if self._pointers.may_hide_more(stem) else "orphaned", None))
        return min(sources, key=lambda source: _MOST_USEFUL_FIRST.index(source[0]))

    def _describe(self, path: Path, size: int, read_data: bool) -> CacheEntry:
        try:
            with open(path, "rb", buffering=0) as file:
                found = read_entry(file.fileno(), size)
                if found is None:
                    return CacheEntry(path, size, "damaged")
                entry, _ = found
                intact = not read_data or data_is_intact(file.fileno(), entry)
        except PermissionError:
            return CacheEntry(path, size, "unknown")
        state, name = self._best_source(path.name, entry)
        if not intact:
            state = "damaged"
        dtype, scaled = entry.target
        source = Path(name) if name else None
        return CacheEntry(path, size, state, source, dtype, entry.header.shape, scaled)

    def entries(self, read_data: bool = False) -> list[CacheEntry]:
        found = []
        for path, status in stat_entries(self._folder, self._names).items():
            with suppress(FileNotFoundError):  # Another process has just removed it.
                found.append(self._describe(Path(path), status.st_size, read_data))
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
    survey = _Survey(folder, list_names(folder))
    for entry in survey.entries(read_data):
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
    for pointer, state in survey.states.items():
        if state in states:
            remove(os.path.join(folder, pointer.name))
    remove_idle_pointers(folder)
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
    return _Survey(folder, list_names(folder)).entries()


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

    An entry stays while any file that was loaded from it has the same content.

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

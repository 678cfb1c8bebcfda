"""Knows a source's entries and the size of all, at a cost that does not grow with the folder.

A small folder is simply listed. A crowded one has an index, which builds keep up. Any other change,
by hand or by a release that keeps no index, shows in the folder's modification time.
"""

import os
import time

from idxmap._cache.entry import TAG, lock_name
from idxmap._cache.index import (
    INDEX_NAME,
    Index,
    extend_index,
    open_index,
    remove_index,
    write_index,
)
from idxmap._cache.sweep import list_names, stat_entries

CROWDED = 256  # Entries. Fewer are listed and measured in about a millisecond.
# Builds that overlap look like other changes to each other. So a listing stands for a while in any
# case, which keeps listing to a fiftieth of the time.
_GRACE_NS_AN_ENTRY = 100_000
_MAX_AGE_NS = 3600 * 10**9  # A change made during a build passes for part of it.
_LISTED_A_CHANGE = 64  # Every build reads all of the changes.


def _folder_time(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return -1


def _may_stand(index: Index, folder_time: int) -> bool:
    unchanged = index.folder_time == folder_time
    allowed = _MAX_AGE_NS if unchanged else index.listed * _GRACE_NS_AN_ENTRY
    young = abs(time.time_ns() - index.listed_at) < allowed
    return young and len(index.changes) * _LISTED_A_CHANGE < index.listed


def indexed_names(folder: str, key: str) -> list[str] | None:
    """A source's entries by the index; None if there is none, or the folder has changed since."""
    with open_index(folder) as index:
        return index.names(key) if index and index.folder_time == _folder_time(folder) else None


class Inventory:
    """One build's view of the folder. Make it before the build changes anything there."""

    def __init__(self, folder: str) -> None:
        self._folder, self._time_on_arrival = folder, _folder_time(folder)
        self._changes: dict[str, int] = {}  # Bytes added or freed, by name.
        self._explains_all = False  # Whether the index lacks no change but those.

    def names(self, key: str) -> list[str]:
        """Names that include a source's entries and, if the folder had to be listed, leftovers."""
        with open_index(self._folder) as index:
            if index and _may_stand(index, self._time_on_arrival):
                self._explains_all = index.folder_time == self._time_on_arrival
                return index.names(key)
        before, names = _folder_time(self._folder), list_names(self._folder)
        if len(names) >= CROWDED or INDEX_NAME in names:
            sizes = self._measure(names)
            working = {name for name in names if name[0] == "." and TAG in name}
            alone = working <= {INDEX_NAME, lock_name(key)}
            self._explains_all = alone and _folder_time(self._folder) == before
            self._store(sizes)
        return names

    def note_removed(self, sizes: dict[str, int]) -> None:
        self._changes |= {name: -size for name, size in sizes.items()}

    def total_with(self, name: str) -> int:
        """Note the new entry, and give the size of all. Raises OSError if it is not there."""
        self._changes[name] = os.path.getsize(os.path.join(self._folder, name))
        if self._extend():
            with open_index(self._folder) as index:
                if index:
                    return index.total
        return sum(self._measure(list_names(self._folder)).values())

    def replace(self, sizes: dict[str, int]) -> None:
        """Note that these are all of the entries."""
        self._store(sizes)
        self._changes = {}
        self._extend()

    def _extend(self) -> bool:
        folder_time = _folder_time(self._folder) if self._explains_all else 0
        return extend_index(self._folder, self._changes, folder_time)

    def _measure(self, names: list[str]) -> dict[str, int]:
        """The entries' sizes. A name fixes its entry's size, so only new names are looked up."""
        with open_index(self._folder) as index:
            known = index.sizes() if index else {}
        new = stat_entries(self._folder, [name for name in names if name not in known])
        sizes = {name: known[name] for name in names if name in known}
        return sizes | {name: status.st_size for name, status in new}

    def _store(self, sizes: dict[str, int]) -> None:
        if len(sizes) >= CROWDED:
            write_index(self._folder, sizes)
        else:
            remove_index(self._folder)

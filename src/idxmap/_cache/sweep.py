"""Tells the cache's own files from others in its folder, and removes what dead builds left."""

import os
import re
from contextlib import suppress

from idxmap._cache.entry import TAG, lock_name
from idxmap._io.atomic import PARTIAL_SUFFIX
from idxmap._io.files import remove
from idxmap._io.lock import locked

_ENTRY = rf"([0-9a-f]{{16}})-[0-9a-f]{{16}}-[biuf]\d+b?n?\.{TAG}\.npy"
_LEFTOVER = rf"\.{_ENTRY}{PARTIAL_SUFFIX}|\.([0-9a-f]{{16}})\.{TAG}\.lock"


def _own_files(folder: str, pattern: str, start: str = "") -> list[tuple[str, str]]:
    """Each matching file's path and source key."""
    try:
        names = sorted(name for name in os.listdir(folder) if name.startswith(start))
    except (FileNotFoundError, NotADirectoryError):
        return []
    matches = (re.fullmatch(pattern, name) for name in names)
    paths = ((os.path.join(folder, match[0]), match[1] or match[2]) for match in matches if match)
    return [(path, key) for path, key in paths if os.path.isfile(path)]


def entry_paths(folder: str, key: str = "") -> list[str]:
    return [path for path, _ in _own_files(folder, _ENTRY, key)]


def remove_superseded(folder: str, key: str, version: str) -> None:
    """Remove the entries for earlier states of a source. Maps of them stay valid."""
    for path, owner in _own_files(folder, _ENTRY):
        if owner == key and not os.path.basename(path).startswith(version):
            remove(path)


def remove_leftovers(folder: str, held: str | None = None) -> None:
    """Remove partial entries and locks, except of live builds. The caller has the lock `held`."""
    for path, key in _own_files(folder, _LEFTOVER):
        partial = path.endswith(".part")
        if key != held:
            with suppress(OSError), locked(os.path.join(folder, lock_name(key)), wait=False) as own:
                if own and partial:
                    remove(path)
        elif partial:
            remove(path)

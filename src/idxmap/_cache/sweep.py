"""Tells the cache's own files from others in its folder, and removes what builds leave behind."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from idxmap._cache.entry import TAG, lock_name
from idxmap._cache.index import INDEX_NAME
from idxmap._io.atomic import PARTIAL_SUFFIX
from idxmap._io.files import remove
from idxmap._io.lock import locked

_ENTRY = rf"([0-9a-f]{{16}})-[0-9a-f]{{16}}-[biuf]\d\d?b?n?\.{TAG}\.npy"
_LEFTOVER = (
    rf"\.{_ENTRY}{PARTIAL_SUFFIX}|\.([0-9a-f]{{16}})\.{TAG}\.lock"
    rf"|\.{re.escape(INDEX_NAME)}{PARTIAL_SUFFIX}"
)


def list_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def stat_entries(folder: str, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """The name and status of each of these that is an entry, and is still there."""
    prefix = os.path.join(folder, "")
    for name in names:
        if TAG in name and re.fullmatch(_ENTRY, name):
            try:
                status = os.stat(prefix + name)
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode):
                yield name, status


def remove_superseded(
    folder: str, names: list[str], key: str, versions: tuple[str, ...]
) -> dict[str, int]:
    """Remove the entries for earlier states of a source, and give their sizes by name."""
    earlier = [name for name in names if name.startswith(key) and not name.startswith(versions)]
    return {
        name: status.st_size
        for name, status in stat_entries(folder, earlier)
        if remove(os.path.join(folder, name))
    }


def remove_leftovers(folder: str, names: list[str], held: str | None = None) -> None:
    """Remove partial files and locks, except of live builds. The caller has the lock `held`."""
    for name in [name for name in names if name[0] == "." and name != lock_name(held or "")]:
        match, path = re.fullmatch(_LEFTOVER, name), os.path.join(folder, name)
        if not (match and os.path.isfile(path)):
            continue
        key = match[1] or match[2]
        if key in (held, None):  # The index has no lock: its writer can do without it.
            remove(path)
            continue
        with suppress(OSError), locked(os.path.join(folder, lock_name(key)), wait=False) as own:
            if own and name.endswith(".part"):
                remove(path)

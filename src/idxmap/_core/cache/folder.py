"""Finds the cache folder, and lists it."""

import itertools
import os
import stat
import sys
from contextlib import suppress

from idxmap._core.cache.names import is_entry
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import absolute
from idxmap._core.types import StrPath

_CROWDED_FILE_COUNT = 512  # Fewer files are swept in about a millisecond.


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


def names_unless_crowded(folder: str) -> list[str] | None:
    """All names in the folder, or None if listing it would take long or is not allowed."""
    try:
        with os.scandir(folder) as listing:
            names = [file.name for file in itertools.islice(listing, _CROWDED_FILE_COUNT)]
    except PermissionError:
        return None
    except (FileNotFoundError, NotADirectoryError):
        return []
    return names if len(names) < _CROWDED_FILE_COUNT else None


def list_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def stat_entries(folder: str, names: list[str]) -> dict[str, os.stat_result]:
    """By path, the status of each of these files that is an entry, and is still there."""
    found = {}
    for name in names:
        if is_entry(name):
            path = os.path.join(folder, name)
            with suppress(OSError):
                found[path] = os.stat(path)
    return {path: status for path, status in found.items() if stat.S_ISREG(status.st_mode)}

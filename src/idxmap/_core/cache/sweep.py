"""Keeps a cache folder tidy and within its size limit. It touches only the cache's own files."""

import itertools
import os
import re
import stat
import sys
from contextlib import suppress

from idxmap._core.cache.entry import TAG, lock_name, read_entry, source_key, version_key
from idxmap._core.cache.lookup import Slot
from idxmap._core.io.atomic import PARTIAL_SUFFIX
from idxmap._core.io.files import remove
from idxmap._core.io.lock import is_free
from idxmap._core.options import size_setting

_ENTRY = rf"[0-9a-f]{{16}}-[0-9a-f]{{16}}-[biuf]\d\d?b?n?\.{TAG}\.npy"
_LEFTOVER = rf"\.({_ENTRY}{PARTIAL_SUFFIX}|[0-9a-f]{{16}}\.{TAG}\.lock)"
_DEFAULT_LIMIT = 20 << 30
_CROWDED_FILE_COUNT = 256  # Fewer files are swept in about a millisecond.


def size_limit() -> int:
    return size_setting("IDXMAP_CACHE_MAX_BYTES", _DEFAULT_LIMIT)


def is_crowded(folder: str) -> bool:
    """Whether listing the whole folder would take long."""
    with suppress(OSError), os.scandir(folder) as listing:
        return len(list(itertools.islice(listing, _CROWDED_FILE_COUNT))) == _CROWDED_FILE_COUNT
    return False


def is_due(folder: str, size: int, limit: int) -> bool:
    """Whether the build of an entry of this size should sweep the folder.

    A crowded folder is swept by chance, about once for each hundredth of the limit that is added.
    """
    chance = int.from_bytes(os.urandom(4)) / 2**32
    if 100 * (size + 4096) > chance * limit:  # A file takes at least a block.
        return True
    return not is_crowded(folder)


def list_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def stat_entries(folder: str, names: list[str]) -> dict[str, os.stat_result]:
    """By path, the status of each of these files that is an entry, and is still there."""
    found = {}
    for name in names:
        if re.fullmatch(_ENTRY, name):
            path = os.path.join(folder, name)
            with suppress(OSError):
                found[path] = os.stat(path)
    return {path: status for path, status in found.items() if stat.S_ISREG(status.st_mode)}


def remove_leftovers(folder: str) -> None:
    """Remove the partial entries and the locks of builds that were killed."""
    for name in list_names(folder):
        if name.startswith(".") and re.fullmatch(_LEFTOVER, name):
            key = name[1:17]
            if is_free(os.path.join(folder, lock_name(key))):
                remove(os.path.join(folder, name))


def _can_be_served(path: str, size: int) -> bool:
    """False if the entry is damaged or its source is gone. The source is not opened."""
    try:
        with open(path, "rb", buffering=0) as file:
            found = read_entry(file.fileno(), size)
        if found is None:
            return False
        os.stat(found[0].source)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def _last_use(status: os.stat_result) -> int:
    """A load moves both atime and ctime. A backup moves only atime, and a chmod only ctime."""
    if sys.platform == "win32":  # Which has no change time.
        return status.st_atime_ns
    else:
        return min(status.st_atime_ns, status.st_ctime_ns)


def make_room(slot: Slot, keep: str, limit: int) -> None:
    """Remove the source's outdated entries, then others but `keep` until the folder fits.

    Those that cannot be served go first, then the least recently used.
    """
    own = source_key(slot.source)
    current = version_key(slot.source, slot.stamp)
    names = []
    for name in list_names(slot.folder):
        is_outdated = name.startswith(own) and not name.startswith(current)
        if is_outdated and re.fullmatch(_ENTRY, name):
            remove(os.path.join(slot.folder, name))
        elif name != os.path.basename(keep):
            names.append(name)
    if not names:
        return
    others = stat_entries(slot.folder, names)
    total = sum(status.st_size for status in others.values())
    with suppress(OSError):
        total += os.path.getsize(keep)
    if total <= limit:
        return

    def eviction_order(path: str) -> tuple[bool, int, int]:
        status = others[path]
        return _can_be_served(path, status.st_size), _last_use(status), status.st_atime_ns

    for path in sorted(others, key=eviction_order):
        if remove(path) or not os.path.lexists(path):  # Another build may make the same room.
            total -= others[path].st_size
        if total <= limit:
            break

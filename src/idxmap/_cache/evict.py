"""Keeps a cache folder within its size limit."""

import os

from idxmap._cache.entry import read_entry
from idxmap._cache.inventory import CROWDED
from idxmap._cache.last_use import last_use
from idxmap._cache.sweep import list_names, stat_entries
from idxmap._io.files import remove
from idxmap._io.size_setting import size_setting

_DEFAULT_MAX_BYTES = 20 << 30
_SPARE_SHARE = 20  # Choosing reads every entry, so a crowded folder frees room for many builds.


def max_bytes() -> int:
    return size_setting("IDXMAP_CACHE_MAX_BYTES", _DEFAULT_MAX_BYTES)


def _may_be_served(path: str) -> bool:
    """False for an orphan or a damaged entry. The source is not opened, which can be slow."""
    try:
        with open(path, "rb", buffering=0) as file:
            entry = read_entry(file.fileno())
        if entry is None:
            return False
        os.stat(entry.record.source)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def evict(folder: str, limit: int, keep: str, needed: int = 0) -> dict[str, int]:
    """Remove entries but the one named `keep` until they fit, and give the sizes of the rest.

    Orphans go first, then the least recently used. Nothing goes unless that frees `needed` bytes.
    """
    found = dict(stat_entries(folder, list_names(folder)))
    sizes = {name: status.st_size for name, status in found.items()}
    total = sum(sizes.values())
    if total <= limit or total - max(limit, 0) < needed:
        return sizes
    if len(sizes) >= CROWDED:
        limit -= limit // _SPARE_SHARE

    def worth(name: str) -> tuple[bool, tuple[int, int]]:
        path = os.path.join(folder, name)
        return _may_be_served(path), last_use(path, found[name])

    for name in sorted(sizes.keys() - {keep}, key=worth):
        if total <= limit:
            break
        path = os.path.join(folder, name)
        if remove(path) or not os.path.lexists(path):  # Another build may have made the same room.
            total -= sizes.pop(name)
    return sizes

"""Lists, verifies and removes cache entries.

Each function works on `folder`, by default the one that `load` uses, and deletes only files
that idxmap wrote there. An entry that cannot be removed gives an `IdxWarning`.

Examples:
    >>> idxmap.save("numbers.idx.gz", [3, 1, 4])
    >>> x = idxmap.load("numbers.idx.gz", cache="my-cache")
    >>> len(idxmap.cache.entries("my-cache"))
    1
"""

from idxmap._core.cache.upkeep import CacheEntry, clear, directory, entries, prune, verify

__all__ = ["CacheEntry", "clear", "directory", "entries", "prune", "verify"]

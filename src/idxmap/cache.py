"""Lists, verifies and removes cache entries.

Each function works on `folder`, by default the one that `load` uses, and deletes only files
that idxmap wrote there.
"""

from idxmap._cache.upkeep import CacheEntry, clear, directory, entries, prune, verify

__all__ = ["CacheEntry", "clear", "directory", "entries", "prune", "verify"]

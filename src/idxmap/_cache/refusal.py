"""Says why the cache cannot serve a load: an error, or a warning if memory will do instead."""

from idxmap._advice import caller, either, passing
from idxmap._cache.lookup import UnmappableError
from idxmap._errors import CacheError, printable, warn
from idxmap._io.reserve import NO_ROOM

_MAX_FALLBACK_BYTES = 1 << 30  # What is too large for the disk goes to memory only up to this.
_warned: set[tuple[str, str]] = set()


def report_refusal(name: str, folder: str, error: OSError, size: int, optional: bool) -> None:
    """Raise CacheError; or, if the cache is `optional`, warn once for each folder and cause."""
    full, unmappable = error.errno in NO_ROOM, isinstance(error, UnmappableError)
    verb = "map" if unmappable else "write"
    problem = f"cannot {verb} its cache entry in {printable(folder)} ({error.strerror})"
    make_room = "make room" if full else ""
    if not optional or (full and size > _MAX_FALLBACK_BYTES):
        elsewhere = passing(caller().cache_folder) or "set IDXMAP_CACHE_DIR"
        advice = either(make_room, f"{elsewhere} to use another folder", passing(caller().no_cache))
        raise CacheError._about(name, f"{problem}. {advice}") from error
    wanted = "on another file system" if full or unmappable else "that can be written"
    advice = either(make_room, f"set IDXMAP_CACHE_DIR to a folder {wanted}")
    if (folder, advice) not in _warned:
        _warned.add((folder, advice))
        warn(name, f"{problem}, so files are decoded into memory. {advice}")

"""Keeps a cache folder tidy and within its size limit. It touches only the cache's own files."""

import os
import sys
from contextlib import suppress

from idxmap._core.cache.entry import read_entry
from idxmap._core.cache.folder import list_names, names_unless_crowded, stat_entries
from idxmap._core.cache.names import (
    ENTRY_SUFFIXES,
    KEY_LENGTH,
    is_entry,
    is_pointer,
    lock_of_leftover,
    path_key,
    stamp_key,
    stem_of,
)
from idxmap._core.cache.pointers import Pointer, Pointers, read_pointer
from idxmap._core.cache.privacy import narrow
from idxmap._core.io.access import Readers
from idxmap._core.io.files import remove
from idxmap._core.io.lock import is_free
from idxmap._core.options import size_setting

_DEFAULT_LIMIT = 20 << 30


def size_limit() -> int:
    return size_setting("IDXMAP_CACHE_MAX_BYTES", _DEFAULT_LIMIT)


def is_due(folder: str, size: int, limit: int) -> bool:
    """Whether the build of an entry of this size should sweep the folder.

    A crowded folder is swept by chance, about once for each hundredth of the limit that is added.
    """
    chance = int.from_bytes(os.urandom(4)) / 2**32
    if 100 * (size + 4096) > chance * limit:  # A file takes at least a block.
        return True
    return names_unless_crowded(folder) is not None


def remove_leftovers(folder: str) -> None:
    """Remove the partial entries and the locks of builds that were killed."""
    for name in list_names(folder):
        lock = lock_of_leftover(name)
        if lock and is_free(os.path.join(folder, lock)):
            remove(os.path.join(folder, name))


def remove_idle_pointers(folder: str) -> None:
    """Remove the pointers whose entries are gone."""
    names = list_names(folder)
    in_use = {name[:KEY_LENGTH] for name in names if name.endswith(ENTRY_SUFFIXES)}
    for name in names:
        if name[:KEY_LENGTH] not in in_use and is_pointer(name):
            remove(os.path.join(folder, name))


def _is_gone(source: str) -> bool:
    try:
        os.stat(source)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _has_a_source(stem: str, pointers: Pointers) -> bool:
    """Whether a path that leads to these entries may still exist. No source is opened."""
    sources = (pointer.source for pointer in pointers.to(stem))
    return pointers.may_hide_more(stem) or not all(map(_is_gone, sources))


def retire_what_it_replaces(folder: str, new: Pointer, readers: Readers) -> None:
    """Tidy up after a path has got a new stamp, or content has got a new path.

    The path's earlier pointers go, with the entries that served it alone. So do the pointers of
    copies that are gone.
    """
    names = list_names(folder)
    own = path_key(new.source)
    current = stamp_key(new.source, new.stamp)
    earlier_stems = set()
    for name in [name for name in names if own in name and current not in name]:
        if is_pointer(name):
            with suppress(PermissionError):
                if earlier := read_pointer(folder, name):
                    earlier_stems.add(earlier.stem)
            remove(os.path.join(folder, name))
        elif is_entry(name):  # Of format 1.
            remove(os.path.join(folder, name))
    all_ends = (new.ends, *(stem[:KEY_LENGTH] for stem in earlier_stems))
    related = [name for name in names if name.startswith(all_ends)]
    pointers = Pointers(folder, related)
    for pointer in pointers.to(new.stem):
        if pointer != new and _is_gone(pointer.source):
            remove(os.path.join(folder, pointer.name))
    unused = {stem for stem in earlier_stems - {new.stem} if not _has_a_source(stem, pointers)}
    for name in related:
        if stem_of(name) in unused and is_entry(name):
            remove(os.path.join(folder, name))
    narrow(folder, related, new.stem, readers)


def _can_be_served(path: str, size: int, pointers: Pointers) -> bool:
    """False if the entry is damaged or all of its sources are gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            found = read_entry(file.fileno(), size)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    if found is None:
        return False
    source = found[0].origin.source
    if source:
        return not _is_gone(source)
    return _has_a_source(stem_of(os.path.basename(path)), pointers)


def _last_use(status: os.stat_result) -> int:
    """A load moves both atime and ctime. A backup moves only atime, and a chmod only ctime."""
    if sys.platform == "win32":  # Which has no change time.
        return status.st_atime_ns
    else:
        return min(status.st_atime_ns, status.st_ctime_ns)


def make_room(folder: str, keep: str, limit: int) -> None:
    """Remove entries other than `keep` until the folder fits.

    Those that cannot be served go first, then the least recently used.
    """
    names = list_names(folder)
    others = stat_entries(folder, [name for name in names if name != os.path.basename(keep)])
    total = sum(status.st_size for status in others.values())
    with suppress(OSError):
        total += os.path.getsize(keep)
    if total <= limit:
        return
    pointers = Pointers(folder, names)

    def eviction_order(path: str) -> tuple[bool, int, int]:
        status = others[path]
        return _can_be_served(path, status.st_size, pointers), _last_use(status), status.st_atime_ns

    for path in sorted(others, key=eviction_order):
        if remove(path) or not os.path.lexists(path):  # Another build may make the same room.
            total -= others[path].st_size
        if total <= limit:
            break
    remove_idle_pointers(folder)

"""Finds a source's entry, by its path and stamp or by its content, and maps it."""

import itertools
import os
import time
from contextlib import suppress
from typing import Any, NamedTuple

from idxmap._core.cache.digest import digest_of
from idxmap._core.cache.entry import Entry, Origin, read_entry
from idxmap._core.cache.folder import names_unless_crowded
from idxmap._core.cache.names import content_stem, ends_key, entry_name, pointer_name, stamp_key
from idxmap._core.cache.pointers import Pointer, read_pointer, write_pointer
from idxmap._core.cache.privacy import narrow_if_too_open, widen
from idxmap._core.cache.trust import is_trusted
from idxmap._core.cached_property import cached_property
from idxmap._core.format.target import Request, Target
from idxmap._core.io.access import Readers, sure_readers
from idxmap._core.io.files import EXHAUSTED, READ_ONLY
from idxmap._core.io.maps import map_array
from idxmap._core.io.source import Source
from idxmap._core.types import Array, MapMode

_RECORD_USE_EVERY_NS = 10**7  # So that a run of loads does not write each time.
_MAX_REMEMBERED = 4096


class Found(NamedTuple):
    array: Array
    entry: Entry
    path: str


class _Served(NamedTuple):
    """Where a request was last answered from. `pointer` is None if it has none."""

    path: str
    origin: Origin
    target: Target
    pointer: str | None


_served: dict[tuple[str, str, bytes, Request], _Served] = {}
_digests: dict[tuple[str, bytes], bytes] = {}  # By path and stamp.


def _remember(table: dict[Any, Any], key: object, value: object) -> None:
    if len(table) >= _MAX_REMEMBERED:
        table.clear()
    table[key] = value


def _record_use(fd: int, path: str, status: os.stat_result) -> None:
    """Set the access time by hand, which works under noatime too. Eviction goes by it."""
    now = time.time_ns()
    if abs(now - status.st_atime_ns) > _RECORD_USE_EVERY_NS:
        with suppress(OSError):
            os.utime(fd if os.utime in os.supports_fd else path, ns=(now, status.st_mtime_ns))


def _map_entry(path: str, origin: Origin, target: Target, mode: MapMode) -> Found | None:
    """None if it is missing or damaged, or is not what its name says."""
    try:
        fd = os.open(path, READ_ONLY)
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        return None
    try:
        status = os.fstat(fd)
        found = read_entry(fd, status.st_size)
        if found is None:
            return None
        entry, start = found
        if entry.origin != origin or entry.target != target:
            return None
        _record_use(fd, path, status)
        if not is_trusted(fd, path, status, entry):
            return None
        array = map_array(fd, path, target.dtype, entry.header.shape, start, mode)
        return Found(array, entry, path)
    finally:
        os.close(fd)


def _is_closed_to_this_user(path: str) -> bool:
    try:
        os.close(os.open(path, READ_ONLY))
    except OSError as error:
        return isinstance(error, PermissionError) and os.path.isfile(path)
    return False


class Slot:
    """The place in a cache folder for the entries of one source, as that is now.

    Attributes:
        pointer: The source's pointer, once it has been read or written.
    """

    pointer: Pointer | None = None

    def __init__(self, folder: str, source: Source) -> None:
        self.folder = folder
        self.source = source
        self.path = source.real_path()
        self.stamp = source.stamp()

    @cached_property
    def ends(self) -> str:
        return ends_key(self.source)

    @cached_property
    def readers(self) -> Readers:
        return sure_readers(self.path, self.source.status, self.folder)

    def noted_digest(self) -> bytes | None:
        """The digest, if a pointer gives it."""
        with suppress(PermissionError):
            self.pointer = read_pointer(self.folder, pointer_name(self.ends, self.path, self.stamp))
        return self.pointer.digest if self.pointer else None

    def digest(self) -> bytes:
        """Read all of the source, unless its digest is known for this stamp."""
        digest = self.noted_digest() or _digests.get((self.path, self.stamp))
        if digest is None:
            self.source.settle()
            with self.source.raising_if_changed(self.stamp):
                digest = digest_of(self.source)
            _remember(_digests, (self.path, self.stamp), digest)
        return digest

    def path_for(self, digest: bytes, target: Target) -> str:
        """Where the entry is or is to go: under the first name that no other user has closed."""
        stem = content_stem(self.ends, digest)
        names = (entry_name(stem, target, number) for number in itertools.count())
        paths = (os.path.join(self.folder, name) for name in names)
        return next(itertools.filterfalse(_is_closed_to_this_user, paths))

    def find_by_stamp(self, request: Request, target: Target | None, mode: MapMode) -> Found | None:
        """Map the entry without reading the source.

        A compressed source has no `target` yet, since that depends on the stored type. So this
        tries what each type would call for, uint8 first.
        """
        served = _served.get((self.folder, self.path, self.stamp, request))
        if served:
            path, origin, wanted, pointer = served
            has_lost_pointer = pointer and not os.access(pointer, os.F_OK)
            if not has_lost_pointer and (found := _map_entry(path, origin, wanted, mode)):
                return found
        digest = self.noted_digest()
        for wanted in [target] if target else request.entry_targets:
            found = self.map_by_digest(digest, wanted, mode) if digest else None
            found = found or self._map_format_1(wanted, mode)
            if found and (target or request.if_compressed[found.entry.header.dtype] == wanted):
                self.note_served(request, found)
                return found
        return None

    def find_by_content(self, target: Target, mode: MapMode) -> Found | None:
        """Map the entry of any file that had the same bytes. It needs no folder to write to."""
        names = names_unless_crowded(self.folder)
        if names is not None and not any(name.startswith(self.ends) for name in names):
            return None
        return self.map_by_digest(self.digest(), target, mode)

    def map_by_digest(self, digest: bytes, target: Target, mode: MapMode) -> Found | None:
        return _map_entry(self.path_for(digest, target), Origin(digest), target, mode)

    def _map_format_1(self, target: Target, mode: MapMode) -> Found | None:
        path = os.path.join(self.folder, entry_name(stamp_key(self.path, self.stamp), target))
        return _map_entry(path, Origin(self.stamp, self.path), target, mode)

    def point_to(self, found: Found) -> None:
        """Record that the entry serves this source too, if the folder can be written."""
        pointer = Pointer(self.ends, self.path, self.stamp, found.entry.origin.key)
        if pointer != self.pointer:
            self.pointer = pointer if write_pointer(self.folder, pointer, self.readers) else None
        if self.pointer:
            widen(found.path, os.path.join(self.folder, pointer.name), self.readers)

    def note_served(self, request: Request, found: Found) -> None:
        """What a process does only the first time that it answers a request from an entry."""
        narrow_if_too_open(found.path, self.readers)
        pointer = os.path.join(self.folder, self.pointer.name) if self.pointer else None
        served = _Served(found.path, found.entry.origin, found.entry.target, pointer)
        _remember(_served, (self.folder, self.path, self.stamp, request), served)

"""Finds a source's entry, or builds it atomically, under a lock so that it is built once."""

import errno
import os
import sys
from functools import partial
from typing import BinaryIO

from idxmap._core.advice import caller, either, passing
from idxmap._core.cache import sweep
from idxmap._core.cache.digest import DigestingFile
from idxmap._core.cache.entry import SYNCED, Entry, Origin, encode_trailer
from idxmap._core.cache.folder import cache_folder, names_unless_crowded
from idxmap._core.cache.lookup import Found, Slot
from idxmap._core.cache.names import build_name, lock_name
from idxmap._core.cache.trust import boot_identity, seal
from idxmap._core.errors import CacheError, printable, warn
from idxmap._core.format.decode import decode_to_sink
from idxmap._core.format.npy import npy_header
from idxmap._core.format.read import IdxReader, open_idx
from idxmap._core.format.target import Request, Target
from idxmap._core.io.access import create_for
from idxmap._core.io.atomic import partial_file, rename
from idxmap._core.io.files import EXHAUSTED, NO_ROOM, fast_zlib, free_bytes, sync
from idxmap._core.io.lock import run_locked
from idxmap._core.io.source import Source
from idxmap._core.options import ReadOptions
from idxmap._core.types import MapMode

_MAX_FALLBACK_BYTES = 1 << 30  # What is too large for the disk goes to memory only up to this.
_warned_folders: set[str] = set()


def find_or_build(
    source: Source, request: Request, target: Target | None, options: ReadOptions
) -> Found | None:
    """Map the source's entry; or give None, and the caller decodes into memory.

    `target` is None for a compressed source, whose stored type is not known yet.
    """
    mmap, cache, _, _ = options
    slot = Slot(cache_folder(None if isinstance(cache, bool) else cache), source)
    size = 0
    try:
        found = slot.find_by_stamp(request, target, mmap)
        if found:
            return found
        source.settle()
        file = DigestingFile(source)
        with open_idx(file, options) as reader:
            target = request.resolve(source.name, reader.header)
            size = reader.check_size(target.dtype.itemsize)
            found = _adopt(slot, target, mmap) or _build(slot, file, reader, target, size)
        if found:
            slot.note_served(request, found)
        return found
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        too_large = error.errno in NO_ROOM and size > _MAX_FALLBACK_BYTES
        _report_cache_failure(source.name, slot.folder, error, fatal=cache is not True or too_large)
        return None


def _adopt(slot: Slot, target: Target, mode: MapMode) -> Found | None:
    """Serve the entry of another file, or of an earlier stamp, that had the same content."""
    found = slot.find_by_content(target, mode)
    if found:
        slot.point_to(found)
        if slot.pointer and names_unless_crowded(slot.folder) is not None:
            sweep.retire_what_it_replaces(slot.folder, slot.pointer, slot.readers)
    return found


def _build(
    slot: Slot, source_file: DigestingFile, reader: IdxReader, target: Target, size: int
) -> Found | None:
    mode = reader.options.mmap

    def build() -> Found | None:
        name = os.path.join(slot.folder, build_name(slot.ends))
        with partial_file(name, partial(create_for, slot.readers)) as file:
            _reserve(file, slot.folder, size)
            with slot.source.raising_if_changed(slot.stamp):
                digest = _write_entry(file, source_file, reader, target)
            file.close()
            # Users share no lock, so another may have been quicker.
            if found := slot.map_by_digest(digest, target, mode):
                return found
            path = slot.path_for(digest, target)
            rename(file.name, path, path)
        seal(path)
        return slot.map_by_digest(digest, target, mode)

    def build_if_missing() -> Found | None:
        # Another may have built it while this one waited.
        found = slot.find_by_content(target, mode) or build()
        if found:
            slot.point_to(found)
        return found

    os.makedirs(slot.folder, exist_ok=True)
    limit = sweep.size_limit()
    sweeping = sweep.is_due(slot.folder, size, limit)
    if sweeping:
        sweep.remove_leftovers(slot.folder)
    found = run_locked(os.path.join(slot.folder, lock_name(slot.ends)), build_if_missing)
    if sweeping and found:  # Only now, so that a failed build evicts nothing.
        if slot.pointer:
            sweep.retire_what_it_replaces(slot.folder, slot.pointer, slot.readers)
        sweep.make_room(slot.folder, found.path, limit)
    return found


def _reserve(file: BinaryIO, folder: str, size: int) -> None:
    """Claim the space first: a full disk then fails at once, and writing is a third faster."""
    free = free_bytes(folder)
    if size > free:
        reason = f"too large for the free disk space: {size:,} bytes, {free:,} free"
        raise OSError(errno.ENOSPC, reason)
    if sys.platform == "linux":
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise


def _write_entry(
    file: BinaryIO, source_file: DigestingFile, reader: IdxReader, target: Target
) -> bytes:
    """Return the source's digest."""
    checksum = 0

    def append(data: memoryview) -> None:
        nonlocal checksum
        checksum = fast_zlib.crc32(data, checksum)
        file.write(data)
        source_file.catch_up()

    file.write(npy_header(target.dtype, reader.header.shape))
    decode_to_sink(reader, target, append)
    digest = source_file.digest()
    boot = boot_identity() or SYNCED
    entry = Entry(Origin(digest), reader.header, target, checksum, reader.surplus, boot)
    file.write(encode_trailer(entry))
    file.flush()
    if boot == SYNCED:
        sync(file.fileno())
    return digest


def _report_cache_failure(name: str, folder: str, error: OSError, fatal: bool) -> None:
    """Raise CacheError, or warn once for each folder."""
    problem = f"cannot write or map its cache entry in {printable(folder)} ({error.strerror})"
    make_room = "make room" if error.errno in NO_ROOM else ""
    if fatal:
        elsewhere = passing(caller().cache_folder) or "set IDXMAP_CACHE_DIR"
        advice = either(make_room, f"{elsewhere} to use another folder", passing(caller().no_cache))
        raise CacheError._about(name, f"{problem}. {advice}") from error
    if folder not in _warned_folders:
        _warned_folders.add(folder)
        advice = either(make_room, "set IDXMAP_CACHE_DIR to another folder")
        warn(name, f"{problem}, so files are decoded into memory. {advice}")

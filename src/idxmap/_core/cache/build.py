"""Finds a source's entry, or builds it atomically, under a lock so that it is built once."""

import errno
import os
import sys
from typing import BinaryIO

from idxmap._core.advice import caller, either, passing
from idxmap._core.cache import sweep
from idxmap._core.cache.entry import SYNCED, Entry, encode_trailer, lock_name, source_key
from idxmap._core.cache.lookup import Found, Slot, cache_folder
from idxmap._core.cache.trust import boot_identity, seal
from idxmap._core.errors import CacheError, printable, warn
from idxmap._core.format.decode import decode_to_sink
from idxmap._core.format.npy import npy_header
from idxmap._core.format.read import IdxReader, open_idx
from idxmap._core.format.target import Request, Target
from idxmap._core.io.atomic import atomic_write
from idxmap._core.io.files import EXHAUSTED, NO_ROOM, fast_zlib, free_bytes
from idxmap._core.io.lock import run_locked
from idxmap._core.io.source import Source
from idxmap._core.options import ReadOptions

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
        found = slot.open(target, mmap) if target else slot.find(request, mmap)
        if found:
            return found
        source.settle()
        with open_idx(source, options) as reader:
            target = request.resolve(source.name, reader.header)
            size = reader.check_size(target.dtype.itemsize)
            return _build(slot, source, reader, target, size)
    except OSError as error:
        if error.errno in EXHAUSTED:
            raise
        too_large = error.errno in NO_ROOM and size > _MAX_FALLBACK_BYTES
        _report_cache_failure(source.name, slot.folder, error, fatal=cache is not True or too_large)
        return None


def _build(
    slot: Slot, source: Source, reader: IdxReader, target: Target, size: int
) -> Found | None:
    path = slot.path_for(target)
    mode = reader.options.mmap

    def build_if_missing() -> Found | None:
        found = slot.open(target, mode)  # Another may have built it while this one waited.
        if found:
            return found
        durable = boot_identity() is None
        with atomic_write(path, durable=durable) as file, source.raising_if_changed():
            _reserve(file, slot.folder, size)
            _write_entry(file, slot, reader, target)
        seal(path)
        return slot.open(target, mode)

    os.makedirs(slot.folder, exist_ok=True)
    limit = sweep.size_limit()
    sweeping = sweep.is_due(slot.folder, size, limit)
    if sweeping:
        sweep.remove_leftovers(slot.folder)
    lock = os.path.join(slot.folder, lock_name(source_key(slot.source)))
    found = run_locked(lock, build_if_missing)
    if sweeping:  # Only now, so that a failed build evicts nothing.
        sweep.make_room(slot, path, limit)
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


def _write_entry(file: BinaryIO, slot: Slot, reader: IdxReader, target: Target) -> None:
    checksum = 0

    def append(data: memoryview) -> None:
        nonlocal checksum
        checksum = fast_zlib.crc32(data, checksum)
        file.write(data)

    file.write(npy_header(target.dtype, reader.header.shape))
    decode_to_sink(reader, target, append)
    boot = boot_identity() or SYNCED
    entry = Entry(slot.source, slot.stamp, reader.header, target, checksum, reader.surplus, boot)
    file.write(encode_trailer(entry))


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

"""Builds a cache entry: once among all who want it, and whole or not at all."""

import errno
import os
from typing import BinaryIO

from idxmap._advice import caller, either, passing
from idxmap._cache.entry import SYNCED, Record, encode_trailer, lock_name, source_key, version_key
from idxmap._cache.lookup import Found, Slot
from idxmap._cache.power_cut import boot_identity
from idxmap._cache.sweep import remove_leftovers, remove_superseded
from idxmap._errors import CacheError, printable, warn
from idxmap._format.containers import fast_zlib
from idxmap._format.decode import checked_size, decode_to_sink
from idxmap._format.npy import npy_header
from idxmap._format.stream import Stream, open_stream
from idxmap._format.target import Request, Target
from idxmap._io.atomic import atomic_write
from idxmap._io.files import free_bytes
from idxmap._io.lock import locked
from idxmap._io.source import Source
from idxmap._options import ReadOptions

_MAX_FALLBACK_BYTES = 1 << 30  # What is too large for the disk goes to memory only up to this.
_warned_folders: set[str] = set()


def build(slot: Slot, source: Source, request: Request, options: ReadOptions) -> Found | None:
    """Build and map an entry. If the default folder fails, warn once and give None."""
    private, optional = options.mmap == "c", options.cache is True
    source.settle()
    with open_stream(source, options) as stream:
        target = request.resolve(source.name, stream.header)
        size = checked_size(stream, target)
        key = source_key(slot.path)
        try:
            os.makedirs(slot.folder, exist_ok=True)
            with locked(os.path.join(slot.folder, lock_name(key))) as held:
                if found := slot.open(target, private):
                    return found
                source.check(slot.stamp)
                if held:
                    remove_leftovers(slot.folder, held=key)
                remove_superseded(slot.folder, key, version_key(slot.path, slot.stamp))
                if size > (free := free_bytes(slot.folder)):
                    reason = f"too large for the free disk space: {size:,} bytes, {free:,} free"
                    raise OSError(errno.ENOSPC, reason)
                durable = boot_identity() is None
                with (
                    atomic_write(slot.entry_path(target), durable=durable) as file,
                    source.unchanged(slot.stamp),
                ):
                    _write_entry(file, slot, stream, target, size)
                if found := slot.open(target, private):
                    return found
                raise OSError(errno.EIO, "the new entry cannot be opened or mapped")
        except OSError as error:
            problem = f"cannot write its cache entry in {printable(slot.folder)} ({error.strerror})"
            if not optional or (error.errno == errno.ENOSPC and size > _MAX_FALLBACK_BYTES):
                elsewhere = passing(caller().cache_folder) or "set IDXMAP_CACHE_DIR"
                advice = either(
                    "make room" if error.errno == errno.ENOSPC else "",
                    f"{elsewhere} to use another folder",
                    passing(caller().no_cache),
                )
                raise CacheError._about(source.name, f"{problem}. {advice}") from error
    if slot.folder not in _warned_folders:
        _warned_folders.add(slot.folder)
        advice = "Set IDXMAP_CACHE_DIR to a folder that can be written."
        warn(source.name, f"{problem}, so files are decoded into memory. {advice}")
    return None


def _reserve(file: BinaryIO, size: int) -> None:
    """Claim the space first: a full disk then fails at once, and writing is a third faster."""
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise


def _write_entry(file: BinaryIO, slot: Slot, stream: Stream, target: Target, size: int) -> None:
    prefix = npy_header(target.dtype, stream.header.shape)
    _reserve(file, len(prefix) + size)
    file.write(prefix)
    checksum, crc32 = 0, fast_zlib().crc32

    def append(data: memoryview) -> None:
        nonlocal checksum
        checksum = crc32(data, checksum)
        file.write(data)

    decode_to_sink(stream, target, append)
    record = Record(slot.path, slot.stamp, stream.header, target, checksum, stream.surplus)
    file.write(encode_trailer(record, boot_identity() or SYNCED))

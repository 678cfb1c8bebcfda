"""Builds a cache entry: once among all who want it, and whole or not at all."""

import errno
import os
import sys
from contextlib import ExitStack, suppress
from typing import BinaryIO

from idxmap._cache.entry import SYNCED, Record, encode_trailer, lock_name, source_key, version_keys
from idxmap._cache.evict import evict, max_bytes
from idxmap._cache.inventory import Inventory
from idxmap._cache.last_use import mark_used
from idxmap._cache.lookup import Found, Slot
from idxmap._cache.power_cut import boot_identity
from idxmap._cache.refusal import report_refusal
from idxmap._cache.sweep import remove_leftovers, remove_superseded
from idxmap._format.decode import checked_size, decode_to_sink
from idxmap._format.npy import npy_header
from idxmap._format.stream import Stream, open_stream
from idxmap._format.target import Request, Target
from idxmap._io.atomic import atomic_write
from idxmap._io.checksum import fast_zlib
from idxmap._io.files import EXHAUSTED
from idxmap._io.lock import locked
from idxmap._io.reserve import free_bytes, reserve
from idxmap._io.source import Source
from idxmap._options import ReadOptions

_ATTEMPTS = 3


def build(slot: Slot, source: Source, request: Request, options: ReadOptions) -> Found | None:
    """Build and map an entry. If the default folder fails, warn once and give None."""
    source.settle()
    attempts = _ATTEMPTS
    while True:
        with open_stream(source, options) as stream:
            target = request.resolve(source.name, stream.header)
            size = checked_size(stream, target)
            try:
                return _build_in_turn(slot, source, stream, target, size)
            except OSError as error:
                if error.errno in EXHAUSTED:
                    raise
                # Someone has deleted the folder, or the file that was being written.
                if error.errno in (errno.ENOENT, errno.ESTALE) and (attempts := attempts - 1):
                    continue
                report_refusal(source.name, slot.folder, error, size, options.cache is True)
                return None


def _build_in_turn(slot: Slot, source: Source, stream: Stream, target: Target, size: int) -> Found:
    folder, key, limit = slot.folder, source_key(slot.path), max_bytes()
    os.makedirs(folder, exist_ok=True)
    inventory, name, building = Inventory(folder), "", False
    try:
        with locked(os.path.join(folder, lock_name(key))) as held:
            if found := slot.open(target, stream.options.mmap == "c"):
                return found
            source.check(slot.stamp)
            names, versions = inventory.names(key), version_keys(slot.path, slot.stamp)
            name = os.path.basename(path := slot.free_path(target))
            if held:
                remove_leftovers(folder, names, held=key)
            inventory.note_removed(remove_superseded(folder, names, key, versions))
            if size > (free := free_bytes(folder)):
                inventory.replace(evict(folder, limit - size, name, needed=size - free))
                if size > (free := free_bytes(folder)):
                    reason = f"too large for the free disk space: {size:,} bytes, {free:,} free"
                    raise OSError(errno.ENOSPC, reason)
            building = True
            return _write_and_map(path, slot, source, stream, target, size)
    finally:
        # Only once the entry exists, so that a broken file costs no other its entry.
        with suppress(OSError):
            if building and inventory.total_with(name) > limit:
                inventory.replace(evict(folder, limit, name))


def _write_and_map(
    path: str, slot: Slot, source: Source, stream: Stream, target: Target, size: int
) -> Found:
    early = None
    with ExitStack() as cleanup:
        with (
            atomic_write(path, durable=boot_identity() is None) as file,
            source.unchanged(slot.stamp),
        ):
            _write_entry(file, slot, stream, target, size)
            # Once it has its name, anyone may remove it. Windows cannot rename an open file.
            if sys.platform != "win32":
                with suppress(OSError):
                    early = cleanup.enter_context(open(file.name, "rb", buffering=0))
        try:  # By name where possible: some mounts cannot read what was opened during a write.
            fd = cleanup.enter_context(open(path, "rb", buffering=0)).fileno()
        except OSError:
            if early is None:
                raise
            fd = early.fileno()
        if not (found := slot.map(fd, path, target, stream.options.mmap == "c")):
            raise OSError(errno.EIO, "the new entry does not read back as it was written")
        mark_used(fd, path)
        return found


def _write_entry(file: BinaryIO, slot: Slot, stream: Stream, target: Target, size: int) -> None:
    prefix = npy_header(target.dtype, stream.header.shape)
    reserve(file.fileno(), len(prefix) + size)
    file.write(prefix)
    checksum, crc32 = 0, fast_zlib().crc32

    def append(data: memoryview) -> None:
        nonlocal checksum
        checksum = crc32(data, checksum)
        file.write(data)

    decode_to_sink(stream, target, append)
    record = Record(slot.path, slot.stamp, stream.header, target, checksum, stream.surplus)
    file.write(encode_trailer(record, boot_identity() or SYNCED))

"""The cache entry format, version 1, which docs/architecture.md specifies.

An entry is a .npy file followed by a record of its origin, which np.load ignores.
"""

import math
import os
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from idxmap._core.format.header import Header, encode_header, parse_header
from idxmap._core.format.npy import npy_header
from idxmap._core.format.target import Target
from idxmap._core.io.files import read_at
from idxmap._core.io.source import STAMP
from idxmap._native.header import HeaderFault, fingerprint

TAG = "idxmap1"
SYNCED = b"synced".ljust(36)
"""Stands in place of a boot identity once the data is known to be on the disk."""

_MAGIC = b"IDXMAP\0\1"
_FIXED = struct.Struct(f"<{STAMP.size}sI?4s")  # Stamp, CRC-32 of the data, scaled, dtype.
_FOOTER = struct.Struct("<IQ36s8s")  # Length and hash of the record, boot identity, magic.
BOOT_FROM_END = len(SYNCED) + len(_MAGIC)
_USUAL_TRAILER_BYTES = 512
_MAX_TRAILER_BYTES = 1 << 17


class Entry(NamedTuple):
    """What an entry says of itself: where it came from, and in which boot it was written."""

    source: str
    stamp: bytes
    header: Header
    target: Target
    checksum: int
    surplus: str
    boot: bytes

    def npy_header(self) -> bytes:
        return npy_header(self.target.dtype, self.header.shape)

    def data_bytes(self) -> int:
        return math.prod(self.header.shape) * self.target.dtype.itemsize


def source_key(source: str) -> str:
    """How the names of all files for one source begin."""
    return f"{fingerprint(os.fsencode(source)):016x}"


def version_key(source: str, stamp: bytes) -> str:
    """How the names of entries for one state of one source begin."""
    return f"{source_key(source)}-{fingerprint(stamp):016x}"


def entry_name(version: str, target: Target) -> str:
    kind = target.dtype.str[1:]
    if target.dtype.str[0] == ">":
        kind += "b"
    if target.scaled:
        kind += "n"
    return f"{version}-{kind}.{TAG}.npy"


def lock_name(key: str) -> str:
    return f".{key}.{TAG}.lock"


def encode_trailer(entry: Entry) -> bytes:
    """The bytes that follow the data."""
    dtype, scaled = entry.target
    fields = (
        os.fsencode(entry.source),
        (entry.header.compression or "").encode(),
        entry.surplus.encode(),
        encode_header(entry.header.dtype, entry.header.shape),
    )
    record = _FIXED.pack(entry.stamp, entry.checksum, scaled, dtype.str.encode())
    record += b"\0".join(fields)
    return record + _FOOTER.pack(len(record), fingerprint(record), entry.boot, _MAGIC)


@lru_cache(maxsize=64)
def _decode_trailer(tail: bytes, size: int) -> tuple[Entry, bytes] | None:
    """The entry and its .npy header, if `tail` ends in a sound trailer for a file of this size."""
    if len(tail) < _FOOTER.size or not tail.endswith(_MAGIC):
        return None
    length, digest, boot, _ = _FOOTER.unpack(tail[-_FOOTER.size :])
    record = tail[-_FOOTER.size - length : -_FOOTER.size]
    if fingerprint(record) != digest:
        return None
    stamp, checksum, scaled, code = _FIXED.unpack_from(record)
    source, compression, surplus, head = record[_FIXED.size :].split(b"\0", 3)
    try:
        header = parse_header(head, compression.decode() or None)
    except HeaderFault:  # Written under a NumPy that allows more dimensions.
        return None
    target = Target(np.dtype(code.rstrip(b"\0").decode()), scaled)
    entry = Entry(os.fsdecode(source), stamp, header, target, checksum, surplus.decode(), boot)
    prefix = entry.npy_header()
    if len(prefix) + entry.data_bytes() + length + _FOOTER.size != size:
        return None
    return entry, prefix


def read_entry(fd: int, size: int) -> tuple[Entry, int] | None:
    """Read the two ends of an entry. Give it and where its data starts, or None if damaged."""
    for length in _USUAL_TRAILER_BYTES, _MAX_TRAILER_BYTES:
        decoded = _decode_trailer(read_at(fd, length, max(size - length, 0)), size)
        if decoded:
            entry, prefix = decoded
            return (entry, len(prefix)) if read_at(fd, len(prefix), 0) == prefix else None
    return None

"""The cache entry format, versions 1 and 2, which docs/architecture.md specifies.

An entry is a .npy file followed by a record of its origin, which np.load ignores.
"""

import math
import os
import re
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from idxmap._core.cache.digest import DIGEST_BYTES
from idxmap._core.format.header import Header, encode_header, parse_header
from idxmap._core.format.npy import npy_header
from idxmap._core.format.surplus import Surplus
from idxmap._core.format.target import Target
from idxmap._core.io.files import read_at
from idxmap._core.io.source import STAMP
from idxmap._native.header import HeaderFault, fingerprint

SYNCED = b"synced".ljust(36)
"""Stands in place of a boot identity once the data is known to be on the disk."""

_MAGIC = b"IDXMAP\0\2"
_FIXED = struct.Struct(f"<{DIGEST_BYTES}sI?4sQ")  # Digest, CRC-32, scaled, dtype, extra bytes.
_FOOTER = struct.Struct("<IQ36s8s")  # Length and hash of the record, boot identity, magic.
BOOT_FROM_END = len(SYNCED) + len(_MAGIC)
_USUAL_TRAILER_BYTES = 512
_MAX_TRAILER_BYTES = 1 << 17

_MAGIC_1 = b"IDXMAP\0\1"
_FIXED_1 = struct.Struct(f"<{STAMP.size}sI?4s")  # Stamp, CRC-32, scaled, dtype.
_AFTER_THE_STREAM_1 = rb"after the (\w+) data.*The compressed stream before them is whole\.$"
_EXTRA_BYTES_1 = rb"found ([\d,]+)\. The header may be wrong, or bytes may have been put in"


class Origin(NamedTuple):
    """What an entry was made of: a digest; or in version 1, a stamp and a path."""

    key: bytes
    source: str | None = None


class Entry(NamedTuple):
    """What an entry says of itself: where it came from, and in which boot it was written."""

    origin: Origin
    header: Header
    target: Target
    checksum: int
    surplus: Surplus | None
    boot: bytes

    def npy_header(self) -> bytes:
        return npy_header(self.target.dtype, self.header.shape)

    def data_bytes(self) -> int:
        return math.prod(self.header.shape) * self.target.dtype.itemsize


def encode_trailer(entry: Entry) -> bytes:
    """The bytes that follow the data, in version 2."""
    dtype, scaled = entry.target
    extra_bytes, after = entry.surplus or Surplus()
    fields = (
        (entry.header.compression or "").encode(),
        after.encode(),
        encode_header(entry.header.dtype, entry.header.shape),
    )
    record = _FIXED.pack(entry.origin.key, entry.checksum, scaled, dtype.str.encode(), extra_bytes)
    record += b"\0".join(fields)
    return record + _FOOTER.pack(len(record), fingerprint(record), entry.boot, _MAGIC)


def _target(code: bytes, scaled: bool) -> Target:
    return Target(np.dtype(code.rstrip(b"\0").decode()), scaled)


def _decode_record(record: bytes, boot: bytes) -> Entry:
    digest, checksum, scaled, code, extra_bytes = _FIXED.unpack_from(record)
    compression, after, head = record[_FIXED.size :].split(b"\0", 2)
    header = parse_header(head, compression.decode() or None)
    surplus = Surplus(extra_bytes, after.decode()) if extra_bytes or after else None
    return Entry(Origin(digest), header, _target(code, scaled), checksum, surplus, boot)


def _decode_record_1(record: bytes, boot: bytes) -> Entry | None:
    stamp, checksum, scaled, code = _FIXED_1.unpack_from(record)
    source, compression, sentence, head = record[_FIXED_1.size :].split(b"\0", 3)
    header = parse_header(head, compression.decode() or None)
    surplus = None
    if match := re.search(_AFTER_THE_STREAM_1, sentence):
        surplus = Surplus(after=match[1].decode())
    elif match := re.search(_EXTRA_BYTES_1, sentence):
        surplus = Surplus(int(match[1].replace(b",", b"")) - header.nbytes)
    elif sentence:  # Laxer checks let these bytes pass.
        return None
    origin = Origin(stamp, os.fsdecode(source))
    return Entry(origin, header, _target(code, scaled), checksum, surplus, boot)


@lru_cache(maxsize=64)
def _decode_trailer(tail: bytes, size: int) -> tuple[Entry, bytes] | None:
    """The entry and its .npy header, if `tail` ends in a sound trailer for a file of this size."""
    if len(tail) < _FOOTER.size or not tail.endswith((_MAGIC, _MAGIC_1)):
        return None
    length, record_hash, boot, magic = _FOOTER.unpack(tail[-_FOOTER.size :])
    record = tail[-_FOOTER.size - length : -_FOOTER.size]
    if fingerprint(record) != record_hash:
        return None
    try:
        entry = _decode_record(record, boot) if magic == _MAGIC else _decode_record_1(record, boot)
    except (HeaderFault, struct.error, TypeError, ValueError):  # Such as too many dimensions.
        return None
    if entry is None:
        return None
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

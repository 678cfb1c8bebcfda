"""The cache entry format, version 1, which docs/architecture.md specifies.

An entry is a .npy file followed by a record of its origin, which np.load ignores.
"""

import math
import os
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from idxmap._format.header import Header, encode_header, parse_header
from idxmap._format.npy import npy_header
from idxmap._format.target import Target
from idxmap._io.files import read_at, sync
from idxmap._io.source import STAMP
from idxmap._native.header import HeaderFault, fingerprint

TAG = "idxmap1"
NAMES = 4  # That one entry can have.
SYNCED = b"synced".ljust(36)
"""Stands in place of a boot identity once the data is known to be on the disk."""

_MAGIC = b"IDXMAP\0\1"
_FIXED = struct.Struct(f"<{STAMP.size}sI?4s")  # Stamp, CRC-32 of the data, scaled, dtype.
_FOOTER = struct.Struct("<IQ36s8s")  # Length and hash of the record, boot identity, magic.
BOOT_FROM_END = len(SYNCED) + len(_MAGIC)
_USUAL_BYTES = 512
_MAX_RECORD_BYTES = 1 << 17


class Record(NamedTuple):
    """Where an entry came from."""

    source: str
    stamp: bytes
    header: Header
    target: Target
    checksum: int
    surplus: str


class Entry(NamedTuple):
    """An entry whose structure is sound. Its data has not been checked."""

    record: Record
    start: int
    end: int
    boot: bytes


def source_key(source: str) -> str:
    """How the names of all files for one source begin."""
    return f"{fingerprint(os.fsencode(source)):016x}"


def version_key(source: str, stamp: bytes, spare: int = 0) -> str:
    """How the names of entries for one state of one source begin."""
    return f"{source_key(source)}-{fingerprint(stamp + bytes(spare)):016x}"


def version_keys(source: str, stamp: bytes) -> tuple[str, ...]:
    """With those for an entry whose name is taken by a damaged one that cannot be removed."""
    return tuple(version_key(source, stamp, spare) for spare in range(NAMES))


def entry_name(version: str, target: Target) -> str:
    code = target.dtype.str
    return f"{version}-{code[1:]}{'b' * (code[0] == '>')}{'n' * target.scaled}.{TAG}.npy"


def possible_names(version: str) -> set[str]:
    """Every name that an entry for one state of one source can have."""
    codes = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
    dtypes = [np.dtype(code) for code in codes]
    dtypes += [dtype.newbyteorder() for dtype in dtypes]
    return {entry_name(version, Target(t, scaled)) for t in dtypes for scaled in (False, True)}


def lock_name(key: str) -> str:
    return f".{key}.{TAG}.lock"


def encode_trailer(record: Record, boot: bytes) -> bytes:
    """The bytes that follow the data."""
    header, (dtype, scaled) = record.header, record.target
    fields = (
        os.fsencode(record.source),
        (header.compression or "").encode(),
        record.surplus.encode(),
        encode_header(header.dtype, header.shape),
    )
    body = _FIXED.pack(record.stamp, record.checksum, scaled, dtype.str.encode())
    body += b"\0".join(fields)
    return body + _FOOTER.pack(len(body), fingerprint(body), boot, _MAGIC)


def _decode_record(body: bytes, digest: int) -> tuple[Record, bytes, int] | None:
    """The record, with the .npy header and the data size that it implies."""
    if fingerprint(body) != digest:
        return None
    stamp, checksum, scaled, code = _FIXED.unpack_from(body)
    source, compression, surplus, head = body[_FIXED.size :].split(b"\0", 3)
    try:
        header = parse_header(head, compression.decode() or None)
    except HeaderFault:  # Written under a NumPy that allows more dimensions.
        return None
    dtype = np.dtype(code.rstrip(b"\0").decode())
    target = Target(dtype, scaled)
    record = Record(os.fsdecode(source), stamp, header, target, checksum, surplus.decode())
    return record, npy_header(dtype, header.shape), math.prod(header.shape) * dtype.itemsize


@lru_cache(maxsize=64)
def _decode_end(tail: bytes, size: int) -> tuple[Entry, bytes] | int | None:
    """The entry, and the .npy header that it must start with; or how long `tail` has to be."""
    if len(tail) < _FOOTER.size:
        return None
    length, digest, boot, magic = _FOOTER.unpack(tail[-_FOOTER.size :])
    end = size - _FOOTER.size - length
    if magic != _MAGIC or end < 0 or length > _MAX_RECORD_BYTES:
        return None
    if size - end > len(tail):
        return int(size - end)
    if not (decoded := _decode_record(tail[end - size : -_FOOTER.size], digest)):
        return None
    record, prefix, data_bytes = decoded
    return (
        (Entry(record, len(prefix), end, boot), prefix) if len(prefix) + data_bytes == end else None
    )


def spoil(path: str) -> None:
    """Keep an entry from being served, by any release. Windows allows this while it is mapped."""
    with open(path, "r+b", buffering=0) as file:
        if read_entry(file.fileno()):
            file.seek(-len(_MAGIC), os.SEEK_END)
            file.write(bytes(len(_MAGIC)))
            sync(file.fileno())


def read_entry(fd: int) -> Entry | None:
    """Read an entry's two ends; None if either is cut or damaged."""
    size = os.lseek(fd, 0, os.SEEK_END)
    found = _decode_end(read_at(fd, _USUAL_BYTES, max(size - _USUAL_BYTES, 0)), size)
    if isinstance(found, int):
        found = _decode_end(read_at(fd, found, size - found), size)
    if not isinstance(found, tuple):
        return None
    entry, prefix = found
    return entry if read_at(fd, entry.start, 0) == prefix else None

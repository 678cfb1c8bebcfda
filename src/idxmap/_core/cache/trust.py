"""Decides whether an entry's data may be served without being read first.

It may not if someone has written to it since it was built. A build *seals* its entry by rounding
the modification time down to a whole minute, and any write moves that time.

Nor may it after a power cut. Syncing an entry takes longer than building it, so that is left to the
system, and the entry is trusted only during the boot that wrote it. Where a system has no identity
for its boot, an entry is synced at once.

In either case the data is checked against its checksum, once.
"""

import os
import time
from contextlib import suppress
from functools import cache

from idxmap._core.cache.entry import BOOT_FROM_END, SYNCED, Entry
from idxmap._core.io.files import fast_zlib, read_at, sync

_MINUTE_NS = 60 * 10**9
_READ_BYTES = 1 << 18
_checked: set[tuple[str, int, int]] = set()  # For entries that this process may not seal.


@cache
def boot_identity() -> bytes | None:
    """What tells this boot from every other, where the system has such a thing."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as file:
            return file.read(len(SYNCED))
    except (FileNotFoundError, PermissionError):
        return None


def seal(path: str) -> None:
    now = time.time_ns()
    with suppress(OSError):
        os.utime(path, ns=(now, now - now % _MINUTE_NS))


def data_is_intact(fd: int, entry: Entry) -> bool:
    """Read all of the data and compare it with its checksum."""
    start = len(entry.npy_header())
    end = start + entry.data_bytes()
    checksum = 0
    for offset in range(start, end, _READ_BYTES):
        checksum = fast_zlib.crc32(read_at(fd, min(_READ_BYTES, end - offset), offset), checksum)
    return checksum == entry.checksum


def _mark_synced(path: str, status: os.stat_result) -> None:
    with suppress(OSError), open(path, "r+b") as file:
        if os.path.samestat(status, os.fstat(file.fileno())):
            sync(file.fileno())
            file.seek(-BOOT_FROM_END, os.SEEK_END)
            file.write(SYNCED)


def is_trusted(fd: int, path: str, status: os.stat_result, entry: Entry) -> bool:
    """Whether the entry may be served. This reads its data if there is any doubt."""
    is_on_disk = entry.boot == SYNCED or entry.boot == boot_identity()
    if is_on_disk and status.st_mtime_ns % _MINUTE_NS == 0:
        return True
    version = path, status.st_ino, status.st_mtime_ns
    if version in _checked:
        return True
    if not data_is_intact(fd, entry):
        return False
    _checked.add(version)
    if not is_on_disk:
        _mark_synced(path, status)
    seal(path)
    return True

"""Decides whether an entry's data can have been lost in a power cut.

Syncing an entry takes longer than building it. So it is left to the system, and the entry is
trusted only during the boot that wrote it, when reads come through the same page cache. In any
other boot it is checked once against its checksum. Without a boot identity it is synced at once.
"""

import os
from functools import cache

from idxmap._cache.entry import BOOT_FROM_END, SYNCED, Entry
from idxmap._io.files import EXHAUSTED, read_at, sync

_READ_BYTES = 1 << 18
_checked: set[tuple[str, int, int]] = set()  # For entries that this process may not mark.


@cache
def boot_identity() -> bytes | None:
    """What tells this boot from every other, where the system has such a thing."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            identity = file.read().strip()
    except OSError as error:
        if error.errno in EXHAUSTED:  # That passes, and the answer is kept.
            raise
        return None
    return identity if len(identity) == len(SYNCED) else None


def data_is_intact(fd: int, entry: Entry) -> bool:
    """Read all of the data and compare it with its checksum."""
    from idxmap._io.checksum import fast_zlib

    checksum = 0
    for offset in range(entry.start, entry.end, _READ_BYTES):
        data = read_at(fd, min(_READ_BYTES, entry.end - offset), offset)
        checksum = fast_zlib().crc32(data, checksum)
    return checksum == entry.record.checksum


def is_trusted(fd: int, path: str, entry: Entry) -> bool:
    """Whether the entry may be served."""
    if entry.boot == SYNCED or entry.boot == boot_identity():
        return True
    status = os.fstat(fd)
    seen = (path, status.st_ino, status.st_mtime_ns)  # Not the change time, which a use moves.
    if seen in _checked:
        return True
    if not data_is_intact(fd, entry):
        return False
    try:
        with open(path, "r+b") as file:
            if os.path.samestat(status, os.fstat(file.fileno())):
                sync(file.fileno())
                file.seek(-BOOT_FROM_END, os.SEEK_END)
                file.write(SYNCED)
    except OSError:
        _checked.add(seen)
    return True

"""Records when an entry was last used, in its file's times.

A use sets the access time by hand, which works under noatime and moves the change time with it.
Whatever else reads the file, such as a listing or a backup, moves only the first, and a chmod only
the second. So the earlier of the two is the last use. The modification time stays the build's.
"""

import os
import sys
import time
from contextlib import suppress

_REWRITE_NS = 10**9
_MAX_REMEMBERED = 4096
_hits: dict[str, tuple[int, int]] = {}  # By path: this process's last hit, and the last written.


def mark_used(fd: int, path: str) -> None:
    """Write the time to the entry, if this user may and the file system can."""
    file = fd if os.utime in os.supports_fd else path
    with suppress(OSError):
        try:
            os.utime(file, ns=(time.time_ns(), os.fstat(fd).st_mtime_ns))
        except PermissionError:
            os.utime(file)  # All but the owner can only set every time to the present.


def note_hit(fd: int, path: str) -> None:
    """Like mark_used, but a run of hits on one entry writes only once a second."""
    now = time.time_ns()
    _, written = _hits.get(path, (0, 0))
    if not 0 <= now - written < _REWRITE_NS:
        if len(_hits) >= _MAX_REMEMBERED:
            _hits.clear()
        mark_used(fd, path)
        written = now
    _hits[path] = now, written


def last_use(path: str, status: os.stat_result) -> tuple[int, int]:
    """A key that sorts entries by their last use. The access time is finer, and breaks ties."""
    marked = status.st_atime_ns
    if sys.platform != "win32":  # Which has no change time.
        marked = min(marked, status.st_ctime_ns)
    return max(marked, _hits.get(path, (0, 0))[0]), status.st_atime_ns

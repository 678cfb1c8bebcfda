"""Keeps the few imports that a load puts off from being under way during a fork.

Python leaves a half-imported module locked in a forked child, which hangs if it needs that module.
So `import idxmap` brings in all that a load usually needs. zipfile, lzma, bz2 and tqdm would
more than double its time, and are imported under this lock instead.
"""

import os
import sys
from _thread import RLock
from functools import cache


@cache
def import_lock() -> RLock:
    """A lock that a fork waits for. A process that never asks for it forks as it always did."""
    lock = RLock()
    if sys.platform != "win32":
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock

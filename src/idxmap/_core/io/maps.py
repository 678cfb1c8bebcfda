"""Maps a file as an array."""

import mmap
import sys
from typing import Any

import numpy as np

from idxmap._core.errors import ChangedError
from idxmap._core.types import Array, DType, MapMode

if sys.platform == "linux":
    # Without NORESERVE, the whole map must fit in memory. Python has the name from 3.13 on.
    _PRIVATE = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000)

    def _copy_on_write(fd: int) -> mmap.mmap:
        return mmap.mmap(fd, 0, _PRIVATE)

else:

    def _copy_on_write(fd: int) -> mmap.mmap:
        return mmap.mmap(fd, 0, access=mmap.ACCESS_COPY)


def _map(fd: int, mode: MapMode) -> tuple[mmap.mmap, str]:
    if mode and mode != "r":
        try:
            return _copy_on_write(fd), "c"
        except OSError:  # Windows, and Linux if told so, set memory aside for all of such a map.
            if mode == "c":
                raise
    return mmap.mmap(fd, 0, access=mmap.ACCESS_READ), "r"


def map_array(
    fd: int, path: str, dtype: DType, shape: tuple[int, ...], offset: int, mode: MapMode
) -> Array:
    """Map an open file. True is copy-on-write where the system allows, and False read-only.

    The np.memmap is a view of a plain array. If its `base` were the map itself, joblib would send
    workers the file's name in place of the values, which loses edits and misreads some views.
    """
    try:
        memory, granted = _map(fd, mode)
        array: Any = np.ndarray(shape, dtype, memory, offset).view(np.memmap)
    except (ValueError, TypeError) as error:  # The map is empty, or too short for the array.
        cause = "shrank while it was being mapped. Try again once it is completely written."
        raise ChangedError._about(path, cause) from error
    array._mmap = memory
    array.filename = path
    array.offset = offset
    array.mode = granted
    return array  # type: ignore[no-any-return]

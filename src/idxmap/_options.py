"""The options that every way of reading a file shares."""

from typing import NamedTuple

from idxmap._types import MapMode, StrPath


class ReadOptions(NamedTuple):
    """The arguments of `load` that do not concern the type. They are passed on whole."""

    mmap: MapMode = True
    cache: bool | StrPath = True
    strict: bool = True
    progress: bool | None = None


DEFAULTS = ReadOptions()

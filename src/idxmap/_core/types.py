"""Names for the types that many modules share."""

import os
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Rows: TypeAlias = range | Array  # Row numbers, as int64 where they are listed.
Shape: TypeAlias = tuple[int, int, int]  # Channels, height and width.
StrPath: TypeAlias = str | os.PathLike[str]
MapMode: TypeAlias = Literal[True, False, "r", "c"]


class Readable(Protocol):
    """An open binary file, or anything that reads like one."""

    def read(self, size: int, /) -> bytes | None: ...


class Writable(Protocol):
    """An open binary file, or anything that takes bytes like one."""

    def write(self, data: Any, /) -> object: ...

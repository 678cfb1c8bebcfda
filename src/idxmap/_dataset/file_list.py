"""The picture that each row of a split was imported from, as a JSON list beside the labels."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from idxmap._core.cached_property import cached_property
from idxmap._core.errors import ChangedError
from idxmap._core.types import Array

FILES_SUFFIX = ".files.json"


def write_file_list(path: str, files: Iterable[str]) -> int:
    """Return the checksum, by which the notes know the list."""
    content = json.dumps(list(files), indent=0).encode()
    Path(path).write_bytes(content)
    return zlib.crc32(content)


class FileList:
    """It is read when first asked for, and pickles as its path."""

    def __init__(self, path: str, checksum: int) -> None:
        self._path = path
        self._checksum = checksum

    def __reduce__(self) -> tuple[Any, ...]:
        return FileList, (self._path, self._checksum)

    @cached_property
    def paths(self) -> Array | None:
        """None if the dataset was copied without its list."""
        try:
            content = Path(self._path).read_bytes().replace(b"\r", b"")  # Git may add these.
        except FileNotFoundError:
            return None
        if zlib.crc32(content) != self._checksum:
            cause = "is not this dataset's list of pictures. Open the dataset again, or delete it."
            raise ChangedError._about(self._path, cause)
        return np.array(json.loads(content), object)

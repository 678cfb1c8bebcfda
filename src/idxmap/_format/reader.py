"""Byte sources, and looking ahead in one that cannot seek."""

import io
import os
import stat
import time
from collections.abc import Callable
from typing import TypeAlias

from idxmap._errors import CorruptError, FormatError, IdxError, TruncatedError
from idxmap._io.source import Source
from idxmap._types import Readable, StrPath

# Gives at most so many bytes, and none only at the end.
Read: TypeAlias = Callable[[int], bytes]

CHUNK = 1 << 20
REDOWNLOAD = "Download or copy it again."


class Reader:
    """Reads forwards, and lets bytes be put back."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._pending = b""

    def read(self, size: int) -> bytes:
        """At most `size` bytes; none only at the end."""
        if not self._pending:
            return self._read(size) if size else b""
        data, self._pending = self._pending[:size], self._pending[size:]
        return data

    def put_back(self, data: bytes) -> None:
        self._pending = data + self._pending

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or all that are left, without consuming them."""
        while len(self._pending) < size and (data := self._read(size - len(self._pending))):
            self._pending += data
        return self._pending[:size]

    def skip(self, most: int) -> int:
        """Discard up to `most` bytes; return how many there were."""
        count = 0
        while data := self.read(min(most - count, CHUNK)):
            count += len(data)
        return count


def name_of(origin: StrPath | Readable) -> str:
    """What messages call a path or an open file."""
    for name in (origin, getattr(origin, "name", None)):
        if isinstance(name, str | bytes | os.PathLike) and os.fspath(name):
            return os.fsdecode(name)
    return f"<{type(origin).__name__}>"


def bytes_left(file: Readable) -> int | None:
    """How much an open file still holds, for the kinds that can tell without reading."""
    if type(file) is io.BytesIO:
        position = file.tell()
        return file.seek(0, os.SEEK_END) - file.seek(position)
    if type(file) in (io.FileIO, io.BufferedReader) and isinstance(file, io.IOBase):
        plain = type(getattr(file, "raw", file)) is io.FileIO
        if plain and stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return status.st_size - file.tell()
    return None


def source_read(source: Source) -> Read:
    """Read an open path from its start."""
    position = 0

    def read(size: int) -> bytes:
        nonlocal position
        data = source.read_at(size, position)
        position += len(data)
        return data

    return read


def file_read(file: Readable, name: str) -> Read:
    """Read a caller's open file from where it stands."""
    if isinstance(file, io.TextIOBase):
        raise FormatError._about(name, "is open in text mode. Open it with mode 'rb'.")

    def read(size: int) -> bytes:
        try:
            while (data := file.read(size)) is None:  # A non-blocking pipe with nothing yet.
                time.sleep(0.001)
        except EOFError as error:
            raise cut_short(name, "compressed") from error
        except Exception as error:
            # The file may itself decompress, as one from gzip.open does.
            from_bz2 = type(file).__module__ == "bz2" and getattr(error, "errno", 0) is None
            if from_bz2 or type(error).__module__ in (
                "gzip",
                "zlib",
                "_lzma",
                "zipfile",
                "tarfile",
            ):
                raise damaged(name, "compressed", error) from error
            raise
        return bytes(data)

    return read


def cut_short(name: str, container: str) -> IdxError:
    cause = f"truncated: expected more of the {container} stream, found the end of the file."
    return TruncatedError._about(name, f"{cause} {REDOWNLOAD}")


def damaged(name: str, container: str, reason: object) -> IdxError:
    cause = f"corrupt: the {container} data fails its checksum or does not decompress"
    return CorruptError._about(name, f"{cause} ({ascii(str(reason))[1:-1]}). {REDOWNLOAD}")

"""Byte sources, and looking ahead or back in one that cannot seek."""

import io
import os
import re
import stat
import time
from collections.abc import Callable
from typing import BinaryIO, TypeAlias, cast

from idxmap._errors import CorruptError, FormatError, IdxError, LimitError, TruncatedError
from idxmap._io.source import Source
from idxmap._types import Readable

# Gives at most so many bytes, and none only at the end.
Read: TypeAlias = Callable[[int], bytes]
_ReadAt: TypeAlias = Callable[[int, int], bytes]  # Takes a size and an offset.

CHUNK = 1 << 20
_KEPT_OF_A_PIPE = 4 << 20
REDOWNLOAD = "Download or copy it again."
_CODEC_MODULES = "gzip", "zlib", "zlib_ng", "_lzma", "_zstd", "compression", "zipfile", "tarfile"


class ZipFault(Exception):
    """Its arguments are what is wrong (empty, several, encrypted or split), then any members."""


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


class Origin:
    """A file as it is stored. It is read once, and again only to explain a fault."""

    def __init__(self, file: Source | Readable) -> None:
        self.source: Source | None = None
        """The file, if it is a regular one that was given by its path."""
        self.read_at: _ReadAt
        """Leaves the place of `read` alone. Of a pipe, it knows only the start."""
        if isinstance(file, Source):
            self.name, self.size, self.read = file.name, file.size, _in_order(file.read_at, 0)
        else:
            self.name = name_of(file)
            self.size, self.read = _bytes_left(file), _file_read(file, self.name)
        if self.size is None:
            self.read, self.read_at = _keeping_the_start(self.read)
        elif isinstance(file, Source):
            self.source, self.read_at = file, file.read_at
        else:
            self.read_at = _seeking(cast(BinaryIO, file))

    def read_again(self, offset: int = 0) -> Reader:
        return Reader(_in_order(self.read_at, offset))


def _in_order(read_at: _ReadAt, position: int) -> Read:
    def read(size: int) -> bytes:
        nonlocal position
        data = read_at(size, position)
        position += len(data)
        return data

    return read


def _seeking(file: BinaryIO) -> _ReadAt:
    start = file.tell()

    def read_at(size: int, offset: int) -> bytes:
        place = file.tell()
        file.seek(start + offset)
        data = file.read(size)
        file.seek(place)
        return data

    return read_at


def _keeping_the_start(read: Read) -> tuple[Read, _ReadAt]:
    kept = bytearray()

    def keeping(size: int) -> bytes:
        data = read(size)
        kept.extend(data[: _KEPT_OF_A_PIPE - len(kept)])
        return data

    return keeping, lambda size, offset: bytes(kept[offset : offset + size])


def name_of(origin: object) -> str:
    """What messages call a path or an open file."""
    for name in (origin, getattr(origin, "name", None)):
        if isinstance(name, str | bytes | os.PathLike) and os.fspath(name):
            return os.fsdecode(name)
    return f"<{type(origin).__name__}>"


def _bytes_left(file: Readable) -> int | None:
    """How much an open file still holds, for the kinds that can tell without reading."""
    if type(file) is io.BytesIO:
        position = file.tell()
        return file.seek(0, os.SEEK_END) - file.seek(position)
    if type(file) in (io.FileIO, io.BufferedReader) and isinstance(file, io.IOBase):
        plain = type(getattr(file, "raw", file)) is io.FileIO
        if plain and stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return status.st_size - file.tell()
    return None


def _file_read(file: Readable, name: str) -> Read:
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
            if from_bz2 or type(error).__module__.partition(".")[0] in _CODEC_MODULES:
                raise damaged(name, "compressed", error) from error
            raise
        return bytes(data)

    return read


def cut_short(name: str, container: str) -> IdxError:
    cause = f"truncated: expected more of the {container} stream, found the end of the file."
    return TruncatedError._about(name, f"{cause} {REDOWNLOAD}")


def out_of_memory(name: str) -> IdxError:
    cause = "reading it takes more memory than is to be had. Free some, or unpack it first."
    return LimitError._about(name, cause)


def damaged(name: str, container: str, reason: object) -> IdxError:
    if re.search("memory usage limit|too much memory|not enough memory", str(reason), re.I):
        return out_of_memory(name)  # A decoder's own limit, which sound data can reach.
    cause = f"corrupt: the {container} data fails its checksum or does not decompress"
    return CorruptError._about(name, f"{cause} ({ascii(str(reason))[1:-1]}). {REDOWNLOAD}")

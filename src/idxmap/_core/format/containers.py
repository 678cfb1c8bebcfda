"""Reads through gzip, xz, bzip2 and zip, which are recognised by their first bytes."""

import io
import re
from contextlib import ExitStack
from typing import Any

from idxmap._core.errors import (
    COPY_AGAIN,
    CorruptError,
    FormatError,
    IdxError,
    LimitError,
    TruncatedError,
)
from idxmap._core.io.files import bytes_left, fast_zlib, read_fully, read_some
from idxmap._core.io.imports import import_lock
from idxmap._core.types import Readable

MAGIC_BYTES = 4
_MAGIC = {
    "gzip": (b"\x1f\x8b",),
    "xz": (b"\xfd7zX",),
    "bzip2": tuple(b"BZh%d" % level for level in range(1, 10)),
    # A member, an empty zip, and the two marks of a zip that was meant to be split.
    "zip": (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08", b"PK00"),
}
SUFFIX_WORDS = "gz|xz|bz2|zip|gzip"

_MAX_RATIO = {"gzip": 1032, "xz": 8000, "bzip2": 5_000_000}  # What one byte can unpack to.
_MAX_NESTING = 4
_INPUT_BYTES = 1 << 17
_MAX_SKIPPED_BYTES = 64 << 20
_MEMBER_COST = 16 << 10  # Starting a member takes as long as skipping so many bytes.


def recognize(start: bytes) -> str | None:
    """The container that starts with these bytes, if any."""
    for kind, magic in _MAGIC.items():
        if start.startswith(magic):
            return kind
    return None


def without_container(name: str) -> str:
    return re.sub(rf"(\.({SUFFIX_WORDS}))+$", "", name, flags=re.IGNORECASE)


def cut_short(name: str, container: str) -> IdxError:
    cause = f"truncated: expected more of the {container} data, found the end of the file."
    return TruncatedError._about(name, f"{cause} {COPY_AGAIN}")


def damaged(name: str, container: str, reason: object) -> IdxError:
    cause = (
        f"corrupt: the {container} data fails its checksum or cannot be read "
        f"({ascii(str(reason))[1:-1]}). Download it again, or copy it in binary mode."
    )
    return CorruptError._about(name, cause)


def _new_decoder(kind: str) -> Any:
    if kind == "gzip":
        # _ZlibDecompressor allocates its output at once, which saves 3% of a first load.
        return getattr(fast_zlib, "_ZlibDecompressor", fast_zlib.decompressobj)(wbits=31)
    with import_lock():
        if kind == "xz":
            import lzma

            return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=2 << 30)
        import bz2

        return bz2.BZ2Decompressor()


class _Decompressor:
    """Reads the members of gzip, xz or bzip2, with zeros allowed between and after them.

    The standard file classes will not do. They pass over foreign bytes after xz and bzip2 data in
    silence, and stop at padding between xz members.
    """

    def __init__(self, kind: str, file: Readable, start: bytes, name: str) -> None:
        self.kind = kind
        self.has_foreign_tail = False
        self._file = file
        self._input = start
        self._name = name
        self._decoder = _new_decoder(kind)
        self._skipped_bytes = 0  # Since the last output.

    def read(self, size: int) -> bytes:
        while not self._decoder.eof or self._start_next_member():
            output: bytes = self._decoder.decompress(self._input, size)
            if self._decoder.eof:
                self._input = self._decoder.unused_data
            else:  # decompressobj hands back the input that it has not used. Others keep it.
                self._input = getattr(self._decoder, "unconsumed_tail", b"")
            if output:
                self._skipped_bytes = 0
                return output
            if not self._decoder.eof:
                self._input = read_some(self._file, _INPUT_BYTES)
                if not self._input:
                    raise EOFError
        return b""

    def _start_next_member(self) -> bool:
        while not self._input.strip(b"\0"):
            self._count_skipped(len(self._input))
            self._input = read_some(self._file, _INPUT_BYTES)
            if not self._input:
                return False
        self._input = self._input.lstrip(b"\0")
        self._input += read_fully(self._file, MAGIC_BYTES - len(self._input))
        if recognize(self._input) != self.kind:
            self.has_foreign_tail = True
            return False
        self._count_skipped(_MEMBER_COST)
        self._decoder = _new_decoder(self.kind)
        return True

    def _count_skipped(self, count: int) -> None:
        self._skipped_bytes += count
        if self._skipped_bytes > _MAX_SKIPPED_BYTES:
            cause = (
                f"its {self.kind} stream runs on with padding or empty members. "
                "Unpack it and compress it again."
            )
            raise FormatError._about(self._name, cause)


class Unpacked(io.RawIOBase):
    """What an open file holds inside all of its containers, as another file.

    Closing it leaves that file open. A fault in reading is an IdxError that names the file.

    Attributes:
        compression: The containers, outermost first and joined by "+"; or None.
        capacity: The most bytes that it can hold, if that is known. Exact without a container.
    """

    def __init__(self, file: Readable, name: str) -> None:
        self._cleanup = ExitStack()
        self.name = name
        self.compression: str | None = None
        self.capacity = bytes_left(file)
        self._file = file
        self._streams: list[_Decompressor] = []
        self._start = b""  # Bytes that were read to recognise a container, and are given again.
        kinds = []
        while kind := self._next_container():
            kinds.append(kind)
            self.compression = "+".join(kinds)
            if len(kinds) > _MAX_NESTING:
                cause = f"containers are nested beyond the limit of {_MAX_NESTING} deep."
                raise LimitError._about(name, f"{cause} Unpack it first.")
            try:
                self._enter(kind)
            except Exception as error:
                raise self._explained(error) from error.__cause__

    def _next_container(self) -> str | None:
        self._start = read_fully(self, MAGIC_BYTES)
        return recognize(self._start)

    def _enter(self, kind: str) -> None:
        start, self._start = self._start, b""
        if kind == "zip":
            with import_lock():
                from idxmap._core.format.zip_member import open_only_member
            self._file, self.capacity = open_only_member(
                self._file, start, self.name, self._cleanup
            )
            return
        self._streams.append(_Decompressor(kind, self._file, start, self.name))
        self._file = self._streams[-1]
        if self.capacity is not None:
            self.capacity *= _MAX_RATIO[kind]

    def _explained(self, error: Exception) -> Exception:
        """Each codec has errors of its own, and the caller's file may use a codec too."""
        container = self.compression or "file's"
        if isinstance(error, IdxError):
            return error
        if isinstance(error, EOFError):
            return cut_short(self.name, container)
        if isinstance(error, MemoryError) or "Memory usage limit" in str(error):
            cause = "unpacking it takes more memory than is to be had. Unpack it first."
            return LimitError._about(self.name, cause)
        if isinstance(error, ImportError | NotImplementedError):
            cause = f"this Python cannot unpack its {container} data ({error}). Unpack it first."
            return FormatError._about(self.name, cause)
        return damaged(self.name, container, error)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        """At most `size` bytes, and none only at the end."""
        if size < 0:
            return self.readall()
        if self._start or size == 0:
            data, self._start = self._start[:size], self._start[size:]
            return data
        try:
            return read_some(self._file, size)
        except Exception as error:
            raise self._explained(error) from error.__cause__

    def readinto(self, buffer: Any, /) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def foreign_tail(self) -> str | None:
        """Once all has been read: the container that other bytes followed, if any."""
        for stream in self._streams:
            if stream.has_foreign_tail:
                return stream.kind
        return None

    def close(self) -> None:
        self._cleanup.close()
        super().close()

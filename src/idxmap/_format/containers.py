"""Recognises containers by their first bytes, and decompresses gzip, xz and bzip2 as streams."""

from typing import Any

from idxmap._errors import FormatError
from idxmap._format.reader import Reader, cut_short, damaged
from idxmap._io.checksum import fast_zlib

MAGIC_BYTES = 8
_MAGIC = {
    "gzip": (b"\x1f\x8b",),
    "xz": (b"\xfd7zX",),
    "bzip2": tuple(b"BZh%d" % level for level in range(1, 10)),
    # A member, an empty zip, and the two marks of a zip that was meant to be split.
    "zip": (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08", b"PK00PK\x03\x04"),
}
# The most that one byte can decompress to, rounded up.
MAX_RATIO = {"gzip": 1032, "xz": 8000, "bzip2": 5_000_000}

_INPUT_BYTES = 1 << 18
_MAX_IDLE_BYTES = 64 << 20
_MEMBER_COST = 16 << 10  # Starting a member takes as long as passing over so many bytes.


def recognize(head: bytes) -> str | None:
    """The container that starts with these bytes, if any."""
    return next((kind for kind, magic in _MAGIC.items() if head.startswith(magic)), None)


def is_cut_magic(content: bytes) -> bool:
    """Whether a whole file is just the beginning of some container's magic."""
    return any(magic.startswith(content) for group in _MAGIC.values() for magic in group)


def _new_decoder(kind: str) -> tuple[Any, type[Exception]]:
    if kind == "gzip":
        return fast_zlib().decompressobj(wbits=31), fast_zlib().error
    if kind == "xz":
        import lzma

        return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=2 << 30), lzma.LZMAError
    import bz2

    return bz2.BZ2Decompressor(), OSError


class Decompressor:
    """Reads members one after another, with zeros allowed between and after them.

    The standard file classes will not do: they skip foreign bytes after xz and bzip2 data in
    silence, and read padding without end.
    """

    def __init__(self, kind: str, inner: Reader, name: str) -> None:
        self.kind = kind
        self.foreign_tail = False
        """Whether the last member was followed by something other than zeros."""
        self._inner, self._name = inner, name
        try:
            self._decoder, self._failure = _new_decoder(kind)
        except ImportError as error:
            cause = f"this Python was built without {kind} ({error}). Unpack it first."
            raise FormatError._about(name, cause) from error
        self._idle_bytes = 0

    def read(self, size: int) -> bytes:
        while not self._decoder.eof or self._start_member():
            decoder = self._decoder
            if self.kind == "gzip":
                data = decoder.unconsumed_tail or self._take()
                starved = not data
            else:
                data = self._take() if decoder.needs_input else b""
                starved = decoder.needs_input and not data
            try:
                output: bytes = decoder.decompress(data, size)
            except self._failure as error:
                raise damaged(self._name, self.kind, error) from error
            if decoder.eof:
                self._put_back(decoder.unused_data)
            if output:
                self._idle_bytes = 0
                return output
            if starved and not decoder.eof:
                raise cut_short(self._name, self.kind)
        return b""

    def _take(self) -> bytes:
        if self._idle_bytes > _MAX_IDLE_BYTES:
            cause = (
                f"its {self.kind} stream runs on with padding or empty members, and holds no more "
                "data so far. Unpack it and compress it again."
            )
            raise FormatError._about(self._name, cause)
        data = self._inner.read(_INPUT_BYTES)
        self._idle_bytes += len(data)
        return data

    def _put_back(self, data: bytes) -> None:
        self._inner.put_back(data)
        self._idle_bytes -= len(data)

    def _start_member(self) -> bool:
        while not self.foreign_tail and (data := self._take()):
            if data := data.lstrip(b"\0"):
                self._put_back(data)
                if recognize(self._inner.peek(MAGIC_BYTES)) == self.kind:
                    self._decoder, _ = _new_decoder(self.kind)
                    self._idle_bytes += _MEMBER_COST
                    return True
                self.foreign_tail = True
        return False

"""The table of containers, and gzip, xz and bzip2 as streams. Codecs are imported when used."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any, NamedTuple, TypeAlias

from idxmap._errors import FormatError
from idxmap._format.reader import Reader, cut_short, damaged
from idxmap._io.checksum import fast_zlib
from idxmap._types import Writable

_Decoder: TypeAlias = tuple[Any, type[Exception]]  # With the error that it raises.


def _gzip_decoder() -> _Decoder:
    return fast_zlib().decompressobj(wbits=31), fast_zlib().error


def _xz_decoder() -> _Decoder:
    import lzma

    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=2 << 30), lzma.LZMAError


def _bzip2_decoder() -> _Decoder:
    import bz2

    return bz2.BZ2Decompressor(), OSError


def _gzip_encoder(file: IO[bytes], _stem: str) -> AbstractContextManager[Writable]:
    from idxmap._format.gzip_writer import GzipWriter

    return GzipWriter(file)


def _xz_encoder(file: IO[bytes], _stem: str) -> AbstractContextManager[Writable]:
    import lzma

    return lzma.LZMAFile(file, "wb", preset=3)  # The default preset takes 94 MB.


def _bzip2_encoder(file: IO[bytes], _stem: str) -> AbstractContextManager[Writable]:
    import bz2

    return bz2.BZ2File(file, "wb")


@contextmanager
def _zip_encoder(file: IO[bytes], stem: str) -> Iterator[Writable]:
    import zipfile

    member = zipfile.ZipInfo(os.fsencode(stem).decode(errors="replace"))
    member.compress_type = zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(file, "w") as archive, archive.open(member, "w", force_zip64=True) as out:
        yield out


class Container(NamedTuple):
    magic: tuple[bytes, ...]
    suffix: str
    encoder: Callable[[IO[bytes], str], AbstractContextManager[Writable]]
    decoder: Callable[[], _Decoder] | None = None
    """None for zip, which is no stream: `archives` reads it."""
    max_ratio: int = 0
    """The most that one byte can decompress to, rounded up."""


MAGIC_BYTES = 8
_BZIP2_MAGIC = tuple(b"BZh%d" % level for level in range(1, 10))
# A member, an empty zip, and the two marks of a zip that was meant to be split.
_ZIP_MAGIC = b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08", b"PK00PK\x03\x04"
CONTAINERS = {
    "gzip": Container((b"\x1f\x8b",), ".gz", _gzip_encoder, _gzip_decoder, 1032),
    "xz": Container((b"\xfd7zX",), ".xz", _xz_encoder, _xz_decoder, 8000),
    "bzip2": Container(_BZIP2_MAGIC, ".bz2", _bzip2_encoder, _bzip2_decoder, 5_000_000),
    "zip": Container(_ZIP_MAGIC, ".zip", _zip_encoder),
}
SUFFIXES = [container.suffix for container in CONTAINERS.values()]
SUFFIX_WORDS = "|".join([*(suffix[1:] for suffix in SUFFIXES), "gzip"])

_INPUT_BYTES = 1 << 18
_MAX_IDLE_BYTES = 64 << 20
_MEMBER_COST = 16 << 10  # Starting a member takes as long as passing over so many bytes.


def recognize(head: bytes) -> str | None:
    """The container that starts with these bytes, if any."""
    return next((kind for kind, row in CONTAINERS.items() if head.startswith(row.magic)), None)


def is_cut_magic(content: bytes) -> bool:
    """Whether a whole file is just the beginning of some container's magic."""
    return any(magic.startswith(content) for row in CONTAINERS.values() for magic in row.magic)


def kind_by_suffix(name: str) -> str | None:
    suffix = os.path.splitext(name)[1].lower()
    return next((kind for kind, row in CONTAINERS.items() if row.suffix == suffix), None)


def without_container(name: str) -> str:
    return re.sub(rf"(\.({SUFFIX_WORDS}))+$", "", name, flags=re.IGNORECASE)


def compressed(file: IO[bytes], name: str) -> AbstractContextManager[Writable]:
    """Wrap a file as its name's suffix says. No time is stored: equal data gives equal bytes."""
    if not (kind := kind_by_suffix(name)):
        return nullcontext(file)
    return CONTAINERS[kind].encoder(file, os.path.splitext(os.path.basename(name))[0])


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
        new_decoder = CONTAINERS[kind].decoder
        assert new_decoder
        self._new_decoder = new_decoder
        try:
            self._decoder, self._failure = new_decoder()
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
                    self._decoder, _ = self._new_decoder()
                    self._idle_bytes += _MEMBER_COST
                    return True
                self.foreign_tail = True
        return False

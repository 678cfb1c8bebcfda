"""Opens the one real file in a zip, and lists what is in other archives."""

import importlib
import struct
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any

from idxmap._errors import FormatError, IdxError, LimitError, TruncatedError, printable
from idxmap._format.reader import (
    CHUNK,
    REDOWNLOAD,
    Read,
    Reader,
    ZipFault,
    cut_short,
    damaged,
)
from idxmap._io.source import Source


def _codec_errors() -> Iterator[type[Exception]]:
    """Those of the codecs that zipfile uses, and that this Python has."""
    for module, error in (
        ("zlib", "error"),
        ("lzma", "LZMAError"),
        ("compression.zstd", "ZstdError"),
    ):
        with suppress(ImportError):
            yield getattr(importlib.import_module(module), error)


ZIP_FAULTS: Any = (
    zipfile.BadZipFile,
    struct.error,
    OSError,
    OverflowError,
    ValueError,
    *_codec_errors(),
)
_CLUTTER = {".ds_store", "thumbs.db", "desktop.ini"}
_MAX_SPOOL_BYTES = 1 << 30
_MAX_LISTED = 20
_MAX_PEEKED_DIRECTORY = 1 << 18  # Some thousands of members, which are not all clutter.
_MAX_TAR_BYTES = 256 << 20


class _Cursor:
    """What zipfile reads: a file with a position of its own, whose reads can be kept short."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int) -> None:
        self._read_at, self._size, self._position = read_at, size, 0
        self.most = size
        self.plain_names = False
        """Whether records are changed as they are read, so that no name is taken for UTF-8."""

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        size = min(self._size if size < 0 else size, self._size - self._position, self.most)
        data = self._read_at(size, self._position) if size > 0 else b""
        self._position += len(data)
        return _with_plain_names(data) if self.plain_names else data


def _with_plain_names(data: bytes) -> bytes:
    """A member's header or a directory, without its claims that names are UTF-8.

    zipfile refuses the whole archive if such a claim is false, and has no way to overrule it.
    """
    records, at = bytearray(data), 0
    if data.startswith(b"PK\3\4") and len(data) == 30:
        records[7] &= ~8
    while data.startswith(b"PK\1\2", at) and at + 46 <= len(data):
        records[at + 9] &= ~8
        name, extra, comment = struct.unpack_from("<3H", data, at + 28)
        field, end = at + 46 + name, min(at + 46 + name + extra, len(data))
        while field + 4 <= end:
            if data.startswith(b"up", field):  # The field that holds a second name, in UTF-8.
                records[field : field + 2] = b"\xff\xff"
            field += 4 + int.from_bytes(data[field + 2 : field + 4], "little")
        at = end + comment
    return bytes(records)


def _is_real(member: str) -> bool:
    *folders, base = member.replace("\\", "/").lower().split("/")
    clutter = base in _CLUTTER or base.startswith("._") or "__macosx" in folders
    return bool(base) and not clutter


def listing(members: Sequence[str]) -> str:
    shown = ", ".join(printable(member[:200]) for member in members[:_MAX_LISTED])
    return shown + (", ..." if len(members) > _MAX_LISTED else "")


def _spool(reader: Reader, name: str, cleanup: ExitStack) -> _Cursor:
    """A zip's directory is at its end, so one that cannot seek has to be copied first."""
    copy = cleanup.enter_context(tempfile.SpooledTemporaryFile(16 * CHUNK))
    while data := reader.read(CHUNK):
        if copy.tell() + len(data) > _MAX_SPOOL_BYTES:
            cause = (
                f"a zip in a pipe or in another container has a limit of {_MAX_SPOOL_BYTES:,} "
                "bytes, and this one is larger. Save the zip as a file of its own."
            )
            raise LimitError._about(name, cause)
        copy.write(data)

    def read_at(size: int, offset: int) -> bytes:
        copy.seek(offset)
        return copy.read(size)

    return _Cursor(read_at, copy.tell())


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # The last byte of a name in Shift JIS or GBK can be a backslash, as if it were a folder's.
    members = [
        member
        for member in archive.infolist()
        if _is_real(member.filename.rstrip("\\/") if member.file_size else member.filename)
    ]
    if len(members) != 1:
        raise ZipFault("several" if members else "empty", *(item.filename for item in members))
    if members[0].flag_bits & 1:
        raise ZipFault("encrypted")
    return members[0]


def _open_member(file: _Cursor, cleanup: ExitStack) -> tuple[zipfile.ZipInfo, IO[bytes]]:
    try:
        archive = cleanup.enter_context(zipfile.ZipFile(file))
        member = _only_member(archive)
        return member, cleanup.enter_context(archive.open(member))
    except (UnicodeDecodeError, zipfile.BadZipFile):
        if file.plain_names:
            raise
        file.plain_names = True
        return _open_member(file, cleanup)
    finally:
        file.plain_names = False


def open_zip(
    reader: Reader, source: Source | None, name: str, cleanup: ExitStack, peeking: bool = False
) -> tuple[Read, int]:
    """Give a reader of the zip's one real file, and the size that the directory lists for it.

    `source` is the zip itself, if it is a regular file. `peeking` gives up on a long directory.
    """
    split = reader.peek(4) == b"PK\7\x08"
    file = _Cursor(source.read_at, source.size or 0) if source else _spool(reader, name, cleanup)
    if peeking:
        file.most = _MAX_PEEKED_DIRECTORY
    try:
        if not zipfile.is_zipfile(file):
            if split:
                raise ZipFault("split")
            cause = "truncated: expected a directory at the end of the zip, found none."
            raise TruncatedError._about(name, f"{cause} {REDOWNLOAD}")
        member, opened = _open_member(file, cleanup)
    except IdxError:
        raise
    except RuntimeError as error:  # An unknown method, or one that this Python was built without.
        cause = f"a zip that Python cannot unpack ({error}). Unpack it with another program."
        raise FormatError._about(name, cause) from error
    except ZIP_FAULTS as error:
        raise damaged(name, "zip", error) from error
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        file.most = 256  # For these methods zipfile expands all it reads, however far that goes.

    def read(size: int) -> bytes:
        try:
            data: bytes = opened.read1(size)  # type: ignore[attr-defined]
        except EOFError as error:
            raise cut_short(name, "zip") from error
        except IdxError:
            raise
        except ZIP_FAULTS as error:
            raise damaged(name, "zip", error) from error
        return data

    return read, member.file_size


class _Bounded:
    def __init__(self, reader: Reader) -> None:
        self._reader, self.left = reader, _MAX_TAR_BYTES

    def read(self, size: int) -> bytes:
        size = min(size, self.left)
        self._reader.peek(size)
        data = self._reader.read(size)
        self.left -= len(data)
        return data


def list_tar(reader: Reader) -> str:
    """The names of the first files in a tar."""
    names: list[str] = []
    file = _Bounded(reader)
    with (
        suppress(tarfile.TarError, ValueError, RecursionError, MemoryError),
        tarfile.open(fileobj=file, mode="r|") as archive,  # type: ignore[call-overload]
    ):
        for member in archive:
            if member.isfile() and _is_real(member.name):
                names.append(member.name)
            if len(names) > _MAX_LISTED:
                break
    return listing(names if file.left else [*names, "..."])

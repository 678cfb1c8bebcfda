"""Opens the one real file in a zip, and lists what is in other archives."""

import lzma
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from idxmap._errors import FormatError, IdxError, LimitError, TruncatedError, printable
from idxmap._format.reader import CHUNK, REDOWNLOAD, Read, Reader, cut_short, damaged
from idxmap._io.source import Source

ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    OSError,
    OverflowError,
    ValueError,
)
_CLUTTER = {".ds_store", "thumbs.db", "desktop.ini"}
_MAX_SPOOL_BYTES = 1 << 30
_MAX_LISTED = 20
_MAX_TAR_BYTES = 256 << 20


class _Cursor:
    """What zipfile reads: a file with a position of its own, whose reads can be kept short."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int) -> None:
        self._read_at, self._size, self._position = read_at, size, 0
        self.most = size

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
        return data


def _is_real(member: str) -> bool:
    *folders, base = member.replace("\\", "/").lower().split("/")
    clutter = base in _CLUTTER or base.startswith("._") or "__macosx" in folders
    return bool(base) and not clutter


def _listing(members: Sequence[str]) -> str:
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


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    members = [member for member in archive.infolist() if _is_real(member.filename)]
    names = [member.filename for member in members]
    if len(names) > 1 and all(member.endswith(".npy") for member in names):
        cause = f"a NumPy .npz archive ({_listing(names)}), not IDX. Open it with np.load."
    elif len(members) > 1:
        cause = f"a zip of {len(names)} files ({_listing(names)}). Unpack it and load one of them."
    elif not members:
        cause = f"an empty zip: expected one file in it, found none. {REDOWNLOAD}"
    elif members[0].flag_bits & 1:
        cause = "an encrypted zip. Unpack it with its password first."
    else:
        return members[0]
    raise FormatError._about(name, cause)


def open_zip(
    reader: Reader, source: Source | None, name: str, cleanup: ExitStack
) -> tuple[Read, int]:
    """Give a reader of the zip's one real file, and the size that the directory lists for it.

    `source` is the zip itself, if it is a regular file.
    """
    file = _Cursor(source.read_at, source.size or 0) if source else _spool(reader, name, cleanup)
    try:
        if not zipfile.is_zipfile(file):
            cause = "truncated: expected a directory at the end of the zip, found none."
            raise TruncatedError._about(name, f"{cause} {REDOWNLOAD}")
        archive = cleanup.enter_context(zipfile.ZipFile(file))
        member = _only_member(archive, name)
        opened = cleanup.enter_context(archive.open(member))
    except IdxError:
        raise
    except NotImplementedError as error:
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
    return _listing(names if file.left else [*names, "..."])

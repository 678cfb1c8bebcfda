"""Opens the one real file in a zip. Only a load of a zip imports this."""

import encodings.cp437  # noqa: F401  (zipfile would import it later, outside the import lock)
import tempfile
import zipfile
from contextlib import ExitStack
from typing import Any

from idxmap._core.errors import COPY_AGAIN, FormatError, LimitError, TruncatedError, printable
from idxmap._core.io.clutter import is_system_file
from idxmap._core.io.files import bytes_left, read_fully
from idxmap._core.types import Readable

_MAX_COPIED_BYTES = 1 << 30
_MAX_LISTED = 10


def _is_real(member: zipfile.ZipInfo) -> bool:
    path = member.filename.replace("\\", "/")
    if member.file_size:  # The last byte of a name in Shift JIS can look like a folder's slash.
        path = path.rstrip("/")
    steps = path.split("/")
    return bool(steps[-1]) and not any(map(is_system_file, steps))


def _seekable_copy(file: Readable, start: bytes, name: str, cleanup: ExitStack) -> Any:
    """A zip's directory is at its end, so one that cannot seek has to be copied first."""
    copy = cleanup.enter_context(tempfile.SpooledTemporaryFile(16 << 20))
    copy.write(start)
    while data := read_fully(file, 1 << 20):
        copy.write(data)
        if copy.tell() > _MAX_COPIED_BYTES:
            cause = (
                f"a zip in a pipe or in another container has a limit of {_MAX_COPIED_BYTES:,} "
                "bytes, and this one is larger. Save the zip as a file of its own."
            )
            raise LimitError._about(name, cause)
    return copy


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    members = [member for member in archive.infolist() if _is_real(member)]
    if not members:
        raise FormatError._about(name, f"an empty zip: expected one file in it. {COPY_AGAIN}")
    if len(members) > 1:
        names = [printable(member.filename[:200]) for member in members[:_MAX_LISTED]]
        if len(members) > _MAX_LISTED:
            names.append("...")
        cause = f"a zip of {len(members)} files ({', '.join(names)}). Unpack it, and name one."
        if all(member.filename.endswith(".npy") for member in members):
            cause += " If it is a NumPy .npz file, open it with np.load or `idxmap import`."
        raise FormatError._about(name, cause)
    if members[0].flag_bits & 1:
        raise FormatError._about(name, "an encrypted zip. Unpack it with its password first.")
    return members[0]


def open_only_member(
    file: Any, start: bytes, name: str, cleanup: ExitStack
) -> tuple[Readable, int]:
    """Return the open member and its size. `start` has been read from `file` already."""
    if bytes_left(file) is None:
        file = _seekable_copy(file, start, name, cleanup)
    if not zipfile.is_zipfile(file):
        cause = "truncated, or one part of a split zip: found no directory at its end."
        raise TruncatedError._about(name, f"{cause} {COPY_AGAIN}")
    try:
        archive = cleanup.enter_context(zipfile.ZipFile(file))
        member = _only_member(archive, name)
        return cleanup.enter_context(archive.open(member)), member.file_size
    except (RuntimeError, UnicodeError) as error:  # An unknown method, or a mislabelled name.
        cause = f"a zip that Python cannot unpack ({error}). Unpack it with another program."
        raise FormatError._about(name, cause) from error

"""Looks at a file that may be anything, in little time and without ever failing."""

import bz2
import gzip
import lzma
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from idxmap._format.containers import recognize
from idxmap._format.header import Header
from idxmap._format.stream import peek_header
from idxmap._types import StrPath

OPENERS: dict[str | None, Callable[..., Any]] = {
    "gzip": gzip.open,
    "xz": lzma.open,
    "bzip2": bz2.open,
    None: open,
}
_ZIP_END = b"PK\x05\x06"
_ZIP_END_BYTES = 22 + 0xFFFF  # The record, and the longest comment.
_MAX_DIRECTORY_BYTES = 1 << 16  # About a thousand members.


def first_bytes(path: StrPath, count: int = 4) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(count)
    return b""


def first_unpacked_bytes(path: Path, count: int) -> bytes:
    """From inside one container, if there is one. A stream would unpack a whole megabyte."""
    with suppress(Exception):
        if (container := recognize(first_bytes(path))) != "zip":
            with OPENERS[container](path, "rb") as file:
                return bytes(file.read(count))
        with zipfile.ZipFile(path) as archive, archive.open(archive.infolist()[0]) as member:
            return member.read(count)
    return b""


def is_crowded_zip(path: Path) -> bool:
    """Whether a zip has so many members that merely opening it would take long."""
    with suppress(OSError), open(path, "rb") as file:
        if recognize(file.read(4)) == "zip":
            file.seek(max(file.seek(0, os.SEEK_END) - _ZIP_END_BYTES, 0))
            _, found, record = file.read().rpartition(_ZIP_END)
            return bool(found) and int.from_bytes(record[8:12], "little") > _MAX_DIRECTORY_BYTES
    return False


def header_of(path: Path) -> Header | None:
    with suppress(Exception):  # Each decoder has errors of its own.
        return None if is_crowded_zip(path) else peek_header(path)
    return None

"""Writes IDX files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from idxmap._errors import IdxError
from idxmap._format.header import DTYPES, encode_header
from idxmap._io.output import replacing
from idxmap._types import Array, DType, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_BUFFERED_VALUES = 1 << 17


def _compress(file: IO[bytes], name: str, cleanup: ExitStack) -> IO[bytes]:
    """Wrap a file as its name's suffixes say. No time is stored: equal data gives equal bytes."""
    stem, suffix = os.path.splitext(name)
    inner: Any
    match suffix.lower():
        case ".gz":
            import gzip

            inner = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        case ".xz":
            import lzma

            inner = lzma.LZMAFile(file, "wb", preset=3)  # The default preset takes 94 MB.
        case ".bz2":
            import bz2

            inner = bz2.BZ2File(file, "wb")
        case ".zip":
            import zipfile

            member = zipfile.ZipInfo(os.fsencode(stem).decode(errors="replace"))
            member.compress_type = zipfile.ZIP_DEFLATED
            archive = cleanup.enter_context(zipfile.ZipFile(file, "w"))
            inner = archive.open(member, "w", force_zip64=True)
        case _:
            return file
    wrapped: IO[bytes] = cleanup.enter_context(inner)
    return wrapped


@contextmanager
def open_output(path: StrPath) -> Iterator[IO[bytes]]:
    """Replace a file atomically, compressed as its suffix says."""
    with replacing(name := os.fsdecode(path)) as file, ExitStack() as cleanup:
        yield _compress(file, os.path.basename(name), cleanup)


def stored_type(name: str, array: Array) -> DType:
    if (same := array.dtype.newbyteorder(">")) in DTYPES.values():
        return same
    if array.dtype.char == "e":
        return np.dtype(">f4")
    if array.dtype.kind not in "biu":
        cause = f"IDX has no type that holds {array.dtype} exactly. Convert the array first."
        raise IdxError._about(name, cause)
    low, high = (int(array.min()), int(array.max())) if array.size else (0, 0)
    for dtype in DTYPES.values():
        if dtype.kind != "f" and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return dtype
    cause = (
        f"values from {low} to {high} do not fit int32, the widest integer type of IDX. "
        "Convert the array to float64 if that is exact enough."
    )
    raise IdxError._about(name, cause)


def save(path: StrPath, array: ArrayLike) -> None:
    """Write an array as an IDX file, atomically and in bounded memory.

    The suffixes .gz, .xz, .bz2 and .zip compress. Booleans and integer types that IDX lacks are
    stored in the narrowest type that holds their values; nothing is ever rounded.
    """
    name, values = os.fsdecode(path), np.asanyarray(array)
    if np.any(getattr(values, "mask", False)):
        raise IdxError._about(name, "IDX cannot mark values as masked. Fill them in first.")
    if max(values.shape, default=0) >= 2**32:
        cause = f"the shape {values.shape} is too large: IDX sizes end at 2**32 - 1. Reshape it."
        raise IdxError._about(name, cause)
    values = np.asarray(values)
    stored = stored_type(name, values)
    with open_output(name) as file:
        file.write(encode_header(stored, values.shape))
        pieces: Any = np.nditer(
            values,
            flags=["external_loop", "buffered", "zerosize_ok"],
            op_dtypes=[stored],
            order="C",
            casting="unsafe",
            buffersize=_BUFFERED_VALUES,
        )
        for piece in pieces:
            file.write(piece.tobytes())

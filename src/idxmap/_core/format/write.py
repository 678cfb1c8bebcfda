"""Writes whole arrays as IDX files."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from idxmap._core.errors import IdxError
from idxmap._core.format.gzip_writer import GzipWriter
from idxmap._core.format.header import DTYPES, encode_header
from idxmap._core.format.read import name_of
from idxmap._core.io.output import replacing
from idxmap._core.io.paths import local_path
from idxmap._core.types import Array, DType, StrPath, Writable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_SIZE = 2**32 - 1
_BUFFERED_VALUES = 1 << 17


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


@contextmanager
def compressed(file: IO[bytes], name: str) -> Iterator[Writable]:
    """Wrap a file as its name's suffix says. No time is stored: equal data gives equal bytes."""
    suffix = suffix_of(name)
    if suffix == ".gz":
        with GzipWriter(file) as gzip:
            yield gzip
    elif suffix == ".xz":
        import lzma

        with lzma.LZMAFile(file, "wb", preset=3) as xz:  # The default preset takes 94 MB.
            yield xz
    elif suffix == ".bz2":
        import bz2

        with bz2.BZ2File(file, "wb") as bzip2:
            yield bzip2
    elif suffix == ".zip":
        import zipfile

        stem = os.path.basename(name)[: -len(suffix)]
        member = zipfile.ZipInfo(os.fsencode(stem).decode(errors="replace"))
        member.compress_type = zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(file, "w") as zip, zip.open(member, "w", force_zip64=True) as inside:
            yield inside
    else:
        yield file


@contextmanager
def open_output(path: StrPath) -> Iterator[Writable]:
    """Replace a file atomically, compressed as its suffix says."""
    name = local_path(path)
    with replacing(name) as file, compressed(file, name) as packed:
        yield packed


def has_masked_values(array: ArrayLike) -> bool:
    """np.ma.is_masked, without the time of importing np.ma."""
    return isinstance(array, np.ndarray) and bool(np.any(getattr(array, "mask", False)))


def checked_array(name: str, array: ArrayLike) -> Array:
    values = np.asanyarray(array)
    if has_masked_values(values):
        raise IdxError._about(name, "IDX cannot mark values as masked. Fill them in first.")
    if max(values.shape, default=0) > MAX_SIZE:
        cause = f"the shape {values.shape} is too large: IDX sizes end at 2**32 - 1. Reshape it."
        raise IdxError._about(name, cause)
    return np.asarray(values)


def stored_type(name: str, array: Array) -> DType:
    """The array's own type if IDX has it, else the narrowest that holds its values."""
    same = array.dtype.newbyteorder(">")
    if same in DTYPES.values():
        return same
    if array.dtype.char == "e":
        return np.dtype(">f4")
    if array.dtype.kind not in "biu":
        cause = f"IDX has no type that holds {array.dtype} exactly. Convert the array first."
        raise IdxError._about(name, cause)
    low = int(array.min(initial=0))
    high = int(array.max(initial=0))
    for dtype in DTYPES.values():
        if dtype.kind != "f" and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return dtype
    cause = (
        f"values from {array.min()} to {array.max()} do not fit int32, the widest integer type "
        "of IDX. Convert the array to float64 if that is exact enough."
    )
    raise IdxError._about(name, cause)


def write_values(write: Callable[[bytes], object], values: Array, stored: DType) -> None:
    """Pass on the values as a file has them, a little at a time."""
    if values.size <= _BUFFERED_VALUES:
        write(values.astype(stored, copy=False).tobytes())
        return
    pieces: Any = np.nditer(
        values,
        flags=["external_loop", "buffered"],
        op_dtypes=[stored],
        order="C",
        casting="unsafe",
        buffersize=_BUFFERED_VALUES,
    )
    for piece in pieces:
        write(piece.tobytes())


def _write_all(file: Writable, data: bytes) -> None:
    """An unbuffered file may take a part only, or for the moment nothing."""
    while isinstance(file, io.RawIOBase) and data:
        taken = file.write(data)
        if taken is None:
            time.sleep(0.001)
        data = data[taken:]
    if data:
        file.write(data)


def save(path: StrPath | Writable, array: ArrayLike) -> None:
    """Write an array as an IDX file, in bounded memory. A file is replaced atomically.

    Args:
        path: Where to write. The suffixes .gz, .xz, .bz2 and .zip compress. An open binary file is
            written from where it stands, uncompressed, and is left open.
        array: The values. Booleans and integer types that IDX lacks are stored in the narrowest
            type that holds their values, and float16 as float32. Nothing is ever rounded.

    Raises:
        IdxError: IDX cannot hold the array exactly, or the open file does not take bytes.
        OSError: The file cannot be written.

    Examples:
        >>> idxmap.save("labels.idx.gz", np.array([3, 1, 4], np.int64))
        >>> idxmap.read_header("labels.idx.gz").dtype
        dtype('uint8')
    """
    if not isinstance(path, str | bytes | os.PathLike) and not hasattr(path, "write"):
        raise TypeError(f"expected a path or an open binary file first, not {type(path).__name__}")
    name = name_of(path)
    values = checked_array(name, array)
    stored = stored_type(name, values)
    head = encode_header(stored, values.shape)
    if isinstance(path, str | bytes | os.PathLike):
        with open_output(name) as file:
            file.write(head)
            write_values(file.write, values, stored)
    elif isinstance(getattr(path, "file", path), io.TextIOBase):
        raise IdxError._about(name, "is open in text mode. Open it with mode 'wb'.")
    elif isinstance(path, io.IOBase) and not path.writable():
        raise IdxError._about(name, "is not open for writing. Open it with mode 'wb'.")
    else:
        _write_all(path, head)
        write_values(partial(_write_all, path), values, stored)

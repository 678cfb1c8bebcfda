"""Compares the data of two IDX files, either of which may be broken."""

import filecmp
import os
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Literal

import numpy as np

from idxmap._core.errors import IdxError
from idxmap._core.format.header import Header
from idxmap._core.format.read import open_idx
from idxmap._core.images_labels import could_be_labels
from idxmap._open.discover.scan import File

_TRAILER_BYTES = 8
_ENOUGH_BYTES = 1024  # More than one of MNIST's images, whose first rows are all blank.


def gzip_trailer(file: File) -> bytes | None:
    """Return a gzip file's last bytes: its `checksum`, unless it has padding or several members."""
    if not file.header or file.header.compression != "gzip":
        return None
    with open(file.path, "rb", buffering=0) as opened:
        opened.seek(-_TRAILER_BYTES, os.SEEK_END)
        return opened.read()


def is_unpacked_and_whole(file: File) -> bool:
    """Whether a file is uncompressed IDX, and as long as its header says."""
    header = file.header
    if not header or header.compression:
        return False
    return file.path.stat().st_size == header.offset + header.nbytes


def are_identical(first: File, second: File) -> bool:
    """Whether two paths lead to one file, or to compressed files with the same bytes."""
    if not first.header or not second.header:
        return False
    if first.path.samefile(second.path):
        return True
    return bool(first.header.compression) and filecmp.cmp(first.path, second.path, shallow=False)


def _are_classes_and_table(first: Header, second: Header) -> bool:
    """As in QMNIST, which has each sample's class both alone and with seven other columns."""
    classes, table = sorted([first.shape, second.shape])
    if classes != table[:1]:
        return False
    return could_be_labels(first.dtype, first.shape) and could_be_labels(second.dtype, second.shape)


def _data(file: File) -> Generator[bytes]:
    """Yield as much of the data as can be read."""
    with suppress(IdxError, OSError), open_idx(file.path) as reader:
        yield from filter(None, reader.chunks())


def _classes(file: File, header: Header) -> Generator[bytes]:
    """Yield column 0, in a type that holds all others."""
    columns = header.shape[1] if len(header.shape) == 2 else 1
    yield np.frombuffer(b"".join(_data(file)), header.dtype)[::columns].astype("f8").tobytes()


def agreement(first: File, second: File) -> Literal["differ", "agree", "too little"]:
    """Compare two files as far as both can be read.

    Returns:
        "differ"; "agree"; or "too little" if what agrees could still be of two datasets.
    """
    if not first.header or not second.header:
        return "too little"
    if (first.header.dtype, first.header.shape) == (second.header.dtype, second.header.shape):
        left, right = _data(first), _data(second)
        size = first.header.nbytes
    elif _are_classes_and_table(first.header, second.header):
        left, right = _classes(first, first.header), _classes(second, second.header)
        size = 8 * first.header.shape[0]
    else:
        return "differ"

    agreed = 0
    ours = theirs = b""
    with closing(left), closing(right):
        while True:
            ours = ours or next(left, b"")
            theirs = theirs or next(right, b"")
            count = min(len(ours), len(theirs))
            if count == 0:
                return "agree" if agreed >= min(_ENOUGH_BYTES, size / 2) else "too little"
            if ours[:count] != theirs[:count]:
                return "differ"
            agreed += count
            ours = ours[count:]
            theirs = theirs[count:]

"""Compares the data of two IDX files, either of which may be broken."""

import os
from collections.abc import Generator
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from idxmap._discover.scan import File
from idxmap._errors import IdxError
from idxmap._format.header import Header
from idxmap._format.stream import open_stream
from idxmap._images_labels import could_be_labels

_ENOUGH_BYTES = 1024  # More than one of MNIST's images, whose first rows are all blank.
_GZIP_TRAILER_BYTES = 8


class Comparison(NamedTuple):
    differ: bool
    """Whether they differ in what both hold."""
    alike_enough: bool
    """Whether so much is the same that they cannot be of two datasets."""


def is_sound(file: File) -> bool:
    with suppress(IdxError, OSError), open_stream(file.path) as stream:
        stream.check_readable()
        for _ in stream.chunks() if stream.header.compression else ():
            pass
        return True
    return False


def _data(file: File) -> Generator[bytes]:
    """As much as can be read."""
    with suppress(IdxError, OSError), open_stream(file.path) as stream:
        yield from filter(None, stream.chunks())


def _classes(file: File, header: Header) -> Generator[bytes]:
    """Column 0, in a type that holds all others."""
    columns = header.shape[1] if header.shape[1:] else 1
    seen = 0
    for chunk in _data(file):
        values = np.frombuffer(chunk, header.dtype)
        if len(column := values[-seen % columns :: columns]):
            yield column.astype("f8").tobytes()
        seen += len(values)


def _have_one_gzip_checksum(*files: File) -> bool:
    ends = set()
    for file in files:
        if not file.header or file.header.compression != "gzip":
            return False
        with open(file.path, "rb") as opened:
            ends.add((opened.seek(-_GZIP_TRAILER_BYTES, os.SEEK_END), opened.read()))
    return len(ends) == 1


def _are_classes_and_table(*headers: Header) -> bool:
    """As in QMNIST, which has each sample's class both alone and with seven other columns."""
    shapes = sorted(header.shape for header in headers)
    return shapes[0] == shapes[1][:1] and all(could_be_labels(*header[:2]) for header in headers)


def compare(first: File, second: File, most: int | None = None) -> Comparison:
    """Read both until they differ, one ends, or `most` bytes were the same."""
    if not first.header or not second.header:
        return Comparison(differ=False, alike_enough=False)
    if first.header[:2] == second.header[:2]:
        sides, size = (_data(first), _data(second)), first.header.nbytes
    elif _are_classes_and_table(first.header, second.header):
        sides = _classes(first, first.header), _classes(second, second.header)
        size = 8 * first.header.shape[0]
    else:
        return Comparison(differ=True, alike_enough=False)
    same, ours, theirs = 0, b"", b""
    with closing(sides[0]), closing(sides[1]):
        while most is None or same < most:
            ours, theirs = ours or next(sides[0], b""), theirs or next(sides[1], b"")
            if not (count := min(len(ours), len(theirs), most or size)):
                break
            if ours[:count] != theirs[:count]:
                # With one checksum, the difference is damage to one of them.
                return Comparison(True, _have_one_gzip_checksum(first, second))
            same, ours, theirs = same + count, ours[count:], theirs[count:]
    enough = same >= min(_ENOUGH_BYTES, size / 2) or _have_one_gzip_checksum(first, second)
    return Comparison(False, enough)

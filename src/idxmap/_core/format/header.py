"""The IDX header.

    bytes 0, 1    zero
    byte 2        type code, one of DTYPES
    byte 3        rank
    then          one big-endian uint32 size for each dimension
    then          the values, big-endian, last dimension fastest, and nothing after them

The big-endian uint32 in the first four bytes is known as the magic number.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from idxmap._core.types import DType
from idxmap._native.header import decode

MAX_RANK = 32 if np.__version__.startswith("1.") else 64
DTYPES: dict[int, DType] = {
    0x08: np.dtype("u1"),
    0x09: np.dtype("i1"),
    0x0B: np.dtype(">i2"),
    0x0C: np.dtype(">i4"),
    0x0D: np.dtype(">f4"),
    0x0E: np.dtype(">f8"),
}


class Header(NamedTuple):
    """What an IDX file says about itself: the named tuple that `read_header` returns.

    Attributes:
        dtype: The stored type, which is big-endian if it is wider than a byte.
        shape: The size of each dimension.
        magic: The first four bytes as a number, such as 2051 for MNIST's images.
        offset: Where the data starts, in the uncompressed file.
        nbytes: The length of the data, uncompressed.
        compression: None, "gzip", "xz", "bzip2" or "zip". Nested ones are joined by "+",
            outermost first.

    Examples:
        >>> idxmap.save("images.idx", np.zeros((10, 28, 28), np.uint8))
        >>> header = idxmap.read_header("images.idx")
        >>> header.magic, header.offset, header.nbytes
        (2051, 16, 7840)
    """

    dtype: DType
    shape: tuple[int, ...]
    magic: int
    offset: int
    nbytes: int
    compression: str | None


@lru_cache(maxsize=64)
def parse_header(head: bytes, compression: str | None = None, length: int = -1) -> Header:
    """Decode a header, or raise HeaderFault. `length` is the whole file's, to check against."""
    code, shape, offset, nbytes = decode(head, MAX_RANK, length)
    return Header(DTYPES[code], shape, code << 8 | len(shape), offset, nbytes, compression)


def encode_header(dtype: DType, shape: tuple[int, ...]) -> bytes:
    """The header for data of a type in DTYPES."""
    code = next(code for code, stored in DTYPES.items() if stored == dtype)
    return struct.pack(f">2xBB{len(shape)}I", code, len(shape), *shape)


def describe_array(dtype: DType, shape: tuple[int, ...]) -> str:
    """For messages, such as "60000 x 28 x 28 uint8"."""
    return f"{' x '.join(map(str, shape)) or 'scalar'} {dtype.name}"

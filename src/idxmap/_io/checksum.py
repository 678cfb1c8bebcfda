"""Checksums, from the fastest zlib at hand."""

from collections.abc import Callable
from functools import cache
from typing import Any

_READ_BYTES = 1 << 18


@cache
def fast_zlib() -> Any:
    """zlib-ng, or the standard library's zlib where that is not installed."""
    try:
        from zlib_ng import zlib_ng
    except ImportError:
        import zlib

        return zlib
    return zlib_ng


def content_sum(read_at: Callable[[int, int], bytes], size: int) -> int:
    """64 bits from all of a file. `read_at` takes a size and an offset.

    CRC-32 alone will not do: where data is followed by its own CRC, as in gzip, the two cancel.
    """
    zlib, crc, adler = fast_zlib(), 0, 1
    for offset in range(0, size, _READ_BYTES):
        data = read_at(_READ_BYTES, offset)
        crc, adler = zlib.crc32(data, crc), zlib.adler32(data, adler)
    return crc << 32 | adler

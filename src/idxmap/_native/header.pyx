"""Decodes and validates an IDX header from bytes."""

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t


class HeaderFault(Exception):
    """Its argument is the check that failed: magic, type, rank, cut, overflow or length."""


cdef int64_t item_size(uint8_t code) noexcept:
    if code == 0x08 or code == 0x09:
        return 1
    if code == 0x0B:
        return 2
    if code == 0x0C or code == 0x0D:
        return 4
    return 8 if code == 0x0E else 0


def decode(bytes head not None, int max_rank, int64_t length=-1):
    """Return (type code, shape, data offset, data bytes).

    `length`, if given, is that of the whole file, which the data must cover exactly.
    """
    cdef Py_ssize_t given = len(head), at, place, offset
    cdef int64_t size, count = 1
    cdef bint empty = False
    cdef uint8_t code, rank

    for at in range(min(given, 2)):
        if head[at] != 0:
            raise HeaderFault("magic")
    if given < 4:
        raise HeaderFault("cut")
    code, rank = head[2], head[3]
    if item_size(code) == 0:
        raise HeaderFault("type")
    if rank > max_rank:
        raise HeaderFault("rank")
    offset = 4 + 4 * rank
    if given < offset:
        raise HeaderFault("cut")

    shape = []
    for at in range(4, offset, 4):
        size = 0
        for place in range(4):
            size = size << 8 | <uint8_t>head[at + place]
        shape.append(size)
        # NumPy bounds the other sizes even beside a zero. The 16 leaves room to widen.
        if size == 0:
            empty = True
        elif count > INT64_MAX // 16 // size:
            raise HeaderFault("overflow")
        else:
            count *= size

    size = 0 if empty else count * item_size(code)
    if length >= 0 and length != offset + size:
        raise HeaderFault("length")
    return code, tuple(shape), offset, size


def fingerprint(bytes data not None):
    """64-bit FNV-1a of a few bytes. Importing hashlib would add 5 ms to a first load."""
    cdef uint64_t state = 0xCBF29CE484222325ULL
    cdef uint8_t byte
    for byte in data:
        state = (state ^ byte) * 0x100000001B3ULL
    return state

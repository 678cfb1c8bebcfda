"""Exact sums over images of bytes, in one pass and without the GIL."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from idxmap._native cimport convert


cdef extern from "vector.h" nogil:
    Py_ssize_t idx_tally(const uint8_t *values, Py_ssize_t count, uint64_t *totals)


cdef enum:
    BLOCK = 65536  # The squares of so many bytes fit 32 bits.


cdef void add_up(const uint8_t *values, Py_ssize_t count, uint64_t *totals) noexcept nogil:
    cdef Py_ssize_t at, size, done
    cdef uint32_t total, squares, nonzero
    while count:
        size = min(count, BLOCK)
        total = squares = nonzero = 0
        done = idx_tally(values, size, totals) if convert.vector else 0
        for at in range(done, size):
            total += values[at]
            squares += values[at] * values[at]
            nonzero += values[at] != 0
        totals[0] += total
        totals[1] += squares
        totals[2] += nonzero
        values += size
        count -= size


cdef bint is_blank(const uint8_t *image, Py_ssize_t size) noexcept nogil:
    cdef uint64_t word
    cdef Py_ssize_t at
    for at in range(size // 8):
        memcpy(&word, image + 8 * at, 8)
        if word:
            return False
    for at in range(size - size % 8, size):
        if image[at]:
            return False
    return True


def tally(const uint8_t[:, :, ::1] images not None, uint64_t[:, ::1] totals not None):
    """Add each channel's sum, sum of squares and count of nonzero values to its row of `totals`.

    The axes of `images` are the image, the channel and the pixel. Returns how many are blank.
    """
    cdef Py_ssize_t count = images.shape[0], channels = images.shape[1], area = images.shape[2]
    cdef Py_ssize_t row, start = 0, stop, channel, blank = 0
    if totals.shape[0] != channels or totals.shape[1] != 3:
        raise ValueError("there must be three totals for each channel")
    if channels * area == 0:
        return count
    with nogil:
        while start < count:  # A few images at a time, which stay in the cache for the second look.
            stop = min(start + max(BLOCK // (channels * area), 1), count)
            if channels == 1:
                add_up(&images[start, 0, 0], (stop - start) * area, &totals[0, 0])
            for row in range(start, stop):
                for channel in range(channels if channels > 1 else 0):
                    add_up(&images[row, channel, 0], area, &totals[channel, 0])
                blank += is_blank(&images[row, 0, 0], channels * area)
            start = stop
    return blank

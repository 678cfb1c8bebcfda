"""Operations that only move or overwrite values, and so are exact for every type."""

from libc.math cimport exp, log, rint, sqrt
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from idxmap._native cimport convert
from idxmap._native.operation cimport (
    Draw, Operation, Planes, below, between, bytes_of, copy_row, fill_with, pick, uniform
)

import numpy as np


cdef extern from "vector.h" nogil:
    Py_ssize_t idx_look_up(
        const uint8_t *table, const uint8_t *source, uint8_t *target, Py_ssize_t count
    )


cdef extern from "channels.h" nogil:
    void idx_to_pixels(bint vector, const uint8_t *planes, uint8_t *pixels, Py_ssize_t area)
    void idx_to_wide_pixels(bint vector, const uint32_t *planes, uint32_t *pixels, Py_ssize_t area)


cdef enum:
    ERASE_ATTEMPTS = 10  # As in torchvision.
    SHORTEST_RUN = 16  # Fewer values are quicker to copy one by one.


cdef inline void reverse_eight(uint8_t *target, const uint8_t *source) noexcept nogil:
    cdef uint64_t word  # Compilers know these steps as one instruction.
    memcpy(&word, source, 8)
    word = (word & 0x00FF00FF00FF00FFULL) << 8 | (word >> 8 & 0x00FF00FF00FF00FFULL)
    word = (word & 0x0000FFFF0000FFFFULL) << 16 | (word >> 16 & 0x0000FFFF0000FFFFULL)
    word = word << 32 | word >> 32
    memcpy(target, &word, 8)


cdef inline void reverse_sixteen(uint8_t *target, const uint8_t *source) noexcept nogil:
    reverse_eight(target, source + 8)
    reverse_eight(target + 8, source)


cdef inline void reverse_row(
    uint8_t *target, const uint8_t *source, Py_ssize_t size
) noexcept nogil:
    """For 16 bytes or more. The last piece may overlap the one before."""
    cdef Py_ssize_t at = 16
    reverse_sixteen(target, source + size - 16)
    while at < size - 16:
        reverse_sixteen(target + at, source + size - 16 - at)
        at += 16
    reverse_sixteen(target + size - 16, source)


cdef inline void copy_spaced(
    uint8_t *target,
    Py_ssize_t target_step,
    const uint8_t *source,
    Py_ssize_t source_step,
    Py_ssize_t count,
    Py_ssize_t item,
) noexcept nogil:
    """Copy values that lie so many values apart. Constant sizes make each copy one move."""
    cdef Py_ssize_t at
    if item == 1:
        for at in range(count):
            target[at * target_step] = source[at * source_step]
    elif item == 4:
        for at in range(count):
            memcpy(target + at * target_step * 4, source + at * source_step * 4, 4)
    else:
        for at in range(count):
            memcpy(target + at * target_step * item, source + at * source_step * item, item)


cdef class Window(Operation):
    """A window of `size`, whose corner is drawn from two ranges and may lie outside the image."""

    cdef int first_top, tops, first_left, lefts

    def __cinit__(self, shape, dtype, size, tops, lefts, bytes fill):
        self.declare(shape, dtype, (shape[0], *size))
        self.set_fill(fill)
        self.nanoseconds_per_value = 0.03 * self.given.item
        self.first_top, self.tops = tops[0], len(tops)
        self.first_left, self.lefts = lefts[0], len(lefts)

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t top = self.first_top + below(draw.stream, 0, self.tops)
        cdef Py_ssize_t left = self.first_left + below(draw.stream, 1, self.lefts)
        cdef Py_ssize_t height = self.made.height, width = self.made.width, item = self.made.item
        # The part of the window that shows the image.
        cdef Py_ssize_t first = max(-top, 0), rows = min(height, self.given.height - top) - first
        cdef Py_ssize_t start = max(-left, 0), columns = min(width, self.given.width - left) - start
        cdef Py_ssize_t channel, row, given_row = self.given.width * item
        cdef const uint8_t *read
        cdef uint8_t *written
        for channel in range(self.made.channels):
            if rows < height or columns < width:
                fill_with(target, height * width, self.fill + channel * item, item)
            if rows > 0 and columns > 0:
                read = source + (top + first) * given_row + (left + start) * item
                written = target + (first * width + start) * item
                for row in range(rows):
                    copy_row(written + row * width * item, read + row * given_row, columns * item)
            source += self.given.height * given_row
            target += height * width * item
        return True


cdef void mirror(
    Planes given, bint vertical, const uint8_t *source, uint8_t *target
) noexcept nogil:
    cdef Py_ssize_t height = given.height, width = given.width, item = given.item
    cdef Py_ssize_t _, row, at, size = width * item
    for _ in range(given.channels):
        if vertical:
            for row in range(height):
                copy_row(target + row * size, source + (height - 1 - row) * size, size)
        elif item == 1 and width >= 16:
            for row in range(height):
                reverse_row(target + row * size, source + row * size, size)
        else:
            for row in range(height):
                at = row * size
                copy_spaced(target + at, 1, source + at + size - item, -1, width, item)
        source += height * size
        target += height * size


cdef class Mirror(Operation):
    cdef double chance
    cdef bint vertical

    def __cinit__(self, shape, dtype, double chance, bint vertical):
        self.declare(shape, dtype)
        self.chance, self.vertical = chance, vertical
        self.nanoseconds_per_value = chance * (0.03 if self.given.item == 1 else 0.15)

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        if not uniform(draw.stream, 0) < self.chance:
            return False
        mirror(self.given, self.vertical, source, target)
        return True


cdef void erase(
    Planes given, const uint8_t *fill, const double *part, const uint8_t *source, uint8_t *target
) noexcept nogil:
    """Copy an image, but for a `part` of (top, left, height, width), which gets the fill."""
    cdef Py_ssize_t _, row, item = given.item, stride = given.width * item
    cdef Py_ssize_t rows = <Py_ssize_t>part[2], columns = <Py_ssize_t>part[3]
    memcpy(target, source, bytes_of(given))
    if rows == 0:
        return
    target += <Py_ssize_t>part[0] * stride + <Py_ssize_t>part[1] * item
    for _ in range(given.channels):
        fill_with(target, columns, fill, item)
        for row in range(1, rows):
            copy_row(target + row * stride, target, columns * item)
        target += given.height * stride
        fill += item


cdef class EraseRectangle(Operation):
    """Fills a rectangle with a drawn share of the area, and a drawn ratio of height to width."""

    cdef double chance
    cdef double[2] shares, log_ratios

    def __cinit__(self, shape, dtype, double chance, shares, ratios, bytes fill):
        self.declare(shape, dtype)
        self.set_fill(fill)
        self.chance, self.shares = chance, shares
        self.log_ratios = [log(ratios[0]), log(ratios[1])]

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t height = self.given.height, width = self.given.width
        cdef Py_ssize_t attempt
        cdef double[4] part
        cdef double area, ratio, rows, columns
        if not uniform(draw.stream, 0) < self.chance:
            return False
        for attempt in range(ERASE_ATTEMPTS):
            area = height * width * between(draw.stream, 3 + 2 * attempt, self.shares)
            ratio = exp(between(draw.stream, 4 + 2 * attempt, self.log_ratios))
            rows, columns = rint(sqrt(area * ratio)), rint(sqrt(area / ratio))
            if rows < height and columns < width:
                break
        else:
            return False
        part[0] = below(draw.stream, 1, height - <Py_ssize_t>rows + 1)
        part[1] = below(draw.stream, 2, width - <Py_ssize_t>columns + 1)
        part[2] = rows
        part[3] = columns
        erase(self.given, self.fill, part, source, target)
        return True


cdef class Lookup(Operation):
    """Replaces each byte by its entry in a table of 256 values of another type.

    `table` is one such table for all channels, or one for each channel in turn.
    """

    cdef bytes table_bytes
    cdef const uint8_t *tables
    cdef Py_ssize_t table_count

    def __cinit__(self, shape, dtype, bytes table not None, made_dtype):
        self.declare(shape, dtype, shape, made_dtype)
        self.table_count, rest = divmod(len(table), 256 * self.made.item)
        if self.given.item != 1 or rest or self.table_count not in (1, self.given.channels):
            raise ValueError("the images must be bytes, and each table must have 256 values")
        self.table_bytes = table
        self.tables = table
        self.nanoseconds_per_value = 0.15

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t at, item = self.made.item, count = bytes_of(self.given) // self.table_count
        cdef Py_ssize_t done = 0
        cdef const uint8_t *table
        for at in range(self.table_count):
            table = self.tables + at * 256 * item
            if convert.vector and item == 4:
                done = idx_look_up(table, source, target, count)
            pick(table, source + done, target + done * item, count - done, item)
            source += count
            target += count * item
        return True


cdef class Pick(Operation):
    """Makes an image of `made_shape` from the values at `places`, which are uint32."""

    cdef const uint32_t[::1] starts  # Of each run of values that follow each other in the source.
    cdef Py_ssize_t run_bytes
    cdef bint changes_nothing

    def __cinit__(self, shape, dtype, made_shape, bytes places not None):
        self.declare(shape, dtype, made_shape)
        listed = np.frombuffer(places, np.uint32)
        if len(listed) != np.prod(made_shape) or listed.max() >= np.prod(shape):
            raise ValueError("there must be a place inside the image for each value")
        breaks = np.flatnonzero(np.diff(listed) != 1) + 1
        run = np.gcd.reduce(breaks, initial=len(listed))
        if run < SHORTEST_RUN:
            run = 1
        self.starts = listed[::run].copy()
        self.run_bytes = run * self.given.item
        self.changes_nothing = len(breaks) == 0 and len(listed) == np.prod(shape)
        self.nanoseconds_per_value = 0.25 / run

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t at, item = self.given.item, size = self.run_bytes
        if self.changes_nothing:
            return False
        if size == item:
            pick(source, &self.starts[0], target, self.starts.shape[0], item)
            return True
        for at in range(self.starts.shape[0]):
            copy_row(target + at * size, source + self.starts[at] * item, size)
        return True


cdef class Interleave(Operation):
    """Puts the channels last. What it makes is no longer in the planes that its shape tells."""

    def __cinit__(self, shape, dtype):
        self.declare(shape, dtype)
        if shape[0] > 1:
            self.nanoseconds_per_value = 0.03 * self.given.item if shape[0] == 3 else 0.3

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t channel, channels = self.given.channels, item = self.given.item
        cdef Py_ssize_t area = self.given.height * self.given.width
        if channels == 1:
            return False
        if channels == 3 and item == 1:
            idx_to_pixels(convert.vector, source, target, area)
        elif channels == 3 and item == 4:
            idx_to_wide_pixels(convert.vector, <const uint32_t *>source, <uint32_t *>target, area)
        else:
            for channel in range(channels):
                copy_spaced(target + channel * item, channels, source, 1, area, item)
                source += area * item
        return True

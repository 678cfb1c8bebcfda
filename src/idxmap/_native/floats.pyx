"""Operations with the very bits that torchvision's transforms give for a tensor of float32."""

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from idxmap._native cimport convert
from idxmap._native.operation cimport Draw, Operation, fill_with, pick
from idxmap._native.words cimport Words

import numpy as np


cdef extern from "floats.h" nogil:
    void idx_locate(
        bint vector, const float *xs, const float *ys, const double *row, int32_t side,
        bint fused_grid, bint fused, float *places, Py_ssize_t area
    )
    void idx_split_into_cells(
        bint vector, float *xs, float *ys, int32_t height, int32_t width, bint nearest,
        uint32_t *cells, Py_ssize_t area
    )
    void idx_sample(
        bint vector, const float *plane, int32_t stride, const uint32_t *cells, const float *rights,
        const float *downs, bint fused, float *target, Py_ssize_t area
    )
    void idx_mix_fill(
        bint vector, float *values, const float *shares, float fill, bint is_v2,
        Py_ssize_t area
    )
    void idx_sum_lines(
        bint vector, const float *lines, const float *weights, int32_t taps, int32_t unfused,
        float *target, Py_ssize_t length
    )
    void idx_normalize(
        bint vector, const float *values, float mean, float std, float *target, Py_ssize_t area
    )
    void idx_round_to_even(bint vector, const float *values, uint8_t *bytes, Py_ssize_t count)


cdef class OnFloats(Operation):
    def __cinit__(self, shape, dtype, *arguments):
        if dtype != np.float32:
            raise ValueError(f"expected images of float32, found {dtype}")


cdef class Normalize(OnFloats):
    cdef const float[:] mean, std

    def __cinit__(self, shape, dtype, mean, std):
        self.declare(shape, dtype)
        self.nanoseconds_per_value = 0.1
        self.mean = np.full(shape[0], mean, dtype)
        self.std = np.full(shape[0], std, dtype)

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t channel, area = self.given.height * self.given.width
        for channel in range(self.given.channels):
            idx_normalize(
                convert.vector, <const float *>source + channel * area, self.mean[channel],
                self.std[channel], <float *>target + channel * area, area
            )
        return True


cdef class RoundToBytes(OnFloats):
    def __cinit__(self, shape, dtype):
        self.declare(shape, dtype, shape, np.dtype(np.uint8))

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t count = self.given.channels * self.given.height * self.given.width
        idx_round_to_even(convert.vector, <const float *>source, target, count)
        return True


cdef class ColumnsToRows(OnFloats):
    """Makes each row as a weighted sum of columns. Two of these resize an image.

    Row i has `taps[i]` columns from `firsts[i]` on, and `weights[i]` has a number for every column.
    The products after the first `unfused[i]` are fused with their sums.
    """

    cdef const float[:, ::1] weights
    cdef const int32_t[::1] firsts, taps, unfused

    def __cinit__(self, shape, dtype, bytes weights, firsts, taps, unfused):
        self.declare(shape, dtype, (shape[0], len(firsts), shape[1]))
        self.weights = np.frombuffer(weights, dtype).reshape(len(firsts), shape[2])
        self.firsts, self.taps, self.unfused = np.array([firsts, taps, unfused], np.int32)
        if min(firsts) < 0 or min(taps) < 1 or np.add(firsts, taps).max() > shape[2]:
            raise ValueError("a filter that does not fit the image")
        self.scratch_bytes = sizeof(float) * self.given.height * self.given.width
        self.nanoseconds_per_value = 0.4

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t _, row, column, first, height = self.given.height, width = self.given.width
        cdef const float *plane = <const float *>source
        cdef float *columns = <float *>scratch
        cdef float *made = <float *>target
        for _ in range(self.given.channels):
            for column in range(width):
                for row in range(height):
                    columns[column * height + row] = plane[row * width + column]
            for row in range(self.made.height):
                first = self.firsts[row]
                idx_sum_lines(
                    convert.vector, columns + first * height, &self.weights[row, first],
                    self.taps[row], self.unfused[row], made, height
                )
                made += height
            plane += height * width
        return True


cdef class Warp(OnFloats):
    """torch's `grid_sample` on an affine grid, with the matrices that `chooser` chooses.

    A seventh choice, if set, says that pixels are only moved. An empty `fill` stands for None.
    """

    cdef Operation chooser
    cdef bint nearest, blends_fill, is_v2, fused_grid, fused
    cdef const float[::1] xs, ys  # Of each pixel, from the middle.
    cdef const float[::1] inside  # A plane of ones, with a border of zeros.

    def __cinit__(
        self, shape, dtype, Operation chooser not None, nearest, bytes fill, is_v2, fusing
    ):
        self.declare(shape, dtype)
        self.set_fill(fill or bytes(sizeof(float) * shape[0]))
        self.chooser = chooser
        self.nearest = nearest
        self.blends_fill = len(fill) > 0
        self.is_v2 = is_v2
        self.fused_grid, self.fused = fusing
        rows, columns = np.indices(shape[1:], dtype).reshape(2, -1)
        self.xs = columns - (shape[2] - 1) / 2
        self.ys = rows - (shape[1] - 1) / 2
        self.inside = np.pad(np.ones(shape[1:], dtype), 2).ravel()
        self.min_words = chooser.min_words
        self.choice_count = 7
        self.scratch_bytes = sizeof(float) * (4 * self.xs.shape[0] + self.inside.shape[0])
        self.nanoseconds_per_value = 0.8 if nearest else 2.2

    cdef int choose(self, Words words, double *choices) except -1:
        choices[6] = 0
        return self.chooser.choose(words, choices)

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef int32_t height = <int32_t>self.given.height, width = <int32_t>self.given.width
        cdef int32_t stride = width + 4
        cdef Py_ssize_t channel, row, area = self.xs.shape[0], bordered = self.inside.shape[0]
        cdef bint vector = convert.vector, nearest = self.nearest or draw.choices[6] != 0
        cdef const float *fill = <const float *>self.fill
        cdef const float *given = <const float *>source
        cdef float *made = <float *>target
        cdef float *xs = <float *>scratch
        cdef float *ys = xs + area
        cdef float *shares = ys + area
        cdef float *plane = shares + area
        cdef uint32_t *cells = <uint32_t *>(plane + bordered)
        self.locate(draw.choices, width, xs)
        self.locate(draw.choices + 3, height, ys)
        idx_split_into_cells(vector, xs, ys, height, width, nearest, cells, area)
        if not nearest:
            memset(plane, 0, sizeof(float) * bordered)
            idx_sample(vector, &self.inside[0], stride, cells, xs, ys, self.fused, shares, area)
        for channel in range(self.given.channels):
            if nearest:
                fill_with(<uint8_t *>plane, bordered, <const uint8_t *>&fill[channel], 4)
            for row in range(height):
                memcpy(plane + (row + 2) * stride + 2, given + row * width, sizeof(float) * width)
            if nearest:
                pick(<const uint8_t *>plane, cells, <uint8_t *>made, area, sizeof(float))
            else:
                idx_sample(vector, plane, stride, cells, xs, ys, self.fused, made, area)
                if self.blends_fill:
                    idx_mix_fill(vector, made, shares, fill[channel], self.is_v2, area)
            given += area
            made += area
        return True

    cdef void locate(self, const double *row, int32_t side, float *places) noexcept nogil:
        idx_locate(
            convert.vector, &self.xs[0], &self.ys[0], row, side, self.fused_grid, self.fused,
            places, self.xs.shape[0]
        )

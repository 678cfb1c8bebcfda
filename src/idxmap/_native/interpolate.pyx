"""Operations that read an image between its pixels, and round the result to its type.

uint8 has loops of its own, in interpolate.h. Every other type is computed in float64.
"""

cimport cython
from libc.math cimport M_PI, cos, rint, sin, tan
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.string cimport memcpy

from idxmap._native cimport convert
from idxmap._native.convert cimport Converter
from idxmap._native.operation cimport (
    Draw, Operation, Planes, between, branch, copy_row, fill_with, pick, whole_lines
)

import numpy as np


cdef extern from "interpolate.h" nogil:
    void idx_add(bint vector, float *values, const float *added, Py_ssize_t count)
    void idx_noise(bint vector, uint64_t key, float *values, int32_t count)
    void idx_round_to_bytes(bint vector, const float *values, uint8_t *target, Py_ssize_t count)
    void idx_pair(
        bint vector, const uint8_t *upper, const uint8_t *lower, uint8_t *pairs, Py_ssize_t count
    )
    void idx_find(
        bint vector, const float *xs, const float *ys, const double *matrix, int32_t height,
        int32_t width, bint nearest, uint32_t *cells, uint32_t *shares
    )
    void idx_blend(
        bint vector, const uint8_t *pairs, const uint32_t *cells, const uint32_t *shares,
        uint8_t *target, Py_ssize_t count
    )
    bint idx_mix_rows(
        const float *source, Py_ssize_t width, const int32_t *bands, const float *weights,
        Py_ssize_t rows, float *target
    )
    bint idx_transpose(const float *source, Py_ssize_t height, Py_ssize_t width, float *target)


ctypedef fused integer:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t


cdef inline bint is_bytes(Planes planes) noexcept nogil:
    return planes.item == 1 and planes.kind != c"i"


cdef void round_to(const double *values, integer *target, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    cdef bint has_sign = <integer>-1 < 0
    cdef uint64_t most = <uint64_t>-1 >> (64 - 8 * sizeof(integer) + has_sign)
    for at in range(count):
        # The largest 64-bit integers become a float beyond their type. The smallest are exact.
        target[at] = <integer>most if values[at] >= most else <integer>rint(values[at])


cdef void store(const double *values, void *target, Py_ssize_t count, Planes like) noexcept nogil:
    """Write means of stored values in the stored type."""
    cdef Py_ssize_t at
    if like.kind == c"f" and like.item == 4:
        for at in range(count):
            (<float *>target)[at] = <float>values[at]
    elif like.kind == c"f":
        memcpy(target, values, count * 8)
    elif like.kind == c"i":
        if like.item == 1:
            round_to(values, <int8_t *>target, count)
        elif like.item == 2:
            round_to(values, <int16_t *>target, count)
        elif like.item == 4:
            round_to(values, <int32_t *>target, count)
        else:
            round_to(values, <int64_t *>target, count)
    elif like.item == 2:
        round_to(values, <uint16_t *>target, count)
    elif like.item == 4:
        round_to(values, <uint32_t *>target, count)
    else:
        round_to(values, <uint64_t *>target, count)


@cython.final
cdef class Filter:
    """Makes each row a weighted sum of a band of neighbouring rows, out of `given` rows.

    `bands` is the first row and the number of rows of each band, and `weights` all their weights.
    """

    cdef Py_ssize_t given, made
    cdef tuple kept
    cdef const int32_t *bands
    cdef const float *singles
    cdef const double *doubles

    def __cinit__(self, Py_ssize_t given, bands, weights):
        firsts, counts = bands.T
        if (firsts < 0).any() or (counts < 1).any() or (firsts + counts > given).any():
            raise ValueError("a band lies outside the rows")
        if weights.shape != (counts.sum(),):
            raise ValueError("there must be one weight for each row of each band")
        self.given, self.made = given, len(bands)
        self.kept = tuple([
            part.astype(kind).tobytes()
            for part, kind in ((bands, "i4"), (weights, "f4"), (weights, "f8"))
        ])
        self.bands = <const int32_t *><const char *>self.kept[0]
        self.singles = <const float *><const char *>self.kept[1]
        self.doubles = <const double *><const char *>self.kept[2]


cdef void mix_rows(
    Filter by, const cython.floating *source, Py_ssize_t width, cython.floating *target
) noexcept nogil:
    cdef Py_ssize_t row, _, at
    cdef const cython.floating *line
    cdef const cython.floating *weights
    cdef cython.floating weight
    if cython.floating is float:
        weights = by.singles
        if convert.vector and idx_mix_rows(source, width, by.bands, weights, by.made, target):
            return
    else:
        weights = by.doubles
    for row in range(by.made):
        line, weight = source + by.bands[2 * row] * width, weights[0]
        for at in range(width):
            target[at] = line[at] * weight
        for _ in range(by.bands[2 * row + 1] - 1):
            line += width
            weights += 1
            weight = weights[0]
            for at in range(width):
                target[at] += line[at] * weight
        weights += 1
        target += width


cdef void transpose(
    const cython.floating *source, Py_ssize_t height, Py_ssize_t width, cython.floating *target
) noexcept nogil:
    cdef Py_ssize_t row, column
    if cython.floating is float:
        if convert.vector and idx_transpose(source, height, width, target):
            return
    for column in range(width):
        for row in range(height):
            target[column * height + row] = source[row * width + column]


cdef void filter_both_ways(
    Filter first, Filter second, cython.floating *values, cython.floating *spare,
    cython.floating *target
) noexcept nogil:
    """Filter the rows of `values`, then its columns. `target` gets the result transposed."""
    mix_rows(first, values, second.given, spare)
    transpose(spare, first.made, second.given, values)
    mix_rows(second, values, first.made, target)


cdef class Resample(Operation):
    """Applies one filter down the image and one across it."""

    cdef Filter down, across
    cdef Converter widen
    cdef Py_ssize_t room

    def __cinit__(self, shape, dtype, Filter down not None, Filter across not None):
        self.declare(shape, dtype, (shape[0], down.made, across.made))
        if (down.given, across.given) != shape[1:]:
            raise ValueError("the filters are for another size")
        self.down, self.across = down, across
        self.widen = Converter(dtype, np.dtype("f4" if is_bytes(self.given) else "f8"), False)
        most = max(down.given * across.given, down.made * max(across.given, across.made))
        self.room = whole_lines(most * self.widen.target_size)
        self.scratch_bytes = 2 * self.room

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t _, height = self.made.height, width = self.made.width
        cdef Py_ssize_t area = self.given.height * self.given.width
        cdef uint8_t *spare = scratch + self.room
        if height == self.given.height and width == self.given.width:
            return False
        for _ in range(self.given.channels):
            self.widen.run(source, scratch, area)
            if is_bytes(self.given):
                resample(self, <float *>scratch, <float *>spare)
                idx_round_to_bytes(convert.vector, <float *>scratch, target, height * width)
            else:
                resample(self, <double *>scratch, <double *>spare)
                store(<double *>scratch, target, height * width, self.made)
            source += area * self.given.item
            target += height * width * self.given.item
        return True


cdef void resample(Resample by, cython.floating *values, cython.floating *spare) noexcept nogil:
    filter_both_ways(by.down, by.across, values, spare, spare)
    transpose(spare, by.made.width, by.made.height, values)


cdef inline double blend(double first, double second, double share) noexcept nogil:
    # A neighbour with no share has no effect, even if it is NaN.
    return first if share == 0 else first * (1 - share) + second * share


cdef struct Points:
    # A pixel is read from its point, as the 2 x 3 matrix maps that.
    const float *xs
    const float *ys
    double[6] matrix


cdef inline double bordered_at(double x, double y, const double *row, double size) noexcept nogil:
    """A coordinate, counted from the border. Beyond the image, even NaN lands on the border."""
    cdef double at = x * row[0] + y * row[1] + row[2] + 1
    return at if 0 <= at <= size + 1 else 0


cdef class Warp(Operation):
    """Reads each pixel from the point that `place` gives; beyond the image there is the fill."""

    cdef bint nearest
    cdef Converter widen
    cdef bytes grid
    cdef const float *columns  # Each pixel's own column, and row.
    cdef const float *rows
    cdef Py_ssize_t area, bordered_area, map_room, bordered_room

    cdef int prepare(self, shape, dtype, bint nearest, bytes fill) except -1:
        self.declare(shape, dtype)
        self.set_fill(fill)
        _, height, width = shape
        self.nearest, self.area = nearest, height * width
        self.widen = Converter(dtype, np.dtype("f8"), False)
        self.grid = np.indices((height, width), "f4").tobytes()
        self.rows = <const float *><const char *>self.grid
        self.columns = self.rows + self.area
        self.map_room = whole_lines(self.area * sizeof(float))
        # A point on the border still has a neighbour to the right and below, with no share.
        self.bordered_area = (height + 3) * (width + 2) + 1
        self.bordered_room = whole_lines(self.bordered_area * self.given.item)
        work = self.bordered_area * (2 if is_bytes(self.given) else sizeof(double))
        self.scratch_bytes = 4 * self.map_room + self.bordered_room + work
        return 0

    cdef void place(self, Points *points, uint8_t *work, uint64_t stream) noexcept nogil:
        """Move the points, which are each pixel's own.

        `work` has room for four floats a pixel, of which the first two are left alone afterwards.
        """

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Points points
        cdef uint32_t *cells = <uint32_t *>(scratch + 2 * self.map_room)
        cdef uint32_t *shares = <uint32_t *>(scratch + 3 * self.map_room)
        cdef uint8_t *bordered = scratch + 4 * self.map_room
        cdef uint8_t *work = bordered + self.bordered_room
        cdef Py_ssize_t height = self.given.height, width = self.given.width, item = self.given.item
        cdef Py_ssize_t channel, row, stride = width + 2
        points.xs, points.ys, points.matrix = self.columns, self.rows, [1, 0, 0, 0, 1, 0]
        self.place(&points, scratch, draw.stream)
        if self.nearest or is_bytes(self.given):
            idx_find(
                convert.vector, points.xs, points.ys, points.matrix, height, width, self.nearest,
                cells, shares
            )
        for channel in range(self.given.channels):
            fill_with(bordered, self.bordered_area, self.fill + channel * item, item)
            for row in range(1, height + 1):
                copy_row(bordered + (row * stride + 1) * item, source, width * item)
                source += width * item
            if self.nearest:
                pick(bordered, cells, target, self.area, item)
            elif is_bytes(self.given):
                idx_pair(
                    convert.vector, bordered, bordered + stride, work, self.bordered_area - stride
                )
                idx_blend(convert.vector, work, cells, shares, target, self.area)
            else:
                self.widen.run(bordered, work, self.bordered_area)
                self.interpolate(<double *>work, &points, <double *>cells)
                store(<double *>cells, target, self.area, self.given)
            target += self.area * item
        return True

    cdef void interpolate(
        self, const double *bordered, const Points *points, double *results
    ) noexcept nogil:
        cdef Py_ssize_t height = self.given.height, width = self.given.width, stride = width + 2
        cdef Py_ssize_t at, row, column
        cdef double x, y, upper
        cdef const double *square
        for at in range(self.area):
            x = bordered_at(points.xs[at], points.ys[at], &points.matrix[0], width)
            y = bordered_at(points.xs[at], points.ys[at], &points.matrix[3], height)
            column, row = <Py_ssize_t>x, <Py_ssize_t>y
            square, x = bordered + row * stride + column, x - column
            upper = blend(square[0], square[1], x)
            results[at] = blend(upper, blend(square[stride], square[stride + 1], x), y - row)


cdef class AffineWarp(Warp):
    """Turns, shears and scales about the centre, then shifts by whole pixels, as torchvision does.

    `ranges` are those of the angle, the shifts in x and y, the scale, and the shears in x and y.
    """

    cdef double[6][2] ranges

    def __cinit__(self, shape, dtype, ranges, bint nearest, bytes fill):
        self.prepare(shape, dtype, nearest, fill)
        self.ranges = ranges

    cdef void place(self, Points *points, uint8_t *work, uint64_t stream) noexcept nogil:
        cdef double angle = between(stream, 0, self.ranges[0]) * (M_PI / 180)
        cdef double centre_x = (self.given.width - 1) / 2.0
        cdef double centre_y = (self.given.height - 1) / 2.0
        cdef double moved_x = centre_x + rint(between(stream, 1, self.ranges[1]))
        cdef double moved_y = centre_y + rint(between(stream, 2, self.ranges[2]))
        cdef double shrink = 1 / between(stream, 3, self.ranges[3])
        cdef double slant_x = tan(between(stream, 4, self.ranges[4]) * (M_PI / 180))
        cdef double slant_y = tan(between(stream, 5, self.ranges[5]) * (M_PI / 180))
        # The inverse map: turn back and shrink, then undo the shear in y, then the shear in x.
        cdef double xx = cos(angle) * shrink, xy = sin(angle) * shrink
        cdef double yx = slant_y * xx - xy, yy = slant_y * xy + xx
        cdef double *matrix = points.matrix
        xx, xy = xx + slant_x * yx, xy + slant_x * yy
        matrix[0], matrix[1], matrix[2] = xx, xy, centre_x - xx * moved_x - xy * moved_y
        matrix[3], matrix[4], matrix[5] = yx, yy, centre_y - yx * moved_x - yy * moved_y


cdef class ElasticWarp(Warp):
    """Moves each pixel by filtered noise. For x and for y, a filter goes across and one down."""

    cdef Filter x_across, x_down, y_across, y_down

    def __cinit__(self, shape, dtype, filters, bytes fill):
        cdef Filter each
        self.prepare(shape, dtype, False, fill)
        self.x_across, self.x_down, self.y_across, self.y_down = filters
        for each, size in zip(filters, (shape[2], shape[1]) * 2):
            if each is None or not each.given == each.made == size:
                raise ValueError("the filters are for another size")

    cdef void place(self, Points *points, uint8_t *work, uint64_t stream) noexcept nogil:
        cdef float *xs = <float *>work
        cdef float *ys = <float *>(work + self.map_room)
        cdef float *noise = <float *>(work + 2 * self.map_room)  # Taken as transposed.
        cdef float *spare = <float *>(work + 3 * self.map_room)
        points.xs, points.ys = xs, ys
        idx_noise(convert.vector, branch(stream, 0), noise, self.area)
        filter_both_ways(self.x_across, self.x_down, noise, spare, xs)
        idx_add(convert.vector, xs, self.columns, self.area)
        idx_noise(convert.vector, branch(stream, 1), noise, self.area)
        filter_both_ways(self.y_across, self.y_down, noise, spare, ys)
        idx_add(convert.vector, ys, self.rows, self.area)

"""Operations that read an image between its pixels, and round the result to its type.

uint8 has loops of its own, in interpolate.h. Every other type is computed in float64.
"""

cimport cython
from libc.math cimport M_PI, cos, exp, fabs, log, rint, sin, sqrt, tan
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.string cimport memcpy

from idxmap._native cimport convert
from idxmap._native.convert cimport Converter
from idxmap._native.operation cimport (
    Draw, Operation, Planes, below, between, branch, copy_row, fill_with, pick, aligned_size
)

import numpy as np

from idxmap._native.operation import check_shape


cdef enum:
    CROP_ATTEMPTS = 10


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


cdef struct Bands:
    # Makes each row a weighted sum of a band of neighbouring rows.
    Py_ssize_t given, made
    int32_t *spans  # For each band, its first row and its number of rows.
    float *singles  # The weights of all bands, end to end.
    double *doubles


@cython.final
cdef class Filter:
    """Bands with any weights, out of `given` rows."""

    cdef Bands bands
    cdef tuple kept  # The memory that `bands` points into.

    def __cinit__(self, Py_ssize_t given, spans, weights):
        firsts, counts = spans.T
        if (firsts < 0).any() or (counts < 1).any() or (firsts + counts > given).any():
            raise ValueError("a band lies outside the rows")
        if weights.shape != (counts.sum(),):
            raise ValueError("there must be one weight for each row of each band")
        self.kept = (
            spans.astype("i4").tobytes(),
            weights.astype("f4").tobytes(),
            weights.astype("f8").tobytes(),
        )
        self.bands.given = given
        self.bands.made = len(spans)
        self.bands.spans = <int32_t *><char *>self.kept[0]
        self.bands.singles = <float *><char *>self.kept[1]
        self.bands.doubles = <double *><char *>self.kept[2]


cdef inline Py_ssize_t max_weights(Py_ssize_t given, Py_ssize_t made) noexcept nogil:
    return 2 * given + 3 * made


cdef inline Py_ssize_t triangle_bytes(Py_ssize_t given, Py_ssize_t made) noexcept nogil:
    cdef Py_ssize_t weight_bytes = max_weights(given, made) * (sizeof(double) + sizeof(float))
    return aligned_size(weight_bytes + 2 * made * sizeof(int32_t))


cdef Bands triangle(
    Py_ssize_t given, Py_ssize_t start, Py_ssize_t length, Py_ssize_t made, uint8_t *memory
) noexcept nogil:
    """Linear interpolation of `length` rows from `start`, widened if it shrinks, so all count."""
    cdef double *doubles = <double *>memory
    cdef float *singles = <float *>(doubles + max_weights(given, made))
    cdef int32_t *spans = <int32_t *>(singles + max_weights(given, made))
    cdef Bands bands = Bands(given, made, spans, singles, doubles)
    cdef double ratio = <double>length / made
    cdef double reach = max(ratio, 1)
    cdef double centre, weight, total
    cdef Py_ssize_t band, row, first, count
    for band in range(made):
        centre = (band + 0.5) * ratio - 0.5
        first = <Py_ssize_t>max(centre - reach, 0)
        count = 0
        total = 0
        for row in range(first, min(<Py_ssize_t>(centre + reach) + 1, length)):
            weight = 1 - fabs(row - centre) / reach
            if weight > 0:
                doubles[count] = weight
                total += weight
                count += 1
            elif count == 0:  # A row without weight stays out, or a NaN in it would spread.
                first += 1
        for row in range(count):
            doubles[row] *= 1 / total
            singles[row] = <float>doubles[row]
        spans[2 * band] = <int32_t>(start + first)
        spans[2 * band + 1] = <int32_t>count
        doubles += count
        singles += count
    return bands


cdef void mix_rows(
    Bands by, const cython.floating *source, Py_ssize_t width, cython.floating *target
) noexcept nogil:
    cdef Py_ssize_t row, _, at
    cdef const cython.floating *line
    cdef const cython.floating *weights
    cdef cython.floating weight
    if cython.floating is float:
        weights = by.singles
        if convert.vector and idx_mix_rows(source, width, by.spans, weights, by.made, target):
            return
    else:
        weights = by.doubles
    for row in range(by.made):
        line, weight = source + by.spans[2 * row] * width, weights[0]
        for at in range(width):
            target[at] = line[at] * weight
        for _ in range(by.spans[2 * row + 1] - 1):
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
    Bands first, Bands second, cython.floating *values, cython.floating *spare,
    cython.floating *target
) noexcept nogil:
    """Filter the rows of `values`, then its columns. `target` gets the result transposed."""
    mix_rows(first, values, second.given, spare)
    transpose(spare, first.made, second.given, values)
    mix_rows(second, values, first.made, target)


cdef class Resample(Operation):
    """Resizes an image, first down and then across."""

    cdef uint8_t[::1] band_memory
    cdef Bands down, across
    cdef Converter widen
    cdef Py_ssize_t room, down_bytes

    def __cinit__(self, shape, dtype, size, *arguments):
        check_shape((shape[0], size[0], shape[2]))
        self.declare(shape, dtype, (shape[0], *size))
        cdef Py_ssize_t height = self.given.height, width = self.given.width
        self.down_bytes = triangle_bytes(height, self.made.height)
        self.band_memory = np.empty(self.down_bytes + triangle_bytes(width, self.made.width), "u1")
        self.down = triangle(height, 0, height, self.made.height, &self.band_memory[0])
        self.across = triangle(width, 0, width, self.made.width, &self.band_memory[self.down_bytes])
        self.widen = Converter(dtype, np.dtype("f4" if is_bytes(self.given) else "f8"), False)
        most = max(height * width, self.made.height * max(width, self.made.width))
        self.room = aligned_size(most * self.widen.target_size)
        self.scratch_bytes = 2 * self.room
        self.nanoseconds_per_value = <double>most / (self.made.height * self.made.width)
        self.nanoseconds_per_value *= 0.3 if is_bytes(self.given) else 1

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        if self.made.height == self.given.height and self.made.width == self.given.width:
            return False
        self.resize(self.down, self.across, source, target, scratch)
        return True

    cdef void resize(
        self, Bands down, Bands across, const uint8_t *source, uint8_t *target, uint8_t *scratch
    ) noexcept nogil:
        cdef Py_ssize_t _, given_area = down.given * across.given, area = down.made * across.made
        cdef uint8_t *spare = scratch + self.room
        for _ in range(self.given.channels):
            self.widen.run(source, scratch, given_area)
            if is_bytes(self.given):
                resample(down, across, <float *>scratch, <float *>spare)
                idx_round_to_bytes(convert.vector, <float *>scratch, target, area)
            else:
                resample(down, across, <double *>scratch, <double *>spare)
                store(<double *>scratch, target, area, self.made)
            source += given_area * self.given.item
            target += area * self.given.item


cdef void resample(
    Bands down, Bands across, cython.floating *values, cython.floating *spare
) noexcept nogil:
    filter_both_ways(down, across, values, spare, spare)
    transpose(spare, across.made, down.made, values)


cdef class ResamplePart(Resample):
    """Resizes a part with a drawn share of the area, and a drawn ratio of width to height.

    When no attempt fits, it takes the middle part of the (height, width) in `fallback`.
    """

    cdef double[2] shares, log_ratios
    cdef Py_ssize_t[2] fallback

    def __cinit__(self, shape, dtype, size, shares, ratios, fallback):
        if not (0 < fallback[0] <= shape[1] and 0 < fallback[1] <= shape[2]):
            raise ValueError("ratio leaves nothing of the image")
        self.shares = shares
        self.log_ratios = [log(ratios[0]), log(ratios[1])]
        self.fallback = fallback
        self.scratch_bytes += self.band_memory.shape[0]
        self.nanoseconds_per_value += 0.5 / self.given.channels

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t height = self.given.height, width = self.given.width
        cdef Py_ssize_t rows = self.fallback[0], columns = self.fallback[1]
        cdef Py_ssize_t attempt, top = (height - rows) // 2, left = (width - columns) // 2
        cdef double area, ratio, drawn_rows, drawn_columns
        cdef uint8_t *memory = scratch + 2 * self.room
        cdef Bands down, across
        for attempt in range(CROP_ATTEMPTS):
            area = height * width * between(draw.stream, 2 + 2 * attempt, self.shares)
            ratio = exp(between(draw.stream, 3 + 2 * attempt, self.log_ratios))
            drawn_rows = rint(sqrt(area / ratio))
            drawn_columns = rint(sqrt(area * ratio))
            if 0 < drawn_rows <= height and 0 < drawn_columns <= width:
                rows = <Py_ssize_t>drawn_rows
                columns = <Py_ssize_t>drawn_columns
                top = below(draw.stream, 0, height - rows + 1)
                left = below(draw.stream, 1, width - columns + 1)
                break
        down = triangle(height, top, rows, self.made.height, memory)
        across = triangle(width, left, columns, self.made.width, memory + self.down_bytes)
        self.resize(down, across, source, target, scratch)
        return True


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
        self.nearest = nearest
        self.area = height * width
        self.widen = Converter(dtype, np.dtype("f8"), False)
        self.grid = np.indices((height, width), "f4").tobytes()
        self.rows = <const float *><const char *>self.grid
        self.columns = self.rows + self.area
        self.map_room = aligned_size(self.area * sizeof(float))
        # A point on the border still has a neighbour to the right and below, with no share.
        self.bordered_area = (height + 3) * (width + 2) + 1
        self.bordered_room = aligned_size(self.bordered_area * self.given.item)
        work = self.bordered_area * (2 if is_bytes(self.given) else sizeof(double))
        self.scratch_bytes = 4 * self.map_room + self.bordered_room + work
        self.nanoseconds_per_value = 0.5 if nearest or is_bytes(self.given) else 3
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
        points.xs, points.ys = self.columns, self.rows
        points.matrix = [1, 0, 0, 0, 1, 0]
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
            square = bordered + row * stride + column
            x -= column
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
        self.nanoseconds_per_value += 3.5 / self.given.channels
        self.x_across, self.x_down, self.y_across, self.y_down = filters
        for each, size in zip(filters, (shape[2], shape[1]) * 2):
            if each is None or not each.bands.given == each.bands.made == size:
                raise ValueError("the filters are for another size")

    cdef void place(self, Points *points, uint8_t *work, uint64_t stream) noexcept nogil:
        cdef float *xs = <float *>work
        cdef float *ys = <float *>(work + self.map_room)
        cdef float *noise = <float *>(work + 2 * self.map_room)  # Taken as transposed.
        cdef float *spare = <float *>(work + 3 * self.map_room)
        points.xs, points.ys = xs, ys
        idx_noise(convert.vector, branch(stream, 0), noise, self.area)
        filter_both_ways(self.x_across.bands, self.x_down.bands, noise, spare, xs)
        idx_add(convert.vector, xs, self.columns, self.area)
        idx_noise(convert.vector, branch(stream, 1), noise, self.area)
        filter_both_ways(self.y_across.bands, self.y_down.bands, noise, spare, ys)
        idx_add(convert.vector, ys, self.rows, self.area)

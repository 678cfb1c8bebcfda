"""Operations with the very bits that torchvision's transforms give for a Pillow image.

The random ones first `choose`, from torch's words, and later `apply` what was chosen. The order
of the floating-point arithmetic is part of the result throughout.
"""

cimport cython
from cpython.object cimport PyObject, PyObject_CallFunctionObjArgs
from libc.math cimport M_PI, exp, fabs, floor, fmod, rint, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from idxmap._native cimport convert
from idxmap._native.operation cimport (
    Draw, Operation, Planes, aligned_size, bytes_of, copy_row, fill_with, pick
)
from idxmap._native.rearrange cimport erase
from idxmap._native.words cimport Words

import math

import numpy as np

from idxmap._native.operation import check_shape


cdef extern from "exact.h" nogil:
    enum: IDX_POINT

    ctypedef struct Kernel "idx_kernel":
        Py_ssize_t made, taps
        int32_t *firsts
        int32_t *weights

    void idx_resize_across(
        bint vector, const uint8_t *source, Py_ssize_t stride, Py_ssize_t height, Kernel kernel,
        uint8_t *target
    )
    void idx_resize_down(
        bint vector, const uint8_t *source, Py_ssize_t stride, Py_ssize_t width, Kernel kernel,
        uint32_t *sums, uint8_t *target
    )
    void idx_cells(
        bint vector, const int32_t *xs, const int32_t *ys, const uint32_t *matrix, uint32_t height,
        uint32_t width, uint32_t *cells
    )
    void idx_pair(
        bint vector, const uint8_t *upper, const uint8_t *lower, uint8_t *pairs, Py_ssize_t count
    )
    void idx_bilinear(
        bint vector, const uint8_t *pairs, const int32_t *xs, const int32_t *ys,
        const double *matrix, int32_t height, int32_t width, uint8_t fill, uint8_t *target
    )


cdef enum:
    ATTEMPTS = 10  # To draw a rectangle that fits, as in torchvision.
    OVERREAD = 16  # Bytes that idx_resize_across may read beyond its source.


cdef class OnBytes(Operation):
    def __cinit__(self, shape, dtype, *arguments):
        if dtype != np.uint8:
            raise ValueError(f"expected images of uint8, found {dtype}")


cdef class Sometimes(Operation):
    """Runs some operations if a coin falls below `chance`. The first choice says by how much."""

    cdef float chance
    cdef tuple operations
    cdef void **chain  # The operations again, where they can be reached without the GIL.
    cdef Py_ssize_t chain_length, inner_words, image_room

    def __cinit__(self, shape, dtype, float chance, tuple operations not None):
        cdef Operation operation
        cdef double nanoseconds = 0
        self.declare(shape, dtype)
        self.chance = chance
        self.operations = operations
        self.min_words = self.choice_count = 1
        self.chain = <void **>calloc(len(operations) + 1, sizeof(void *))
        if self.chain == NULL:
            raise MemoryError
        cdef Py_ssize_t size = bytes_of(self.given)
        for operation in operations:
            if operation is None or size != bytes_of(operation.given):
                raise ValueError("an operation is for images of another size")
            size = bytes_of(operation.made)
            self.image_room = max(self.image_room, aligned_size(size))
            self.scratch_bytes = max(self.scratch_bytes, operation.scratch_bytes)
            self.choice_count += operation.choice_count
            self.inner_words += operation.min_words
            nanoseconds += operation.nanoseconds_per_value * (size // operation.made.item)
            self.chain[self.chain_length] = <void *>operation
            self.chain_length += 1
        if operations and (tuple(operation.shape), operation.dtype) != (tuple(shape), dtype):
            raise ValueError("steps that change the size or the channels")
        self.scratch_bytes += 2 * self.image_room
        self.nanoseconds_per_value = min(max(chance, 0), 1) * nanoseconds / math.prod(shape)

    def __dealloc__(self):
        free(self.chain)

    cdef int choose(self, Words words, double *choices) except -1:
        cdef Py_ssize_t at
        choices[0] = self.chance - words.coin()
        if self.choice_count == 1 or choices[0] <= 0:  # A flip need not branch on its coin.
            return 0
        words.expect(self.inner_words)
        choices += 1
        for at in range(self.chain_length):
            (<Operation>self.chain[at]).choose(words, choices)
            choices += (<Operation>self.chain[at]).choice_count
        return 0

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef const uint8_t *image = source
        cdef uint8_t *made
        cdef Py_ssize_t at
        if draw.choices[0] <= 0:
            return False
        draw.choices += 1
        for at in range(self.chain_length):
            made = scratch + self.image_room * (image == scratch)
            if at == self.chain_length - 1:
                made = target
            if (<Operation>self.chain[at]).apply(image, made, scratch + 2 * self.image_room, draw):
                image = made
            draw.choices += (<Operation>self.chain[at]).choice_count
        if image != source and image != target:
            memcpy(target, image, bytes_of(self.made))
        return image != source


@cython.final
cdef class PaddedWindow(Operation):
    """A window of `size` on a padded image.

    `rows` and `columns` say which of the image's each of the padded image's shows, or -1 for the
    fill. `drawn` says for both axes whether the window's start is drawn; if not, it is 0.
    """

    cdef const int32_t[::1] rows, columns
    cdef bint draws_top, draws_left
    cdef bint fills, repeats
    cdef Py_ssize_t run_start, run_stop  # The longest run of columns that can be copied whole.

    def __cinit__(self, shape, dtype, size, rows, columns, drawn, bytes fill=b""):
        self.declare(shape, dtype, (shape[0], *size))
        check_shape((shape[0], len(rows), len(columns)))
        for places, side, window in zip((rows, columns), shape[1:], size):
            if min(places) < -1 or max(places) >= side or len(places) < window:
                raise ValueError("a window that is larger than the image")
        self.rows = np.array(rows, np.int32)
        self.columns = np.array(columns, np.int32)
        self.draws_top, self.draws_left = drawn
        self.min_words = self.draws_top + self.draws_left
        if self.min_words:
            self.choice_count = 2
        self.nanoseconds_per_value = 0.03 * self.given.item
        self.find_run()
        self.fills = -1 in rows or -1 in columns
        if self.fills:
            self.set_fill(fill)
        self.repeats = len(columns) - columns.count(-1) > self.run_stop - self.run_start

    cdef void find_run(self) noexcept:
        cdef Py_ssize_t at, start = 0
        for at in range(self.columns.shape[0]):
            if self.columns[at] < 0:
                start = at + 1
            elif self.columns[at] - self.columns[start] != at - start:
                start = at
            if at + 1 - start > self.run_stop - self.run_start:
                self.run_start = start
                self.run_stop = at + 1

    cdef int choose(self, Words words, double *choices) except -1:
        if self.choice_count:
            choices[0] = choices[1] = 0
        if self.draws_top:
            choices[0] = words.below(self.rows.shape[0] - self.made.height + 1)
        if self.draws_left:
            choices[1] = words.below(self.columns.shape[0] - self.made.width + 1)
        return 0

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t channel, top = 0, left = 0, area = self.made.height * self.made.width
        cdef Py_ssize_t item = self.given.item
        if self.choice_count:
            top = <Py_ssize_t>draw.choices[0]
            left = <Py_ssize_t>draw.choices[1]
        for channel in range(self.made.channels):
            if self.fills:
                fill_with(target, area, self.fill + channel * item, item)
            if item == 1:  # With a constant size, each copy is one move.
                self.copy_plane(source, target, top, left, 1)
            else:
                self.copy_plane(source, target, top, left, item)
            source += self.given.height * self.given.width * item
            target += area * item
        return True

    cdef inline void copy_plane(
        self, const uint8_t *source, uint8_t *target, Py_ssize_t top, Py_ssize_t left, size_t item
    ) noexcept nogil:
        cdef Py_ssize_t row, at, height = self.made.height, width = self.made.width
        cdef Py_ssize_t stride = self.given.width * item
        cdef Py_ssize_t start = max(self.run_start - left, 0)
        cdef Py_ssize_t stop = min(self.run_stop - left, width)
        cdef const int32_t *rows = &self.rows[top]
        cdef const int32_t *columns = &self.columns[left]
        cdef const uint8_t *read
        cdef uint8_t *written
        if start < stop:
            read = source + columns[start] * item
            for row in range(height):
                if rows[row] >= 0:
                    written = target + (row * width + start) * item
                    copy_row(written, read + rows[row] * stride, (stop - start) * item)
        if not self.repeats:
            return
        for at in range(width):
            if start <= at < stop or columns[at] < 0:
                continue
            read = source + columns[at] * item
            for row in range(height):
                if rows[row] >= 0:
                    memcpy(target + (row * width + at) * item, read + rows[row] * stride, item)


cdef inline Py_ssize_t kernel_bytes(Py_ssize_t given, Py_ssize_t made) noexcept nogil:
    """Enough for a kernel from `given` values, or from fewer."""
    cdef Py_ssize_t max_taps = 2 * (given // made) + 3
    return aligned_size(sizeof(int32_t) * made * (1 + max_taps))


cdef inline double triangle(Py_ssize_t at, double centre, double narrowing) noexcept nogil:
    return max(1 - fabs((at - centre + 0.5) * narrowing), 0.0)


cdef Kernel make_kernel(
    Py_ssize_t given, Py_ssize_t made, uint8_t *memory, int point=IDX_POINT
) noexcept nogil:
    """Pillow's bilinear filter, rounded to `point` bits. Zeros give every value as many taps."""
    cdef Kernel kernel = Kernel(made, 0, <int32_t *>memory, <int32_t *>memory + made)
    cdef double scale = <double>given / made
    cdef double reach = max(scale, 1.0)
    cdef double narrowing = 1 / reach
    cdef double centre, total, share
    cdef Py_ssize_t value, at, start, stop, first
    cdef int32_t weight
    for value in range(made):
        centre = (value + 0.5) * scale
        start = max(<Py_ssize_t>(centre - reach + 0.5), 0)
        stop = min(<Py_ssize_t>(centre + reach + 0.5), given)
        kernel.firsts[value] = <int32_t>start
        kernel.taps = max(kernel.taps, stop - start)
    memset(kernel.weights, 0, sizeof(int32_t) * made * kernel.taps)
    for value in range(made):
        centre = (value + 0.5) * scale
        start = kernel.firsts[value]
        stop = min(<Py_ssize_t>(centre + reach + 0.5), given)
        first = min(start, given - kernel.taps)
        kernel.firsts[value] = <int32_t>first
        total = 0
        for at in range(start, stop):
            total += triangle(at, centre, narrowing)
        for at in range(start, stop):
            share = triangle(at, centre, narrowing) / total
            weight = <int32_t>(0.5 + share * (1 << point))
            kernel.weights[(at - first) * made + value] = weight << (IDX_POINT - point)
    return kernel


cdef class Resize(OnBytes):
    """Pillow's bilinear resizing: one pass for each axis, with bytes in between.

    `either_order` is for the releases of Pillow that begin with the height where that is less work.
    """

    cdef bint either_order
    cdef uint8_t[::1] kernel_memory
    cdef Kernel down, across  # For the whole image.
    # Where the parts of the scratch memory start. First comes a copy of the plane.
    cdef Py_ssize_t between_at, sums_at, down_at, across_at

    def __cinit__(self, shape, dtype, size, bint either_order, *arguments):
        self.declare(shape, dtype, (shape[0], *size))
        check_shape((1, max(shape[1], size[0]), max(shape[2], size[1])))
        self.either_order = either_order
        cdef Py_ssize_t height = self.given.height, width = self.given.width
        cdef Py_ssize_t down_bytes = kernel_bytes(height, self.made.height)
        cdef Py_ssize_t across_bytes = kernel_bytes(width, self.made.width)
        cdef Py_ssize_t between = max(height * self.made.width, self.made.height * width)
        self.kernel_memory = np.empty(down_bytes + across_bytes, np.uint8)
        self.down = make_kernel(height, self.made.height, &self.kernel_memory[0])
        self.across = make_kernel(width, self.made.width, &self.kernel_memory[down_bytes])
        self.between_at = aligned_size(height * width + OVERREAD)
        self.sums_at = self.between_at + aligned_size(between + OVERREAD)
        self.down_at = self.sums_at + aligned_size(sizeof(uint32_t) * max(width, self.made.width))
        self.across_at = self.down_at + down_bytes
        self.scratch_bytes = self.across_at + across_bytes
        if tuple(size) != tuple(shape[1:]):
            self.nanoseconds_per_value = 0.25 * max(1, height * width / <double>np.prod(size))

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        if self.given.height == self.made.height and self.given.width == self.made.width:
            return False
        self.resize(source, self.given.height, self.given.width, target, scratch)
        return True

    cdef void resize(
        self,
        const uint8_t *corner,
        Py_ssize_t height,
        Py_ssize_t width,
        uint8_t *target,
        uint8_t *scratch,
    ) noexcept nogil:
        """Resize the part of the image that starts at `corner`."""
        cdef Kernel down = self.down, across = self.across
        cdef Py_ssize_t _, stride = self.given.width, lost_rows = height - down.made
        cdef uint8_t *between = scratch + self.between_at
        cdef uint32_t *sums = <uint32_t *>(scratch + self.sums_at)
        cdef bint vector = convert.vector
        if height != self.given.height:
            down = make_kernel(height, down.made, scratch + self.down_at)
        if width != self.given.width:
            across = make_kernel(width, across.made, scratch + self.across_at)
        for _ in range(self.given.channels):
            if self.either_order and lost_rows > 0 and lost_rows > 2 * (width - across.made):
                idx_resize_down(vector, corner, stride, width, down, sums, between)
                idx_resize_across(vector, between, width, down.made, across, target)
            else:
                memcpy(scratch, corner, (height - 1) * stride + width)  # It may be overread here.
                idx_resize_across(vector, scratch, stride, height, across, between)
                idx_resize_down(vector, between, across.made, across.made, down, sums, target)
            corner += self.given.height * stride
            target += down.made * across.made


cdef Kernel with_int16_weights(Py_ssize_t given, Kernel kernel) noexcept:
    """Round a kernel anew in its place, to as many bits as let every weight fit an int16."""
    cdef Py_ssize_t at
    cdef int point = IDX_POINT
    for at in range(kernel.made * kernel.taps):
        while kernel.weights[at] >> (IDX_POINT - point) >= 1 << 15:
            point -= 1
            make_kernel(given, kernel.made, <uint8_t *>kernel.firsts, point)
    return kernel


cdef class TorchByteResize(Resize):
    """torch's bilinear resizing of bytes, which is Pillow's with shorter weights."""

    def __cinit__(self, *arguments):
        self.down = with_int16_weights(self.given.height, self.down)
        self.across = with_int16_weights(self.given.width, self.across)


cdef inline bint near_tie(double side) noexcept:
    """Whether an error of a few bits of a float32 could change how this rounds."""
    return fabs(side - floor(side) - 0.5) < side * 1e-6


@cython.final
cdef class Rectangles:
    """Draws rectangles with a share of an area, and a ratio of one side to the other.

    `torch_exp` is torch's exponential, whose last bit is its own. It is slow, and so is asked only
    where that bit counts.
    """

    cdef float[2] shares, log_ratios
    cdef object torch_exp

    def __cinit__(self, shares, log_ratios, torch_exp):
        self.shares = shares
        self.log_ratios = log_ratios
        self.torch_exp = torch_exp

    cdef int draw(self, Words words, Planes image, double *side, double *other) except -1:
        cdef double area = words.uniform(self.shares[0], self.shares[1])
        cdef double log_ratio = words.uniform(self.log_ratios[0], self.log_ratios[1])
        cdef double ratio = exp(log_ratio)
        area *= image.height * image.width
        if near_tie(sqrt(area * ratio)) or near_tie(sqrt(area / ratio)):
            ratio = self.torch_exp(log_ratio)
        side[0] = rint(sqrt(area * ratio))
        other[0] = rint(sqrt(area / ratio))
        return 0


cdef int place(Words words, Planes image, double *part) except -1:
    """Draw the corner of a `part` of (top, left, height, width)."""
    part[0] = words.below(image.height - <int64_t>part[2] + 1)
    part[1] = words.below(image.width - <int64_t>part[3] + 1)
    return 0


cdef void expect_after_failure(Words words, int attempt) noexcept:
    # Four words follow, whether the next attempt fits or two more fail. Two were expected.
    if attempt + 2 < ATTEMPTS:
        words.expect(2)


cdef class Erase(Operation):
    cdef Rectangles rectangles

    def __cinit__(self, shape, dtype, Rectangles rectangles not None, bytes fill):
        self.declare(shape, dtype)
        self.set_fill(fill)
        self.rectangles = rectangles
        self.min_words = self.choice_count = 4
        self.nanoseconds_per_value = 0.02 * self.given.item

    cdef int choose(self, Words words, double *part) except -1:
        cdef int attempt
        for attempt in range(ATTEMPTS):
            self.rectangles.draw(words, self.given, &part[2], &part[3])
            if part[2] < self.given.height and part[3] < self.given.width:
                return place(words, self.given, part)
            expect_after_failure(words, attempt)
        part[2] = part[3] = 0
        return 0

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        erase(self.given, self.fill, draw.choices, source, target)
        return True


cdef class ResizedCrop(Resize):
    """Resizes a drawn part, or if none fits, the `fallback` of (top, left, height, width)."""

    cdef Rectangles rectangles
    cdef double[4] fallback

    def __cinit__(self, shape, dtype, size, either_order, Rectangles rectangles not None, fallback):
        top, left, height, width = fallback
        if not (0 <= top < top + height <= shape[1] and 0 <= left < left + width <= shape[2]):
            raise ValueError("a ratio that leaves nothing of the image")
        self.rectangles = rectangles
        self.fallback = fallback
        self.min_words = self.choice_count = 4
        self.nanoseconds_per_value = max(self.nanoseconds_per_value, 0.3 + 0.5 / shape[0])

    cdef int choose(self, Words words, double *part) except -1:
        cdef int attempt
        for attempt in range(ATTEMPTS):
            self.rectangles.draw(words, self.given, &part[3], &part[2])
            if 0 < part[2] <= self.given.height and 0 < part[3] <= self.given.width:
                return place(words, self.given, part)
            expect_after_failure(words, attempt)
        memcpy(part, self.fallback, sizeof(self.fallback))
        return 0

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef const double *part = draw.choices
        source += <Py_ssize_t>part[0] * self.given.width + <Py_ssize_t>part[1]
        self.resize(source, <Py_ssize_t>part[2], <Py_ssize_t>part[3], target, scratch)
        return True


cdef inline uint32_t fixed_point(double value) noexcept nogil:
    return <uint32_t><int64_t>floor(value * 65536 + 0.5)


cdef class Warp(OnBytes):
    """Pillow's affine transform. The choices are the 2 x 3 matrix from the result to the image."""

    cdef bint nearest
    cdef double centre_x, centre_y
    cdef const int32_t[::1] xs, ys  # Of each pixel.
    cdef Py_ssize_t plane_room

    def __cinit__(self, shape, dtype, bint nearest, centre, bytes fill, *arguments):
        self.declare(shape, dtype)
        self.set_fill(fill)
        self.nearest = nearest
        self.centre_x, self.centre_y = centre
        self.ys, self.xs = np.indices(shape[1:], np.int32).reshape(2, -1)
        self.choice_count = 6
        # A plane with a border, and then either its pairs, or its cells and one more row.
        self.plane_room = aligned_size((self.given.height + 2) * (self.given.width + 2))
        self.scratch_bytes = self.plane_room * (1 + sizeof(uint32_t))
        self.nanoseconds_per_value = 0.45 if nearest else 1.8

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t channel, area = self.given.height * self.given.width
        cdef uint32_t *cells = <uint32_t *>(scratch + self.plane_room)
        if self.nearest:
            self.find_cells(draw.choices, cells)
        for channel in range(self.given.channels):
            if self.nearest:
                memcpy(scratch, source, area)
                scratch[area] = self.fill[channel]
                pick(scratch, cells, target, area, 1)
            else:
                self.blend(source, draw.choices, self.fill[channel], target, scratch)
            source += area
            target += area
        return True

    cdef void find_cells(self, const double *m, uint32_t *cells) noexcept nogil:
        """Find the pixel that each one shows. The one after the last stands for the fill.

        Pillow has three ways to do that, and each rounds differently.
        """
        if m[1] == 0 and m[3] == 0:
            self.find_by_axis(m, cells)
        elif self.fits_fixed_point(m):
            self.find_in_fixed_point(m, cells)
        else:
            self.find_step_by_step(m, cells)

    cdef void find_by_axis(self, const double *m, uint32_t *cells) noexcept nogil:
        cdef uint32_t height = <uint32_t>self.given.height, width = <uint32_t>self.given.width
        cdef uint32_t start, area = height * width
        cdef uint32_t *columns = cells + area
        cdef Py_ssize_t _, column
        cdef double x = m[2] + m[0] * 0.5, y = m[5] + m[4] * 0.5
        for column in range(width):
            columns[column] = <uint32_t>x if 0 <= x < width else area
            x += m[0]
        for _ in range(height):
            start = <uint32_t>y * width if 0 <= y < height else area
            for column in range(width):
                cells[column] = min(start + columns[column], area)
            cells += width
            y += m[4]

    cdef bint fits_fixed_point(self, const double *m) noexcept nogil:
        cdef int corner
        cdef double x, y
        for corner in range(4):
            x = corner % 2 * self.given.width
            y = corner // 2 * self.given.height
            if max(fabs(x * m[0] + y * m[1] + m[2]), fabs(x * m[3] + y * m[4] + m[5])) >= 32768:
                return False
        return True

    cdef void find_in_fixed_point(self, const double *m, uint32_t *cells) noexcept nogil:
        cdef uint32_t height = <uint32_t>self.given.height, width = <uint32_t>self.given.width
        cdef uint32_t[6] fixed
        cdef int at
        for at in range(0, 6, 3):
            fixed[at] = fixed_point(m[at])
            fixed[at + 1] = fixed_point(m[at + 1])
            fixed[at + 2] = fixed_point(m[at + 2] + m[at] * 0.5 + m[at + 1] * 0.5)
        idx_cells(convert.vector, &self.xs[0], &self.ys[0], fixed, height, width, cells)

    cdef void find_step_by_step(self, const double *m, uint32_t *cells) noexcept nogil:
        cdef uint32_t height = <uint32_t>self.given.height, width = <uint32_t>self.given.width
        cdef Py_ssize_t _, column
        cdef double x, row_x = m[2] + m[1] * 0.5 + m[0] * 0.5
        cdef double y, row_y = m[5] + m[4] * 0.5 + m[3] * 0.5
        for _ in range(height):
            x = row_x
            y = row_y
            for column in range(width):
                if 0 <= x < width and 0 <= y < height:
                    cells[column] = <uint32_t>y * width + <uint32_t>x
                else:
                    cells[column] = height * width
                x += m[0]
                y += m[3]
            cells += width
            row_x += m[1]
            row_y += m[4]

    cdef void blend(
        self,
        const uint8_t *plane,
        const double *matrix,
        uint8_t fill,
        uint8_t *target,
        uint8_t *scratch,
    ) noexcept nogil:
        cdef int32_t height = <int32_t>self.given.height, width = <int32_t>self.given.width
        cdef Py_ssize_t row, stride = width + 2
        cdef uint8_t *pairs = scratch + self.plane_room
        cdef const uint8_t *line
        for row in range(height + 2):  # The border repeats the edges.
            line = plane + min(max(row - 1, 0), height - 1) * width
            scratch[row * stride] = line[0]
            copy_row(scratch + row * stride + 1, line, width)
            scratch[row * stride + width + 1] = line[width - 1]
        idx_pair(convert.vector, scratch, scratch + stride, pairs, (height + 1) * stride)
        idx_bilinear(
            convert.vector, pairs, &self.xs[0], &self.ys[0], matrix, height, width, fill, target
        )


# Python's own, as torchvision uses. The compiler's C library may give another last bit.
cdef object python_cos = math.cos, python_sin = math.sin, python_tan = math.tan


cdef inline double call(object function, object value) except? -2:
    # For the stable ABI, Cython's own call makes a tuple, which doubles the time.
    return PyObject_CallFunctionObjArgs(function, <PyObject *>value, NULL)


cdef inline double cos(double angle) except? -2:
    return call(python_cos, angle)


cdef inline double sin(double angle) except? -2:
    return call(python_sin, angle)


cdef inline double radians(double degrees) noexcept:
    return degrees * (M_PI / 180)


cdef double to_15_places(double value) except? -2:
    """A faster `round(value, 15)`, for a value from -1 to 1."""
    cdef double scaled = value * 1e15
    if scaled - floor(scaled) == 0.5:  # The product's rounding may have made this tie.
        return round(<object>value, 15)
    return rint(scaled) / 1e15


cdef class Rotation(Warp):
    """Rounding makes the matrix of a right angle exact, so Pillow's shortcuts need no code."""

    cdef float[2] degrees

    def __cinit__(self, shape, dtype, nearest, centre, fill, degrees):
        self.degrees = degrees
        self.min_words = 1

    cdef int choose(self, Words words, double *m) except -1:
        cdef double angle = fmod(words.uniform(self.degrees[0], self.degrees[1]), 360)
        if angle < 0:
            angle += 360
        angle = -radians(angle)
        m[0] = m[4] = to_15_places(cos(angle))
        m[1] = to_15_places(sin(angle))
        m[3] = -m[1]
        m[2] = m[0] * -self.centre_x + m[1] * -self.centre_y + self.centre_x
        m[5] = m[3] * -self.centre_x + m[4] * -self.centre_y + self.centre_y
        return 0


cdef class Affine(Warp):
    """`ranges` are for the angle, the shifts in x and y, the scale, and the shears in x and y.

    None stands for one that is not drawn. torchvision's v2 rounds differently.
    """

    cdef bint[6] drawn
    cdef float[6] lows, highs
    cdef bint is_v2

    def __cinit__(self, shape, dtype, nearest, centre, fill, ranges, bint is_v2, *more):
        self.is_v2 = is_v2
        for at in range(6):
            if ranges[at] is not None:
                self.drawn[at] = True
                self.lows[at], self.highs[at] = ranges[at]
                self.min_words += 1

    cdef double amount(self, Words words, int which, double otherwise) except? -1:
        if self.drawn[which]:
            return words.uniform(self.lows[which], self.highs[which])
        return otherwise

    cdef int choose(self, Words words, double *m) except -1:
        return self.choose_for(radians(self.amount(words, 0, 0)), words, m)

    cdef int choose_for(self, double angle, Words words, double *m) except -1:
        cdef double moved_x = self.centre_x + rint(self.amount(words, 1, 0))
        cdef double moved_y = self.centre_y + rint(self.amount(words, 2, 0))
        cdef double scale = self.amount(words, 3, 1)
        cdef double shear_x = radians(self.amount(words, 4, 0))
        cdef double shear_y = radians(self.amount(words, 5, 0))
        cdef double cosine = cos(angle), sine = sin(angle)
        cdef double along = cosine, aside = sine, stretch = 1, slant = shear_x
        if shear_x != 0:  # Calls of Python's take most of the time here.
            slant = call(python_tan, shear_x)
        if shear_y != 0:
            along = cos(angle - shear_y)
            aside = sin(angle - shear_y)
            stretch = cos(shear_y)
        m[3] = -(aside / stretch) / scale
        m[4] = along / stretch / scale
        if self.is_v2:
            m[0] = (cosine - aside / stretch * slant) / scale
            m[1] = (along / stretch * slant + sine) / scale
            m[2] = self.centre_x - m[0] * moved_x - m[1] * moved_y
            m[5] = self.centre_y - m[3] * moved_x - m[4] * moved_y
        else:
            m[0] = (cosine - aside * slant / stretch) / scale
            m[1] = (along * slant / stretch + sine) / scale
            m[2] = self.centre_x - (m[0] * moved_x + m[1] * moved_y)
            m[5] = self.centre_y - (m[3] * moved_x + m[4] * moved_y)
        return 0


cdef class TensorRotation(Affine):
    """Chooses the matrices for a rotation of a tensor, which turns the other way.

    At a multiple of `plain_turn` degrees, torchvision only moves pixels. A seventh choice says so.
    """

    cdef double plain_turn

    def __cinit__(self, shape, dtype, nearest, centre, fill, ranges, is_v2, plain_turn):
        self.plain_turn = plain_turn

    cdef int choose(self, Words words, double *m) except -1:
        cdef double angle = self.amount(words, 0, 0)
        if self.is_v2:
            angle = fmod(angle, 360)
            if angle < 0:
                angle += 360
        m[6] = self.plain_turn != 0 and angle < 360 and fmod(angle, self.plain_turn) == 0
        return self.choose_for(radians(-angle), words, m)

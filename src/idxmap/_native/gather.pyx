"""Shuffles row numbers, and gathers the rows into batches, without the GIL."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
)
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from idxmap._native.convert cimport Converter


cdef extern from "vector.h" nogil:
    void idx_prefetch(const void *address)


cdef enum:
    LINE_BYTES = 64
    AHEAD = 16  # Rows looked ahead, and lines of each: further in, the processor has caught on.


def shuffle(int64_t[::1] items not None, const uint64_t[::1] draws not None, Py_ssize_t start):
    """Fisher-Yates steps from `start` on: item i swaps with i + (draw * (n - i) >> 64)."""
    cdef Py_ssize_t step, at, other, count = items.shape[0]
    cdef uint64_t left, draw
    if start < 0 or draws.shape[0] > count - start or <uint64_t>count >> 32:
        raise ValueError("the steps lie outside the items, or there are 2**32 items or more")
    with nogil:
        for step in range(draws.shape[0]):
            at, draw = start + step, draws[step]
            left = count - at
            other = at + (((draw >> 32) * left + ((draw & 0xFFFFFFFFULL) * left >> 32)) >> 32)
            items[at], items[other] = items[other], items[at]


cdef int acquire_output(out, Py_buffer *view, Py_ssize_t count, Py_ssize_t size) except -1:
    # The buffer protocol directly: a typed memoryview costs as much as several rows.
    PyObject_GetBuffer(out, view, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS)
    if view.itemsize != size or view.len != count * size or <uintptr_t>view.buf % size:
        PyBuffer_Release(view)
        raise ValueError(f"the output must be {count} aligned values of {size} bytes")
    return 0


cdef class Gather:
    """Copies `rows` of `images`, which may have any strides, and of `labels`, a batch at a time.

    `mean` and `std` are empty, or the bytes of one row in the converter's target type.
    """

    cdef Py_buffer images
    cdef bint acquired
    cdef const int64_t[::1] labels, rows
    cdef const uint8_t[::1] mean, std
    cdef Converter converter
    cdef Py_ssize_t row_values
    cdef Py_ssize_t *offsets  # Where each value lies in its row; NULL if they follow in order.

    def __cinit__(
        self,
        images,
        const int64_t[::1] labels not None,
        const int64_t[::1] rows not None,
        Converter converter not None,
        const uint8_t[::1] mean not None,
        const uint8_t[::1] std not None,
    ):
        cdef bint in_order = True
        PyObject_GetBuffer(images, &self.images, PyBUF_STRIDES)
        self.acquired = True
        if self.images.ndim < 1 or self.images.shape[0] != labels.shape[0]:
            raise ValueError("there must be one label for each row")
        if self.images.itemsize != converter.source_size:
            raise ValueError("the converter is for another type")
        self.row_values = 1
        for axis in range(self.images.ndim - 1, 0, -1):
            if self.images.strides[axis] != self.row_values * self.images.itemsize:
                in_order = in_order and self.images.shape[axis] == 1
            self.row_values *= self.images.shape[axis]
        if mean.shape[0] != std.shape[0] or mean.shape[0] not in (
            0, self.row_values * converter.target_size
        ):
            raise ValueError("mean and std must both be empty or both cover one row")
        self.labels, self.rows, self.converter = labels, rows, converter
        self.mean, self.std = mean, std
        if self.row_values and not in_order:
            self.locate_values()

    def __dealloc__(self):
        free(self.offsets)
        if self.acquired:
            PyBuffer_Release(&self.images)

    cdef int locate_values(self) except -1:
        cdef Py_ssize_t value, rest, axis, offset
        self.offsets = <Py_ssize_t *>malloc(self.row_values * sizeof(Py_ssize_t))
        if self.offsets == NULL:
            raise MemoryError
        for value in range(self.row_values):
            rest, offset = value, 0
            for axis in range(self.images.ndim - 1, 0, -1):
                offset += rest % self.images.shape[axis] * self.images.strides[axis]
                rest //= self.images.shape[axis]
            self.offsets[value] = offset
        return 0

    def fill(self, Py_ssize_t start, Py_ssize_t stop, pixels, labels):
        """Write the images and labels of rows[start:stop] into the two arrays."""
        cdef Py_buffer pixel_view, label_view
        cdef Py_ssize_t at
        cdef uint8_t *staged = NULL
        if not 0 <= start <= stop <= self.rows.shape[0]:
            raise IndexError(f"{start}:{stop} is outside the {self.rows.shape[0]} rows")
        for at in range(start, stop):
            if not 0 <= self.rows[at] < self.labels.shape[0]:
                raise IndexError(f"row {self.rows[at]} is outside the {len(self.labels)} images")

        acquire_output(labels, &label_view, stop - start, sizeof(int64_t))
        try:
            at = (stop - start) * self.row_values
            acquire_output(pixels, &pixel_view, at, self.converter.target_size)
            try:
                if self.offsets != NULL:
                    staged = <uint8_t *>malloc(self.row_values * self.images.itemsize)
                    if staged == NULL:
                        raise MemoryError
                with nogil:
                    self.copy(
                        start, stop, <uint8_t *>pixel_view.buf, <int64_t *>label_view.buf, staged
                    )
            finally:
                free(staged)
                PyBuffer_Release(&pixel_view)
        finally:
            PyBuffer_Release(&label_view)

    cdef void copy(
        self, Py_ssize_t start, Py_ssize_t stop, uint8_t *pixels, int64_t *labels, uint8_t *staged
    ) noexcept nogil:
        cdef Py_ssize_t at, count = self.row_values
        cdef const uint8_t *source
        for at in range(start, stop):
            self.prefetch(at)
            source = <const uint8_t *>self.images.buf + self.rows[at] * self.images.strides[0]
            if staged != NULL:
                self.put_in_order(source, staged)
                source = staged
            self.converter.run(source, pixels, count)
            if self.mean.shape[0]:
                self.converter.standardize(pixels, &self.mean[0], &self.std[0], count)
            labels[at - start] = self.labels[self.rows[at]]
            pixels += count * self.converter.target_size

    cdef inline void prefetch(self, Py_ssize_t at) noexcept nogil:
        """Look ahead, on into the next batch. These rows are unchecked: a prefetch never faults."""
        cdef Py_ssize_t step, size = self.row_values * self.images.itemsize
        cdef uintptr_t base = <uintptr_t>self.images.buf, stride = self.images.strides[0]
        cdef const int64_t *rows = &self.rows[at]
        if at + 2 * AHEAD > self.rows.shape[0]:
            return
        # Finding a row's page stalls the processor, which can find several at once. Asking for a
        # group together doubles the speed on a file of gigabytes.
        if at % AHEAD == 0:
            for step in range(AHEAD, 2 * AHEAD):
                idx_prefetch(<void *>(base + rows[step] * stride))
                idx_prefetch(<void *>(base + rows[step] * stride + size - 1))
                idx_prefetch(<void *>(<uintptr_t>&self.labels[0] + <uintptr_t>rows[step] * 8))
        # One line of each coming row is a fifth faster than all lines of one row.
        for step in range(1, min(size // LINE_BYTES + 1, AHEAD)):
            idx_prefetch(<void *>(base + rows[AHEAD - step] * stride + step * LINE_BYTES))

    cdef void put_in_order(self, const uint8_t *source, uint8_t *staged) noexcept nogil:
        cdef Py_ssize_t value, count = self.row_values, size = self.images.itemsize
        cdef const Py_ssize_t *offsets = self.offsets
        if size == 1:
            for value in range(count):
                staged[value] = source[offsets[value]]
        else:
            for value in range(count):
                memcpy(staged + value * size, source + offsets[value], size)

from libc.stdint cimport uint8_t


cdef bint vector

cdef void swap_bytes(
    const uint8_t *source, uint8_t *target, Py_ssize_t count, int size
) noexcept nogil


cdef class Converter:
    cdef char kind
    cdef bint swap, same_type, scale
    cdef Py_ssize_t source_size, target_size

    cdef void run(self, const uint8_t *source, uint8_t *target, Py_ssize_t count) noexcept nogil
    cdef void standardize(
        self, const uint8_t *source, uint8_t *values, const uint8_t *mean, const uint8_t *std,
        Py_ssize_t count
    ) noexcept nogil

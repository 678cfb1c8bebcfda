from libc.stdint cimport uint8_t

from idxmap._native.operation cimport Planes


cdef void mirror(
    Planes given, bint vertical, const uint8_t *source, uint8_t *target
) noexcept nogil

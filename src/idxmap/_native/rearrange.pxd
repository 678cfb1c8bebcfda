from libc.stdint cimport uint8_t

from idxmap._native.operation cimport Planes


cdef void erase(
    Planes given, const uint8_t *fill, const double *part, const uint8_t *source, uint8_t *target
) noexcept nogil

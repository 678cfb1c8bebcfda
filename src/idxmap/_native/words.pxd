cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Words:
    cdef object take_pairs, take_one
    cdef bint fused, wraps
    cdef object forced_coin
    cdef const int64_t[::1] pairs
    cdef Py_ssize_t held, used  # Words in `pairs`.
    cdef Py_ssize_t due  # Words that are sure to be needed, and have not been taken.

    cdef void expect(self, Py_ssize_t count) noexcept
    cdef int take_more(self) except -1
    cdef int64_t take_last(self, int64_t count) except -1
    cdef inline int64_t below(self, int64_t count) except -1
    cdef double uniform(self, float low, float high) except? -1
    cdef double coin(self) except -1

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from idxmap._native.words cimport Words


cdef struct Planes:
    # An image as one contiguous plane for each channel, in this machine's byte order.
    Py_ssize_t channels, height, width
    Py_ssize_t item  # Bytes in a value.
    char kind  # NumPy's letter for the kind of value.


cdef struct Draw:
    # All that is random in what one operation does to one image.
    uint64_t stream  # For an operation that makes its own numbers.
    const double *choices  # For one that follows torch: what its `choose` wrote.


cdef inline Py_ssize_t bytes_of(Planes planes) noexcept nogil:
    return planes.channels * planes.height * planes.width * planes.item


cdef inline Py_ssize_t aligned_size(Py_ssize_t size) noexcept nogil:
    """Round up to cache lines, so that what follows is aligned for any type."""
    return (size + 63) // 64 * 64


cdef inline uint64_t branch(uint64_t stream, uint64_t number) noexcept nogil:
    """Output `number` of the SplitMix64 generator with the state `stream`."""
    stream += (number + 1) * 0x9E3779B97F4A7C15ULL
    stream = (stream ^ stream >> 30) * 0xBF58476D1CE4E5B9ULL
    stream = (stream ^ stream >> 27) * 0x94D049BB133111EBULL
    return stream ^ stream >> 31


cdef inline double uniform(uint64_t stream, uint64_t number) noexcept nogil:
    """Draw `number` of a stream, from 0 up to but without 1."""
    return <int64_t>(branch(stream, number) >> 11) * (1.0 / 9007199254740992.0)


cdef inline double between(uint64_t stream, uint64_t number, const double *ends) noexcept nogil:
    cdef double share = uniform(stream, number)
    return ends[0] + (ends[1] * share - ends[0] * share)


cdef inline Py_ssize_t below(uint64_t stream, uint64_t number, uint64_t count) noexcept nogil:
    """A whole number from 0 up to but without `count`, which is less than 2**24."""
    return (branch(stream, number) >> 24) * count >> 40


cdef inline void copy_row(uint8_t *target, const uint8_t *source, Py_ssize_t size) noexcept nogil:
    """For a row of MNIST, two overlapping moves take a fraction of a call of memcpy."""
    if 16 <= size <= 32:
        memcpy(target, source, 16)
        memcpy(target + size - 16, source + size - 16, 16)
    else:
        memcpy(target, source, size)


cdef inline void fill_with(
    uint8_t *target, Py_ssize_t count, const uint8_t *value, Py_ssize_t item
) noexcept nogil:
    cdef Py_ssize_t done = item, size = count * item
    if item == 1:
        memset(target, value[0], count)
    elif count:
        memcpy(target, value, item)
        while done < size:
            memcpy(target + done, target, min(done, size - done))
            done *= 2


ctypedef fused index:
    uint8_t
    uint32_t


cdef inline void pick_sized(
    const uint8_t *values, const index *places, uint8_t *target, Py_ssize_t count, size_t item
) noexcept nogil:
    cdef Py_ssize_t at, step
    for at in range(0, count - 3, 4):
        for step in range(4):
            memcpy(target + (at + step) * item, values + places[at + step] * item, item)
    for at in range(count - count % 4, count):
        memcpy(target + at * item, values + places[at] * item, item)


cdef inline void pick(
    const uint8_t *values, const index *places, uint8_t *target, Py_ssize_t count, size_t item
) noexcept nogil:
    """NumPy's take. With a constant size, each copy is one move."""
    if item == 1:
        pick_sized(values, places, target, count, 1)
    elif item == 2:
        pick_sized(values, places, target, count, 2)
    elif item == 4:
        pick_sized(values, places, target, count, 4)
    else:
        pick_sized(values, places, target, count, 8)


cdef class Operation:
    cdef Planes given, made  # Its input and its output.
    cdef readonly object shape, dtype  # Of what it makes.
    cdef Py_ssize_t scratch_bytes
    cdef double nanoseconds_per_value  # A rough cost, which decides the number of threads.
    cdef bytes fill_bytes
    cdef const uint8_t *fill  # One value for each channel, if the operation has a use for it.
    cdef readonly Py_ssize_t choice_count
    cdef readonly Py_ssize_t min_words  # The fewest of torch's random words that an image takes.

    cdef int declare(self, shape, dtype, made_shape=*, made_dtype=*) except -1
    cdef int set_fill(self, bytes fill) except -1
    cdef int choose(self, Words words, double *choices) except -1
    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil

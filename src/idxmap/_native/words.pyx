"""Reads the 32-bit words of torch's generator as its `randint` and `uniform_` do."""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef float multiply_add(float share, float span, float low) noexcept:
    """`share * span + low` with one rounding. MinGW's `fmaf` gets some last bits wrong."""
    cdef double product = <double>share * span  # Exact.
    cdef double total = product + low
    cdef double added = total - product
    cdef double lost = (product - (total - added)) + (low - added)
    cdef uint64_t bits
    memcpy(&bits, &total, 8)
    # An inexact total moves to its odd neighbour, which is never a tie between two floats.
    if lost != 0 and bits % 2 == 0:
        if (lost > 0) == (total > 0):
            bits += 1
        else:
            bits -= 1
        memcpy(&total, &bits, 8)
    return <float>total


@cython.final
cdef class Words:
    """Takes words in bulk, yet never one that goes unused, since none can be put back.

    `take_pairs(n)` gives n int64 values of two words each, the earlier in the high half.
    `take_one(n)` gives one word modulo n. `fused` says that this build of torch scales a uniform
    number with one rounding, and `wraps` that it replaces the upper end by the lower. For a trial,
    `forced_coin` is the number on which every coin falls.
    """

    def __cinit__(self, take_pairs, take_one, bint fused, bint wraps, forced_coin):
        self.take_pairs = take_pairs
        self.take_one = take_one
        self.fused = fused
        self.wraps = wraps
        self.forced_coin = forced_coin

    cdef void expect(self, Py_ssize_t count) noexcept:
        """Promise that `count` more words will be read."""
        self.due += count

    cdef int take_more(self) except -1:
        self.pairs = self.take_pairs(self.due // 2)
        self.held = 2 * self.pairs.shape[0]
        self.used = 0
        self.due -= self.held
        return 0

    cdef int64_t take_last(self, int64_t count) except -1:
        self.due -= 1
        return self.take_one(count)

    cdef inline int64_t below(self, int64_t count) except -1:
        """`torch.randint(count)`, for a count under 2**28."""
        cdef uint64_t pair
        if self.used == self.held:
            if self.due < 2:
                return self.take_last(count)
            self.take_more()
        pair = self.pairs[self.used >> 1]
        self.used += 1
        return <uint32_t>(pair >> 32 * (self.used & 1)) % <uint32_t>count

    cdef double uniform(self, float low, float high) except? -1:
        """`torch.empty(1).uniform_(low, high)`."""
        cdef float share = <float>self.below(1 << 24) / <float>(1 << 24)
        cdef float span = high - low
        cdef float value = share * span
        value += low
        if self.fused:
            value = multiply_add(share, span, low)
        if self.wraps and value == high:
            return low
        return value

    cdef double coin(self) except -1:
        """`torch.rand(1)`, by which a transform decides whether to act."""
        cdef double value = self.below(1 << 24) / <double>(1 << 24)
        if self.forced_coin is not None:
            value = self.forced_coin
        return value

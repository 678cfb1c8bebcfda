"""Turns raw random numbers into the order of an epoch, without the GIL."""

from libc.stdint cimport int64_t, uint32_t, uint64_t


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


def make_guide(const double[::1] cumulative not None, uint32_t[::1] guide not None):
    """Note in guide[j] how many sums are at most j / len(guide), which is a power of two."""
    cdef Py_ssize_t at, cell, cells = guide.shape[0]
    cdef double scaled
    guide[:] = 0
    with nogil:
        for at in range(cumulative.shape[0]):
            scaled = cumulative[at] * cells
            if 0 <= scaled <= cells - 1:
                cell = <Py_ssize_t>scaled
                guide[cell + (cell < scaled)] += 1
        for cell in range(1, cells):
            guide[cell] += guide[cell - 1]


def draw_weighted(
    const double[::1] cumulative not None,
    const uint32_t[::1] guide not None,
    const uint64_t[::1] draws not None,
    int64_t[::1] chosen not None,
):
    """For each draw, the first place where `cumulative` exceeds (draw >> 11) / 2**53.

    That is np.searchsorted's answer, but its bisection takes half as long as a whole epoch.
    """
    cdef Py_ssize_t at, place, last = cumulative.shape[0] - 1
    cdef double uniform
    if chosen.shape[0] != draws.shape[0] or last < 0 or guide.shape[0] == 0:
        raise ValueError("there must be weights, a guide, and room for each draw")
    with nogil:
        for at in range(draws.shape[0]):
            uniform = <int64_t>(draws[at] >> 11) * (1.0 / 9007199254740992.0)
            place = min(guide[<Py_ssize_t>(uniform * guide.shape[0])], last)
            # The first step is taken without a branch, which could not be predicted.
            place = min(place + (cumulative[place] <= uniform), last)
            while place < last and cumulative[place] <= uniform:
                place += 1
            chosen[at] = place

"""What the batch kernel can do to an image between reading it and converting it."""

from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GetItem

import numpy as np

MAX_SIDE = 1 << 18  # Coordinates have 12 bits after the point, in an int32.
MAX_VALUES = 1 << 28


def check_shape(shape):
    channels, height, width = shape
    if min(shape) < 1 or max(shape) > MAX_SIDE or channels * height * width > MAX_VALUES:
        raise ValueError(
            f"an image of {height} x {width} x {channels} is outside the limits: sides from 1 to "
            f"{MAX_SIDE:,}, and {MAX_VALUES:,} values"
        )


cdef Planes planes_of(shape, dtype) except *:
    check_shape(shape)
    channels, height, width = shape
    if dtype.kind not in "biuf" or dtype.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"no operation works on {dtype}")
    return Planes(channels, height, width, dtype.itemsize, ord(dtype.kind))


cdef class Operation:
    """Declares its input, its output and its scratch memory when made, and never changes.

    So one operation serves any number of threads, and the kernel can size every buffer at once.
    """

    cdef int declare(self, shape, dtype, made_shape=None, made_dtype=None) except -1:
        """Shapes are (channels, height, width). By default the output is like the input."""
        self.shape = made_shape or shape
        self.dtype = dtype if made_dtype is None else made_dtype
        self.given = planes_of(shape, dtype)
        self.made = planes_of(self.shape, self.dtype)
        return 0

    cdef int set_fill(self, bytes fill) except -1:
        if len(fill) != self.given.channels * self.given.item:
            raise ValueError("the fill must have one value for each channel")
        self.fill_bytes, self.fill = fill, fill
        return 0

    cdef int choose(self, Words words, double *choices) except -1:
        """Take torch's words for one image, and write the `choice_count` numbers that follow."""
        return 0

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        """Fill `target`, or return False to keep the image as it is."""
        return False


def choose_all(tuple choosers, Words words not None, Py_ssize_t count, const uint8_t[:, :] taken):
    """Turn torch's words into a row of choices for each sample, one sample after another.

    Unless `taken` is None, it says which of the operations choose for which sample.
    """
    cdef Operation chooser
    cdef Py_ssize_t sample, at, width = 0, length = len(choosers)
    cdef bint takes_all = taken is None
    if not takes_all and (taken.shape[0], taken.shape[1]) != (count, length):
        raise ValueError("taken must have a row for each sample, and a column for each chooser")
    for at in range(length):
        chooser = <Operation?>choosers[at]
        width += chooser.choice_count
        for sample in range(count):
            if takes_all or taken[sample, at]:
                words.expect(chooser.min_words)
    choices = np.zeros((count, width))
    cdef double[:, ::1] rows = choices
    cdef double *target
    cdef PyObject *listed
    for sample in range(count if width else 0):
        target = &rows[sample, 0]
        for at in range(length):
            listed = PyTuple_GetItem(choosers, at)  # Without counting references.
            if takes_all or taken[sample, at]:
                (<Operation>listed).choose(words, target)
            target += (<Operation>listed).choice_count
    return choices

"""Reads a batch's indices or labels from a list of the program's, in a tenth of Python's time."""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
)
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

cdef object empty = np.empty
cdef object INT64 = np.dtype(np.int64)


@cython.boundscheck(True)
@cython.wraparound(True)
def ints_at(list values not None, keys):
    """Return `values[key]` for each key of an int64 array, or None unless all those are ints."""
    cdef Py_buffer[2] views  # A typed memoryview would cost as much as a batch.
    cdef Py_ssize_t at
    cdef int64_t key
    taken = empty(len(keys), INT64)
    memset(views, 0, sizeof(views))  # Releasing such a view does nothing.
    try:
        PyObject_GetBuffer(keys, &views[0], PyBUF_STRIDES)
        PyObject_GetBuffer(taken, &views[1], PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS)
        if views[0].ndim != 1 or views[0].itemsize != sizeof(key):
            raise ValueError("the keys must be one row of int64")
        for at in range(views[0].shape[0]):
            memcpy(&key, <char *>views[0].buf + at * views[0].strides[0], sizeof(key))
            value = values[key]
            if type(value) is not int:
                return None
            (<int64_t *>views[1].buf)[at] = value
    finally:
        PyBuffer_Release(&views[0])
        PyBuffer_Release(&views[1])
    return taken

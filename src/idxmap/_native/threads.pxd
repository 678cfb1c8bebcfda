# Does the items from `start` to `stop`, on the thread with that number.
ctypedef void (*Work)(
    void *context, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t thread
) noexcept nogil

cdef Py_ssize_t threads_for(double nanoseconds, Py_ssize_t count) except -1
cdef int run_on_threads(Work work, void *context, Py_ssize_t count, Py_ssize_t threads) except -1

# Does the items from `start` to `stop`, on the thread with that number.
ctypedef void (*Work)(
    void *context, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t thread
) noexcept nogil

# What threads have gained on one kind of job. It changes only the speed, so races do no harm.
cdef struct Pace:
    size_t jobs
    double alone  # Seconds for an item on one thread.
    double credit  # Seconds that the threads have saved of late. Below zero, they rest.

cdef Py_ssize_t threads_for(double nanoseconds, Py_ssize_t count, object most_threads) except -1
cdef int run_paced(
    Pace *pace, Work work, void *context, Py_ssize_t count, Py_ssize_t threads, double nanoseconds
) except -1

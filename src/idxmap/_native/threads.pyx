"""Shares out a heavy job among the cores.

The threads last for one job and never touch Python. So there is no pool that a fork or Ctrl-C could
break, and no second OpenMP beside torch's.
"""

from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_start_new_thread, PyThread_type_lock
)
from libc.stdlib cimport calloc, free

from time import perf_counter


cdef extern from "pythread.h" nogil:  # Cython takes it to need the GIL.
    void PyThread_free_lock(PyThread_type_lock lock)


cdef enum:
    MAX_THREADS = 16
    MIN_NANOSECONDS_PER_THREAD = 50_000  # With less work each, starting one costs what it saves.
    PIECES_PER_THREAD = 16  # Small pieces let the others make up for a thread that is late.
    TRIES_BEFORE_SLEEPING = 20_000
    JOBS_BETWEEN_TRIALS = 64  # How often a job runs alone, to see what the threads gain.
    MAX_JOBS_OF_CREDIT = 8

cdef double LONG_JOB_NANOSECONDS = 20e6  # On busy cores, it gets its fair share of each.
cdef double TOLERATED_LOSS = 0.01


cdef struct Span:
    Py_ssize_t start, stop


cdef struct SharedJob:
    # On a busy machine a helper may begin after the job has ended. Nobody waits for it, so this
    # is freed by the last thread that leaves it.
    Work work
    void *context
    Py_ssize_t count, piece
    PyThread_type_lock unfinished  # Held until all items are done.
    PyThread_type_lock lock  # For what follows.
    Py_ssize_t done, arrived, holders
    Span[MAX_THREADS] shares  # What is left of each thread's items.


cdef Py_ssize_t threads_for(double nanoseconds, Py_ssize_t count, object most_threads) except -1:
    """How many threads to use for `count` items that take about that long in all."""
    cdef double worthwhile = min(nanoseconds / MIN_NANOSECONDS_PER_THREAD, count, MAX_THREADS)
    if worthwhile < 2:
        return 1
    return min(<Py_ssize_t>worthwhile, <Py_ssize_t>most_threads())


cdef void wait_for(PyThread_type_lock lock) noexcept nogil:
    # The wait is mostly shorter than the time that a sleeping thread takes to wake.
    cdef int _
    for _ in range(TRIES_BEFORE_SLEEPING):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef Span take_piece(SharedJob *job, Py_ssize_t thread) noexcept nogil:
    """Take from the front of the thread's own share, and then from the back of another's.

    A thread that keeps to one stretch finds its rows prefetched, and its output in its own cache.
    """
    cdef Span *share = &job.shares[thread]
    cdef Span piece
    cdef Py_ssize_t other
    if share.start < share.stop:
        piece = Span(share.start, min(share.start + job.piece, share.stop))
        share.start = piece.stop
        return piece
    for other in range(MAX_THREADS):
        share = &job.shares[other]
        if share.start < share.stop:
            piece = Span(max(share.stop - job.piece, share.start), share.stop)
            share.stop = piece.start
            return piece
    return Span(0, 0)


cdef void work_through(SharedJob *job) noexcept nogil:
    cdef Py_ssize_t thread
    cdef Span piece
    wait_for(job.lock)
    thread = job.arrived
    job.arrived += 1
    piece = take_piece(job, thread)
    while piece.start < piece.stop:
        PyThread_release_lock(job.lock)
        job.work(job.context, piece.start, piece.stop, thread)
        wait_for(job.lock)
        job.done += piece.stop - piece.start
        if job.done == job.count:
            PyThread_release_lock(job.unfinished)
        piece = take_piece(job, thread)
    PyThread_release_lock(job.lock)


cdef void free_job(SharedJob *job) noexcept nogil:
    if job.lock != NULL:
        PyThread_free_lock(job.lock)
    if job.unfinished != NULL:
        PyThread_free_lock(job.unfinished)
    free(job)


cdef void leave(SharedJob *job) noexcept nogil:
    cdef bint is_last
    wait_for(job.lock)
    job.holders -= 1
    is_last = job.holders == 0
    PyThread_release_lock(job.lock)
    if is_last:
        free_job(job)


cdef void run_helper(void *job) noexcept nogil:
    work_through(<SharedJob *>job)
    leave(<SharedJob *>job)


cdef int run_on_threads(Work work, void *context, Py_ssize_t count, Py_ssize_t threads) except -1:
    """Do `count` items without the GIL, on this thread and on as many more as can be started."""
    cdef SharedJob *job
    cdef Py_ssize_t thread, _
    if threads == 1:
        with nogil:
            work(context, 0, count, 0)
        return 0

    job = <SharedJob *>calloc(1, sizeof(SharedJob))
    if job == NULL:
        raise MemoryError
    job.lock = PyThread_allocate_lock()
    job.unfinished = PyThread_allocate_lock()
    if job.lock == NULL or job.unfinished == NULL:
        free_job(job)
        raise MemoryError
    job.work = work
    job.context = context
    job.count = count
    job.piece = max(count // (threads * PIECES_PER_THREAD), 1)
    job.holders = threads
    for thread in range(threads):
        job.shares[thread] = Span(count * thread // threads, count * (thread + 1) // threads)
    PyThread_acquire_lock(job.unfinished, WAIT_LOCK)
    for _ in range(threads - 1):
        if <long>PyThread_start_new_thread(run_helper, job) == -1:
            leave(job)
    with nogil:
        work_through(job)
        wait_for(job.unfinished)
        PyThread_release_lock(job.unfinished)
        leave(job)
    return 0


cdef int run_paced(
    Pace *pace, Work work, void *context, Py_ssize_t count, Py_ssize_t threads, double nanoseconds
) except -1:
    """Use up to that many threads, for as long as they have saved time on jobs of this kind.

    Where other work keeps the cores busy, a helper comes late or takes this thread's core.
    """
    cdef double started, took
    if threads == 1 or nanoseconds > LONG_JOB_NANOSECONDS:
        return run_on_threads(work, context, count, threads)
    if pace.credit < 0 or pace.jobs % JOBS_BETWEEN_TRIALS == 0 or pace.jobs == 1:
        threads = 1
    started = perf_counter()
    run_on_threads(work, context, count, threads)
    took = perf_counter() - started
    if threads > 1:
        pace.credit += pace.alone * count - took
    else:
        pace.credit += TOLERATED_LOSS * took
        # A disturbance only ever adds time, so the estimate falls at once and rises slowly.
        pace.alone = min(took / count, pace.alone * 1.05) if pace.jobs else took / count
    pace.credit = min(pace.credit, MAX_JOBS_OF_CREDIT * pace.alone * count)
    pace.jobs += 1
    return 0

"""Gathers the rows of a batch, runs operations on each and converts it, without the GIL."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
)
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from idxmap._native cimport convert
from idxmap._native.convert cimport Converter, swap_bytes
from idxmap._native.operation cimport Draw, Operation, branch, bytes_of, aligned_size
from idxmap._native.threads cimport Pace, run_paced, threads_for


cdef extern from "vector.h" nogil:
    void idx_prefetch(const void *address)
    bint idx_transpose_bytes(
        const uint8_t *source, Py_ssize_t height, Py_ssize_t width, uint8_t *target
    )


cdef extern from "channels.h" nogil:
    void idx_to_planes(
        bint vector, const uint8_t *pixels, uint8_t *reds, uint8_t *greens, uint8_t *blues,
        Py_ssize_t area
    )


cdef enum:
    LINE_BYTES = 64
    AHEAD = 16  # Rows to prefetch, and cache lines of each. The processor fetches the rest itself.
    RING = 32  # Twice AHEAD.

cdef double NANOSECONDS_PER_BYTE = 0.03  # To read, convert and write.


cdef enum Arrangement:
    # How the bytes of an image lie in memory, where that has a quicker loop than `offsets`.
    OTHER
    INTERLEAVED  # The three channels of each pixel lie together.
    TRANSPOSED  # Each plane lies column by column, as in SVHN.


cdef struct Segment:
    Py_buffer images
    Py_ssize_t first_row
    Py_ssize_t *offsets  # Where each value lies in its row; NULL if they follow in order.
    Arrangement arrangement
    bint swapped
    bint staged  # Whether a row is copied before use, to order, swap or align it.


cdef struct Row:
    const uint8_t *address  # NULL if there is no such row.
    const Segment *segment
    Py_ssize_t position


cdef struct Job:
    void *gather
    const int64_t *order
    Py_ssize_t order_length, start, stop
    uint64_t key, first_place, place_step
    const double *choices
    uint8_t *pixels
    int64_t *labels
    uint8_t *scratch  # One room for each thread.
    bint lacks_a_row


cdef int acquire(array, Py_buffer *view, int flags, Py_ssize_t count, Py_ssize_t size) except -1:
    # The buffer protocol directly: a typed memoryview costs as much as several rows.
    PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS)
    if view.itemsize != size or 0 <= count * size != view.len or <uintptr_t>view.buf % size:
        raise ValueError(f"the order or output must be aligned values of {size} bytes, one each")
    return 0


cdef Py_ssize_t *locate_values(const Py_buffer *images, Py_ssize_t count) except NULL:
    cdef Py_ssize_t value, rest, axis
    cdef Py_ssize_t *offsets = <Py_ssize_t *>calloc(count, sizeof(Py_ssize_t))
    if offsets == NULL:
        raise MemoryError
    for value in range(count):
        rest = value
        for axis in range(images.ndim - 1, 0, -1):
            offsets[value] += rest % images.shape[axis] * images.strides[axis]
            rest //= images.shape[axis]
    return offsets


cdef Arrangement arrangement_of(images) except *:
    if images.ndim != 4 or images.itemsize != 1:
        return OTHER
    _, channels, height, width = images.shape
    if channels == 3 and images.strides[1:] == (1, 3 * width, 3):
        return INTERLEAVED
    if images.strides[2:] == (1, height) and (channels == 1 or images.strides[1] == height * width):
        return TRANSPOSED
    return OTHER


cdef bint transpose_planes(Row row, uint8_t *target) noexcept nogil:
    """Return False if there is no vector code for it."""
    cdef const Py_ssize_t *shape = row.segment.images.shape
    cdef Py_ssize_t channel, at
    for channel in range(shape[1]):
        at = channel * shape[2] * shape[3]
        if not idx_transpose_bytes(row.address + at, shape[3], shape[2], target + at):
            return False
    return True


cdef void stage(Row row, uint8_t *target, Py_ssize_t count) noexcept nogil:
    """Copy a row so that its values are in order, aligned, and in this machine's byte order."""
    cdef const uint8_t *source = row.address
    cdef const Py_ssize_t *offsets = row.segment.offsets
    cdef Py_ssize_t value, byte, size = row.segment.images.itemsize
    cdef Py_ssize_t area = count // 3
    if row.segment.arrangement == TRANSPOSED and convert.vector and transpose_planes(row, target):
        return
    if row.segment.arrangement == INTERLEAVED:
        idx_to_planes(convert.vector, source, target, target + area, target + 2 * area, area)
    elif offsets == NULL and row.segment.swapped:
        swap_bytes(source, target, count, size)
    elif offsets == NULL:
        memcpy(target, source, count * size)
    elif size == 1:
        for value in range(count):
            target[value] = source[offsets[value]]
    elif row.segment.swapped:
        for value in range(count):
            for byte in range(size):
                target[value * size + byte] = source[offsets[value] + size - 1 - byte]
    else:
        for value in range(count):
            memcpy(target + value * size, source + offsets[value], size)


cdef class Gather:
    """Makes batches of a dataset's samples. Threads may share it.

    `segments` are arrays with any strides whose rows are numbered on from one to the next. The
    sample at position p is row `rows[p]`, with `labels[p]`. Each operation is given the result of
    the one before, and may change its size and type. `mean` and `std` are empty, or the bytes of
    one finished row. `most_threads` is called only for a batch that has work for several.
    """

    cdef Segment *segments
    cdef Py_ssize_t segment_count, row_count, first_row, row_step
    cdef const int64_t[::1] listed_rows  # Empty for a range.
    cdef const int64_t[:] labels
    cdef tuple operations
    cdef void **chain  # The operations again, where they can be reached without the GIL.
    cdef Py_ssize_t chain_length
    cdef Converter converter
    cdef bint writes_directly  # Whether the last operation makes the batch's very values.
    cdef const uint8_t[::1] mean, std
    cdef Py_ssize_t given_values, given_bytes, made_values
    cdef Py_ssize_t image_room, thread_room
    cdef readonly double nanoseconds  # For a sample, roughly.
    cdef object most_threads
    cdef Pace pace
    cdef Py_ssize_t choice_count  # For each sample, over all operations.

    def __cinit__(
        self,
        segments,
        rows,
        const int64_t[:] labels not None,
        tuple operations not None,
        Converter converter not None,
        const uint8_t[::1] mean not None,
        const uint8_t[::1] std not None,
        most_threads,
    ):
        if not segments or len(rows) != labels.shape[0]:
            raise ValueError("there must be a segment, and one label for each row")
        if isinstance(rows, range):
            self.first_row = rows[0] if rows else 0
            self.row_step = rows.step if rows[1:] else 0
            rows = memoryview(b"").cast("q")
        self.listed_rows = rows
        self.labels = labels
        self.operations = operations
        self.converter = converter
        self.mean = mean
        self.std = std
        self.most_threads = most_threads
        self.segments = <Segment *>calloc(len(segments), sizeof(Segment))
        self.chain = <void **>calloc(len(operations) + 1, sizeof(void *))
        if self.segments == NULL or self.chain == NULL:
            raise MemoryError
        for images in segments:
            self.add_segment(images)
        self.link_operations()
        if mean.shape[0] != std.shape[0] or mean.shape[0] not in (
            0, self.made_values * converter.target_size
        ):
            raise ValueError("mean and std must both be empty or both cover one row")

    def __dealloc__(self):
        for at in range(self.segment_count):
            free(self.segments[at].offsets)
            PyBuffer_Release(&self.segments[at].images)
        free(self.segments)
        free(self.chain)

    cdef int add_segment(self, images) except -1:
        cdef Segment *segment = &self.segments[self.segment_count]
        cdef Py_buffer *view = &segment.images
        cdef Py_ssize_t axis, values = 1
        cdef bint in_order = True
        PyObject_GetBuffer(images, view, PyBUF_STRIDES)
        self.segment_count += 1
        for axis in range(view.ndim - 1, 0, -1):
            if view.strides[axis] != values * view.itemsize and view.shape[axis] != 1:
                in_order = False
            values *= view.shape[axis]
        if self.segment_count == 1:
            self.given_values, self.given_bytes = values, values * view.itemsize
        if view.ndim < 1 or (values, view.itemsize) != (
            self.given_values, self.segments[0].images.itemsize
        ):
            raise ValueError("the segments must have rows of one size and type")
        if values and not in_order:
            segment.offsets = locate_values(view, values)
            segment.arrangement = arrangement_of(images)
            cost = 0.3 if segment.arrangement == OTHER else 0.04
            self.nanoseconds = max(self.nanoseconds, cost * values)
        segment.swapped = not images.dtype.isnative
        segment.staged = segment.offsets != NULL or segment.swapped or (
            len(self.operations) > 0 and not images.flags.aligned
        )
        if segment.staged:
            self.image_room = aligned_size(self.given_bytes)
        segment.first_row = self.row_count
        self.row_count += view.shape[0]
        return 0

    cdef int link_operations(self) except -1:
        cdef Operation operation
        cdef Py_ssize_t scratch_bytes = 0
        cdef Py_ssize_t size = self.given_bytes, item = self.segments[0].images.itemsize
        for operation in self.operations:
            if operation is None or not 0 < size == bytes_of(operation.given):
                raise ValueError("an operation is for images of another size")
            size, item = bytes_of(operation.made), operation.made.item
            self.image_room = max(self.image_room, aligned_size(size))
            scratch_bytes = max(scratch_bytes, operation.scratch_bytes)
            self.nanoseconds += operation.nanoseconds_per_value * (size // item)
            self.choice_count += operation.choice_count
            self.chain[self.chain_length] = <void *>operation
            self.chain_length += 1
        if item != self.converter.source_size or self.converter.swap:
            raise ValueError("the converter is for another type")
        self.made_values = size // item
        self.writes_directly = self.converter.same_type and not self.converter.scale
        self.nanoseconds += NANOSECONDS_PER_BYTE * self.made_values * self.converter.target_size
        self.nanoseconds += NANOSECONDS_PER_BYTE / 2 * self.mean.shape[0]
        self.thread_room = 2 * self.image_room + aligned_size(scratch_bytes)
        return 0

    def fill(
        self,
        order,
        Py_ssize_t start,
        Py_ssize_t stop,
        pixels,
        labels,
        uint64_t key=0,
        uint64_t first_place=0,
        uint64_t place_step=1,
        choices=None,
    ):
        """Write the samples at the positions order[start:stop]. `labels` may be None.

        The draws for order[i] follow from `key` and its place, first_place + i * place_step.
        Operations that follow torch read row i of `choices`, as `choose_all` gives them.
        """
        cdef Py_buffer[4] views
        cdef Job job
        cdef Py_ssize_t count = stop - start
        cdef double nanoseconds = count * self.nanoseconds
        cdef Py_ssize_t threads = threads_for(nanoseconds, count, self.most_threads)
        cdef uint8_t *memory = NULL
        memset(views, 0, sizeof(views))  # Releasing such a view does nothing.
        try:
            acquire(order, &views[0], 0, -1, sizeof(int64_t))
            job.order = <const int64_t *>views[0].buf
            job.order_length = views[0].len // 8
            if not 0 <= start <= stop <= job.order_length:
                raise IndexError(f"{start}:{stop} is outside the {job.order_length} positions")
            if labels is not None:
                acquire(labels, &views[1], PyBUF_WRITABLE, count, sizeof(int64_t))
            count *= self.made_values
            acquire(pixels, &views[2], PyBUF_WRITABLE, count, self.converter.target_size)
            if self.choice_count:
                acquire(choices, &views[3], 0, job.order_length * self.choice_count, sizeof(double))
            job.choices = <const double *>views[3].buf
            if self.image_room:
                memory = <uint8_t *>malloc(threads * self.thread_room + LINE_BYTES)
                if memory == NULL:
                    raise MemoryError
            job.scratch = <uint8_t *>((<uintptr_t>memory + LINE_BYTES - 1) & -LINE_BYTES)
            job.labels = <int64_t *>views[1].buf
            job.pixels = <uint8_t *>views[2].buf
            job.start, job.stop = start, stop
            job.key, job.first_place, job.place_step = key, first_place, place_step
            job.gather = <void *>self
            job.lacks_a_row = False
            run_paced(&self.pace, fill_part, &job, stop - start, threads, nanoseconds)
            if job.lacks_a_row:
                while self.locate(job.order[start]).address != NULL and start + 1 < stop:
                    start += 1
                raise IndexError(
                    f"index {job.order[start]} is outside the {self.labels.shape[0]} samples"
                )
        finally:
            free(memory)
            for at in range(4):
                PyBuffer_Release(&views[at])

    cdef bint run(self, const Job *job) noexcept nogil:
        """Return False at a position that has no row."""
        cdef Row[RING] ring  # The coming rows, on into the next batch.
        cdef Row row
        cdef Py_ssize_t line, at, count = self.made_values
        cdef Py_ssize_t lines = min(self.given_bytes // LINE_BYTES + 1, AHEAD)
        cdef size_t done
        cdef const uint8_t *image
        cdef uint8_t *pixels = job.pixels
        self.look_ahead(job, job.start, ring)
        for done in range(<size_t>(job.stop - job.start)):
            at = job.start + done
            if done % AHEAD == 0:
                self.look_ahead(job, at + AHEAD, &ring[(done + AHEAD) % RING])
            if at + AHEAD <= job.order_length:
                # One line of each coming row is a fifth faster than all lines of one row.
                for line in range(1, lines):
                    image = ring[(done + AHEAD - line) % RING].address
                    idx_prefetch(<void *>(<uintptr_t>image + line * LINE_BYTES))
            row = ring[done % RING]
            image = row.address
            if image == NULL:
                return False
            if self.image_room:
                image = self.operate(row, job, at, pixels)
            if self.mean.shape[0]:
                self.converter.standardize(image, pixels, &self.mean[0], &self.std[0], count)
            elif image != pixels:
                self.converter.run(image, pixels, count)
            if job.labels:
                job.labels[done] = self.labels[row.position]
            pixels += count * self.converter.target_size
        return True

    cdef inline void look_ahead(self, const Job *job, Py_ssize_t at, Row *rows) noexcept nogil:
        # Finding a row's page stalls the processor, which can find several at once. Asking for a
        # group together doubles the speed on a file of gigabytes.
        cdef Py_ssize_t step
        cdef uintptr_t listed
        if self.listed_rows.shape[0] and at + 2 * AHEAD <= job.order_length:
            listed = <uintptr_t>&self.listed_rows[0]
            for step in range(at + AHEAD, at + 2 * AHEAD):  # The group after this one.
                idx_prefetch(<void *>(listed + <uintptr_t>job.order[step] * 8))
        for step in range(AHEAD):
            rows[step] = self.locate(job.order[at + step] if at + step < job.order_length else -1)
            if rows[step].address != NULL:
                idx_prefetch(rows[step].address)
                idx_prefetch(<void *>(<uintptr_t>rows[step].address + self.given_bytes - 1))
                if job.labels:
                    idx_prefetch(&self.labels[rows[step].position])

    cdef inline Row locate(self, int64_t position) noexcept nogil:
        cdef Row row = Row(NULL, self.segments, position)
        cdef int64_t number
        cdef Py_ssize_t half, left = self.segment_count
        if not 0 <= position < self.labels.shape[0]:
            return row
        if self.listed_rows.shape[0]:
            number = self.listed_rows[position]
        else:
            number = self.first_row + position * self.row_step
        if not 0 <= number < self.row_count:
            return row
        while left > 1:  # Bisection without a branch on the data.
            half = left // 2
            row.segment += half * (row.segment[half].first_row <= number)
            left -= half
        number = (number - row.segment.first_row) * row.segment.images.strides[0]
        row.address = <const uint8_t *>row.segment.images.buf + number
        return row

    cdef const uint8_t *operate(
        self, Row row, const Job *job, Py_ssize_t sample, uint8_t *pixels
    ) noexcept nogil:
        """Pass an image through the operations, to and fro between two buffers.

        Return where it ends up, which may already be its place in the batch, `pixels`.
        """
        cdef const uint8_t *image = row.address
        cdef uint8_t *target
        cdef uint8_t *scratch = job.scratch + 2 * self.image_room
        cdef uint64_t stream = branch(job.key, job.first_place + sample * job.place_step)
        cdef Draw draw = Draw(0, job.choices + sample * self.choice_count)
        cdef Py_ssize_t at
        if row.segment.staged:
            stage(row, job.scratch, self.given_values)
            image = job.scratch
        for at in range(self.chain_length):
            target = job.scratch + self.image_room * (image == job.scratch)
            if self.writes_directly and at == self.chain_length - 1:
                target = pixels
            draw.stream = branch(stream, at)
            if (<Operation>self.chain[at]).apply(image, target, scratch, draw):
                image = target
            draw.choices += (<Operation>self.chain[at]).choice_count
        return image


cdef void fill_part(
    void *context, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t thread
) noexcept nogil:
    """Make the samples from `start` to `stop` of a job, counted from its first."""
    cdef Job *whole = <Job *>context
    cdef Py_ssize_t values = (<Gather>whole.gather).made_values
    cdef Job part = whole[0]
    part.start = whole.start + start
    part.stop = whole.start + stop
    if part.labels:
        part.labels += start
    part.pixels += start * values * (<Gather>whole.gather).converter.target_size
    part.scratch += thread * (<Gather>whole.gather).thread_room
    if not (<Gather>whole.gather).run(&part):
        whole.lacks_a_row = True

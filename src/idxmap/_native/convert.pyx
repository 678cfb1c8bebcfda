"""Byte swap, widening and scaling in one pass over memory, without the GIL."""

cimport cython
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
)
from libc.string cimport memcpy


cdef extern from "vector.h" nogil:
    bint idx_has_vector()
    Py_ssize_t idx_widen(const uint8_t *source, float *target, Py_ssize_t count, bint scale)
    Py_ssize_t idx_swap(const uint8_t *source, uint8_t *target, Py_ssize_t count, int size)
    Py_ssize_t idx_standardize(float *values, const float *mean, const float *std, Py_ssize_t count)
    Py_ssize_t idx_scale_and_standardize(
        const uint8_t *source, float *target, const float *mean, const float *std, Py_ssize_t count
    )


ctypedef fused number:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t
    float
    double


cdef enum:
    BLOCK = 512  # Values staged at a time: few enough to stay in the L1 cache.


vector = idx_has_vector()


def use_vector(bint wanted):
    """Choose between the vector and the portable loops; return whether the former now run."""
    global vector
    vector = wanted and idx_has_vector()
    return vector


cdef void swap_bytes(
    const uint8_t *source, uint8_t *target, Py_ssize_t count, int size
) noexcept nogil:
    cdef Py_ssize_t at, done = idx_swap(source, target, count, size) if vector else 0
    for at in range(done * size, count * size):
        target[at] = source[at ^ (size - 1)]


cdef void widen(
    Converter self, const number *source, uint8_t *target, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t at
    cdef float *singles = <float *>target
    cdef double *doubles = <double *>target
    if number is uint8_t:
        if self.target_size == 4 and vector and idx_widen(source, singles, count, self.scale):
            return
        if self.scale and self.target_size == 4:
            for at in range(count):
                singles[at] = <float>source[at] / <float>255
            return
        if self.scale:
            for at in range(count):
                doubles[at] = source[at] / 255.0
            return
    if self.target_size == 4:
        for at in range(count):
            singles[at] = <float>source[at]
    else:
        for at in range(count):
            doubles[at] = <double>source[at]


cdef void widen_any(
    Converter self, const void *source, uint8_t *target, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t size = self.source_size
    if self.kind == c"f":
        if size == 4:
            widen(self, <const float *>source, target, count)
        else:
            widen(self, <const double *>source, target, count)
    elif self.kind == c"i":
        if size == 1:
            widen(self, <const int8_t *>source, target, count)
        elif size == 2:
            widen(self, <const int16_t *>source, target, count)
        elif size == 4:
            widen(self, <const int32_t *>source, target, count)
        else:
            widen(self, <const int64_t *>source, target, count)
    elif size == 1:
        widen(self, <const uint8_t *>source, target, count)
    elif size == 2:
        widen(self, <const uint16_t *>source, target, count)
    elif size == 4:
        widen(self, <const uint32_t *>source, target, count)
    else:
        widen(self, <const uint64_t *>source, target, count)


cdef void shift_and_divide(
    cython.floating *values, const cython.floating *mean, const cython.floating *std,
    Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t at, done = 0
    if cython.floating is float:
        if vector:
            done = idx_standardize(values, mean, std, count)
    for at in range(done, count):
        values[at] = (values[at] - mean[at]) / std[at]


cdef void divide_by_255(cython.floating *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(count):
        values[at] = values[at] / <cython.floating>255


def supports(source, target):
    """Whether the target dtype is float32, float64 or the source's, in this machine's order."""
    readable = source.kind in "uib" or source.char in "fd"
    return readable and target.isnative and (
        target.char in "fd" or target == source.newbyteorder("=")
    )


cdef class Converter:
    """Turns values of one dtype into another. `scale` divides them by 255."""

    def __cinit__(self, source, target, bint scale):
        can_scale = target.kind == "f" and (source.char == "B" or source.itemsize > 1)
        if not supports(source, target) or scale and not can_scale:
            raise TypeError(f"no kernel turns {source} into {target} with scale={scale}")
        self.kind = ord(source.kind)
        self.swap = not source.isnative
        self.same_type = target == source.newbyteorder("=")
        self.scale = scale
        self.source_size = source.itemsize
        self.target_size = target.itemsize

    def __call__(self, const uint8_t[::1] source not None, uint8_t[::1] target not None):
        """Fill `target`, which must have room for exactly the values in `source`."""
        cdef Py_ssize_t count = source.shape[0] // self.source_size
        if source.shape[0] % self.source_size or target.shape[0] != count * self.target_size:
            raise ValueError(f"{source.shape[0]} bytes do not convert to {target.shape[0]}")
        if count == 0:
            return
        if <uintptr_t>&target[0] % self.target_size:
            raise ValueError("the output is not aligned")
        with nogil:
            self.run(&source[0], &target[0], count)

    cdef void run(self, const uint8_t *source, uint8_t *target, Py_ssize_t count) noexcept nogil:
        cdef uint64_t[BLOCK] staged
        cdef uint8_t *start = target
        cdef Py_ssize_t total = count
        cdef Py_ssize_t step, size = self.source_size
        if self.same_type and self.swap:
            swap_bytes(source, target, count, size)
        elif self.same_type:
            memcpy(target, source, count * size)
        elif size == 1:
            widen_any(self, source, target, count)
        else:
            # Staging also aligns: float64 data may start at any multiple of 4.
            while count:
                step = min(count, BLOCK)
                if self.swap:
                    swap_bytes(source, <uint8_t *>staged, step, size)
                else:
                    memcpy(staged, source, step * size)
                widen_any(self, staged, target, step)
                source += step * size
                target += step * self.target_size
                count -= step
        if self.scale and size > 1:  # Bytes are divided as they are widened.
            if self.target_size == 4:
                divide_by_255(<float *>start, total)
            else:
                divide_by_255(<double *>start, total)

    cdef void standardize(
        self, const uint8_t *source, uint8_t *values, const uint8_t *mean, const uint8_t *std,
        Py_ssize_t count
    ) noexcept nogil:
        """`run`, unless the source is the values themselves, and then shift and divide them."""
        cdef bint is_usual = self.kind == c"u" and self.source_size == 1 and self.target_size == 4
        if is_usual and self.scale and vector and idx_scale_and_standardize(
            source, <float *>values, <const float *>mean, <const float *>std, count
        ):
            return
        if source != values:
            self.run(source, values, count)
        if self.target_size == 4:
            shift_and_divide(<float *>values, <const float *>mean, <const float *>std, count)
        elif self.target_size == 8:
            shift_and_divide(<double *>values, <const double *>mean, <const double *>std, count)

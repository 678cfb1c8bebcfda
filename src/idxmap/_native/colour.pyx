"""Changes of colour with the very bits of torchvision's, for Pillow images and for tensors.

`fused` says that the build of Pillow or of torch rounds a product and a sum as one.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from idxmap._native cimport convert
from idxmap._native.operation cimport Draw, Operation, bytes_of, fill_with
from idxmap._native.words cimport Words

import numpy as np


cdef extern from "colour.h" nogil:
    enum:
        IDX_MOST_LANES
        IDX_MOST_TO_SUM

    void idx_luma(bint vector, const uint8_t *planes, uint8_t *target, Py_ssize_t area)
    void idx_add_bytes(bint vector, const uint8_t *values, Py_ssize_t count, uint32_t *total)
    void idx_enhance(
        bint vector, uint8_t *values, const uint8_t *dull, float factor, bint fused, Py_ssize_t area
    )
    void idx_turn_hue(
        bint vector, uint8_t *reds, uint8_t *greens, uint8_t *blues, int32_t shift, Py_ssize_t area
    )
    void idx_grey(bint vector, const float *planes, bint fused, float *target, Py_ssize_t area)
    void idx_scale_and_cut(bint vector, float *values, float factor, Py_ssize_t count)
    void idx_to_shares(bint vector, float *values, bint is_v2, Py_ssize_t count)
    void idx_mix_in(
        bint vector, float *values, float own_share, const float *others, float their_share,
        float top, bint fused, Py_ssize_t area
    )
    void idx_turn_float_hue(
        bint vector, float *reds, float *greens, float *blues, float shift, bint is_v2,
        Py_ssize_t area
    )
    float idx_cascade_sum(const float *values, Py_ssize_t count, Py_ssize_t lanes)


cdef enum:
    BRIGHTNESS, CONTRAST, SATURATION, HUE, CHANGES


cdef enum:
    BYTES_IN_A_SUM = 1 << 24

MAX_FACTOR = 1e6  # Times 255, it fits an int32.


cdef class OnColours(Operation):
    cdef Py_ssize_t area

    def __cinit__(self, shape, *arguments):
        if shape[0] not in (1, 3):
            raise ValueError(f"{shape[0]} channels")
        self.area = shape[1] * shape[2]


def require_type(dtype, expected):
    if dtype != expected:
        raise ValueError(f"expected images of {np.dtype(expected)}, found {dtype}")


cdef class Recolour(OnColours):
    """Makes the image grey, in `channels` equal planes. Without `grey`, colours stay."""

    cdef bint changes_nothing

    def __cinit__(self, shape, dtype, channels, bint grey):
        require_type(dtype, np.uint8)
        self.declare(shape, dtype, (channels, shape[1], shape[2]))
        self.changes_nothing = channels == shape[0] and (channels == 1 or not grey)
        self.nanoseconds_per_value = 0.05

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef Py_ssize_t channel
        if self.changes_nothing:
            return False
        if self.given.channels == 3:
            idx_luma(convert.vector, source, target, self.area)
        else:
            memcpy(target, source, self.area)
        for channel in range(1, self.made.channels):
            memcpy(target + channel * self.area, target, self.area)
        return True


cdef class TensorGrey(OnColours):
    """Puts the grey into every channel. With `whole`, the floats stand for bytes."""

    cdef bint whole, fused

    def __cinit__(self, shape, dtype, bint whole, bint fused):
        require_type(dtype, np.float32)
        self.declare(shape, dtype)
        self.whole = whole
        self.fused = fused
        self.nanoseconds_per_value = 0.07

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef float *grey = <float *>target
        if self.given.channels == 1:
            return False
        idx_grey(convert.vector, <const float *>source, self.fused, grey, self.area)
        if self.whole:
            idx_scale_and_cut(convert.vector, grey, 1, self.area)
        memcpy(grey + self.area, grey, sizeof(float) * self.area)
        memcpy(grey + 2 * self.area, grey, sizeof(float) * self.area)
        return True


cdef class Jitter(OnColours):
    """Changes the brightness, the contrast, the saturation and the hue, in a drawn order.

    `ranges` are for their amounts, with None for a change that is left out. The choices are the
    order, and then the amounts.
    """

    cdef bint[CHANGES] drawn
    cdef float[CHANGES] lows, highs
    cdef bint fused

    def __cinit__(self, shape, dtype, ranges, bint fused, *arguments):
        self.declare(shape, dtype)
        self.fused = fused
        self.choice_count = 2 * CHANGES
        self.min_words = CHANGES - 1
        self.scratch_bytes = self.area * self.given.item
        for change in range(CHANGES):
            if ranges[change] is not None:
                self.drawn[change] = True
                self.lows[change], self.highs[change] = ranges[change]
                self.min_words += 1
                if not -MAX_FACTOR <= min(ranges[change]) <= max(ranges[change]) <= MAX_FACTOR:
                    raise ValueError(f"a factor above {MAX_FACTOR:,.0f}")

    cdef int choose(self, Words words, double *choices) except -1:
        cdef Py_ssize_t at, other
        for at in range(CHANGES):
            choices[at] = at
        for at in range(CHANGES - 1):  # torch.randperm
            other = at + words.below(CHANGES - at)
            choices[at], choices[other] = choices[other], choices[at]
        for at in range(CHANGES):
            if self.drawn[at]:
                choices[CHANGES + at] = words.uniform(self.lows[at], self.highs[at])
        return 0

    cdef bint apply(
        self, const uint8_t *source, uint8_t *target, uint8_t *scratch, Draw draw
    ) noexcept nogil:
        cdef int at, change
        memcpy(target, source, bytes_of(self.given))
        for at in range(CHANGES):
            change = <int>draw.choices[at]
            if not self.drawn[change] or (change >= SATURATION and self.given.channels == 1):
                continue
            if change == HUE:
                self.turn_hue(target, draw.choices[CHANGES + HUE])
            else:
                self.enhance(target, change, draw.choices[CHANGES + change], scratch)
        return True

    cdef void enhance(
        self, uint8_t *image, int change, double factor, uint8_t *scratch
    ) noexcept nogil:
        """Scale the distance from a dull plane: black, the mean grey, or each pixel's grey."""

    cdef void turn_hue(self, uint8_t *image, double turns) noexcept nogil:
        pass


cdef class PillowJitter(Jitter):
    def __cinit__(self, shape, dtype, ranges, fused):
        require_type(dtype, np.uint8)
        self.nanoseconds_per_value = 0.12 * sum(self.drawn) + 0.3 * self.drawn[HUE]

    cdef void enhance(
        self, uint8_t *image, int change, double factor, uint8_t *dull
    ) noexcept nogil:
        cdef Py_ssize_t channel, area = self.area
        cdef const uint8_t *grey = image
        if change != BRIGHTNESS and self.given.channels == 3:
            idx_luma(convert.vector, image, dull, area)
            grey = dull
        if change != SATURATION:
            memset(dull, self.mean(grey) if change == CONTRAST else 0, area)
        for channel in range(self.given.channels):
            idx_enhance(convert.vector, image + channel * area, dull, factor, self.fused, area)

    cdef int mean(self, const uint8_t *grey) noexcept nogil:
        cdef uint64_t total = 0
        cdef uint32_t part
        cdef Py_ssize_t count, done = 0
        while done < self.area:
            count = min(self.area - done, <Py_ssize_t>BYTES_IN_A_SUM)
            idx_add_bytes(convert.vector, grey + done, count, &part)
            total += part
            done += count
        return <int>(<double>total / self.area + 0.5)

    cdef void turn_hue(self, uint8_t *image, double turns) noexcept nogil:
        cdef Py_ssize_t area = self.area
        cdef int32_t shift = <int32_t>(turns * 255)
        idx_turn_hue(convert.vector, image, image + area, image + 2 * area, shift, area)


cdef class TensorJitter(Jitter):
    """With `whole`, the floats stand for bytes. torch sums in vectors of `lanes` floats."""

    cdef bint whole, is_v2
    cdef Py_ssize_t lanes

    def __cinit__(self, shape, dtype, ranges, fused, bint whole, bint is_v2, Py_ssize_t lanes):
        require_type(dtype, np.float32)
        if not 0 < lanes <= IDX_MOST_LANES:
            raise ValueError(f"vectors of {lanes} floats")
        if self.drawn[CONTRAST] and self.area > IDX_MOST_TO_SUM:
            raise ValueError(f"a contrast over more than {IDX_MOST_TO_SUM:,} pixels")
        self.whole = whole
        self.is_v2 = is_v2
        self.lanes = lanes
        self.nanoseconds_per_value = 0.12 * sum(self.drawn) + 0.6 * self.drawn[HUE]

    cdef void enhance(
        self, uint8_t *image, int change, double factor, uint8_t *scratch
    ) noexcept nogil:
        cdef Py_ssize_t channel, area = self.area
        cdef bint vector = convert.vector
        cdef float *values = <float *>image
        cdef float *dull = <float *>scratch
        cdef const float *grey = values
        cdef float level = 0, rest = 1 - factor, top = 255 if self.whole else 1
        if change != BRIGHTNESS and self.given.channels == 3:
            idx_grey(vector, values, self.fused, dull, area)
            if self.whole:
                idx_scale_and_cut(vector, dull, 1, area)
            grey = dull
        if change == CONTRAST:
            level = idx_cascade_sum(grey, area, self.lanes) / <float>area
        if change == BRIGHTNESS and self.is_v2:
            rest = -1  # v2 adds nothing, and only -0 leaves the sign of every zero.
        if change != SATURATION:
            fill_with(scratch, area, <const uint8_t *>&level, sizeof(float))
        for channel in range(self.given.channels):
            idx_mix_in(vector, values + channel * area, factor, dull, rest, top, self.fused, area)
        if self.whole:
            idx_scale_and_cut(vector, values, 1, self.given.channels * area)

    cdef void turn_hue(self, uint8_t *image, double turns) noexcept nogil:
        cdef Py_ssize_t area = self.area
        cdef bint vector = convert.vector
        cdef float *reds = <float *>image
        if self.whole:
            idx_to_shares(vector, reds, self.is_v2, 3 * area)
        idx_turn_float_hue(vector, reds, reds + area, reds + 2 * area, turns, self.is_v2, area)
        if self.whole:
            idx_scale_and_cut(vector, reds, 255.999, 3 * area)

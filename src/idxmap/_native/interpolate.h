/* The portable inner loops of interpolate.pyx for uint8 images. With `vector` set, they leave
 * what they can to vector.h. */
#ifndef IDXMAP_INTERPOLATE_H
#define IDXMAP_INTERPOLATE_H

#include "vector.h"

IDX_LOOP(idx_add, (values, added, count), float *__restrict values,
         const float *__restrict added, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++) values[at] += added[at];
}

/* Uniform in -1..1: a 32-bit hash of the counter, with one half of the key before each multiply. */
IDX_LOOP(idx_noise, (key, values, count), uint64_t key, float *values, int32_t count) {
    uint32_t counter = (uint32_t)key;
    for (int32_t at = 0; at < count; at++, counter += 0x9E3779B9u) {
        uint32_t bits = (counter ^ counter >> 16) * 0x85EBCA6Bu + (uint32_t)(key >> 32);
        bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
        values[at] = (float)(int32_t)bits * (1.0f / 2147483648.0f);
    }
}

/* The values are means of bytes, so they need no clamping. */
IDX_LOOP(idx_round_to_bytes, (values, bytes, count), const float *__restrict values,
         uint8_t *__restrict bytes, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++) bytes[at] = (uint8_t)(int32_t)(values[at] + 0.5f);
}

/* Each pixel next to the one below it: one load of four bytes then fetches a square of four. */
IDX_LOOP(idx_pair, (upper, lower, pairs, count), const uint8_t *__restrict upper,
         const uint8_t *__restrict lower, uint8_t *__restrict pairs, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++) {
        pairs[2 * at] = upper[at];
        pairs[2 * at + 1] = lower[at];
    }
}

/* Any point beyond the image, even NaN, lands on the border: no read can leave the buffer. */
static inline uint32_t idx_fixed(float x, float y, const float *m, int32_t size, int nearest) {
    float at = x * m[0] + y * m[1] + m[2];
    if (nearest) /* Adding 1.5 * 2**23 rounds ties to even. */
        return (at > -1 && at < size ? (int32_t)(at + 12582912.0f) - 12582911 : size + 1) << 12;
    return at > -1 && at < (size + 1) << 12 ? (int32_t)at : (size + 1) << 12;
}

/* Maps each point by a 2 x 3 matrix, and gives its cell in a plane with a border of one pixel.
 * Unless `nearest`, also how far it lies to the right (low half) and down from there, of 4096. */
static inline void idx_find(int vector, const float *xs, const float *ys, const double *matrix,
                            int32_t height, int32_t width, int nearest, uint32_t *cells,
                            uint32_t *shares) {
    float m[6];
    for (int k = 0; k < 6; k++) m[k] = (float)(nearest ? matrix[k] : (matrix[k] + (k % 3 == 2)) * 4096);
    ptrdiff_t at = vector ? idx_find_vector(xs, ys, m, height, width, nearest, cells, shares) : 0;
    for (; at < (ptrdiff_t)height * width; at++) {
        uint32_t x = idx_fixed(xs[at], ys[at], m, width, nearest);
        uint32_t y = idx_fixed(xs[at], ys[at], m + 3, height, nearest);
        cells[at] = (y >> 12) * (width + 2) + (x >> 12);
        shares[at] = (x & 4095) | (y & 4095) << 16;
    }
}

/* Bilinear interpolation at those points, in whole numbers. */
static inline void idx_blend(int vector, const uint8_t *pairs, const uint32_t *cells,
                             const uint32_t *shares, uint8_t *target, ptrdiff_t count) {
    ptrdiff_t at = vector ? idx_blend_vector(pairs, cells, shares, target, count) : 0;
    for (; at < count; at++) {
        const uint8_t *square = pairs + 2 * (size_t)cells[at];
        uint32_t right = shares[at] & 4095, down = shares[at] >> 16;
        uint32_t upper = square[0] * (4096 - right) + square[2] * right;
        uint32_t lower = square[1] * (4096 - right) + square[3] * right;
        target[at] = (uint8_t)((((upper + 2048) << 12) + (lower - upper) * down) >> 24);
    }
}

#endif

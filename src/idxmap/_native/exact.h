/* The portable inner loops of exact.pyx, each for one plane of bytes. They round as Pillow does.
 * With `vector` set, they leave what they can to vector.h. */
#ifndef IDXMAP_EXACT_H
#define IDXMAP_EXACT_H

#include "interpolate.h"

static inline uint8_t idx_sum_to_byte(uint32_t sum) {
    sum = (sum + (1 << (IDX_POINT - 1))) >> IDX_POINT;
    return (uint8_t)(sum < 255 ? sum : 255);
}

static inline void idx_resize_column(const uint8_t *line, ptrdiff_t stride, ptrdiff_t height,
                                     const int32_t *weights, ptrdiff_t made, const ptrdiff_t taps,
                                     uint8_t *__restrict target) {
    for (ptrdiff_t row = 0; row < height; row++, line += stride) {
        uint32_t sum = 0;
        for (ptrdiff_t tap = 0; tap < taps; tap++) sum += line[tap] * (uint32_t)weights[tap * made];
        target[row * made] = idx_sum_to_byte(sum);
    }
}

/* Changes the width. 15 bytes after the source must be readable. */
static inline void idx_resize_across(int vector, const uint8_t *source, ptrdiff_t stride,
                                     ptrdiff_t height, idx_kernel kernel, uint8_t *target) {
    if (vector && idx_resize_across_vector(source, stride, height, kernel, target)) return;
    const ptrdiff_t made = kernel.made, taps = kernel.taps;
    for (ptrdiff_t at = 0; at < made; at++) {
        const uint8_t *line = source + kernel.firsts[at];
        /* Enlarging has two taps, and a constant unrolls their loop. */
        if (taps == 2) idx_resize_column(line, stride, height, kernel.weights + at, made, 2, target + at);
        else idx_resize_column(line, stride, height, kernel.weights + at, made, taps, target + at);
    }
}

/* Changes the height. `sums` has room for one row. */
static inline void idx_resize_down(int vector, const uint8_t *source, ptrdiff_t stride,
                                   ptrdiff_t width, idx_kernel kernel, uint32_t *__restrict sums,
                                   uint8_t *__restrict target) {
    if (vector && idx_resize_down_vector(source, stride, width, kernel, target)) return;
    for (ptrdiff_t row = 0; row < kernel.made; row++, target += width) {
        memset(sums, 0, width * sizeof *sums);
        for (ptrdiff_t tap = 0; tap < kernel.taps; tap++) {
            const uint8_t *line = source + (kernel.firsts[row] + tap) * stride;
            uint32_t weight = kernel.weights[tap * kernel.made + row];
            for (ptrdiff_t at = 0; at < width; at++) sums[at] += line[at] * weight;
        }
        for (ptrdiff_t at = 0; at < width; at++) target[at] = idx_sum_to_byte(sums[at]);
    }
}

/* Maps each pixel by a matrix with 16 bits after the point, and gives the cell that it lands in.
 * The cell after the last stands for all beyond the image. */
IDX_LOOP(idx_cells, (xs, ys, m, height, width, cells), const int32_t *__restrict xs,
         const int32_t *__restrict ys, const uint32_t *__restrict m, uint32_t height,
         uint32_t width, uint32_t *__restrict cells) {
    const uint32_t area = height * width;
    for (ptrdiff_t at = 0; at < (ptrdiff_t)area; at++) {
        uint32_t x = (int32_t)(m[0] * xs[at] + m[1] * ys[at] + m[2]) >> 16;
        uint32_t y = (int32_t)(m[3] * xs[at] + m[4] * ys[at] + m[5]) >> 16;
        cells[at] = ((x < width) & (y < height)) ? y * width + x : area;
    }
}

/* Bilinear interpolation in doubles, rounded down. `pairs` is what idx_pair makes of the plane
 * with its edges repeated once. */
static inline void idx_bilinear(int vector, const uint8_t *pairs, const int32_t *xs,
                                const int32_t *ys, const double *m, int32_t height, int32_t width,
                                uint8_t fill, uint8_t *__restrict target) {
    ptrdiff_t at = vector ? idx_bilinear_vector(pairs, xs, ys, m, height, width, fill, target) : 0;
    for (; at < (ptrdiff_t)height * width; at++) {
        double x = m[0] * (xs[at] + 0.5) + m[1] * (ys[at] + 0.5) + m[2];
        double y = m[3] * (xs[at] + 0.5) + m[4] * (ys[at] + 0.5) + m[5];
        if (!(x >= 0 && x < width && y >= 0 && y < height)) {
            target[at] = fill;
            continue;
        }
        x -= 0.5;
        y -= 0.5;
        int32_t left = (int32_t)x - (x < 0), top = (int32_t)y - (y < 0);
        const uint8_t *square = pairs + 2 * ((ptrdiff_t)(top + 1) * (width + 2) + left + 1);
        double upper = square[0] + (square[2] - square[0]) * (x - left);
        double lower = square[1] + (square[3] - square[1]) * (x - left);
        target[at] = (uint8_t)(upper + (lower - upper) * (y - top));
    }
}

#endif

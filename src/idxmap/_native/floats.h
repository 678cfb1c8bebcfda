/* The inner loops of floats.pyx, each for one plane of float32. They round as torch does.
 * Where its compiler may have fused a product with a sum, an argument says whether it did. */
#ifndef IDXMAP_FLOATS_H
#define IDXMAP_FLOATS_H

#include <math.h>

#include "vector.h"

#define IDX_ADD_PRODUCT(fused, a, b, sum) ((fused) ? fmaf(a, b, sum) : (a) * (b) + (sum))

/* One coordinate of each pixel's source: by `row` of the matrix to -1..1, and then to 0..side. */
IDX_LOOP(idx_locate, (xs, ys, row, side, fused_grid, fused, places, area),
         const float *__restrict xs, const float *__restrict ys, const double *row, int32_t side,
         int fused_grid, int fused, float *__restrict places, ptrdiff_t area) {
    const float half = side * 0.5f;
    const float across = (float)row[0] / half, down = (float)row[1] / half;
    const float shift = (float)row[2] / half;
    for (ptrdiff_t at = 0; at < area; at++)
        places[at] = IDX_ADD_PRODUCT(fused_grid, ys[at], down, xs[at] * across) + shift;
    for (ptrdiff_t at = 0; at < area; at++)
        places[at] = IDX_ADD_PRODUCT(fused, places[at] + 1, half, -0.5f);
}

/* Gives each point's cell in a plane with a border of two pixels. All beyond it, even NaN, lands
 * in the first cell. Unless `nearest`, each coordinate becomes its distance from the cell. */
IDX_LOOP(idx_split_into_cells, (xs, ys, height, width, nearest, cells, area), float *__restrict xs,
         float *__restrict ys, int32_t height, int32_t width, int nearest,
         uint32_t *__restrict cells, ptrdiff_t area) {
    const int floors = !nearest;
    for (ptrdiff_t at = 0; at < area; at++) {
        float x = rintf(xs[at]), y = rintf(ys[at]);
        x -= (float)(floors & (x > xs[at]));
        y -= (float)(floors & (y > ys[at]));
        xs[at] -= x;
        ys[at] -= y;
        uint32_t is_near = (x >= -1) & (x < width) & (y >= -1) & (y < height);
        /* After adding 2**23, the low bits are the whole number. A cast could overflow. */
        union { float sum; uint32_t bits; } column = {x + 8388610.0f}, row = {y + 8388610.0f};
        cells[at] = is_near * ((row.bits & 0x7FFFFF) * (width + 4) + (column.bits & 0x7FFFFF));
    }
}

IDX_LOOP(idx_sample, (plane, stride, cells, rights, downs, fused, target, area),
         const float *__restrict plane, int32_t stride, const uint32_t *__restrict cells,
         const float *__restrict rights, const float *__restrict downs, int fused,
         float *__restrict target, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) {
        const int32_t cell = (int32_t)cells[at];
        const float right = rights[at], down = downs[at], left = 1 - right, up = 1 - down;
        float sum = plane[cell] * (up * left);
        sum = IDX_ADD_PRODUCT(fused, plane[cell + 1], up * right, sum);
        sum = IDX_ADD_PRODUCT(fused, plane[cell + stride], down * left, sum);
        target[at] = IDX_ADD_PRODUCT(fused, plane[cell + stride + 1], down * right, sum);
    }
}

/* `shares` says how much of each value came from the image. */
IDX_LOOP(idx_mix_fill, (values, shares, fill, is_v2, area), float *__restrict values,
         const float *__restrict shares, float fill, int is_v2, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) {
        if (is_v2) values[at] = (values[at] - fill) * shares[at] + fill;
        else values[at] = values[at] * shares[at] + (1 - shares[at]) * fill;
    }
}

/* The weighted sum of `taps` lines. The products after the first `unfused` are fused. */
IDX_LOOP(idx_sum_lines, (lines, weights, taps, unfused, target, length),
         const float *__restrict lines, const float *__restrict weights, int32_t taps,
         int32_t unfused, float *__restrict target, ptrdiff_t length) {
    for (ptrdiff_t at = 0; at < length; at++) target[at] = lines[at] * weights[0];
    for (int32_t tap = 1; tap < taps; tap++) {
        const int fused = tap >= unfused;
        lines += length;
        for (ptrdiff_t at = 0; at < length; at++)
            target[at] = IDX_ADD_PRODUCT(fused, lines[at], weights[tap], target[at]);
    }
}

IDX_LOOP(idx_normalize, (values, mean, std, target, area), const float *__restrict values,
         float mean, float std, float *__restrict target, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) target[at] = (values[at] - mean) / std;
}

/* The values are means of bytes, so they need no clamping. */
IDX_LOOP(idx_round_to_even, (values, bytes, count), const float *__restrict values,
         uint8_t *__restrict bytes, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++) bytes[at] = (uint8_t)(int32_t)rintf(values[at]);
}

#endif

/* The inner loops of colour.pyx. Those for bytes round as Pillow does, those for floats as torch.
 * An image is three planes of `area` values. No loop branches on a value, so all vectorise. */
#ifndef IDXMAP_COLOUR_H
#define IDXMAP_COLOUR_H

#include "floats.h"

/* A choice by bits. Compilers keep a `?:` of floats as a branch, since its arithmetic may trap. */
static inline float idx_either(int is_first, float first, float second) {
    union { float value; uint32_t bits; } a = {first}, b = {second};
    const uint32_t mask = 0u - (uint32_t)is_first;
    a.bits = (a.bits & mask) | (b.bits & ~mask);
    return a.value;
}

static inline float idx_clamp(float value, float top) {
    return idx_either(value > top, top, idx_either(value < 0, 0, value));
}

static inline int32_t idx_most(int32_t a, int32_t b) { return a > b ? a : b; }
static inline int32_t idx_least(int32_t a, int32_t b) { return a < b ? a : b; }

/* ITU-R 601, with 16 bits after the point. */
IDX_LOOP(idx_luma, (planes, target, area), const uint8_t *__restrict planes,
         uint8_t *__restrict target, ptrdiff_t area) {
    const uint8_t *red = planes, *green = red + area, *blue = green + area;
    for (ptrdiff_t at = 0; at < area; at++)
        target[at] = (uint8_t)((red[at] * 19595 + green[at] * 38470 + blue[at] * 7471 + 32768) >> 16);
}

/* For at most 2**24 values. */
IDX_LOOP(idx_add_bytes, (values, count, total), const uint8_t *__restrict values, ptrdiff_t count,
         uint32_t *__restrict total) {
    uint32_t sum = 0;
    for (ptrdiff_t at = 0; at < count; at++) sum += values[at];
    *total = sum;
}

/* Scales each value's distance from `dull`. The factor must keep that within an int32. */
static inline void idx_enhance(int vector, uint8_t *__restrict values, const uint8_t *__restrict dull,
                               float factor, int fused, ptrdiff_t area) {
    const ptrdiff_t done = vector && !fused ? idx_enhance_vector(values, dull, factor, area) : 0;
    for (ptrdiff_t at = done; at < area; at++) {
        float level = IDX_ADD_PRODUCT(fused, factor, (float)(values[at] - dull[at]), (float)dull[at]);
        values[at] = (uint8_t)idx_least(idx_most((int32_t)level, 0), 255);
    }
}

/* A channel's level in the sector that lies so many after its own colour. */
static inline uint8_t idx_level(uint8_t sector, uint8_t top, uint8_t middle, uint8_t bottom) {
    const uint8_t before = (uint8_t)(5 - sector), away = sector < before ? sector : before;
    const uint8_t lower = away == 1 ? middle : bottom;
    return away == 0 ? top : lower;
}

/* To hue, saturation and value in bytes, on by `shift` around the 256 hues, and back.
 * Pillow works partly in doubles. These floats give its bytes for every colour, both ways. */
IDX_LOOP(idx_turn_hue, (reds, greens, blues, shift, area), uint8_t *__restrict reds,
         uint8_t *__restrict greens, uint8_t *__restrict blues, int32_t shift, ptrdiff_t area) {
    enum { BLOCK = 256 }; /* Short loops over a block keep their values in registers. */
    uint8_t hues[BLOCK], saturations[BLOCK], tops[BLOCK], middles[BLOCK], bottoms[BLOCK];
    int8_t corners[BLOCK], signs[BLOCK];
    for (; area > 0; area -= BLOCK, reds += BLOCK, greens += BLOCK, blues += BLOCK) {
        const ptrdiff_t count = area < BLOCK ? area : BLOCK;
        for (ptrdiff_t at = 0; at < count; at++) {
            const uint8_t red = reds[at], green = greens[at], blue = blues[at];
            const uint8_t high = red > green ? red : green, low = red < green ? red : green;
            const uint8_t top = high > blue ? high : blue, bottom = low < blue ? low : blue;
            /* The hue lies between a primary colour and the corner of the hexagon beside it. */
            const uint8_t next = red == top ? green : green == top ? blue : red;
            const int8_t primary = red == top ? 0 : green == top ? 2 : 4;
            signs[at] = next == bottom ? -1 : 1;
            corners[at] = (int8_t)(primary + signs[at]);
            tops[at] = top;
            middles[at] = (uint8_t)(red + green + blue - top - bottom);
            bottoms[at] = bottom;
        }
        for (ptrdiff_t at = 0; at < count; at++) {
            const int32_t top = tops[at], range = top - bottoms[at];
            const float back = (float)(signs[at] * (top - middles[at])) / (float)idx_most(range, 1);
            const float turns = ((float)corners[at] - back) / 6;
            hues[at] = (uint8_t)((int32_t)((turns + idx_either(turns < 0, 1, 0)) * 255) + shift);
            saturations[at] = (uint8_t)(int32_t)((float)(range * 255) / (float)idx_most(top, 1));
        }
        for (ptrdiff_t at = 0; at < count; at++) {
            const uint16_t sixths = (uint16_t)(hues[at] * 6), sector = sixths / 255;
            const uint8_t along = (uint8_t)(sixths - sector * 255);
            const uint8_t fall = sector & 1 ? along : (uint8_t)(255 - along);
            const uint16_t depth = (uint16_t)(tops[at] * saturations[at]);
            const float drop = (float)depth * (float)fall * (1.0f / 65025) + 0.5f;
            middles[at] = (uint8_t)(tops[at] - (int32_t)drop);
            bottoms[at] = (uint8_t)(tops[at] - (uint16_t)(depth + 127) / 255);
            hues[at] = (uint8_t)(sector == 6 ? 0 : sector);
        }
        for (ptrdiff_t at = 0; at < count; at++) {
            const uint8_t sector = hues[at], top = tops[at], middle = middles[at], bottom = bottoms[at];
            reds[at] = idx_level(sector, top, middle, bottom);
            greens[at] = idx_level((uint8_t)(sector < 2 ? sector + 4 : sector - 2), top, middle, bottom);
            blues[at] = idx_level((uint8_t)(sector < 4 ? sector + 2 : sector - 4), top, middle, bottom);
        }
    }
}

IDX_LOOP(idx_grey, (planes, fused, target, area), const float *__restrict planes, int fused,
         float *__restrict target, ptrdiff_t area) {
    const float *red = planes, *green = red + area, *blue = green + area;
    for (ptrdiff_t at = 0; at < area; at++) {
        const float two = IDX_ADD_PRODUCT(fused, green[at], 0.587f, red[at] * 0.2989f);
        target[at] = IDX_ADD_PRODUCT(fused, blue[at], 0.114f, two);
    }
}

/* For values from 0 to 256, which stand for bytes. */
IDX_LOOP(idx_scale_and_cut, (values, factor, count), float *values, float factor, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++) values[at] = (float)(int32_t)(values[at] * factor);
}

/* From bytes to 0..1. v2 multiplies where v1 divides. */
IDX_LOOP(idx_to_shares, (values, is_v2, count), float *values, int is_v2, ptrdiff_t count) {
    for (ptrdiff_t at = 0; at < count; at++)
        values[at] = is_v2 ? values[at] * (float)(1.0 / 255) : values[at] / 255;
}

IDX_LOOP(idx_mix_in, (values, own_share, others, their_share, top, fused, area),
         float *__restrict values, float own_share, const float *__restrict others,
         float their_share, float top, int fused, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++)
        values[at] = idx_clamp(IDX_ADD_PRODUCT(fused, others[at], their_share, values[at] * own_share), top);
}

IDX_LOOP(idx_turn_float_hue, (reds, greens, blues, shift, is_v2, area), float *__restrict reds,
         float *__restrict greens, float *__restrict blues, float shift, int is_v2, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) {
        const float red = reds[at], green = greens[at], blue = blues[at];
        const float high = idx_either(red > green, red, green), low = idx_either(red < green, red, green);
        const float top = idx_either(high > blue, high, blue);
        const float range = top - idx_either(low < blue, low, blue);
        const float saturation = range / idx_either(range == 0, 1, top);
        const int is_red = red == top, is_green = green == top;
        const float next = idx_either(is_red, green, idx_either(is_green, blue, red));
        const float last = idx_either(is_red, blue, idx_either(is_green, red, green));
        const float divisor = idx_either(range == 0, 1, range);
        const float primary = idx_either(is_red, 0, idx_either(is_green, 2, 4));
        const float sixths = primary + (top - last) / divisor - (top - next) / divisor;
        float hue = idx_either(is_v2, sixths * (float)(1.0 / 6), sixths / 6) + 1;
        hue = hue - idx_either(hue >= 1, 1, 0) + shift;
        hue = (hue + idx_either(hue >= 1, -1, idx_either(hue < 0, 1, 0))) * 6;

        const int32_t whole = (int32_t)idx_either(hue < 7, hue, 0), sector = whole == 6 ? 0 : whole;
        const float along = hue - (float)whole;
        const float rise = idx_either(is_v2, saturation * along + (1 - saturation), 1 - saturation * (1 - along));
        const float bottom = idx_clamp(top * (1 - saturation), 1);
        const float falling = idx_clamp(top * (1 - saturation * along), 1);
        const float rising = idx_clamp(top * rise, 1);
        const float middle = idx_either(sector & 1, falling, rising);
        /* v1 picks by a sum of products, which spreads a NaN and loses the sign of a zero. */
        const float rest = idx_either(is_v2, -0.0f, (bottom + falling + rising) * 0 + 0.0f);
        reds[at] = rest + idx_either((sector == 0) | (sector == 5), top,
                                     idx_either((sector == 1) | (sector == 4), middle, bottom));
        greens[at] = rest + idx_either((sector == 1) | (sector == 2), top,
                                       idx_either((sector == 0) | (sector == 3), middle, bottom));
        blues[at] = rest + idx_either((sector == 3) | (sector == 4), top,
                                      idx_either((sector == 2) | (sector == 5), middle, bottom));
    }
}

enum { IDX_MOST_LANES = 16, IDX_MOST_TO_SUM = 32767 };

/* The sum in torch's order, for vectors of `lanes` floats. It adds four vectors side by side, and
 * carries every 16 such rows into a higher level. More than IDX_MOST_TO_SUM go to several threads. */
static inline float idx_cascade_sum(const float *values, ptrdiff_t count, ptrdiff_t lanes) {
    float levels[4][4 * IDX_MOST_LANES] = {{0}}, total = 0;
    float *sums = levels[0];
    if (count < lanes) lanes = 1;
    const ptrdiff_t width = 4 * lanes;
    const float *end = values + count;
    for (ptrdiff_t rows = 1; end - values >= width; rows++, values += width) {
        for (ptrdiff_t at = 0; at < width; at++) sums[at] += values[at];
        for (int level = 1; level < 4 && rows % ((ptrdiff_t)1 << 4 * level) == 0; level++) {
            for (ptrdiff_t at = 0; at < width; at++) levels[level][at] += levels[level - 1][at];
            memset(levels[level - 1], 0, sizeof levels[0]);
        }
    }
    for (int level = 1; level < 4; level++)
        for (ptrdiff_t at = 0; at < width; at++) sums[at] += levels[level][at];
    for (; end - values >= lanes; values += lanes)
        for (ptrdiff_t at = 0; at < lanes; at++) sums[at] += values[at];
    for (; values < end; values++) total += *values;
    for (ptrdiff_t at = 0; at < lanes; at++)
        total += sums[at] + sums[lanes + at] + sums[2 * lanes + at] + sums[3 * lanes + at];
    return total;
}

#endif

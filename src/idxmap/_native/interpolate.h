/* The inner loops of interpolate.pyx for uint8 images. Each has a portable form and, if `vector`
 * is set, an AVX2 form that does the same arithmetic in the same order, and so gives the same bits.
 */
#ifndef IDXMAP_INTERPOLATE_H
#define IDXMAP_INTERPOLATE_H

#include <string.h>

#include "vector.h"

/* A loop that compilers vectorise well is written once, and compiled for both targets. */
#ifdef IDX_AVX2
#define IDX_LOOP(name, arguments, ...)                                                   \
    __attribute__((always_inline)) static inline void name##_body(__VA_ARGS__);          \
    IDX_AVX2 void name##_avx2(__VA_ARGS__) { name##_body arguments; }                    \
    static inline void name(int vector, __VA_ARGS__) {                                   \
        if (vector) name##_avx2 arguments;                                               \
        else name##_body arguments;                                                      \
    }                                                                                    \
    static inline void name##_body(__VA_ARGS__)
#else
#define IDX_LOOP(name, arguments, ...) static inline void name(int vector, __VA_ARGS__)
#endif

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

#ifdef IDX_AVX2
/* What does not fit an int32 converts to 2**31, so one unsigned minimum covers both sides. */
IDX_AVX2 __m256i idx_fixed8(__m256 xs, __m256 ys, const __m256 *m, __m256i border, int nearest) {
    __m256 at = _mm256_add_ps(_mm256_add_ps(_mm256_mul_ps(xs, m[0]), _mm256_mul_ps(ys, m[1])), m[2]);
    if (!nearest) return _mm256_min_epu32(_mm256_cvttps_epi32(at), border);
    return _mm256_min_epu32(_mm256_add_epi32(_mm256_cvtps_epi32(at), _mm256_set1_epi32(1)), border);
}

IDX_AVX2 ptrdiff_t idx_find_avx2(const float *xs, const float *ys, const float *matrix,
                                 int32_t height, int32_t width, int nearest, uint32_t *cells,
                                 uint32_t *shares) {
    const int point = nearest ? 0 : 12;
    const __m256i right = _mm256_set1_epi32((width + 1) << point);
    const __m256i bottom = _mm256_set1_epi32((height + 1) << point);
    const __m256i stride = _mm256_set1_epi32(width + 2), fraction = _mm256_set1_epi16(4095);
    __m256 m[6];
    for (int k = 0; k < 6; k++) m[k] = _mm256_set1_ps(matrix[k]);
    ptrdiff_t at = 0;
    for (; at + 8 <= (ptrdiff_t)height * width; at += 8) {
        __m256 across = _mm256_loadu_ps(xs + at), down = _mm256_loadu_ps(ys + at);
        __m256i x = idx_fixed8(across, down, m, right, nearest);
        __m256i y = idx_fixed8(across, down, m + 3, bottom, nearest);
        if (!nearest) {
            __m256i both = _mm256_blend_epi16(x, _mm256_slli_epi32(y, 16), 0xAA);
            _mm256_storeu_si256((__m256i *)(shares + at), _mm256_and_si256(both, fraction));
            x = _mm256_srli_epi32(x, 12);
            y = _mm256_srli_epi32(y, 12);
        }
        x = _mm256_add_epi32(x, _mm256_mullo_epi32(y, stride));
        _mm256_storeu_si256((__m256i *)(cells + at), x);
    }
    return at;
}

IDX_AVX2 __m256i idx_square(const uint8_t *pairs, uint32_t cell) {
    int32_t square;
    memcpy(&square, pairs + 2 * (size_t)cell, 4);
    return _mm256_set1_epi32(square);
}

IDX_AVX2 ptrdiff_t idx_blend_avx2(const uint8_t *pairs, const uint32_t *cells,
                                  const uint32_t *shares, uint8_t *target, ptrdiff_t count) {
    const __m256i evens = _mm256_set1_epi16(0x00FF), one = _mm256_set1_epi32(4096);
    ptrdiff_t at = 0;
    for (; at + 8 <= count; at += 8) {
        /* Eight loads take half the time of AVX2's gather on AMD's Zen 3. */
        const uint32_t *c = cells + at;
        __m256i a = _mm256_blend_epi32(idx_square(pairs, c[0]), idx_square(pairs, c[1]), 0x02);
        __m256i b = _mm256_blend_epi32(idx_square(pairs, c[2]), idx_square(pairs, c[3]), 0x08);
        __m256i d = _mm256_blend_epi32(idx_square(pairs, c[4]), idx_square(pairs, c[5]), 0x20);
        __m256i e = _mm256_blend_epi32(idx_square(pairs, c[6]), idx_square(pairs, c[7]), 0x80);
        __m256i squares =
            _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0C), _mm256_blend_epi32(d, e, 0xC0), 0xF0);
        __m256i share = _mm256_loadu_si256((const __m256i *)(shares + at));
        __m256i weights =
            _mm256_blend_epi16(_mm256_sub_epi16(one, share), _mm256_slli_epi32(share, 16), 0xAA);
        __m256i upper = _mm256_madd_epi16(_mm256_and_si256(squares, evens), weights);
        __m256i lower = _mm256_madd_epi16(_mm256_srli_epi16(squares, 8), weights);
        __m256i sum = _mm256_mullo_epi32(_mm256_sub_epi32(lower, upper), _mm256_srli_epi32(share, 16));
        upper = _mm256_slli_epi32(_mm256_add_epi32(upper, _mm256_set1_epi32(2048)), 12);
        sum = _mm256_shuffle_epi8(_mm256_add_epi32(upper, sum), _mm256_set1_epi32(0x0F0B0703));
        __m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1));
        _mm_storel_epi64((__m128i *)(target + at), bytes);
    }
    return at;
}

/* One or two target rows that share a band, at four places. */
IDX_AVX2 void idx_mix(const float *line, ptrdiff_t width, const ptrdiff_t *at, const float *weights,
                      int32_t count, const int rows, float *target) {
    __m256 sums[2][4];
    for (int k = 0; k < 4; k++)
        for (int r = 0; r < rows; r++)
            sums[r][k] = _mm256_mul_ps(_mm256_loadu_ps(line + at[k]), _mm256_set1_ps(weights[r * count]));
    for (int32_t tap = 1; tap < count; tap++) {
        line += width;
        for (int k = 0; k < 4; k++) {
            __m256 values = _mm256_loadu_ps(line + at[k]);
            for (int r = 0; r < rows; r++) {
                __m256 share = _mm256_mul_ps(values, _mm256_set1_ps(weights[r * count + tap]));
                sums[r][k] = _mm256_add_ps(sums[r][k], share);
            }
        }
    }
    for (int r = 0; r < rows; r++)
        for (int k = 0; k < 4; k++) _mm256_storeu_ps(target + r * width + at[k], sums[r][k]);
}

IDX_AVX2 int idx_mix_rows(const float *source, ptrdiff_t width, const int32_t *bands,
                          const float *weights, ptrdiff_t rows, float *target) {
    if (width < 8) return 0;
    for (ptrdiff_t start = 0; start < width; start += 32) {
        ptrdiff_t at[4]; /* Past the row's end, the four vectors overlap. */
        for (int k = 0; k < 4; k++) at[k] = start + 8 * k < width - 8 ? start + 8 * k : width - 8;
        const float *weight = weights;
        for (ptrdiff_t row = 0, done; row < rows; row += done) {
            const int32_t *band = bands + 2 * row;
            const float *line = source + band[0] * width;
            done = 1 + (row + 1 < rows && band[0] == band[2] && band[1] == band[3]);
            if (done == 2) idx_mix(line, width, at, weight, band[1], 2, target + row * width);
            else idx_mix(line, width, at, weight, band[1], 1, target + row * width);
            weight += done * band[1];
        }
    }
    return 1;
}

/* In blocks of eight rows by four columns; the last ones overlap. */
IDX_AVX2 int idx_transpose(const float *source, ptrdiff_t height, ptrdiff_t width, float *target) {
    if (height < 8 || width < 4) return 0;
    for (ptrdiff_t row = 0; row < height; row += 8) {
        ptrdiff_t top = row < height - 8 ? row : height - 8;
        for (ptrdiff_t column = 0; column < width; column += 4) {
            ptrdiff_t left = column < width - 4 ? column : width - 4;
            const float *in = source + top * width + left;
            float *out = target + left * height + top;
            __m256 r[4];
            for (int k = 0; k < 4; k++)
                r[k] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(in + k * width)),
                                            _mm_loadu_ps(in + (k + 4) * width), 1);
            __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpackhi_ps(r[0], r[1]);
            __m256 c = _mm256_unpacklo_ps(r[2], r[3]), d = _mm256_unpackhi_ps(r[2], r[3]);
            _mm256_storeu_ps(out, _mm256_shuffle_ps(a, c, 0x44));
            _mm256_storeu_ps(out + height, _mm256_shuffle_ps(a, c, 0xEE));
            _mm256_storeu_ps(out + 2 * height, _mm256_shuffle_ps(b, d, 0x44));
            _mm256_storeu_ps(out + 3 * height, _mm256_shuffle_ps(b, d, 0xEE));
        }
    }
    return 1;
}
#else
#define idx_find_avx2(xs, ys, matrix, height, width, nearest, cells, shares) 0
#define idx_blend_avx2(pairs, cells, shares, target, count) 0
#define idx_mix_rows(source, width, bands, weights, rows, target) 0
#define idx_transpose(source, height, width, target) 0
#endif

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
    ptrdiff_t at = vector ? idx_find_avx2(xs, ys, m, height, width, nearest, cells, shares) : 0;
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
    ptrdiff_t at = vector ? idx_blend_avx2(pairs, cells, shares, target, count) : 0;
    for (; at < count; at++) {
        const uint8_t *square = pairs + 2 * (size_t)cells[at];
        uint32_t right = shares[at] & 4095, down = shares[at] >> 16;
        uint32_t upper = square[0] * (4096 - right) + square[2] * right;
        uint32_t lower = square[1] * (4096 - right) + square[3] * right;
        target[at] = (uint8_t)((((upper + 2048) << 12) + (lower - upper) * down) >> 24);
    }
}

#endif

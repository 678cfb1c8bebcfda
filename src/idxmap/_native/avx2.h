/* The loops of vector.h for x86-64. Only these functions use AVX2, so the rest runs anywhere. */

#include <immintrin.h>

/* IDX_CALL marks what is called from outside, and IDX_AVX2 its helpers. */
#if defined(__GNUC__) || defined(__clang__)
#define IDX_AVX2 __attribute__((target("avx2,fma"))) static inline
#define IDX_CALL IDX_AVX2
#else /* MSVC allows intrinsics anywhere, so inlining could move one ahead of the check. */
#define IDX_AVX2 static __forceinline
#define IDX_CALL static __declspec(noinline)
#endif

#ifdef _MSC_VER
#include <intrin.h>

static inline int idx_has_vector(void) {
    const int fma = 1 << 12, system_uses_xsave = 1 << 27, avx = 1 << 28, avx2 = 1 << 5;
    const int needed = fma | system_uses_xsave | avx;
    int registers[4];
    __cpuid(registers, 0);
    if (registers[0] < 7) return 0;
    __cpuid(registers, 1);
    if ((registers[2] & needed) != needed) return 0;
    if ((_xgetbv(0) & 6) != 6) return 0; /* The system does not save the wide registers. */
    __cpuidex(registers, 7, 0);
    return (registers[1] & avx2) != 0;
}
#else
static inline int idx_has_vector(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

IDX_AVX2 __m256 idx_widened8(const uint8_t *source, int scale) {
    /* x * (1/255.f) is off by a bit for 126 of the 256 bytes, and dividing is slow.
     * With 1/255 split in two floats, one fused step equals x / 255.f for all 256. */
    const float high = (float)(1.0 / 255), low = (float)(1.0 / 255 - high);
    __m128i bytes = _mm_loadl_epi64((const __m128i *)source);
    __m256 x = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
    if (scale) x = _mm256_fmadd_ps(x, _mm256_set1_ps(high), _mm256_mul_ps(x, _mm256_set1_ps(low)));
    return x;
}

IDX_AVX2 void idx_widen8(const uint8_t *source, float *target, int scale) {
    _mm256_storeu_ps(target, idx_widened8(source, scale));
}

IDX_CALL ptrdiff_t idx_widen(const uint8_t *source, float *target, ptrdiff_t count, int scale) {
    if (count < 8) return 0;
    /* The first and last steps overlap their neighbours, so that all others store aligned. */
    idx_widen8(source, target, scale);
    ptrdiff_t at = 8 - (ptrdiff_t)((uintptr_t)target % 32 / sizeof(float));
    for (; at + 32 <= count; at += 32)
        for (int step = 0; step < 32; step += 8)
            idx_widen8(source + at + step, target + at + step, scale);
    for (; at + 8 <= count; at += 8) idx_widen8(source + at, target + at, scale);
    idx_widen8(source + count - 8, target + count - 8, scale);
    return count;
}

IDX_CALL ptrdiff_t idx_swap(const uint8_t *source, uint8_t *target, ptrdiff_t count, int size) {
    const __m128i places = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m256i reversed =
        _mm256_broadcastsi128_si256(_mm_xor_si128(places, _mm_set1_epi8((char)(size - 1))));
    ptrdiff_t at = 0;
    for (; at + 32 <= count * size; at += 32) {
        __m256i values = _mm256_loadu_si256((const __m256i *)(source + at));
        _mm256_storeu_si256((__m256i *)(target + at), _mm256_shuffle_epi8(values, reversed));
    }
    return at / size;
}

IDX_CALL ptrdiff_t idx_standardize(float *values, const float *mean, const float *std,
                                   ptrdiff_t count) {
    ptrdiff_t at = 0;
    for (; at + 8 <= count; at += 8) {
        __m256 centred = _mm256_sub_ps(_mm256_loadu_ps(values + at), _mm256_loadu_ps(mean + at));
        _mm256_storeu_ps(values + at, _mm256_div_ps(centred, _mm256_loadu_ps(std + at)));
    }
    return at;
}

IDX_AVX2 void idx_standardize8(const uint8_t *source, float *target, const float *mean,
                               const float *std, ptrdiff_t at) {
    __m256 centred = _mm256_sub_ps(idx_widened8(source + at, 1), _mm256_loadu_ps(mean + at));
    _mm256_storeu_ps(target + at, _mm256_div_ps(centred, _mm256_loadu_ps(std + at)));
}

/* In one pass, the divisions run while the stores wait for memory. The ends overlap as above. */
IDX_CALL ptrdiff_t idx_scale_and_standardize(const uint8_t *source, float *target,
                                             const float *mean, const float *std, ptrdiff_t count) {
    if (count < 8) return 0;
    idx_standardize8(source, target, mean, std, 0);
    ptrdiff_t at = 8 - (ptrdiff_t)((uintptr_t)target % 32 / sizeof(float));
    for (; at + 8 <= count; at += 8) idx_standardize8(source, target, mean, std, at);
    idx_standardize8(source, target, mean, std, count - 8);
    return count;
}

/* Adds the sum, the sum of squares and the count of non-zeros of at most 65,536 bytes. */
IDX_CALL ptrdiff_t idx_tally(const uint8_t *values, ptrdiff_t count, uint64_t *totals) {
    const __m256i zero = _mm256_setzero_si256(), one = _mm256_set1_epi8(1);
    __m256i sums[3] = {zero, zero, zero};
    ptrdiff_t at = 0;
    for (; at + 32 <= count; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(values + at));
        __m256i low = _mm256_unpacklo_epi8(bytes, zero), high = _mm256_unpackhi_epi8(bytes, zero);
        __m256i squares = _mm256_add_epi32(_mm256_madd_epi16(low, low), _mm256_madd_epi16(high, high));
        sums[0] = _mm256_add_epi32(sums[0], _mm256_sad_epu8(bytes, zero));
        sums[1] = _mm256_add_epi32(sums[1], squares);
        sums[2] = _mm256_add_epi32(sums[2], _mm256_sad_epu8(_mm256_min_epu8(bytes, one), zero));
    }
    for (int kind = 0; kind < 3; kind++) {
        uint32_t lanes[8];
        _mm256_storeu_si256((__m256i *)lanes, sums[kind]);
        for (int lane = 0; lane < 8; lane++) totals[kind] += lanes[lane];
    }
    return at;
}

/* What does not fit an int32 converts to 2**31, so one unsigned minimum covers both sides. */
IDX_AVX2 __m256i idx_fixed8(__m256 xs, __m256 ys, const __m256 *m, __m256i border, int nearest) {
    __m256 at = _mm256_add_ps(_mm256_add_ps(_mm256_mul_ps(xs, m[0]), _mm256_mul_ps(ys, m[1])), m[2]);
    if (!nearest) return _mm256_min_epu32(_mm256_cvttps_epi32(at), border);
    return _mm256_min_epu32(_mm256_add_epi32(_mm256_cvtps_epi32(at), _mm256_set1_epi32(1)), border);
}

IDX_CALL ptrdiff_t idx_find_vector(const float *xs, const float *ys, const float *matrix,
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

IDX_AVX2 __m256i idx_spread(const uint8_t *address) {
    int32_t value;
    memcpy(&value, address, 4);
    return _mm256_set1_epi32(value);
}

/* Four bytes from each of eight places. Eight loads beat AVX2's gather on AMD's Zen 3. */
IDX_AVX2 __m256i idx_fetch8(const uint8_t *base, const uint32_t *at, const size_t size) {
    __m256i a = _mm256_blend_epi32(idx_spread(base + size * at[0]), idx_spread(base + size * at[1]), 0x02);
    __m256i b = _mm256_blend_epi32(idx_spread(base + size * at[2]), idx_spread(base + size * at[3]), 0x08);
    __m256i c = _mm256_blend_epi32(idx_spread(base + size * at[4]), idx_spread(base + size * at[5]), 0x20);
    __m256i d = _mm256_blend_epi32(idx_spread(base + size * at[6]), idx_spread(base + size * at[7]), 0x80);
    return _mm256_blend_epi32(_mm256_blend_epi32(a, b, 0x0C), _mm256_blend_epi32(c, d, 0xC0), 0xF0);
}

/* Replaces each byte by its entry in a table of 256 values of four bytes. */
IDX_CALL ptrdiff_t idx_look_up(const uint8_t *table, const uint8_t *source, uint8_t *target,
                               ptrdiff_t count) {
    ptrdiff_t at = 0;
    for (; at + 8 <= count; at += 8) {
        uint64_t bytes;
        uint32_t places[8];
        memcpy(&bytes, source + at, 8);
        for (int k = 0; k < 8; k++) places[k] = (uint8_t)(bytes >> 8 * k);
        _mm256_storeu_si256((__m256i *)(target + 4 * at), idx_fetch8(table, places, 4));
    }
    return at;
}

IDX_CALL ptrdiff_t idx_blend_vector(const uint8_t *pairs, const uint32_t *cells,
                                    const uint32_t *shares, uint8_t *target, ptrdiff_t count) {
    const __m256i evens = _mm256_set1_epi16(0x00FF), one = _mm256_set1_epi32(4096);
    ptrdiff_t at = 0;
    for (; at + 8 <= count; at += 8) {
        __m256i squares = idx_fetch8(pairs, cells + at, 2);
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

IDX_CALL int idx_mix_rows(const float *source, ptrdiff_t width, const int32_t *bands,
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
IDX_CALL int idx_transpose(const float *source, ptrdiff_t height, ptrdiff_t width, float *target) {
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

/* Eight sums of Pillow's filter, as bytes. */
IDX_AVX2 void idx_store_sums(__m256i sums, uint8_t *target) {
    sums = _mm256_srli_epi32(sums, IDX_POINT);
    __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    _mm_storel_epi64((__m128i *)target, _mm_packus_epi16(halves, halves));
}

/* 32 columns of one row. Sum k has every fourth of them, so that no value leaves its lane. */
IDX_AVX2 void idx_resize_32(const uint8_t *line, ptrdiff_t stride, const int32_t *weights,
                            ptrdiff_t made, const ptrdiff_t taps, uint8_t *target) {
    const __m256i byte = _mm256_set1_epi32(255);
    __m256i sums[4];
    for (int k = 0; k < 4; k++) sums[k] = _mm256_set1_epi32(1 << (IDX_POINT - 1));
    for (ptrdiff_t tap = 0; tap < taps; tap++) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(line + tap * stride));
        __m256i weight = _mm256_set1_epi32(weights[tap * made]);
        for (int k = 0; k < 4; k++) {
            __m256i values = _mm256_and_si256(_mm256_srli_epi32(bytes, 8 * k), byte);
            sums[k] = _mm256_add_epi32(sums[k], _mm256_mullo_epi32(values, weight));
        }
    }
    __m256i bytes = _mm256_setzero_si256();
    for (int k = 0; k < 4; k++) {
        __m256i values = _mm256_min_epu32(_mm256_srli_epi32(sums[k], IDX_POINT), byte);
        bytes = _mm256_or_si256(bytes, _mm256_slli_epi32(values, 8 * k));
    }
    _mm256_storeu_si256((__m256i *)target, bytes);
}

IDX_AVX2 void idx_resize_8(const uint8_t *line, ptrdiff_t stride, const int32_t *weights,
                           ptrdiff_t made, const ptrdiff_t taps, uint8_t *target) {
    __m256i sums = _mm256_set1_epi32(1 << (IDX_POINT - 1));
    for (ptrdiff_t tap = 0; tap < taps; tap++) {
        __m256i values = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(line + tap * stride)));
        sums = _mm256_add_epi32(sums, _mm256_mullo_epi32(values, _mm256_set1_epi32(weights[tap * made])));
    }
    idx_store_sums(sums, target);
}

/* One row of at least eight columns. The last group overlaps the one before. */
IDX_AVX2 void idx_resize_row(const uint8_t *line, ptrdiff_t stride, ptrdiff_t width,
                             const int32_t *weights, ptrdiff_t made, const ptrdiff_t taps,
                             uint8_t *target) {
    ptrdiff_t left = 0;
    for (; left + 32 <= width; left += 32)
        idx_resize_32(line + left, stride, weights, made, taps, target + left);
    for (; left < width; left += 8) {
        if (left > width - 8) left = width - 8;
        idx_resize_8(line + left, stride, weights, made, taps, target + left);
    }
}

IDX_CALL int idx_resize_down_vector(const uint8_t *source, ptrdiff_t stride, ptrdiff_t width,
                                    idx_kernel kernel, uint8_t *target) {
    if (width < 8) return 0;
    for (ptrdiff_t row = 0; row < kernel.made; row++, target += width) {
        const uint8_t *line = source + kernel.firsts[row] * stride;
        const int32_t *weights = kernel.weights + row;
        /* Enlarging has two taps, and a constant unrolls their loop. */
        if (kernel.taps == 2) idx_resize_row(line, stride, width, weights, kernel.made, 2, target);
        else idx_resize_row(line, stride, width, weights, kernel.made, kernel.taps, target);
    }
    return 1;
}

/* Eight columns of every row. Each four of them shuffle their taps out of one load of 16 bytes. */
IDX_AVX2 void idx_resize_columns(const uint8_t *line, ptrdiff_t stride, ptrdiff_t height,
                                 const int32_t *firsts, const int32_t *weights, ptrdiff_t made,
                                 const ptrdiff_t taps, uint8_t *target) {
    const ptrdiff_t low = firsts[0], high = firsts[4];
    __m256i places = _mm256_loadu_si256((const __m256i *)firsts);
    places = _mm256_sub_epi32(places, _mm256_shuffle_epi32(places, 0));
    places = _mm256_or_si256(places, _mm256_set1_epi32(~0xFF)); /* The upper bytes become zeros. */
    for (ptrdiff_t row = 0; row < height; row++, line += stride, target += made) {
        __m256i bytes = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)(line + low)));
        bytes = _mm256_inserti128_si256(bytes, _mm_loadu_si128((const __m128i *)(line + high)), 1);
        __m256i sums = _mm256_set1_epi32(1 << (IDX_POINT - 1));
        for (ptrdiff_t tap = 0; tap < taps; tap++) {
            __m256i values = _mm256_shuffle_epi8(bytes, _mm256_add_epi32(places, _mm256_set1_epi32((int)tap)));
            __m256i weight = _mm256_loadu_si256((const __m256i *)(weights + tap * made));
            sums = _mm256_add_epi32(sums, _mm256_mullo_epi32(values, weight));
        }
        idx_store_sums(sums, target);
    }
}

/* Reads up to 15 bytes beyond the last row. */
IDX_CALL int idx_resize_across_vector(const uint8_t *source, ptrdiff_t stride, ptrdiff_t height,
                                      idx_kernel kernel, uint8_t *target) {
    const ptrdiff_t made = kernel.made, taps = kernel.taps;
    if (made < 8) return 0;
    for (ptrdiff_t at = 3; at < made; at++)
        if (kernel.firsts[at] - kernel.firsts[at - 3] + taps > 16) return 0;
    for (ptrdiff_t column = 0; column < made; column += 8) {
        ptrdiff_t left = column < made - 8 ? column : made - 8;
        const int32_t *firsts = kernel.firsts + left, *weights = kernel.weights + left;
        if (taps == 2) idx_resize_columns(source, stride, height, firsts, weights, made, 2, target + left);
        else idx_resize_columns(source, stride, height, firsts, weights, made, taps, target + left);
    }
    return 1;
}

IDX_AVX2 __m256d idx_centres4(const int32_t *pixels) {
    return _mm256_add_pd(_mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)pixels)), _mm256_set1_pd(0.5));
}

IDX_AVX2 __m256d idx_map4(__m256d xs, __m256d ys, const __m256d *m) {
    return _mm256_add_pd(_mm256_add_pd(_mm256_mul_pd(m[0], xs), _mm256_mul_pd(m[1], ys)), m[2]);
}

IDX_AVX2 __m256d idx_inside4(__m256d at, __m256d size) {
    return _mm256_and_pd(_mm256_cmp_pd(at, _mm256_setzero_pd(), _CMP_GE_OQ), _mm256_cmp_pd(at, size, _CMP_LT_OQ));
}

IDX_AVX2 __m256d idx_between4(__m256d from, __m256d to, __m256d share) {
    return _mm256_add_pd(from, _mm256_mul_pd(_mm256_sub_pd(to, from), share));
}

/* One byte of each of four squares. */
IDX_AVX2 __m256d idx_corner4(__m128i squares, int corner) {
    return _mm256_cvtepi32_pd(_mm_and_si128(_mm_srli_epi32(squares, 8 * corner), _mm_set1_epi32(255)));
}

IDX_CALL ptrdiff_t idx_bilinear_vector(const uint8_t *pairs, const int32_t *xs, const int32_t *ys,
                                       const double *matrix, int32_t height, int32_t width,
                                       uint8_t fill, uint8_t *target) {
    const __m256d half = _mm256_set1_pd(0.5), stride = _mm256_set1_pd(width + 2);
    const __m256d origin = _mm256_set1_pd(width + 3), beyond = _mm256_set1_pd(fill);
    const __m256d right = _mm256_set1_pd(width), bottom = _mm256_set1_pd(height);
    __m256d m[6];
    for (int k = 0; k < 6; k++) m[k] = _mm256_set1_pd(matrix[k]);
    enum { BLOCK = 64 }; /* Three short loops over a block keep more in flight than one long one. */
    double rights[BLOCK], downs[BLOCK], insides[BLOCK];
    int32_t squares[BLOCK];
    const ptrdiff_t count = (ptrdiff_t)height * width / 4 * 4;
    for (ptrdiff_t start = 0; start < count; start += BLOCK) {
        const ptrdiff_t groups = (count - start < BLOCK ? count - start : BLOCK) / 4;
        for (ptrdiff_t k = 0; k < groups; k++) {
            __m256d across = idx_centres4(xs + start + 4 * k), down = idx_centres4(ys + start + 4 * k);
            __m256d x = idx_map4(across, down, m), y = idx_map4(across, down, m + 3);
            __m256d inside = _mm256_and_pd(idx_inside4(x, right), idx_inside4(y, bottom));
            _mm256_storeu_pd(insides + 4 * k, inside);
            x = _mm256_sub_pd(x, half);
            y = _mm256_sub_pd(y, half);
            __m256d left = _mm256_floor_pd(x), top = _mm256_floor_pd(y);
            _mm256_storeu_pd(rights + 4 * k, _mm256_sub_pd(x, left));
            _mm256_storeu_pd(downs + 4 * k, _mm256_sub_pd(y, top));
            __m256d cells = _mm256_fmadd_pd(top, stride, _mm256_add_pd(left, origin));
            cells = _mm256_and_pd(cells, inside);
            _mm_storeu_si128((__m128i *)(squares + 4 * k), _mm256_cvttpd_epi32(cells));
        }
        for (ptrdiff_t k = 0; k < 4 * groups; k++) /* Each cell gives way to its square. */
            memcpy(squares + k, pairs + 2 * (ptrdiff_t)squares[k], 4);
        for (ptrdiff_t k = 0; k < groups; k++) {
            __m128i four = _mm_loadu_si128((const __m128i *)(squares + 4 * k));
            __m256d share = _mm256_loadu_pd(rights + 4 * k);
            __m256d upper = idx_between4(idx_corner4(four, 0), idx_corner4(four, 2), share);
            __m256d lower = idx_between4(idx_corner4(four, 1), idx_corner4(four, 3), share);
            __m256d values = idx_between4(upper, lower, _mm256_loadu_pd(downs + 4 * k));
            values = _mm256_blendv_pd(beyond, values, _mm256_loadu_pd(insides + 4 * k));
            __m128i packed = _mm_shuffle_epi8(_mm256_cvttpd_epi32(values), _mm_set1_epi32(0x0C080400));
            int32_t bytes = _mm_cvtsi128_si32(packed);
            memcpy(target + start + 4 * k, &bytes, 4);
        }
    }
    return count;
}

/* Eight distances and dull levels, each in the upper half of its int32. */
IDX_AVX2 __m256i idx_enhance8(__m256i distances, __m256i dull, __m256 factor) {
    __m256 scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_srai_epi32(distances, 16)), factor);
    return _mm256_cvttps_epi32(_mm256_add_ps(scaled, _mm256_cvtepi32_ps(_mm256_srli_epi32(dull, 16))));
}

IDX_AVX2 __m256i idx_enhance16(__m256i values, __m256i dull, __m256 factor) {
    const __m256i far = _mm256_sub_epi16(values, dull);
    __m256i low = idx_enhance8(_mm256_unpacklo_epi16(far, far), _mm256_unpacklo_epi16(dull, dull), factor);
    __m256i high = idx_enhance8(_mm256_unpackhi_epi16(far, far), _mm256_unpackhi_epi16(dull, dull), factor);
    return _mm256_packs_epi32(low, high);
}

/* Packing clamps, and undoes the order of the unpacking. */
IDX_CALL ptrdiff_t idx_enhance_vector(uint8_t *values, const uint8_t *dull, float factor, ptrdiff_t count) {
    const __m256i zero = _mm256_setzero_si256();
    const __m256 factors = _mm256_set1_ps(factor);
    ptrdiff_t at = 0;
    for (; at + 32 <= count; at += 32) {
        __m256i own = _mm256_loadu_si256((const __m256i *)(values + at));
        __m256i other = _mm256_loadu_si256((const __m256i *)(dull + at));
        __m256i low = idx_enhance16(_mm256_unpacklo_epi8(own, zero), _mm256_unpacklo_epi8(other, zero), factors);
        __m256i high = idx_enhance16(_mm256_unpackhi_epi8(own, zero), _mm256_unpackhi_epi8(other, zero), factors);
        _mm256_storeu_si256((__m256i *)(values + at), _mm256_packus_epi16(low, high));
    }
    return at;
}

/* Bytes, in blocks of 16 by 16; the last ones overlap. Four perfect shuffles transpose a block. */
IDX_CALL int idx_transpose_bytes(const uint8_t *source, ptrdiff_t height, ptrdiff_t width, uint8_t *target) {
    if (height < 16 || width < 16) return 0;
    for (ptrdiff_t row = 0; row < height; row += 16) {
        ptrdiff_t top = row < height - 16 ? row : height - 16;
        for (ptrdiff_t column = 0; column < width; column += 16) {
            ptrdiff_t left = column < width - 16 ? column : width - 16;
            __m128i lines[16], mixed[16];
            for (int k = 0; k < 16; k++)
                lines[k] = _mm_loadu_si128((const __m128i *)(source + (top + k) * width + left));
            for (int round = 0; round < 4; round++) {
                for (int k = 0; k < 8; k++) {
                    mixed[2 * k] = _mm_unpacklo_epi8(lines[k], lines[k + 8]);
                    mixed[2 * k + 1] = _mm_unpackhi_epi8(lines[k], lines[k + 8]);
                }
                for (int k = 0; k < 16; k++) lines[k] = mixed[k];
            }
            for (int k = 0; k < 16; k++)
                _mm_storeu_si128((__m128i *)(target + (left + k) * height + top), lines[k]);
        }
    }
    return 1;
}

/* AVX2 forms of the hot loops, compiled for that target alone and chosen at run time.
 * Each returns how many values it did; the portable loop in convert.pyx does the rest. */
#ifndef IDXMAP_VECTOR_H
#define IDXMAP_VECTOR_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define idx_prefetch(address) __builtin_prefetch(address)
#else
#define idx_prefetch(address) ((void)(address))
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#define IDX_AVX2 __attribute__((target("avx2,fma"))) static inline

static inline int idx_has_vector(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

IDX_AVX2 void idx_widen8(const uint8_t *source, float *target, int scale) {
    /* x * (1/255.f) is off by a bit for 126 of the 256 bytes, and dividing is slow.
     * With 1/255 split in two floats, one fused step equals x / 255.f for all 256. */
    const float high = (float)(1.0 / 255), low = (float)(1.0 / 255 - high);
    __m128i bytes = _mm_loadl_epi64((const __m128i *)source);
    __m256 x = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
    if (scale) x = _mm256_fmadd_ps(x, _mm256_set1_ps(high), _mm256_mul_ps(x, _mm256_set1_ps(low)));
    _mm256_storeu_ps(target, x);
}

IDX_AVX2 ptrdiff_t idx_widen(const uint8_t *source, float *target, ptrdiff_t count, int scale) {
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

IDX_AVX2 ptrdiff_t idx_swap(const uint8_t *source, uint8_t *target, ptrdiff_t count, int size) {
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

IDX_AVX2 ptrdiff_t idx_standardize(float *values, const float *mean, const float *std,
                                   ptrdiff_t count) {
    ptrdiff_t at = 0;
    for (; at + 8 <= count; at += 8) {
        __m256 centred = _mm256_sub_ps(_mm256_loadu_ps(values + at), _mm256_loadu_ps(mean + at));
        _mm256_storeu_ps(values + at, _mm256_div_ps(centred, _mm256_loadu_ps(std + at)));
    }
    return at;
}

#else
#define idx_has_vector() 0
#define idx_widen(source, target, count, scale) 0
#define idx_swap(source, target, count, size) 0
#define idx_standardize(values, mean, std, count) 0
#endif

#endif

/* Vector forms of the hot loops, for AVX2 and NEON. They give the same bits as the portable ones.
 *
 * Each returns how many values it did, or whether it did the job, and the portable loop does the
 * rest. None may be called unless idx_has_vector(). */
#ifndef IDXMAP_VECTOR_H
#define IDXMAP_VECTOR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off) /* A fused multiply and add would change the last bit. */
#endif

/* Pillow's filter along one axis. Value i of the `made` ones is the sum over the taps t of
 * source[firsts[i] + t] * weights[t * made + i], with IDX_POINT bits after the point. */
#define IDX_POINT 22
typedef struct {
    ptrdiff_t made, taps;
    int32_t *firsts, *weights;
} idx_kernel;

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_MSC_VER)
#include "avx2.h"
#define IDX_TWO_TARGETS
/* Clang, when it stands in for MSVC, hides AVX2 unless the whole file is compiled for that. */
#elif defined(_M_X64) && !defined(_M_ARM64EC) && !defined(__clang__)
#include "avx2.h"
#elif (defined(__aarch64__) && !defined(__AARCH64EB__)) || defined(_M_ARM64)
#include "neon.h"
#else
#define idx_has_vector() 0
#define idx_swap(source, target, count, size) 0
#define idx_find_vector(xs, ys, matrix, height, width, nearest, cells, shares) 0
#define idx_blend_vector(pairs, cells, shares, target, count) 0
#define idx_transpose(source, height, width, target) 0
#endif

/* For NEON, compilers make good vector code of the portable forms of these. */
#ifndef IDX_AVX2
#define idx_widen(source, target, count, scale) 0
#define idx_standardize(values, mean, std, count) 0
#define idx_scale_and_standardize(source, target, mean, std, count) 0
#define idx_tally(values, count, totals) 0
#define idx_mix_rows(source, width, bands, weights, rows, target) 0
#define idx_enhance_vector(values, dull, factor, count) 0
#define idx_resize_down_vector(source, stride, width, kernel, target) 0
#endif

/* These have vector code only for AVX2. */
#ifndef IDX_AVX2
#define idx_look_up(table, source, target, count) 0
#define idx_transpose_bytes(source, height, width, target) 0
#define idx_resize_across_vector(source, stride, height, kernel, target) 0
#define idx_bilinear_vector(pairs, xs, ys, matrix, height, width, fill, target) 0
#endif

/* A loop that compilers vectorise well is written once, and compiled for each target. */
#ifdef IDX_TWO_TARGETS
#define IDX_LOOP(name, arguments, ...)                                                   \
    __attribute__((always_inline)) static inline void name##_body(__VA_ARGS__);          \
    IDX_CALL void name##_avx2(__VA_ARGS__) { name##_body arguments; }                    \
    static inline void name(int vector, __VA_ARGS__) {                                   \
        if (vector) name##_avx2 arguments;                                               \
        else name##_body arguments;                                                      \
    }                                                                                    \
    static inline void name##_body(__VA_ARGS__)
#else
#define IDX_LOOP(name, arguments, ...) static inline void name(int vector, __VA_ARGS__)
#endif

#if defined(__GNUC__) || defined(__clang__)
#define idx_prefetch(address) __builtin_prefetch(address)
#elif defined(IDX_AVX2)
#define idx_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define idx_prefetch(address) ((void)(address))
#endif

#endif

/* The loops of vector.h that compilers do not vectorise for 64-bit Arm, which always has NEON. */

#include <arm_neon.h>

#define idx_has_vector() 1

static inline ptrdiff_t idx_swap(const uint8_t *source, uint8_t *target, ptrdiff_t count, int size) {
    static const uint8_t places[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint8x16_t reversed = veorq_u8(vld1q_u8(places), vdupq_n_u8((uint8_t)(size - 1)));
    ptrdiff_t at = 0;
    for (; at + 16 <= count * size; at += 16)
        vst1q_u8(target + at, vqtbl1q_u8(vld1q_u8(source + at), reversed));
    return at / size;
}

/* NaN would convert to 0, so a comparison that it fails sends it to the border. */
static inline uint32x4_t idx_fixed4(float32x4_t xs, float32x4_t ys, const float *m,
                                    uint32x4_t border, int nearest) {
    float32x4_t at = vaddq_f32(vaddq_f32(vmulq_n_f32(xs, m[0]), vmulq_n_f32(ys, m[1])),
                               vdupq_n_f32(m[2]));
    int32x4_t whole = nearest ? vaddq_s32(vcvtnq_s32_f32(at), vdupq_n_s32(1)) : vcvtq_s32_f32(at);
    uint32x4_t clamped = vminq_u32(vreinterpretq_u32_s32(whole), border);
    return vbslq_u32(vcgtq_f32(at, vdupq_n_f32(-1)), clamped, border);
}

static inline ptrdiff_t idx_find_vector(const float *xs, const float *ys, const float *matrix,
                                        int32_t height, int32_t width, int nearest,
                                        uint32_t *cells, uint32_t *shares) {
    const int point = nearest ? 0 : 12;
    const uint32x4_t right = vdupq_n_u32((width + 1) << point);
    const uint32x4_t bottom = vdupq_n_u32((height + 1) << point);
    ptrdiff_t at = 0;
    for (; at + 4 <= (ptrdiff_t)height * width; at += 4) {
        float32x4_t across = vld1q_f32(xs + at), down = vld1q_f32(ys + at);
        uint32x4_t x = idx_fixed4(across, down, matrix, right, nearest);
        uint32x4_t y = idx_fixed4(across, down, matrix + 3, bottom, nearest);
        if (!nearest) {
            vst1q_u32(shares + at, vandq_u32(vsliq_n_u32(x, y, 16), vdupq_n_u32(0x0FFF0FFF)));
            x = vshrq_n_u32(x, 12);
            y = vshrq_n_u32(y, 12);
        }
        vst1q_u32(cells + at, vmlaq_n_u32(x, y, width + 2));
    }
    return at;
}

/* Four squares of four bytes, which lie at any even address. */
static inline uint16x8_t idx_squares(const uint8_t *pairs, const uint32_t *cells) {
    uint32_t square[4];
    for (int k = 0; k < 4; k++) memcpy(square + k, pairs + 2 * (size_t)cells[k], 4);
    return vreinterpretq_u16_u32(vld1q_u32(square));
}

/* The pixels to the left and the right, weighted by their shares of 4096. */
static inline uint32x4_t idx_across(uint16x4_t left, uint16x4_t right, uint16x4_t share) {
    return vmlal_u16(vmull_u16(left, vsub_u16(vdup_n_u16(4096), share)), right, share);
}

static inline uint16x4_t idx_blend4(const uint8_t *pairs, const uint32_t *cells,
                                    const uint32_t *shares) {
    uint16x8_t squares = idx_squares(pairs, cells);
    uint16x4x2_t sides = vuzp_u16(vget_low_u16(squares), vget_high_u16(squares));
    uint16x4_t left = sides.val[0], right = sides.val[1], low = vdup_n_u16(255);
    uint32x4_t share = vld1q_u32(shares);
    uint32x4_t upper = idx_across(vand_u16(left, low), vand_u16(right, low), vmovn_u32(share));
    uint32x4_t lower = idx_across(vshr_n_u16(left, 8), vshr_n_u16(right, 8), vmovn_u32(share));
    uint32x4_t start = vshlq_n_u32(vaddq_u32(upper, vdupq_n_u32(2048)), 12);
    return vshrn_n_u32(vmlaq_u32(start, vsubq_u32(lower, upper), vshrq_n_u32(share, 16)), 16);
}

static inline ptrdiff_t idx_blend_vector(const uint8_t *pairs, const uint32_t *cells,
                                         const uint32_t *shares, uint8_t *target, ptrdiff_t count) {
    ptrdiff_t at = 0;
    for (; at + 8 <= count; at += 8) {
        uint16x4_t first = idx_blend4(pairs, cells + at, shares + at);
        uint16x4_t second = idx_blend4(pairs, cells + at + 4, shares + at + 4);
        vst1_u8(target + at, vshrn_n_u16(vcombine_u16(first, second), 8));
    }
    return at;
}

/* In blocks of four by four; the last ones overlap. */
static inline int idx_transpose(const float *source, ptrdiff_t height, ptrdiff_t width,
                                float *target) {
    if (height < 4 || width < 4) return 0;
    for (ptrdiff_t row = 0; row < height; row += 4) {
        ptrdiff_t top = row < height - 4 ? row : height - 4;
        for (ptrdiff_t column = 0; column < width; column += 4) {
            ptrdiff_t left = column < width - 4 ? column : width - 4;
            const float *in = source + top * width + left;
            float *out = target + left * height + top;
            float32x4x2_t even = vzipq_f32(vld1q_f32(in), vld1q_f32(in + 2 * width));
            float32x4x2_t odd = vzipq_f32(vld1q_f32(in + width), vld1q_f32(in + 3 * width));
            for (int half = 0; half < 2; half++) {
                float32x4x2_t columns = vzipq_f32(even.val[half], odd.val[half]);
                vst1q_f32(out + 2 * half * height, columns.val[0]);
                vst1q_f32(out + (2 * half + 1) * height, columns.val[1]);
            }
        }
    }
    return 1;
}

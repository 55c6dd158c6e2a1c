/* Arm NEON with the dot-product extension. */
#include "tiles.h"

#if HAS_NEON_BODY
#if !defined(__ARM_FEATURE_DOTPROD)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif
#include <arm_neon.h>

#define TABLE neon_kernels
#define NAME "neon-dot"
#define LANES 4

typedef float32x4_t vf;
#define vf_set vdupq_n_f32
#define vf_load vld1q_f32
#define vf_store vst1q_f32
#define vf_add vaddq_f32
#define vf_sub vsubq_f32
#define vf_mul vmulq_f32
#define vf_div vdivq_f32
#define vf_min vminq_f32
#define vf_max vmaxq_f32
#define vf_sum vaddvq_f32

static inline vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
static inline vf vf_load_i32(const int32_t *p) { return vcvtq_f32_s32(vld1q_s32(p)); }
static inline vf vf_low_bits_to_exponent(vf v) { return vreinterpretq_f32_s32(vshlq_n_s32(vreinterpretq_s32_f32(v), 23)); }
static inline int16x4_t narrow(vf v) { return vqmovn_s32(vcvtnq_s32_f32(v)); }
static inline void vf_store_i16(int16_t *p, vf v) { vst1_s16(p, narrow(v)); }

/* The dot product takes signed bytes on both sides, so a row's bytes are stored less 128. */
#define BYTE_OFFSET 128.0f
static inline void vf_store_u8(uint8_t *p, vf v) {
    const uint8x8_t bytes = veor_u8(vqmovun_s16(vcombine_s16(narrow(v), narrow(v))), vdup_n_u8(128));
    const uint32_t word = vget_lane_u32(vreinterpret_u32_u8(bytes), 0);
    memcpy(p, &word, sizeof word);
}

#define ADD_STEP(step)                                                          \
    for (int v = 0; v < 4; v++) {                                               \
        const int8x16_t weights = vld1q_s8(block + step * 64 + v * 16);         \
        for (int r = 0; r < rows; r++) tile[r][v] = vdotq_laneq_s32(tile[r][v], weights, x[r], step); \
    }

static ALWAYS_INLINE void dot_bytes_tile(const int8_t *panel, const uint8_t *bytes, int64_t blocks,
                                         int64_t block_stride, int32_t *sums, const int rows) {
    for (int half = 0; half < 2; half++) {
        int32x4_t tile[6][4];
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < 4; v++) tile[r][v] = vdupq_n_s32(0);
        for (int64_t b = 0; b < blocks; b++) {
            const int8_t *block = panel + b * PANEL * DEPTH + half * 256;
            int8x16_t x[6];
            for (int r = 0; r < rows; r++) x[r] = vld1q_s8((const int8_t *)bytes + b * block_stride + r * DEPTH);
            ADD_STEP(0) ADD_STEP(1) ADD_STEP(2) ADD_STEP(3)
        }
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < 4; v++) vst1q_s32(sums + r * PANEL + half * 16 + v * 4, tile[r][v]);
    }
}

static void dot_bytes(const int8_t *panel, const uint8_t *bytes, int64_t blocks, int64_t rows, int32_t *sums) {
    for (int64_t r = 0; r < rows; r += 4) /* 16 sums, 4 rows and the weights fit the registers */
        WITH_CONSTANT_ROWS(smaller(rows - r, 4), dot_bytes_tile, panel, bytes + r * DEPTH, blocks, rows * DEPTH, sums + r * PANEL)
}

/* A column has two lanes, one for each half of its pairs. They are added at the end. */
static ALWAYS_INLINE void dot_shorts_tile(const int16_t *packed, int64_t columns, const int16_t *shorts,
                                          int64_t depth, int32_t *sums, const int rows) {
    for (int64_t c = 0; c < columns; c += 8) {
        const int16_t *pairs = packed + c / KEY_PANEL * KEY_PANEL * depth + c % KEY_PANEL * 2;
        int32x4_t tile[QUERY_ROWS][4];
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < 4; v++) tile[r][v] = vdupq_n_s32(0);
        for (int64_t k = 0; k < depth; k += 2, pairs += 2 * KEY_PANEL) {
            const int16x8_t first = vld1q_s16(pairs), second = vld1q_s16(pairs + 8);
            for (int r = 0; r < rows; r++) {
                const int16x8_t x = vreinterpretq_s16_s32(vdupq_n_s32(load_word(shorts + r * depth + k)));
                tile[r][0] = vmlal_s16(tile[r][0], vget_low_s16(first), vget_low_s16(x));
                tile[r][1] = vmlal_high_s16(tile[r][1], first, x);
                tile[r][2] = vmlal_s16(tile[r][2], vget_low_s16(second), vget_low_s16(x));
                tile[r][3] = vmlal_high_s16(tile[r][3], second, x);
            }
        }
        for (int r = 0; r < rows; r++) {
            vst1q_s32(sums + r * columns + c, vpaddq_s32(tile[r][0], tile[r][1]));
            vst1q_s32(sums + r * columns + c + 4, vpaddq_s32(tile[r][2], tile[r][3]));
        }
    }
}

#include "body.h"
#endif

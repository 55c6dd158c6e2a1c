/* Vectors and products in plain C, in loops that compilers vectorise. */
#include <math.h>
#include <string.h>

#include "kernels.h"

#define LANES 4

typedef struct { float lane[LANES]; } vf;

#define EACH_LANE(expression)                               \
    vf v;                                                   \
    for (int i = 0; i < LANES; i++) v.lane[i] = expression; \
    return v

static inline vf vf_set(float x) { EACH_LANE(x); }
static inline vf vf_load(const float *p) { EACH_LANE(p[i]); }
static inline vf vf_load_i32(const int32_t *p) { EACH_LANE((float)p[i]); }
static inline vf vf_add(vf a, vf b) { EACH_LANE(a.lane[i] + b.lane[i]); }
static inline vf vf_sub(vf a, vf b) { EACH_LANE(a.lane[i] - b.lane[i]); }
static inline vf vf_mul(vf a, vf b) { EACH_LANE(a.lane[i] * b.lane[i]); }
static inline vf vf_div(vf a, vf b) { EACH_LANE(a.lane[i] / b.lane[i]); }
static inline vf vf_fma(vf a, vf b, vf c) { EACH_LANE(a.lane[i] * b.lane[i] + c.lane[i]); }
static inline vf vf_min(vf a, vf b) { EACH_LANE(a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]); }
static inline vf vf_max(vf a, vf b) { EACH_LANE(a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]); }
static inline float vf_sum(vf v) { return (v.lane[0] + v.lane[1]) + (v.lane[2] + v.lane[3]); }
static inline void vf_store(float *p, vf v) { memcpy(p, v.lane, sizeof v.lane); }

static inline vf vf_low_bits_to_exponent(vf v) {
    uint32_t bits[LANES];
    memcpy(bits, v.lane, sizeof bits);
    for (int i = 0; i < LANES; i++) bits[i] <<= 23;
    memcpy(v.lane, bits, sizeof bits);
    return v;
}

static inline vf round_within(vf v, float low, float high) {
    const vf magic = vf_set(12582912.0f);
    return vf_sub(vf_add(vf_min(vf_max(v, vf_set(low)), vf_set(high)), magic), magic);
}
static inline void vf_store_u8(uint8_t *p, vf v) {
    v = round_within(v, 0.0f, 255.0f);
    for (int i = 0; i < LANES; i++) p[i] = (uint8_t)v.lane[i];
}
static inline void vf_store_i16(int16_t *p, vf v) {
    v = round_within(v, -32768.0f, 32767.0f);
    for (int i = 0; i < LANES; i++) p[i] = (int16_t)v.lane[i];
}

static void dot_bytes(const int8_t *panel, const uint8_t *bytes, int64_t blocks, int64_t rows, int32_t *sums) {
    memset(sums, 0, rows * PANEL * sizeof(int32_t));
    for (int64_t b = 0; b < blocks; b++, panel += PANEL * DEPTH) {
        int16_t weights[DEPTH][PANEL];
        for (int k = 0; k < DEPTH; k++)
            for (int j = 0; j < PANEL; j++) weights[k][j] = panel[j / 16 * 256 + k / 4 * 64 + j % 16 * 4 + k % 4];
        for (int64_t r = 0; r < rows; r++, bytes += DEPTH) {
            /* Packing bounds the weights so that each group of eight products fits in int16. */
            for (int g = 0; g < 4; g += 2) {
                for (int j = 0; j < PANEL; j++) {
                    int16_t sum = 0;
                    for (int k = g; k < DEPTH; k += 4)
                        sum = (int16_t)(sum + bytes[k] * weights[k][j] + bytes[k + 1] * weights[k + 1][j]);
                    sums[r * PANEL + j] += sum;
                }
            }
        }
    }
}

static void dot_shorts(const int16_t *packed, int64_t columns, const int16_t *shorts, int64_t depth,
                       int64_t rows, int32_t *sums) {
    for (int64_t c = 0; c < columns; c += KEY_PANEL) {
        for (int64_t r = 0; r < rows; r++) {
            int32_t sum[KEY_PANEL] = {0};
            for (int64_t k = 0; k < depth; k += 2) {
                const int16_t *pairs = packed + c * depth + k * KEY_PANEL, *x = shorts + r * depth + k;
                for (int j = 0; j < KEY_PANEL; j++) sum[j] += x[0] * pairs[2 * j] + x[1] * pairs[2 * j + 1];
            }
            memcpy(sums + r * columns + c, sum, sizeof sum);
        }
    }
}

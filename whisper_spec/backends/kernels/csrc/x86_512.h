/* 512-bit vectors with VNNI, for the AVX-512 and AMX bodies. */
#define LANES 16
#define TILE_VECTORS 2

typedef __m512 vf;
#define vf_set _mm512_set1_ps
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_add _mm512_add_ps
#define vf_sub _mm512_sub_ps
#define vf_mul _mm512_mul_ps
#define vf_div _mm512_div_ps
#define vf_fma _mm512_fmadd_ps
#define vf_min _mm512_min_ps
#define vf_max _mm512_max_ps
#define vf_sum _mm512_reduce_add_ps

typedef __m512i vi;
#define vi_zero _mm512_setzero_si512
#define load_ints _mm512_loadu_si512
#define store_ints _mm512_storeu_si512

/* In assembly, since GCC copies the sums to another register and back around each intrinsic. */
static inline vi add_quad_products(vi sums, vi bytes, vi weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(bytes), "v"(weights));
    return sums;
}
static inline vi add_pair_products(vi sums, vi a, vi b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

#define HAS_LOAD_SOME
static inline vf vf_load_some(const float *x, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1u << smaller(count, LANES)) - 1), x);
}

static inline vi broadcast_word(const void *p) { return _mm512_set1_epi32(load_word(p)); }
static inline vf vf_load_i32(const int32_t *p) { return _mm512_cvtepi32_ps(load_ints(p)); }
static inline vf vf_low_bits_to_exponent(vf v) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(v), 23));
}
static inline void vf_store_i16(int16_t *p, vf v) {
    _mm256_storeu_si256((__m256i *)p, _mm512_cvtsepi32_epi16(_mm512_cvtps_epi32(v)));
}
static inline void vf_store_u8(uint8_t *p, vf v) {
    _mm_storeu_si128((__m128i *)p, _mm512_cvtusepi32_epi8(_mm512_max_epi32(_mm512_cvtps_epi32(v), vi_zero())));
}

static ALWAYS_INLINE void dot_panels(const int16_t *packed, int64_t columns, const int16_t *shorts, int64_t depth,
                                     int32_t *sums, const int rows, const int panels) {
    /* Short panels are read as one stream, and long ones as one each. */
    const int64_t ahead = depth <= MAX_HEAD_DIM ? FETCH_AHEAD : FETCH_AHEAD / 4;
    vi tile[QUERY_ROWS][4];
    for (int r = 0; r < rows; r++)
        for (int p = 0; p < panels; p++) tile[r][p] = vi_zero();
    for (int64_t k = 0; k < depth; k += 2) {
        vi pairs[4];
        for (int p = 0; p < panels; p++) {
            const int16_t *at = packed + (p * depth + k) * KEY_PANEL;
            pairs[p] = load_ints(at);
            fetch_line_to_l2((uintptr_t)at + ahead);
        }
        for (int r = 0; r < rows; r++) {
            const vi x = broadcast_word(shorts + r * depth + k);
            for (int p = 0; p < panels; p++) tile[r][p] = add_pair_products(tile[r][p], x, pairs[p]);
        }
    }
    for (int r = 0; r < rows; r++)
        for (int p = 0; p < panels; p++) store_ints(sums + r * columns + p * KEY_PANEL, tile[r][p]);
}

static ALWAYS_INLINE void dot_shorts_tile(const int16_t *packed, int64_t columns, const int16_t *shorts,
                                          int64_t depth, int32_t *sums, const int rows) {
    int64_t c = 0;
    for (; c + 4 * KEY_PANEL <= columns; c += 4 * KEY_PANEL)
        dot_panels(packed + c * depth, columns, shorts, depth, sums + c, rows, 4);
    for (; c < columns; c += KEY_PANEL) dot_panels(packed + c * depth, columns, shorts, depth, sums + c, rows, 1);
}

#include "vnni.h"

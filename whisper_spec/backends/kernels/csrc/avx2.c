/* AVX2 with FMA. */
#include "tiles.h"

#if HAS_AVX2_BODY
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,fma")
#endif

#define TABLE avx2_kernels
#define NAME "avx2"

/* The addition is in assembly, since GCC otherwise copies or spills a tile's sums at every step. */
static inline __m256i add_pair_products(__m256i sums, __m256i a, __m256i b) {
#if defined(__GNUC__)
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(a, b)));
    return sums;
#else
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
#endif
}

#include "x86_256.h"

/* Packing bounds the weights so that four pair sums add up within int16. Widening once for the
 * four takes 5 multiplies where the usual sequence takes 8, and multiplies are the bottleneck.
 * The weights stay in registers and the sums in the first-level cache, so any row count is fast. */
static void dot_bytes(const int8_t *panel, const uint8_t *bytes, int64_t blocks, int64_t rows, int32_t *sums) {
    const __m256i ones = _mm256_set1_epi16(1);
    memset(sums, 0, rows * PANEL * sizeof(int32_t));
    for (int64_t b = 0; b < blocks; b++, bytes += rows * DEPTH) {
        for (int half = 0; half < 2; half++, panel += 16 * DEPTH) {
            __m256i weights[8];
            for (int i = 0; i < 8; i++) weights[i] = load_ints(panel + 32 * i);
            for (int i = 0; i < 4; i++) prefetch(panel + 64 * i);
#pragma GCC unroll 2
            for (int64_t r = 0; r < rows; r++) {
                __m256i x = broadcast_word(bytes + r * DEPTH);
                __m256i left = _mm256_maddubs_epi16(x, weights[0]), right = _mm256_maddubs_epi16(x, weights[1]);
                for (int step = 1; step < 4; step++) {
                    x = broadcast_word(bytes + r * DEPTH + 4 * step);
                    left = _mm256_add_epi16(left, _mm256_maddubs_epi16(x, weights[2 * step]));
                    right = _mm256_add_epi16(right, _mm256_maddubs_epi16(x, weights[2 * step + 1]));
                }
                int32_t *sum = sums + r * PANEL + half * 16;
                store_ints(sum, _mm256_add_epi32(load_ints(sum), _mm256_madd_epi16(left, ones)));
                store_ints(sum + LANES, _mm256_add_epi32(load_ints(sum + LANES), _mm256_madd_epi16(right, ones)));
            }
        }
    }
}

#include "body.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif

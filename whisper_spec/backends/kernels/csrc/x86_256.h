/* 256-bit vectors, for the AVX2 and AVX-VNNI bodies. The including file defines `add_pair_products`. */
#define LANES 8

typedef __m256 vf;
#define vf_set _mm256_set1_ps
#define vf_load _mm256_loadu_ps
#define vf_store _mm256_storeu_ps
#define vf_add _mm256_add_ps
#define vf_sub _mm256_sub_ps
#define vf_mul _mm256_mul_ps
#define vf_div _mm256_div_ps
#define vf_fma _mm256_fmadd_ps
#define vf_min _mm256_min_ps
#define vf_max _mm256_max_ps

static inline __m256i load_ints(const void *p) { return _mm256_loadu_si256((const __m256i *)p); }
static inline void store_ints(void *p, __m256i v) { _mm256_storeu_si256((__m256i *)p, v); }
static inline __m256i broadcast_word(const void *p) { return _mm256_set1_epi32(load_word(p)); }

static inline vf vf_load_i32(const int32_t *p) { return _mm256_cvtepi32_ps(load_ints(p)); }
static inline vf vf_low_bits_to_exponent(vf v) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v), 23));
}
static inline float vf_sum(vf v) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}
static inline __m128i narrow(vf v) {
    __m256i ints = _mm256_cvtps_epi32(v);
    return _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256(ints, 1));
}
static inline void vf_store_i16(int16_t *p, vf v) { _mm_storeu_si128((__m128i *)p, narrow(v)); }
static inline void vf_store_u8(uint8_t *p, vf v) {
    _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(narrow(v), narrow(v)));
}

static ALWAYS_INLINE void dot_shorts_tile(const int16_t *packed, int64_t columns, const int16_t *shorts,
                                          int64_t depth, int32_t *sums, const int rows) {
    for (int64_t c = 0; c < columns; c += KEY_PANEL) {
        __m256i left[QUERY_ROWS], right[QUERY_ROWS];
        for (int r = 0; r < rows; r++) left[r] = right[r] = _mm256_setzero_si256();
        for (int64_t k = 0; k < depth; k += 2, packed += 2 * KEY_PANEL) {
            const __m256i first = load_ints(packed), second = load_ints(packed + KEY_PANEL);
            prefetch(packed);
            for (int r = 0; r < rows; r++) {
                const __m256i pair = broadcast_word(shorts + r * depth + k);
                left[r] = add_pair_products(left[r], pair, first);
                right[r] = add_pair_products(right[r], pair, second);
            }
        }
        for (int r = 0; r < rows; r++) {
            store_ints(sums + r * columns + c, left[r]);
            store_ints(sums + r * columns + c + LANES, right[r]);
        }
    }
}

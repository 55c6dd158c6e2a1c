/* Float helpers over the including file's `vf` type. */
#include <math.h>
#include <string.h>

#define LOG2_E 1.44269504f

/* For a head's part of a later row, which lies too far on for the hardware to foresee. */
static inline void fetch_floats(const float *x, int64_t count) {
    for (int64_t i = 0; i < count; i += 16) fetch_line(x + i);
}

/* The first `count` floats, and zeros in any lanes beyond. A pruned head's keys need not fill whole vectors. */
#ifndef HAS_LOAD_SOME
static inline vf vf_load_some(const float *x, int64_t count) {
    if (count >= LANES) return vf_load(x);
    float lanes[LANES] = {0};
    for (int i = 0; i < LANES; i++) lanes[i] = i < count ? x[i] : 0.0f;
    return vf_load(lanes);
}
#endif

/* 2^x to 4 parts in a million, for x up to 126. Very negative x gives 2^-100, not a denormal. */
static inline vf vf_exp2(vf x) {
    const vf magic = vf_set(12582912.0f + 127.0f); /* adding it leaves round(x) + 127 in the low bits */
    x = vf_max(x, vf_set(-100.0f));
    vf shifted = vf_add(x, magic);
    vf fraction = vf_sub(x, vf_sub(shifted, magic));
    vf p = vf_fma(fraction, vf_set(0.00959424154f), vf_set(0.0558962977f));
    p = vf_fma(fraction, p, vf_set(0.240237534f));
    p = vf_fma(fraction, p, vf_set(0.693124998f));
    p = vf_fma(fraction, p, vf_set(1.0f));
    return vf_mul(p, vf_low_bits_to_exponent(shifted));
}

/* x times the normal distribution function, to 3e-5: a logistic curve of an odd polynomial. */
static inline vf vf_gelu(vf x) {
    vf t = vf_min(vf_max(x, vf_set(-7.0f)), vf_set(7.0f));
    vf square = vf_mul(t, t);
    vf p = vf_fma(square, vf_fma(square, vf_set(0.00102044112f), vf_set(-0.106813761f)), vf_set(-2.30107952f));
    return vf_div(x, vf_add(vf_set(1.0f), vf_exp2(vf_mul(t, p))));
}

static inline float vf_highest(vf v) {
    float lanes[LANES];
    vf_store(lanes, v);
    float highest = lanes[0];
    for (int i = 1; i < LANES; i++) highest = lanes[i] > highest ? lanes[i] : highest;
    return highest;
}

static inline vf vf_abs(vf v) { return vf_max(v, vf_sub(vf_set(0.0f), v)); }

static inline float highest_of(const float *x, int64_t count) {
    vf even = vf_set(-INFINITY), odd = even;
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = vf_max(even, vf_load(x + i));
        odd = vf_max(odd, vf_load(x + i + LANES));
    }
    float highest = vf_highest(vf_max(even, odd));
    for (; i < count; i++) highest = x[i] > highest ? x[i] : highest;
    return highest;
}

/* The sum of e^(x - shift). With `keep`, the terms are stored there, and a few more past the end. */
static inline float sum_of_exps(const float *x, int64_t count, float shift, float *keep) {
    vf total = vf_set(0.0f);
    for (int64_t i = 0; i < count; i += LANES) {
        float tail[LANES];
        const float *source = x + i;
        if (i + LANES > count) {
            for (int j = 0; j < LANES; j++) tail[j] = i + j < count ? source[j] : -INFINITY;
            source = tail;
        }
        vf term = vf_exp2(vf_mul(vf_sub(vf_load(source), vf_set(shift)), vf_set(LOG2_E)));
        if (keep) vf_store(keep + i, term);
        total = vf_add(total, term);
    }
    return vf_sum(total);
}

/* The encoder's attention on the tile unit, in bfloat16. Keys and values are packed as for `attend_task`, and 16 pairs
 * of a panel are one tile. The decoder's attention is bound by memory, and stays in int16. */

enum { TILE_DEPTH = TILE_BYTES / 2, TILE_SHORTS = TILE_ROWS * TILE_DEPTH };

static inline void to_bf16(const float *x, int64_t count, float factor, int16_t *halves) {
    for (int64_t i = 0; i < count; i += LANES)
        vf_store_bf16(halves + i, vf_mul(vf_load_some(x + i, count - i), vf_set(factor)));
}

static void tile_pack_task(const void *job, int64_t index, char *scratch) {
    (void)scratch;
    pack_as(job, index, to_bf16, 0);
}

/* sums[TILE_QUERY_ROWS][width] = rows[TILE_QUERY_ROWS][stride] times packed keys or values. `columns` is a multiple
 * of 16. The rows are filled up with zeros to a multiple of 32, and the sums have room for one. */
static void tile_dot_packed(TileUnit *unit, const int16_t *packed, int64_t columns, const int16_t *rows, int64_t stride,
                            int64_t depth, float *sums, int64_t width) {
    const int64_t whole = depth / TILE_DEPTH * TILE_DEPTH, last_bytes = (depth - whole) * KEY_PANEL * sizeof(int16_t);
    _Alignas(64) int16_t last[2][TILE_SHORTS] = {{0}};
    (void)unit;
    for (int64_t c = 0; c < columns; c += 2 * KEY_PANEL) {
        const int16_t *left = packed + c * depth;
        const int16_t *right = c + KEY_PANEL < columns ? left + KEY_PANEL * depth : left;
        zero_sums(unit);
        for (int64_t k = 0; k < whole; k += TILE_DEPTH)
            add_products(unit, tile_dot_bf16, rows + k, 2 * stride, 1, left + k * KEY_PANEL, right + k * KEY_PANEL, TILE_BYTES);
        if (whole < depth) {
            memcpy(last[0], left + whole * KEY_PANEL, last_bytes);
            memcpy(last[1], right + whole * KEY_PANEL, last_bytes);
            add_products(unit, tile_dot_bf16, rows + whole, 2 * stride, 1, last[0], last[1], TILE_BYTES);
        }
        store_sums(unit, sums + c, width);
    }
}

/* Turns one query's scores, which are logarithms to the base 2, into weights, and returns their total. */
static inline float softmax_to_bf16(float *scores, int64_t frames, int64_t padded, const float *log_counts,
                                    int64_t n_merged, int16_t *weights) {
    for (int64_t f = 0; f < n_merged; f += LANES)
        vf_store(scores + f, vf_fma(vf_load(log_counts + f), vf_set(LOG2_E), vf_load(scores + f)));
    for (int64_t f = frames; f < padded; f++) scores[f] = -INFINITY;
    const vf highest = vf_set(highest_of(scores, padded));
    vf totals = vf_set(0.0f);
    for (int64_t f = 0; f < padded; f += LANES) {
        const vf term = vf_exp2(vf_sub(vf_load(scores + f), highest));
        vf_store_bf16(weights + f, term);
        totals = vf_add(totals, term);
    }
    return vf_sum(totals);
}

static void tile_attend_task(const void *opaque, int64_t index, char *scratch) {
    const AttendJob *job = opaque;
    const AttendPart own = attend_part(job, index, TILE_QUERY_ROWS);
    const QuerySpan span = own.span;
    const int64_t dim = job->memory.head_dim, heads = job->memory.heads;
    const int64_t padded = round_up(span.frames, KEY_PANEL), filled = round_up(padded, TILE_DEPTH);
    /* A tile's rows would compete for a few sets of the cache if they lay a power of two apart. */
    const int64_t score_stride = filled + KEY_PANEL, weight_stride = filled + TILE_DEPTH;
    float *scores = (float *)scratch;
    int16_t *weights = (int16_t *)(scores + TILE_QUERY_ROWS * score_stride);
    _Alignas(64) int16_t queries[TILE_QUERY_ROWS * MAX_HEAD_DIM] = {0};
    _Alignas(64) float sums[TILE_QUERY_ROWS * MAX_HEAD_DIM];
    float totals[TILE_QUERY_ROWS];

    memset(weights, 0, TILE_QUERY_ROWS * weight_stride * sizeof(int16_t));
    TileUnit unit;
    tiles_begin(&unit);
    for (int64_t tile = own.first_tile; tile < own.end_tile; tile++) {
        const int64_t first = span.first + tile * TILE_QUERY_ROWS;
        const int64_t rows = smaller(TILE_QUERY_ROWS, span.first + span.count - first);
        for (int64_t r = 0; r < rows; r++)
            to_bf16(own.queries + (first + r) * job->stride, own.key_dim, LOG2_E / sqrtf((float)dim),
                    queries + r * MAX_HEAD_DIM);
        tile_dot_packed(&unit, own.keys, padded, queries, MAX_HEAD_DIM, own.key_dim, scores, score_stride);
        for (int64_t r = 0; r < rows; r++)
            totals[r] = softmax_to_bf16(scores + r * score_stride, span.frames, filled, own.log_counts, own.n_merged,
                                        weights + r * weight_stride);
        tile_dot_packed(&unit, own.values, dim, weights, weight_stride, padded, sums, MAX_HEAD_DIM);
        for (int64_t r = 0; r < rows; r++) {
            float *out = job->out + ((first + r) * heads + own.head) * dim;
            for (int64_t d = 0; d < dim; d += LANES)
                vf_store(out + d, vf_mul(vf_load(sums + r * MAX_HEAD_DIM + d), vf_set(1.0f / totals[r])));
        }
    }
    tiles_end(&unit);
}

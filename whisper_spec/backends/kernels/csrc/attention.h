/* Attention over a window's frames, in int16.
 *
 * The limits keep every int32 sum from overflowing: 128 * 4095^2 and 2047 * (10^6 + rounding)
 * are both under 2^31.
 *
 * Every block of frames is visited, since only 8% have weights that all round to zero. The products are plain:
 * Winograd's halves the multiplies, but its additions fill the same ports. */
#define KEY_LIMIT 4095.0f
#define VALUE_LIMIT 2047.0f
#define WEIGHT_TOTAL 1e6f
#define HUGE_SCORE 1e4f

static float step_for(const float *x, int64_t rows, int64_t stride, int64_t width, float limit) {
    vf peak = vf_set(0.0f);
    for (int64_t r = 0; r < rows; r++) {
        if (r + 12 < rows) fetch_floats(x + (r + 12) * stride, width);
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES) peak = vf_max(peak, vf_abs(vf_load(x + r * stride + i)));
        if (i < width) peak = vf_max(peak, vf_abs(vf_load_some(x + r * stride + i, width - i)));
    }
    return fmaxf(vf_highest(peak) / limit, 1e-30f);
}

/* The last vector is filled up with zeros. */
static inline void to_shorts(const float *x, int64_t count, float factor, int16_t *shorts) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) vf_store_i16(shorts + i, vf_mul(vf_load(x + i), vf_set(factor)));
    if (i < count) vf_store_i16(shorts + i, vf_mul(vf_load_some(x + i, count - i), vf_set(factor)));
}

typedef void (*ToShorts)(const float *x, int64_t count, float factor, int16_t *shorts);

/* Task 2h packs head h's keys as [frame panels][dimension pairs][16 frames][2],
 * and task 2h + 1 its values as [dimension panels][frame pairs][16 dimensions][2].
 * Frames lie a whole row apart, so fetching them ahead makes this 20 to 30% faster. */
static ALWAYS_INLINE void pack_as(const PackJob *job, int64_t index, ToShorts convert, const int is_scaled) {
    const Memory *memory = &job->memory;
    const int64_t head = index / 2, is_values = index % 2, merged_stride = 2 * memory->heads * memory->head_dim;
    const int64_t dim = is_values ? memory->head_dim : key_dim(memory, head);
    const int64_t n_keys = job->n_merged + job->frames, padded = round_up(n_keys, KEY_PANEL);
    const int64_t part = job->row * memory->heads * 2 + index;
    const int64_t column = is_values ? memory->key_starts[memory->heads] + head * dim : memory->key_starts[head];
    const int64_t merged_column = (is_values * memory->heads + head) * memory->head_dim;
    const float *source = job->keys_values + column, *merged = job->n_merged ? job->merged + merged_column : NULL;
    const float limit = is_values ? VALUE_LIMIT : KEY_LIMIT;
    const float step = !is_scaled ? 1.0f : fmaxf(step_for(source, job->frames, job->stride, dim, limit),
                                                 step_for(merged, job->n_merged, merged_stride, dim, limit));
    int16_t *packed = memory->packed + part * memory->capacity;

    memory->scales[part] = step;
    for (int64_t f = 0; f < padded; f += 2) {
        int16_t pair[2][MAX_HEAD_DIM];
        for (int i = 0; i < 2; i++) {
            const int64_t frame = f + i - job->n_merged;
            if (frame >= 0 && frame + 12 < job->frames) fetch_floats(source + (frame + 12) * job->stride, dim);
            if (frame < 0) convert(merged + (f + i) * merged_stride, dim, 1.0f / step, pair[i]);
            else if (frame < job->frames) convert(source + frame * job->stride, dim, 1.0f / step, pair[i]);
            else memset(pair[i], 0, sizeof pair[i]);
        }
        if (is_values) {
            for (int64_t d = 0; d < dim; d += KEY_PANEL) {
                int16_t *to = packed + d * padded + f * KEY_PANEL;
                for (int j = 0; j < KEY_PANEL; j++) to[2 * j] = pair[0][d + j], to[2 * j + 1] = pair[1][d + j];
            }
        } else {
            int16_t *to = packed + f / KEY_PANEL * KEY_PANEL * dim + f % KEY_PANEL * 2;
            for (int64_t d = 0; d < dim; d += 2) {
                memcpy(to + d * KEY_PANEL, pair[0] + d, 2 * sizeof(int16_t));
                memcpy(to + d * KEY_PANEL + 2, pair[1] + d, 2 * sizeof(int16_t));
            }
        }
    }
}

static void pack_task(const void *job, int64_t index, char *scratch) {
    (void)scratch;
    pack_as(job, index, to_shorts, 1);
}

/* What one task computes: some tiles of one span's queries, for one head. */
typedef struct {
    QuerySpan span;
    int64_t head, key_dim, part, first_tile, end_tile, n_merged;
    const float *queries;
    const int16_t *keys, *values;
    const float *log_counts;
} AttendPart;

static inline AttendPart attend_part(const AttendJob *job, int64_t index, int64_t tile_rows) {
    const Memory *memory = &job->memory;
    const int64_t chunk = index % job->chunks, head = index / job->chunks % memory->heads;
    const QuerySpan span = job->spans[index / job->chunks / memory->heads];
    const int64_t part = (span.row * memory->heads + head) * 2, tiles = ceil_div(span.count, tile_rows);
    const int16_t *keys = memory->packed + part * memory->capacity;
    const float *log_counts = job->n_merged ? job->log_counts + part / 2 * job->n_merged : NULL;
    /* Keys that all count once take the plain path, so a window that was encoded whole has the bits of full padding. */
    int has_counts = 0;
    for (int64_t f = 0; f < job->n_merged; f++) has_counts |= log_counts[f] != 0.0f;
    return (AttendPart){.span = span, .head = head, .key_dim = key_dim(memory, head), .part = part,
                        .first_tile = tiles * chunk / job->chunks, .end_tile = tiles * (chunk + 1) / job->chunks,
                        .n_merged = has_counts ? job->n_merged : 0, .queries = job->queries + memory->key_starts[head],
                        .keys = keys, .values = keys + memory->capacity, .log_counts = log_counts};
}

/* Turns one query's integer scores into int16 weights, and returns the weight that stands for 1.
 * `scores` is overwritten. */
static inline float softmax_to_shorts(int32_t *scores, int64_t frames, int64_t padded, float scale,
                                      const float *log_counts, int64_t n_merged, int16_t *weights) {
    float *exps = (float *)scores;
    const vf factor = vf_set(scale * LOG2_E);
    int32_t best = INT32_MIN;
    for (int64_t f = frames; f < padded; f++) scores[f] = scores[n_merged];
    for (int64_t f = n_merged; f < padded; f++) best = scores[f] > best ? scores[f] : best;

    /* Huge scores are counted from the best, or the rounding of the shift alone would overflow the exponential. */
    const float zero = fabsf((float)best * scale) > HUGE_SCORE ? (float)best : 0.0f;
    const vf origin = vf_set(zero);
    vf highest = vf_set(((float)best - zero) * (scale * LOG2_E));
    for (int64_t f = 0; f < n_merged; f += LANES) {
        const vf score = vf_sub(vf_load_i32(scores + f), origin);
        const vf counted = vf_fma(score, factor, vf_mul(vf_load(log_counts + f), vf_set(LOG2_E)));
        vf_store(exps + f, counted);
        highest = vf_max(highest, counted);
    }
    const vf shift = vf_set(-vf_highest(highest));

    vf totals = vf_set(0.0f);
    for (int64_t f = 0; f < n_merged; f += LANES) {
        const vf term = vf_exp2(vf_add(vf_load(exps + f), shift));
        vf_store(exps + f, term);
        totals = vf_add(totals, term);
    }
    for (int64_t f = n_merged; f < padded; f += LANES) {
        const vf term = vf_exp2(vf_fma(vf_sub(vf_load_i32(scores + f), origin), factor, shift));
        vf_store(exps + f, term);
        totals = vf_add(totals, term);
    }
    const float total = vf_sum(totals) - (float)(padded - frames) * exps[n_merged];
    const float unit = fminf(32767.0f, WEIGHT_TOTAL / total);
    to_shorts(exps, padded, unit, weights); /* the padding's weights meet values of zero */
    return unit * total;
}

static void attend_task(const void *opaque, int64_t index, char *scratch) {
    const AttendJob *job = opaque;
    const Memory *memory = &job->memory;
    const AttendPart own = attend_part(job, index, QUERY_ROWS);
    const QuerySpan span = own.span;
    const int64_t head = own.head, dim = memory->head_dim, padded = round_up(span.frames, KEY_PANEL);
    const float key_step = memory->scales[own.part] / sqrtf((float)dim), value_step = memory->scales[own.part + 1];
    int32_t *scores = (int32_t *)scratch;
    int16_t *weights = (int16_t *)(scores + QUERY_ROWS * padded);

    for (int64_t tile = own.first_tile; tile < own.end_tile; tile++) {
        const int64_t first = span.first + tile * QUERY_ROWS;
        const int64_t rows = smaller(QUERY_ROWS, span.first + span.count - first);
        _Alignas(64) int16_t queries[QUERY_ROWS * MAX_HEAD_DIM];
        _Alignas(64) int32_t sums[QUERY_ROWS * MAX_HEAD_DIM];
        float steps[QUERY_ROWS], totals[QUERY_ROWS];
        for (int64_t r = 0; r < rows; r++) {
            const float *query = own.queries + (first + r) * job->stride;
            if (first + r + QUERY_ROWS < span.first + span.count)
                fetch_floats(query + QUERY_ROWS * job->stride, own.key_dim);
            steps[r] = step_for(query, 1, 0, own.key_dim, KEY_LIMIT);
            /* The zeros after a narrow query reach into the next one's place, which is written later. */
            to_shorts(query, own.key_dim, 1.0f / steps[r], queries + r * own.key_dim);
        }
        dot_shorts(own.keys, padded, queries, own.key_dim, rows, scores);
        for (int64_t r = 0; r < rows; r++)
            totals[r] = softmax_to_shorts(scores + r * padded, span.frames, padded, steps[r] * key_step,
                                          own.log_counts, own.n_merged, weights + r * padded);
        dot_shorts(own.values, dim, weights, padded, rows, sums);
        for (int64_t r = 0; r < rows; r++) {
            float *out = job->out + ((first + r) * memory->heads + head) * dim;
            for (int64_t d = 0; d < dim; d += LANES)
                vf_store(out + d, vf_mul(vf_load_i32(sums + r * dim + d), vf_set(value_step / totals[r])));
        }
    }
}

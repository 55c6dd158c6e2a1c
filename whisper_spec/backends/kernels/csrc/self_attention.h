/* The decoder's self-attention, in float. A task is one head, in some of the cache's rows: it stores the new keys and
 * values, then attends. Only visible slots enter a sum, so the mask's width changes no bit. */

/* Sums `vectors` vectors of each listed slot's value, in registers. */
static ALWAYS_INLINE void weigh_values(const float *values, int64_t dim, const int32_t *slots, const float *weights,
                                       int64_t count, float *out, const int vectors) {
    vf sums[4];
    for (int v = 0; v < vectors; v++) sums[v] = vf_set(0.0f);
    for (int64_t i = 0; i < count; i++)
        for (int v = 0; v < vectors; v++)
            sums[v] = vf_fma(vf_set(weights[i]), vf_load(values + slots[i] * dim + v * LANES), sums[v]);
    for (int v = 0; v < vectors; v++) vf_store(out + v * LANES, sums[v]);
}

/* While the row is not yet in the cache, its later keys and its values are fetched meanwhile. */
static ALWAYS_INLINE void score_keys(const float *query, const float *keys, const float *values, const int32_t *slots,
                                     int64_t count, int is_cold, float *scores, const int64_t dim) {
    const float scale = 1.0f / sqrtf((float)dim);
    for (int64_t i = 0; i < count; i++) {
        const float *key = keys + slots[i] * dim;
        vf sum = vf_set(0.0f);
        for (int64_t d = 0; d < dim; d += LANES) sum = vf_fma(vf_load(query + d), vf_load(key + d), sum);
        scores[i] = vf_sum(sum) * scale;
        for (int64_t d = 0; is_cold && d < dim; d += 16) {
            fetch_line_to_l2((uintptr_t)(key + d) + FETCH_AHEAD / 2);
            fetch_line_to_l2(values + slots[i] * dim + d);
        }
    }
}

static void self_attend_task(const void *opaque, int64_t index, char *scratch) {
    const SelfAttendJob *job = opaque;
    const int64_t head = index / job->chunks, chunk = index % job->chunks;
    const int64_t dim = job->head_dim, width = job->heads * dim;
    float *scores = (float *)scratch;
    int32_t *slots = (int32_t *)(scratch + floats_scratch(job->width));

    for (int64_t t = 0; t < job->tokens; t++) {
        if (job->rows[t] % job->chunks != chunk) continue;
        const int64_t at = ((job->rows[t] * job->heads + head) * job->n_slots + job->slots[t]) * dim;
        const float *query = job->qkv + 3 * t * width + head * dim;
        memcpy(job->keys + at, query + width, dim * sizeof(float));
        memcpy(job->values + at, query + 2 * width, dim * sizeof(float));
    }
    for (int64_t t = 0; t < job->tokens; t++) {
        if (job->rows[t] % job->chunks != chunk) continue;
        const int64_t at = (job->rows[t] * job->heads + head) * job->n_slots * dim;
        const float *query = job->qkv + 3 * t * width + head * dim;
        const uint8_t *visible = job->visible + t * job->width;
        int64_t seen = 0;
        for (int64_t s = 0; s < job->width; s++) slots[seen] = (int32_t)s, seen += visible[s] != 0;

        const float *keys = job->keys + at, *values = job->values + at;
        const int is_cold = t == 0 || job->rows[t] != job->rows[t - 1];
        if (dim == 64) score_keys(query, keys, values, slots, seen, is_cold, scores, 64); /* Whisper's, unrolled */
        else score_keys(query, keys, values, slots, seen, is_cold, scores, dim);
        const float total = sum_of_exps(scores, seen, highest_of(scores, seen), scores);
        for (int64_t i = 0; i < seen; i++) scores[i] /= total;

        float *out = job->out + t * width + head * dim;
        int64_t d = 0;
        for (; d + 4 * LANES <= dim; d += 4 * LANES) weigh_values(values + d, dim, slots, scores, seen, out + d, 4);
        for (; d < dim; d += LANES) weigh_values(values + d, dim, slots, scores, seen, out + d, 1);
    }
}

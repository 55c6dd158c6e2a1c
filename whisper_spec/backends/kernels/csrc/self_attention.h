/* The decoder's self-attention, in float. A task is one head: it stores the new keys and values,
 * then attends. Only visible slots enter a sum, so the mask's width changes no bit. */

static void self_attend_task(const void *opaque, int64_t head, char *scratch) {
    const SelfAttendJob *job = opaque;
    const int64_t dim = job->head_dim, width = job->heads * dim;
    const float scale = 1.0f / sqrtf((float)dim);
    float *scores = (float *)scratch;

    for (int64_t t = 0; t < job->tokens; t++) {
        const int64_t at = ((job->rows[t] * job->heads + head) * job->n_slots + job->slots[t]) * dim;
        const float *query = job->qkv + 3 * t * width + head * dim;
        memcpy(job->keys + at, query + width, dim * sizeof(float));
        memcpy(job->values + at, query + 2 * width, dim * sizeof(float));
    }
    for (int64_t t = 0; t < job->tokens; t++) {
        const int64_t at = (job->rows[t] * job->heads + head) * job->n_slots * dim;
        const float *query = job->qkv + 3 * t * width + head * dim;
        const uint8_t *visible = job->visible + t * job->width;
        int64_t seen = 0;
        for (int64_t s = 0; s < job->width; s++) {
            if (!visible[s]) continue;
            vf sum = vf_set(0.0f);
            for (int64_t d = 0; d < dim; d += LANES)
                sum = vf_fma(vf_load(query + d), vf_load(job->keys + at + s * dim + d), sum);
            scores[seen++] = vf_sum(sum) * scale;
        }
        const float total = sum_of_exps(scores, seen, highest_of(scores, seen), scores);

        float *out = job->out + t * width + head * dim;
        memset(out, 0, dim * sizeof(float));
        for (int64_t s = 0, i = 0; s < job->width; s++) {
            if (!visible[s]) continue;
            const vf weight = vf_set(scores[i++] / total);
            for (int64_t d = 0; d < dim; d += LANES)
                vf_store(out + d, vf_fma(weight, vf_load(job->values + at + s * dim + d), vf_load(out + d)));
        }
    }
}

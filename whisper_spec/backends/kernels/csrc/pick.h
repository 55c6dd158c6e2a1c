/* pick: the best allowed token at one position, and its log-probability among the allowed. */

static int64_t first_index_of(const float *x, int64_t start, int64_t end, float value) {
    while (start + 256 < end && highest_of(x + start, 256) < value) start += 256;
    while (start + 1 < end && x[start] != value) start++;
    return start;
}

static void pick_task(const void *opaque, int64_t index, char *scratch) {
    const PickJob *job = opaque;
    const Allowed allowed = job->allowed[index];
    const float *logits = job->logits + index * job->vocab, *bias = job->biases + allowed.bias * job->vocab;
    float *scores = (float *)scratch;
    for (int64_t i = 0; i < job->vocab; i++) scores[i] = logits[i] + bias[i];

    float *text = scores + allowed.text_start, *times = scores + allowed.time_start;
    int64_t n_text = allowed.text_end - allowed.text_start, n_times = allowed.time_end - allowed.time_start;
    float best_text = highest_of(text, n_text), best_time = highest_of(times, n_times);
    const float shift = fmaxf(best_text, best_time);
    float total = sum_of_exps(times, n_times, shift, NULL);
    /* Whisper takes a timestamp when all of them together outweigh the best text token. */
    if (n_times && total > expf(best_text - shift)) n_text = 0, best_text = -INFINITY;
    total += sum_of_exps(text, n_text, shift, NULL);

    if (job->noise) {
        const float *noise = job->noise + index * job->vocab;
        for (int64_t i = 0; i < job->vocab; i++) scores[i] += noise[i];
        best_text = highest_of(text, n_text), best_time = highest_of(times, n_times);
    }
    const int64_t token = n_times && !(n_text && best_text >= best_time)
                              ? first_index_of(scores, allowed.time_start, allowed.time_end, best_time)
                              : first_index_of(scores, allowed.text_start, allowed.text_end, best_text);
    job->tokens[index] = token;
    job->logprobs[index] = logits[token] + bias[token] - shift - logf(total);
}

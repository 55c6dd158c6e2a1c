/* feed_forward: two `linear` jobs, a block of rows at a time. The wide activations between them never leave the
 * thread's cache, and the bits are those of the two apart. */
#pragma once
#include "kernels.h"

typedef struct {
    Task linear;
    LinearJob widen, narrow;
} FeedForwardJob;

static inline size_t hidden_bytes(const FeedForwardJob *job) {
    return round_up(job->widen.block_rows * job->widen.outputs * sizeof(float), 64);
}

static inline size_t feed_forward_scratch(const FeedForwardJob *job) {
    return hidden_bytes(job) + linear_scratch(job->widen.inputs + job->narrow.inputs, job->widen.block_rows);
}

static void feed_forward_task(const void *opaque, int64_t block, char *scratch) {
    const FeedForwardJob *job = opaque;
    const int64_t first = block * job->widen.block_rows;
    float *hidden = (float *)scratch;
    LinearJob widen = job->widen, narrow = job->narrow;
    widen.rows = narrow.rows = smaller(widen.block_rows, widen.rows - first);
    widen.x += first * widen.x_stride;
    widen.out = hidden;
    narrow.x = hidden;
    narrow.residual = widen.x;
    narrow.out += first * narrow.outputs;
    job->linear(&widen, 0, scratch + hidden_bytes(job));
    job->linear(&narrow, 0, scratch + hidden_bytes(job));
}

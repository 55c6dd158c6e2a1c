/* linear: layer norm, 8-bit rows, the integer product, then bias, GELU and residual. */

#ifndef BYTE_OFFSET
#define BYTE_OFFSET 0.0f /* what an instruction set takes off each byte as it stores it */
#endif

static void layer_norm(float *row, int64_t inputs, const float *norm) {
    const int64_t whole = inputs / LANES * LANES;
    vf sums = vf_set(0.0f), squares = sums;
    for (int64_t i = 0; i < inputs; i += LANES) sums = vf_add(sums, vf_load(row + i));
    const float mean = vf_sum(sums) / (float)inputs;
    for (int64_t i = 0; i < whole; i += LANES) {
        vf centred = vf_sub(vf_load(row + i), vf_set(mean));
        squares = vf_fma(centred, centred, squares);
    }
    float variance = vf_sum(squares);
    for (int64_t i = whole; i < inputs; i++) variance += (row[i] - mean) * (row[i] - mean);
    const float inverse = 1.0f / sqrtf(variance / (float)inputs + 1e-5f);
    for (int64_t i = 0; i < inputs; i++) row[i] = (row[i] - mean) * inverse * norm[i] + norm[inputs + i];
}

/* row ~ step * (byte - zero). The range is asymmetric, which gives GELU's outputs one more bit. */
static void quantise_row(const float *row, int64_t padded, uint8_t *bytes, int64_t block_stride,
                         float *step, float *zero) {
    vf low = vf_set(0.0f), high = low;
    for (int64_t i = 0; i < padded; i += LANES) {
        low = vf_min(low, vf_load(row + i));
        high = vf_max(high, vf_load(row + i));
    }
    const float below = vf_highest(vf_abs(low)) / 255.0f;
    *step = fmaxf(vf_highest(high) / 255.0f + below, 1e-30f);
    *zero = rintf(255.0f * (below / *step));
    const vf inverse = vf_set(1.0f / *step), offset = vf_set(*zero);
    for (int64_t i = 0; i < padded; i += DEPTH, bytes += block_stride)
        for (int j = 0; j < DEPTH; j += LANES)
            vf_store_u8(bytes + j, vf_fma(vf_load(row + i + j), inverse, offset));
}

static inline void finish_panel(const LinearJob *job, const int32_t *sums, int64_t column, float step,
                                float zero, const float *residual, float *out) {
    const int64_t padded = round_up(job->outputs, PANEL);
    const float *scale = job->columns + column, *total = scale + padded, *bias = total + padded;
    for (int j = 0; j < PANEL; j += LANES) {
        vf centred = vf_fma(vf_load(total + j), vf_set(BYTE_OFFSET - zero), vf_load_i32(sums + j));
        vf y = vf_fma(centred, vf_mul(vf_load(scale + j), vf_set(step)), vf_load(bias + j));
        if (job->gelu) y = vf_gelu(y);
        vf_store(out + j, residual ? vf_add(y, vf_load(residual + j)) : y);
    }
}

/* For instruction sets and widths that have no direct product. */
static const int8_t *widen_panel(const int8_t *restrict bits, int64_t quarter, int8_t *restrict panel) {
    for (int64_t line = 0; line < quarter; line += 64) {
        fetch_line((uintptr_t)(bits + line) + 4096);
        for (int64_t i = line; i < line + 64; i++)
            for (int part = 0; part < 4; part++) panel[i + part * quarter] = (int8_t)((uint8_t)bits[i] >> 2 * part & 3);
    }
    return panel;
}

static void dot_panel(const LinearJob *job, int64_t column, const uint8_t *bytes, int64_t rows, int8_t *widened,
                      int32_t *sums) {
    const int64_t padded = round_up(job->inputs, DEPTH), blocks = padded / DEPTH;
    const int8_t *panel = job->weights + column * padded / (job->two_bits ? 4 : 1);
#ifdef HAS_DOT_TWO_BITS
    if (job->two_bits && blocks % 4 == 0) {
        dot_two_bits(panel, bytes, blocks, rows, sums);
        return;
    }
#endif
    dot_bytes(job->two_bits ? widen_panel(panel, PANEL * padded / 4, widened) : panel, bytes, blocks, rows, sums);
}

/* What one task computes: a block of rows, and some of the job's panels. */
typedef struct { int64_t first, rows, first_panel, end_panel; } LinearPart;

static inline LinearPart linear_part(const LinearJob *job, int64_t index) {
    const int64_t first = index / job->splits * job->block_rows, split = index % job->splits;
    return (LinearPart){first, smaller(job->block_rows, job->rows - first), job->n_panels * split / job->splits,
                        job->n_panels * (split + 1) / job->splits};
}

static inline void load_row(const LinearJob *job, int64_t index, float *row) {
    memcpy(row, job->x + index * job->x_stride, job->inputs * sizeof(float));
    if (job->norm) layer_norm(row, job->inputs, job->norm);
}

/* sums: [rows][PANEL], of the job's rows from `first` on. */
static inline void finish_rows(const LinearJob *job, const int32_t *sums, int64_t first, int64_t rows, int64_t column,
                               const float *steps, const float *zeros) {
    const int64_t width = smaller(PANEL, job->outputs - column);
    for (int64_t r = 0; r < rows; r++) {
        const int64_t at = (first + r) * job->outputs + column;
        const float *residual = job->residual ? job->residual + at : NULL;
        if (width == PANEL) {
            finish_panel(job, sums + r * PANEL, column, steps[r], zeros[r], residual, job->out + at);
            continue;
        }
        float ragged[PANEL];
        finish_panel(job, sums + r * PANEL, column, steps[r], zeros[r], NULL, ragged);
        for (int64_t j = 0; j < width; j++) job->out[at + j] = ragged[j] + (residual ? residual[j] : 0.0f);
    }
}

/* Larger blocks (96 rows), prefetching the outputs and huge pages each measured no faster. */
static void linear_task(const void *opaque, int64_t index, char *scratch) {
    const LinearJob *job = opaque;
    const LinearPart part = linear_part(job, index);
    const int64_t padded = round_up(job->inputs, DEPTH);
    float *row = (float *)scratch;
    uint8_t *bytes = (uint8_t *)(row + padded); /* [blocks][rows][DEPTH] */
    int8_t *widened = (int8_t *)scratch + round_up(padded * (sizeof(float) + part.rows), 64);
    float steps[MOST_BLOCK_ROWS], zeros[MOST_BLOCK_ROWS];
    _Alignas(64) int32_t sums[MOST_BLOCK_ROWS * PANEL];

    memset(row + job->inputs, 0, (padded - job->inputs) * sizeof(float));
    for (int64_t r = 0; r < part.rows; r++) {
        load_row(job, part.first + r, row);
        quantise_row(row, padded, bytes + r * DEPTH, part.rows * DEPTH, steps + r, zeros + r);
    }
    for (int64_t p = part.first_panel; p < part.end_panel; p++) {
        const int64_t column = (job->panels ? job->panels[p] : p) * PANEL;
        dot_panel(job, column, bytes, part.rows, widened, sums);
        finish_rows(job, sums, part.first, part.rows, column, steps, zeros);
    }
}

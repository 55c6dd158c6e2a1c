/* `linear` on the tile unit. Its integer sums are exact, so it gives the bits of `linear_task`.
 *
 * It reads the same packed weights. A tile's rows must be evenly spaced, so a tile of weights is the same step of 16
 * blocks, and four such tiles cover TILE_INPUTS. The rows' bytes are laid out in that order:
 * [inputs / TILE_INPUTS][4 steps][rows][16 blocks][4 inputs]. */

enum { BLOCK_BYTES = PANEL * DEPTH, GROUP_BYTES = TILE_ROWS * BLOCK_BYTES };

static inline void spread_over_tiles(const uint8_t *row, int64_t inputs, int64_t tile_stride, uint8_t *to) {
    for (int64_t group = 0; group < inputs; group += TILE_INPUTS)
        for (int step = 0; step < 4; step++, to += tile_stride)
            for (int block = 0; block < TILE_ROWS; block++)
                memcpy(to + 4 * block, row + group + block * DEPTH + 4 * step, 4);
}

static void tile_linear_task(const void *opaque, int64_t index, char *scratch) {
    const LinearJob *job = opaque;
    /* For one or two rows, laying the bytes out for the tiles costs as much as the whole product on vectors. */
    if (job->two_bits || job->rows <= 2) {
        linear_task(job, index, scratch);
        return;
    }
    const LinearPart part = linear_part(job, index);
    const int64_t padded = round_up(job->inputs, DEPTH), inputs = round_up(padded, TILE_INPUTS);
    const int64_t n_groups = inputs / TILE_INPUTS, n_whole = padded / TILE_INPUTS, panel_bytes = padded * PANEL;
    const int64_t rows = round_up(part.rows, TILE_ROWS), tile_stride = rows * TILE_BYTES;
    float *row = (float *)scratch;
    uint8_t *row_bytes = (uint8_t *)(row + inputs), *bytes = row_bytes + inputs;
    int8_t *last_group = (int8_t *)bytes + rows * inputs; /* a copy of one that is not whole, filled up with zeros */
    float steps[MOST_BLOCK_ROWS], zeros[MOST_BLOCK_ROWS];
    _Alignas(64) int32_t sums[2 * TILE_ROWS * PANEL];

    memset(row + job->inputs, 0, (padded - job->inputs) * sizeof(float));
    memset(row_bytes, 0, inputs);
    memset(last_group, 0, n_groups > n_whole ? GROUP_BYTES : 0);
    for (int64_t r = 0; r < rows; r++) { /* spare rows repeat the last, and their sums are not read */
        if (r < part.rows) {
            load_row(job, part.first + r, row);
            quantise_row(row, padded, row_bytes, DEPTH, steps + r, zeros + r);
        }
        spread_over_tiles(row_bytes, inputs, tile_stride, bytes + r * TILE_BYTES);
    }

    /* Each pass over a panel fetches its share of the next, as the vector bodies do. */
    const int64_t lines_a_step = ceil_div(GROUP_BYTES / 4 / 64, ceil_div(rows, 2 * TILE_ROWS));
    TileUnit unit;
    tiles_begin(&unit);
    for (int64_t p = part.first_panel; p < part.end_panel; p++) {
        const int64_t column = (job->panels ? job->panels[p] : p) * PANEL;
        const int8_t *panel = job->weights + column * padded;
        uintptr_t ahead = (uintptr_t)panel + panel_bytes;
        memcpy(last_group, panel + n_whole * GROUP_BYTES, panel_bytes - n_whole * GROUP_BYTES);
        for (int64_t r = 0; r < rows; r += 2 * TILE_ROWS) {
            zero_sums(&unit);
            for (int64_t group = 0; group < n_groups; group++) {
                const int8_t *weights = group < n_whole ? panel + group * GROUP_BYTES : last_group;
                for (int step = 0; step < 4; step++, weights += TILE_BYTES) {
                    const uint8_t *own = bytes + (4 * group + step) * tile_stride + r * TILE_BYTES;
                    add_products(&unit, tile_dot_bytes, own, TILE_BYTES, r + TILE_ROWS < rows, weights,
                                 weights + BLOCK_BYTES / 2, BLOCK_BYTES);
                    for (int64_t line = 0; line < lines_a_step; line++, ahead += 64) fetch_line_to_l2(ahead);
                }
            }
            store_sums(&unit, sums, PANEL);
            finish_rows(job, sums, part.first + r, smaller(2 * TILE_ROWS, part.rows - r), column, steps + r, zeros + r);
        }
    }
    tiles_end(&unit);
}

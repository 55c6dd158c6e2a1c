/* The byte product for instruction sets with a four-byte dot product, in tiles of six rows.
 * The including file supplies the `vi` integer vector, its operations, and TILE_VECTORS. */

/* For each line that it reads, it fetches the one at `ahead`, which then moves on by `pace` bytes. */
static ALWAYS_INLINE void dot_bytes_tile(const int8_t *panel, const uint8_t *bytes, int64_t blocks,
                                         int64_t block_stride, int32_t *sums, uintptr_t ahead, int64_t pace,
                                         const int rows) {
    for (int column = 0; column < PANEL; column += TILE_VECTORS * LANES) {
        vi tile[6][TILE_VECTORS];
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < TILE_VECTORS; v++) tile[r][v] = vi_zero();
        for (int64_t b = 0; b < blocks; b++) {
            for (int step = 0; step < 4; step++) {
                vi weights[TILE_VECTORS];
                for (int v = 0; v < TILE_VECTORS; v++) {
                    const int output = column + v * LANES;
                    const int8_t *at = panel + b * PANEL * DEPTH + output / 16 * 256 + step * 64 + output % 16 * 4;
                    weights[v] = load_ints(at);
                    if (output % 16 == 0) fetch_line_to_l2(ahead), ahead += pace;
                }
                for (int r = 0; r < rows; r++) {
                    const vi x = broadcast_word(bytes + b * block_stride + r * DEPTH + 4 * step);
                    for (int v = 0; v < TILE_VECTORS; v++) tile[r][v] = add_quad_products(tile[r][v], x, weights[v]);
                }
            }
        }
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < TILE_VECTORS; v++) store_ints(sums + r * PANEL + column + v * LANES, tile[r][v]);
    }
}

/* Only the first tile would wait for memory. So several tiles each fetch their share of the next panel. */
static void dot_bytes(const int8_t *panel, const uint8_t *bytes, int64_t blocks, int64_t rows, int32_t *sums) {
    const int64_t size = blocks * PANEL * DEPTH, tiles = ceil_div(rows, 6), pace = 64 / tiles;
    uintptr_t ahead = (uintptr_t)panel + (tiles == 1 ? FETCH_AHEAD : size);
    for (int64_t r = 0; r < rows; r += 6, ahead += size / tiles)
        WITH_CONSTANT_ROWS(rows - r, dot_bytes_tile, panel, bytes + r * DEPTH, blocks, rows * DEPTH, sums + r * PANEL,
                           ahead, pace)
}

#define HAS_DOT_TWO_BITS

/* `dot_bytes` for two-bit weights, which are unpacked in registers. `blocks` is a multiple of four. */
static void dot_two_bits(const int8_t *bits, const uint8_t *bytes, int64_t blocks, int64_t rows, int32_t *sums) {
    typedef int32_t words __attribute__((vector_size(sizeof(vi))));
    const int64_t quarter = blocks / 4;
    for (int64_t r = 0; r < rows; r++) {
        for (int output = 0; output < PANEL; output += LANES) {
            vi parts[4] = {vi_zero(), vi_zero(), vi_zero(), vi_zero()};
            for (int64_t b = 0; b < quarter; b++) {
                for (int step = 0; step < 4; step++) {
                    const int8_t *at = bits + b * PANEL * DEPTH + output / 16 * 256 + step * 64 + output % 16 * 4;
                    const words packed = (words)load_ints(at);
                    fetch_line_to_l2((uintptr_t)at + FETCH_AHEAD);
                    for (int part = 0; part < 4; part++) {
                        const vi x = broadcast_word(bytes + ((part * quarter + b) * rows + r) * DEPTH + 4 * step);
                        parts[part] = add_quad_products(parts[part], x, (vi)(packed >> 2 * part & 0x03030303));
                    }
                }
            }
            store_ints(sums + r * PANEL + output,
                       (vi)((words)parts[0] + (words)parts[1] + (words)parts[2] + (words)parts[3]));
        }
    }
}

/* A product of up to 32 rows by 32 columns on the tile unit. Tiles 0 to 3 hold its sums, 4 and 5 the two halves of its
 * rows, and 6 and 7 the two halves of its columns. A tile's number must be a constant, so these are macros. */

#define zero_sums(unit)     \
    do {                    \
        tile_zero(unit, 0); \
        tile_zero(unit, 1); \
        tile_zero(unit, 2); \
        tile_zero(unit, 3); \
    } while (0)

/* One step of depth. `rows` points to 16 rows of 64 bytes, or to 32 if it `is_tall`. */
#define add_products(unit, dot, rows, row_stride, is_tall, left, right, column_stride) \
    do {                                                                               \
        tile_load(unit, 4, rows, row_stride);                                          \
        tile_load(unit, 6, left, column_stride);                                       \
        dot(unit, 0, 4, 6);                                                            \
        tile_load(unit, 7, right, column_stride);                                      \
        dot(unit, 1, 4, 7);                                                            \
        if (is_tall) {                                                                 \
            tile_load(unit, 5, (const char *)(rows) + TILE_ROWS * (row_stride), row_stride); \
            dot(unit, 2, 5, 6);                                                        \
            dot(unit, 3, 5, 7);                                                        \
        }                                                                              \
    } while (0)

/* `to` has 32 rows of `width` values of four bytes. */
#define store_sums(unit, to, width)                                                \
    do {                                                                           \
        tile_store(unit, 0, to, 4 * (width));                                      \
        tile_store(unit, 1, (to) + TILE_ROWS, 4 * (width));                        \
        tile_store(unit, 2, (to) + TILE_ROWS * (width), 4 * (width));              \
        tile_store(unit, 3, (to) + TILE_ROWS * (width) + TILE_ROWS, 4 * (width)); \
    } while (0)

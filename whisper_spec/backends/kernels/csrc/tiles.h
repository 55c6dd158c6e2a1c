/* What the vector bodies need to keep a tile of sums in registers. */
#pragma once
#include <math.h>
#include <string.h>

#include "kernels.h"

/* Calls `tile` with its row count as a constant, so that the compiler unrolls the rows. */
#define WITH_CONSTANT_ROWS(rows, tile, ...)  \
    switch (rows) {                          \
    case 1: tile(__VA_ARGS__, 1); break;     \
    case 2: tile(__VA_ARGS__, 2); break;     \
    case 3: tile(__VA_ARGS__, 3); break;     \
    case 4: tile(__VA_ARGS__, 4); break;     \
    case 5: tile(__VA_ARGS__, 5); break;     \
    default: tile(__VA_ARGS__, 6); break;    \
    }

#define dot_shorts(packed, columns, shorts, depth, rows, sums) \
    WITH_CONSTANT_ROWS(rows, dot_shorts_tile, packed, columns, shorts, depth, sums)

static inline int32_t load_word(const void *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return word;
}

/* Decoding streams its weights from memory, and the hardware's prefetcher stops at each page. */
#define prefetch(p) fetch_line((uintptr_t)(p) + 2048)

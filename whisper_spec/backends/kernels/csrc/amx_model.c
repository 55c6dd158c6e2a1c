/* The AMX body on a plain C model of the tile instructions, so that its tests run on any processor. It is slow. */
#include <stdlib.h>

#define TABLE amx_model_kernels
#define NAME "amx-model"
#define HAS_TILE_UNIT

#include "portable.h"

/* To the nearest, and to even from half way. */
static inline void vf_store_bf16(int16_t *p, vf v) {
    uint32_t bits[LANES];
    memcpy(bits, v.lane, sizeof bits);
    for (int i = 0; i < LANES; i++) p[i] = (int16_t)((bits[i] + 0x7FFF + (bits[i] >> 16 & 1)) >> 16);
}

static inline float from_bf16(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

typedef union {
    uint8_t bytes[TILE_ROWS][TILE_BYTES];
    int8_t signed_bytes[TILE_ROWS][TILE_BYTES];
    uint16_t halves[TILE_ROWS][TILE_BYTES / 2];
    int32_t ints[TILE_ROWS][TILE_BYTES / 4];
    float floats[TILE_ROWS][TILE_BYTES / 4];
} Tile;

typedef struct {
    int is_configured;
    Tile tiles[8];
} TileUnit;

/* The processor, too, faults on a tile that is used outside `tiles_begin` and `tiles_end`. */
static Tile *tile_at(TileUnit *unit, int tile) {
    if (!unit->is_configured) abort();
    return unit->tiles + tile;
}

static void tiles_begin(TileUnit *unit) { *unit = (TileUnit){.is_configured = 1}; }
static void tiles_end(TileUnit *unit) { unit->is_configured = 0; }
static void tile_zero(TileUnit *unit, int tile) { memset(tile_at(unit, tile), 0, sizeof(Tile)); }

static void tile_load(TileUnit *unit, int tile, const void *from, int64_t stride) {
    for (int r = 0; r < TILE_ROWS; r++) memcpy(tile_at(unit, tile)->bytes[r], (const char *)from + r * stride, TILE_BYTES);
}

static void tile_store(TileUnit *unit, int tile, void *to, int64_t stride) {
    for (int r = 0; r < TILE_ROWS; r++) memcpy((char *)to + r * stride, tile_at(unit, tile)->bytes[r], TILE_BYTES);
}

/* TDPBUSD: sums[m][n] += left[m][4k + i] * right[k][4n + i], with `left` unsigned and `right` signed. */
static void tile_dot_bytes(TileUnit *unit, int sums, int left, int right) {
    Tile *c = tile_at(unit, sums);
    const Tile *a = tile_at(unit, left), *b = tile_at(unit, right);
    int16_t columns[TILE_ROWS][TILE_BYTES];
    for (int n = 0; n < TILE_ROWS; n++)
        for (int k = 0; k < TILE_BYTES; k++) columns[n][k] = b->signed_bytes[k / 4][4 * n + k % 4];
    for (int m = 0; m < TILE_ROWS; m++) {
        for (int n = 0; n < TILE_ROWS; n++) {
            int32_t sum = 0;
            for (int k = 0; k < TILE_BYTES; k++) sum += (int16_t)a->bytes[m][k] * columns[n][k];
            c->ints[m][n] += sum;
        }
    }
}

/* TDPBF16PS: sums[m][n] += left[m][2k + i] * right[k][2n + i], in float. */
static void tile_dot_bf16(TileUnit *unit, int sums, int left, int right) {
    Tile *c = tile_at(unit, sums);
    const Tile *a = tile_at(unit, left), *b = tile_at(unit, right);
    for (int k = 0; k < TILE_BYTES / 2; k++) {
        float row[TILE_ROWS];
        for (int n = 0; n < TILE_ROWS; n++) row[n] = from_bf16(b->halves[k / 2][2 * n + k % 2]);
        for (int m = 0; m < TILE_ROWS; m++) {
            const float x = from_bf16(a->halves[m][k]);
            for (int n = 0; n < TILE_ROWS; n++) c->floats[m][n] += x * row[n];
        }
    }
}

#include "body.h"

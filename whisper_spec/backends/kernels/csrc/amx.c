/* Intel's tile unit (AMX), beside AVX-512 with VNNI. amx_model.c states what each operation does. */
#include "tiles.h"

#if HAS_AMX_BODY
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512vnni,avx512bf16,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512vnni,avx512bf16,fma")
#endif

#define TABLE amx_kernels
#define NAME "amx"
#define HAS_TILE_UNIT

#include "x86_512.h"

static inline void vf_store_bf16(int16_t *p, vf v) { _mm256_storeu_si256((__m256i *)p, (__m256i)_mm512_cvtneps_pbh(v)); }

/* The registers are the processor's. */
typedef struct { char unused; } TileUnit;

static inline void tiles_begin(TileUnit *unit) {
    _Alignas(64) struct { uint8_t palette, start_row, reserved[14]; uint16_t row_bytes[16]; uint8_t rows[16]; } shapes = {.palette = 1};
    for (int i = 0; i < 8; i++) shapes.row_bytes[i] = TILE_BYTES, shapes.rows[i] = TILE_ROWS;
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes) : "memory");
    (void)unit;
}

/* In assembly, since GCC's intrinsics do not tell it that they read and write memory. */
#define tiles_end(unit) __asm__ volatile("tilerelease" : : : "memory")
#define tile_zero(unit, tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define tile_load(unit, tile, from, stride) \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile : : "r"((const void *)(from)), "r"((int64_t)(stride)) : "memory")
#define tile_store(unit, tile, to, stride) \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"((void *)(to)), "r"((int64_t)(stride)) : "memory")
#define tile_dot_bytes(unit, sums, left, right) __asm__ volatile("tdpbusd %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)
#define tile_dot_bf16(unit, sums, left, right) __asm__ volatile("tdpbf16ps %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)

#include "body.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif

/* The jobs that the kernels take, and the table that each instruction set fills in.
 *
 * Every output is computed from its own row, in a fixed order. The split into tasks therefore
 * changes no bit, whatever the number of rows or threads. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The bodies that suit this platform. setup.py defines WITHOUT_<FILE> for one that the tools here cannot build. */
#if (defined(__x86_64__) || defined(_M_X64)) && !defined(WITHOUT_AVX2)
#define HAS_AVX2_BODY 1
/* Microsoft's compiler lacks the assembly that these use. */
#if !defined(_MSC_VER) && !defined(WITHOUT_AVX_VNNI)
#define HAS_AVX_VNNI_BODY 1
#endif
#if !defined(_MSC_VER) && !defined(WITHOUT_AVX512_VNNI)
#define HAS_AVX512_VNNI_BODY 1
#endif
#endif

/* Only on Linux is it known how to ask the system for the tile unit. */
#if HAS_AVX512_VNNI_BODY && defined(__linux__) && !defined(WITHOUT_AMX)
#define HAS_AMX_BODY 1
#endif

/* Apple's compiler always targets the dot product. On Linux, GCC is told to and the processor is asked. */
#if defined(__aarch64__) && !defined(WITHOUT_NEON) && \
    (defined(__ARM_FEATURE_DOTPROD) || (defined(__linux__) && !defined(__clang__)))
#define HAS_NEON_BODY 1
#endif

enum {
    PANEL = 32,      /* outputs in one panel of packed weights */
    DEPTH = 16,      /* inputs in one block of a panel: [2 halves][4 steps][16 outputs][4 inputs] */
    BLOCK_ROWS = 48, /* most rows that are quantised together, and share one pass over the weights */
    KEY_PANEL = 16,  /* columns in one panel of packed keys or values: [pairs][16 columns][2] */
    QUERY_ROWS = 6,  /* queries that share one pass over a head's keys and values */
    MAX_HEAD_DIM = 128,
    FETCH_AHEAD = 8192, /* bytes of a stream that are asked for before they are read */
};

/* Intel's tile unit (AMX). */
enum {
    TILE_ROWS = 16,
    TILE_BYTES = 64, /* in a row */
    TILE_INPUTS = TILE_ROWS * DEPTH, /* that four tiles of weights cover: see amx_linear.h */
    TILE_BLOCK_ROWS = 128, /* the unit is several times as fast as the vectors, so each weight must serve more rows */
    TILE_QUERY_ROWS = 2 * TILE_ROWS,
};

/* A stream from memory is fetched to the second-level cache, which can wait for more lines at once than the first.
 * With VNNI, that makes the products for 5 to 12 tokens up to 60% faster. The AVX2 body does not gain. */
#if defined(__GNUC__)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define fetch_line(address) __builtin_prefetch((const void *)(address))
#define fetch_line_to_l2(address) __builtin_prefetch((const void *)(address), 0, 2)
#else
#define ALWAYS_INLINE __forceinline
#define fetch_line(address) ((void)(address))
#define fetch_line_to_l2(address) ((void)(address))
#endif

static inline int64_t ceil_div(int64_t n, int64_t d) { return (n + d - 1) / d; }
static inline int64_t round_up(int64_t n, int64_t d) { return ceil_div(n, d) * d; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

typedef struct {
    const float *x;
    int64_t rows, inputs, outputs, x_stride;
    const int8_t *weights;
    const float *columns;  /* [3][padded outputs]: scale, sum of the integer weights, bias */
    const float *norm;     /* [2][inputs]: gain and shift, or NULL */
    const float *residual; /* [rows][outputs], or NULL */
    int gelu;
    float *out;
    int64_t block_rows;
    int64_t splits; /* tasks that share the panels of one block of rows */
    int two_bits;   /* the weights are 0 to 3, and each quarter of a panel takes two bits of every byte */
    const int64_t *panels; /* the only ones to compute, or NULL for all */
    int64_t n_panels;
} LinearJob;

/* One window's keys and values for one layer, as int16. */
typedef struct {
    int16_t *packed; /* [rows][heads][keys, values][capacity] */
    float *scales;   /* [rows][heads][keys, values] */
    const int64_t *key_starts; /* [heads + 1]: the first column of each head's queries and keys, which may be narrow */
    int64_t heads, head_dim, capacity;
} Memory;

static inline int64_t key_dim(const Memory *memory, int64_t head) {
    return memory->key_starts[head + 1] - memory->key_starts[head];
}

typedef struct {
    const float *keys_values; /* [frames][keys, values][heads][their width] */
    int64_t frames, stride, row;
    Memory memory;
    const float *merged; /* [n_merged][keys, values][heads][head_dim], which go before them */
    int64_t n_merged;
} PackJob;

typedef struct { int64_t row, frames, first, count; } QuerySpan;

typedef struct {
    const float *queries;
    int64_t stride, chunks; /* chunks: tasks that share one head of one span */
    const QuerySpan *spans;
    Memory memory;
    float *out;
    const float *log_counts; /* [rows][heads][n_merged]: added to the scores of a row's first keys */
    int64_t n_merged;        /* a multiple of KEY_PANEL */
} AttendJob;

typedef struct {
    const float *qkv; /* [tokens][queries, keys, values][heads][head_dim] */
    float *keys, *values; /* [rows][heads][slots][head_dim] */
    const int64_t *rows, *slots;
    const uint8_t *visible; /* [tokens][width] */
    int64_t tokens, heads, head_dim, n_slots, width;
    int64_t chunks; /* tasks that share one head. Each takes the cache rows that leave its remainder. */
    float *out;
} SelfAttendJob;

typedef struct { int64_t bias, text_start, text_end, time_start, time_end; } Allowed;

typedef struct {
    const float *logits, *biases, *noise; /* noise may be NULL */
    const Allowed *allowed;
    int64_t vocab;
    int64_t *tokens;
    float *logprobs;
} PickJob;

typedef void (*Task)(const void *job, int64_t index, char *scratch);

typedef struct {
    const char *name;
    int64_t block_rows;
    Task linear, pack, attend, self_attend, pick;
    Task pack_encoders, attend_encoders; /* where the encoder's attention has an arithmetic of its own */
} Kernels;

/* Vector loops may run this many floats past a row of scratch. */
enum { SLACK = 16 };

/* These are enough for any body. */
static inline size_t linear_scratch(int64_t inputs, int64_t block_rows) {
    return round_up(inputs, TILE_INPUTS) * (sizeof(float) + 1 + round_up(block_rows, TILE_ROWS) + PANEL) + 64;
}
static inline size_t attend_scratch(int64_t frames) {
    return TILE_QUERY_ROWS * (round_up(frames, 2 * KEY_PANEL) + 2 * KEY_PANEL) * (sizeof(int32_t) + sizeof(int16_t));
}
static inline size_t floats_scratch(int64_t count) { return (count + SLACK) * sizeof(float); }

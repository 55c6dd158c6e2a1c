/* The kernels, written once. The including file supplies, for its instruction set:
 *
 *   LANES, the `vf` vector type and its operations, TABLE and NAME
 *   dot_bytes(panel, bytes, blocks, rows, sums)
 *       sums[rows][PANEL] = unsigned bytes[blocks][rows][DEPTH] times one panel of weights
 *   dot_shorts(packed, columns, shorts, depth, rows, sums)
 *       sums[rows][columns] = shorts[rows][depth] times packed keys or values, rows <= QUERY_ROWS
 *   dot_two_bits, if it defines HAS_DOT_TWO_BITS
 *       dot_bytes for weights of two bits
 *   vf_load_some, if it defines HAS_LOAD_SOME: see vector_math.h
 *   the operations of a tile unit, if it defines HAS_TILE_UNIT: see amx_model.c */
#ifdef HAS_TILE_UNIT
#define MOST_BLOCK_ROWS TILE_BLOCK_ROWS
#else
#define MOST_BLOCK_ROWS BLOCK_ROWS
#endif

#include "vector_math.h"

#include "attention.h"
#include "linear.h"
#include "pick.h"
#include "self_attention.h"

#ifdef HAS_TILE_UNIT
#include "amx_products.h"

#include "amx_attention.h"
#include "amx_linear.h"

const Kernels TABLE = {NAME, MOST_BLOCK_ROWS, tile_linear_task, pack_task, attend_task, self_attend_task, pick_task,
                       tile_pack_task, tile_attend_task};
#else
const Kernels TABLE = {NAME, MOST_BLOCK_ROWS, linear_task, pack_task, attend_task, self_attend_task, pick_task,
                       pack_task, attend_task};
#endif

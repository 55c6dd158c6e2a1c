/* The kernels, written once. The including file supplies, for its instruction set:
 *
 *   LANES, the `vf` vector type and its operations, TABLE and NAME
 *   dot_bytes(panel, bytes, blocks, rows, sums)
 *       sums[rows][PANEL] = unsigned bytes[blocks][rows][DEPTH] times one panel of weights
 *   dot_shorts(packed, columns, shorts, depth, rows, sums)
 *       sums[rows][columns] = shorts[rows][depth] times packed keys or values, rows <= QUERY_ROWS
 *   dot_two_bits, if it defines HAS_DOT_TWO_BITS
 *       dot_bytes for weights of two bits */
#include "vector_math.h"

#include "attention.h"
#include "linear.h"
#include "pick.h"
#include "self_attention.h"

const Kernels TABLE = {NAME, linear_task, pack_task, attend_task, self_attend_task, pick_task};

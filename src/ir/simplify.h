/* Rewrites a graph into the form that the partitioner expects. Values do not change, even in their
 * sign of zero or NaN-ness, except by the order of a sum and the rounding of a constant power. */
#ifndef SM_IR_SIMPLIFY_H
#define SM_IR_SIMPLIFY_H

#include "ir/graph.h"

/* Computes a node on whole, row-major operands. The kernels provide it, so that folding constants
 * needs no second implementation of any op. */
typedef sm_status (*sm_evaluator)(sm_arena *arena, const sm_node *node, const void *const *operands,
                                  void *const *results, sm_error *err);

/* Gives a new graph in `arena` that shares only origins, annotations, literals and strings with
 * `graph`. In it:
 * - Annotations stand only on ports, on boundaries and on the results of CONSTRAIN.
 * - Nothing is dead, and nothing is computed twice, except on two sides of a BARRIER or host mark.
 * - Small constant expressions are folded; a constant of equal elements is a broadcast scalar; an
 *   iota has one dimension; and a value with no elements is a constant.
 * - Chains of broadcast, reshape, transpose, slice, pad and concatenate are as short as they can
 *   be. A broadcast has rising DIMENSIONS and stretches nothing, a reshape that only adds
 *   dimensions of size 1 is a broadcast, and elementwise work is done before a broadcast.
 * - Elementwise ops, reductions and dots come before a reshape that merges dimensions.
 * - A REDUCE by a monoid starts from the monoid's identity (or +0), with any other initial value
 *   applied afterwards. A REDUCE_WINDOW that is a running reduction is a CUMULATIVE.
 * - A WHILE carries only state that changes and is needed, and has its TRIP_COUNT if it counts
 *   between constants. A CONDITIONAL on a constant is its branch.
 * - Work that is the same on each trip stands before its loop, if its result is worth keeping.
 * - A power by a small multiple of 1/4 is products and roots. */
sm_status sm_simplify(sm_arena *arena, const sm_graph *graph, sm_evaluator evaluate, sm_graph **out,
                      sm_error *err);

#endif

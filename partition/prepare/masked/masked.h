/* Products in which a mask leaves few terms. Frameworks spell some sparse ops that way. */
#ifndef SM_PARTITION_PREPARE_MASKED_MASKED_H
#define SM_PARTITION_PREPARE_MASKED_MASKED_H

#include "ir/simplify.h"

/* Rewrites two kinds of DOT in a simplified graph, and then simplifies it again:
 * - one whose operand is masked to consecutive groups, as JAX lowers ragged_dot and its gradients
 *   for CPUs, becomes a RAGGED_DOT;
 * - one with a one-hot operand becomes a GATHER if it sums over the classes, and else a SCATTER.
 *
 * The terms that the mask makes zero are left out of the sums. So an infinity or NaN reaches only
 * the results that use it, where the DOT gave NaN for each zero that met it. */
sm_status sm_rewrite_masked_products(sm_arena *arena, sm_evaluator evaluate, sm_graph **graph,
                                     sm_error *err);

#endif

/* Scores that a scan keeps for its gradient. */
#ifndef SM_PARTITION_BLOCKWISE_RESIDUALS_H
#define SM_PARTITION_BLOCKWISE_RESIDUALS_H

#include "partition/plan.h"

/* The gradient of scanned layers stacks each layer's attention weights and masks, for a later loop
 * to read. This makes the readers compute them again, from stacks of the queries, the keys and the
 * rows' reductions, so that both loops can work in blocks. The graph is simplified before and
 * after.
 */
sm_status sm_recompute_stacked_scores(sm_arena *arena, const sm_plan_options *options,
                                      sm_graph **graph, sm_error *err);

#endif

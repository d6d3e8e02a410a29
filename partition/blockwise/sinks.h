/* Attention sinks: one more score in each row, which takes part in the softmax and is then
 * dropped. */
#ifndef SM_PARTITION_BLOCKWISE_SINKS_H
#define SM_PARTITION_BLOCKWISE_SINKS_H

#include "partition/plan.h"

/* Where a column is concatenated to scores, makes the elementwise ops and reductions that follow
 * work on the two pieces, so that the scores stay in one box and can be kept in blocks. The graph
 * is simplified before and after. */
sm_status sm_separate_sinks(sm_arena *arena, const sm_plan_options *options, sm_graph **graph,
                            sm_error *err);

#endif

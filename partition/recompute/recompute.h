/* Trades work for memory: a gradient computes values again in place of keeping them. */
#ifndef SM_PARTITION_RECOMPUTE_RECOMPUTE_H
#define SM_PARTITION_RECOMPUTE_RECOMPUTE_H

#include "ir/simplify.h"

/* Obeys the level in the graph's directives. The graph is simplified before and after.
 *
 * A scan whose stacks a later loop reads then stacks only its carries and what the level does not
 * repeat. Other code keeps the values at about the square root of its length of cuts, and computes
 * what lies between them again. */
sm_status sm_recompute(sm_arena *arena, sm_evaluator evaluate, sm_graph **graph, sm_error *err);

#endif

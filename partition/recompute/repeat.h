/* Which nodes are computed again, and copies of them. */
#ifndef SM_PARTITION_RECOMPUTE_REPEAT_H
#define SM_PARTITION_RECOMPUTE_REPEAT_H

#include "ir/emit.h"
#include "partition/prepare/directives.h"

enum { SM_DEEPEST_REPEAT = 1000 }; /* the longest chain of nodes that is computed again */

bool sm_repeats(const sm_node *node, sm_recompute_level level);

/* Appends a copy of a node that is not control flow, with other operands. */
sm_node *sm_emit_again(const sm_emitter *e, const sm_node *node, sm_value **operands);

#endif

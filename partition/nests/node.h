/* The NEST op.
 *
 * Its region holds nodes on tensors, with their placements, and uses nothing from outside. Each of
 * those nodes has the attribute LOOPS, which gives a loop or SM_UNROLLED for each of its factors.
 * The NEST's own LOOPS gives the same, or SM_LOOKED_UP, for each dimension of each operand and then
 * of each result. A value that is read along different loops is an operand once for each way. If
 * the nest scatters, that is its last result. */
#ifndef SM_PARTITION_NESTS_NODE_H
#define SM_PARTITION_NESTS_NODE_H

#include "partition/nests/loops.h"

/* Makes the NEST for a group whose loops are assigned, and takes over the results that the group
 * stores. The node is not yet in its region's list. */
sm_node *sm_make_nest(sm_arena *temporary, sm_graph *plan, const sm_nest_group *group);

/* The loops of the dimensions of an operand or, after those, of a result. */
sm_ints sm_nest_loops_of(const sm_node *nest, int stream);

/* The operand that the nest's scatter updates, or -1. */
int sm_nest_scatter_table(const sm_node *nest);

/* Whether a result may be the same memory as an operand. */
bool sm_nest_can_overwrite(const sm_node *nest, int result, int operand);

bool sm_nest_reduces_over(const sm_node *nest, int64_t loop);

/* Whether the nest computes the same for a part of a loop wherever that part starts. */
bool sm_nest_is_shift_invariant(const sm_node *nest);

#endif

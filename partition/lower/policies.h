/* Policies that look further than one op. Each is worth trying only on programs with a certain
 * pattern, and is kept only if the whole program then costs less. */
#ifndef SM_PARTITION_LOWER_POLICIES_H
#define SM_PARTITION_LOWER_POLICIES_H

#include "partition/lower/propagate.h"

enum { SM_POLICY_CHANGES = 4 };

/* Applies change number `change` to the policy of the best placements so far, which gave the graph
 * `lowered`. Returns false if that could make no difference. */
bool sm_change_policy(const sm_prepared_program *program, const sm_preferred_placements *best,
                      const sm_graph *lowered, int change, sm_policy *out);

/* The placement with the axis of a summed dimension of the dot's operand moved to a batch dimension
 * that has room for it, or NULL. */
const sm_placement *sm_batch_first(sm_devices *devices, const sm_node *dot, int operand,
                                   const sm_placement *placement);

#endif

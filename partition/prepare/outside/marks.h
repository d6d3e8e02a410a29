/* Which nodes must run on the host, and why. */
#ifndef SM_PARTITION_PREPARE_OUTSIDE_MARKS_H
#define SM_PARTITION_PREPARE_OUTSIDE_MARKS_H

#include "partition/prepare/outside/outside.h"

/* Sets *reason to why the node must run on the host, or to NULL for device code. Refuses a node
 * that can run on neither side. */
sm_status sm_host_reason(const sm_plan_options *options, const sm_node *node, const char **reason,
                         sm_error *err);

/* Whether the node is a constant, an iota or a broadcast of one, which the host and the devices
 * each compute for themselves. */
bool sm_is_generated(const sm_node *node);

/* A node's operands, and all that its regions take from outside it. */
sm_values sm_node_inputs(sm_arena *arena, const sm_node *node);

/* Whether the node is a jax.debug.print that no plugin serves. */
bool sm_is_skipped_print(const sm_plan_options *options, const sm_node *node);

/* Whether a custom call's target holds an accelerator's own kernel. No host could run such a call,
 * so a plan shows it on the devices. */
bool sm_is_accelerator_kernel(const char *target);

#endif

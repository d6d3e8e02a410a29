/* Custom calls that have a sharding rule. They are partitioned like any op, and each device's tiles
 * then go to the plugin as a host cluster of their own. */
#ifndef SM_PARTITION_PREPARE_OUTSIDE_TILE_CALLS_H
#define SM_PARTITION_PREPARE_OUTSIDE_TILE_CALLS_H

#include "partition/plan.h"

/* Whether the node is such a call, or the HOST node that a plan has for it. */
static inline bool sm_is_tile_call(const sm_node *node)
{
    return (node->op == SM_OP_HOST ||
            (node->op == SM_OP_CUSTOM_CALL && !sm_is_python_callback(node->target))) &&
           sm_attr_present(node, SM_ATTR_DIMENSIONS);
}

/* A cluster of one copy of the call. `boxes` gives the sizes of its operands and then its
 * results. */
sm_host_cluster *sm_cluster_of_call(sm_arena *arena, const sm_node *call, const sm_box *boxes);

#endif

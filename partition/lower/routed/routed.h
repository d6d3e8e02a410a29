/* Lowers ops as the routed ops of partition/routed/routed.h, where that is cheaper than their
 * rules.
 */
#ifndef SM_PARTITION_LOWER_ROUTED_ROUTED_H
#define SM_PARTITION_LOWER_ROUTED_ROUTED_H

#include "partition/lower/lowering.h"
#include "partition/routed/routed.h"

/* Gives whether it has lowered the node. */
bool sm_lower_routed(sm_lowering *l, const sm_node *node);

/* The rest is for the files of this folder. */

bool sm_route_look_up(sm_lowering *l, const sm_node *node);
bool sm_route_dynamic_slice(sm_lowering *l, const sm_node *node);
bool sm_route_dynamic_update(sm_lowering *l, const sm_node *node);
void sm_route_ragged_rows(sm_lowering *l, const sm_node *node);

/* The axis along which the devices of an exact placement differ, apart from the dimensions in
 * `routed`. */
const sm_axis *sm_unrouted_axes(sm_devices *devices, const sm_placement *placement, sm_ints routed);

/* The product of the axes of the dimensions in `dims`. */
const sm_axis *sm_dims_axis(sm_devices *devices, const sm_placement *placement, sm_ints dims);

/* Where a value is, or else where its users want it if it is not settled or can be made anywhere.
 * It is tiled independently of `manual`. NULL if some devices are left out. */
const sm_placement *sm_resting_placement(const sm_lowering *l, const sm_value *value,
                                         const sm_axis *manual);

/* The cost of one run of a node, in one way of lowering it. */
typedef struct {
    double price; /* in bytes sent */
    double held;  /* the bytes of its operands and its result */
} sm_method_cost;

void sm_add_operand_cost(const sm_lowering *l, const sm_value *operand, const sm_placement *need,
                         double sharers, sm_method_cost *cost);
void sm_add_result_cost(const sm_lowering *l, const sm_value *result, const sm_placement *placement,
                        double sharers, sm_method_cost *cost);

/* The least cost of a node that is lowered by its rule. `sharers` nodes would share the cost of
 * moving operand 0, and of settling the result if that is partial. */
sm_method_cost sm_cost_by_rule(const sm_lowering *l, const sm_node *node, double sharers);

/* A routed node that is being put together. */
typedef struct {
    sm_node node;
    SM_LIST(sm_attr) attrs;
} sm_routed_draft;

/* Sets an attribute. The list must last until the node is emitted. */
void sm_routed_set(const sm_lowering *l, sm_routed_draft *draft, sm_attr_key key, sm_ints value);
void sm_routed_set_int(const sm_lowering *l, sm_routed_draft *draft, sm_attr_key key,
                       int64_t value);

/* Appends the node, charges its usual bytes, and gives its result. */
sm_value *sm_emit_routed(sm_lowering *l, const sm_routed_draft *draft, const sm_shape *shape,
                         const sm_placement *placement);

#endif

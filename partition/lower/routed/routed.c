/* What the lowerings of routed ops share. */
#include "partition/lower/routed/routed.h"

bool sm_lower_routed(sm_lowering *l, const sm_node *node)
{
    if (node->op == SM_OP_RAGGED_ALL_TO_ALL) {
        sm_route_ragged_rows(l, node);
        return true;
    }
    if (l->strategy == SM_UNSPLIT || l->program->for_handover || node->result_count != 1 ||
        !sm_shape_elements(&node->results[0]->shape))
        return false;
    switch (node->op) {
    case SM_OP_GATHER:
    case SM_OP_SCATTER:
        return sm_route_look_up(l, node);
    case SM_OP_DYNAMIC_SLICE:
        return sm_route_dynamic_slice(l, node);
    case SM_OP_DYNAMIC_UPDATE:
        return sm_route_dynamic_update(l, node);
    default:
        return false;
    }
}

const sm_axis *sm_unrouted_axes(sm_devices *devices, const sm_placement *placement, sm_ints routed)
{
    const sm_axis *axis = sm_axis_product(devices, placement->manual, placement->partial);
    for (int d = 0; d < placement->rank; d++)
        if (!sm_ints_has(routed, d))
            axis = sm_axis_product(devices, axis, placement->dim[d]->axis);
    return axis;
}

const sm_axis *sm_dims_axis(sm_devices *devices, const sm_placement *placement, sm_ints dims)
{
    const sm_axis *axis = NULL;
    for (int i = 0; i < dims.count; i++)
        axis = sm_axis_product(devices, axis, placement->dim[dims.at[i]]->axis);
    return axis;
}

const sm_placement *sm_resting_placement(const sm_lowering *l, const sm_value *value,
                                         const sm_axis *manual)
{
    const sm_lowered_value *tensor = sm_lowered_of(l, value);
    bool rests = tensor->home && !tensor->anywhere && !tensor->home->partial;
    const sm_placement *placement = rests ? tensor->home : sm_expected_placement(l, value);
    if (placement->holders || !placement->exact)
        return NULL;
    placement = sm_placement_with_partial(l->devices, placement, NULL, SM_NO_MONOID);
    if (placement->manual != manual)
        placement = sm_placement_avoiding(l->devices, placement, manual);
    placement = sm_placement_with_manual(l->devices, placement, manual);
    return placement->exact ? placement : NULL;
}

void sm_add_operand_cost(const sm_lowering *l, const sm_value *operand, const sm_placement *need,
                         double sharers, sm_method_cost *cost)
{
    cost->price += sm_materialise_price(l, l->scope, sm_lowered_of(l, operand), need) /
                   (l->scope->frequency * sharers);
    cost->held += (double)sm_placement_bytes(need, operand->shape.type);
}

void sm_add_result_cost(const sm_lowering *l, const sm_value *result, const sm_placement *placement,
                        double sharers, sm_method_cost *cost)
{
    sm_type type = result->shape.type;
    cost->price +=
        sm_move_price(l->devices, placement, sm_expected_placement(l, result), type) / sharers;
    cost->held += (double)sm_placement_bytes(placement, type);
}

sm_method_cost sm_cost_by_rule(const sm_lowering *l, const sm_node *node, double sharers)
{
    sm_lowering cheapest = *l;
    cheapest.strategy = SM_CHEAPEST;
    sm_work work = sm_choose_work(&cheapest, node);
    sm_method_cost cost = {0};
    for (int i = 0; i < node->operand_count; i++)
        sm_add_operand_cost(l, node->operands[i], sm_operand_need(l, node, &work, i),
                            i ? 1 : sharers, &cost);
    const sm_placement *result = sm_result_placement(l, node, &work, 0);
    sm_add_result_cost(l, node->results[0], result,
                       node->op == SM_OP_SCATTER && result->partial ? sharers : 1, &cost);
    return cost;
}

void sm_routed_set(const sm_lowering *l, sm_routed_draft *draft, sm_attr_key key, sm_ints value)
{
    SM_PUSH(l->arena, draft->attrs, (sm_attr){key, value});
    draft->node.attrs = draft->attrs.at;
    draft->node.attr_count = draft->attrs.count;
}

void sm_routed_set_int(const sm_lowering *l, sm_routed_draft *draft, sm_attr_key key, int64_t value)
{
    sm_routed_set(l, draft, key, (sm_ints){SM_COPY(l->arena, &value, 1), 1});
}

sm_value *sm_emit_routed(sm_lowering *l, const sm_routed_draft *draft, const sm_shape *shape,
                         const sm_placement *placement)
{
    sm_node model = draft->node;
    model.origin = l->origin;
    model.result_count = 1;
    sm_value *result = sm_region_append(l->plan, l->scope->region, &model, shape)->results[0];
    result->placement = placement;
    l->scope->cost += l->scope->frequency * (double)sm_attr_int(&model, SM_ATTR_USUAL_BYTES);
    return result;
}

/* Routes slices and updates at run-time offsets, and the program's own ragged all-to-alls. */
#include "partition/lower/routed/routed.h"

/* A copy between a whole tensor and a window of it, which is split over the same axes. */
typedef struct {
    const sm_placement *whole, *window;
    sm_ints groups;
    int group_size;
} box_routing;

/* Fails unless the window can move along a split dimension. */
static bool find_routing(const sm_lowering *l, const sm_placement *whole, const sm_shape *window,
                         int wrapped, box_routing *out)
{
    if (!whole)
        return false;
    int64_t dims[SM_MAX_RANK];
    sm_ints routed = {dims, 0};
    sm_placement part = *whole;
    for (int d = 0; d < whole->rank; d++) {
        if (window->dim[d] == whole->dim[d]->extent && d != wrapped)
            continue;
        if (window->dim[d] != whole->dim[d]->extent)
            part.dim[d] = sm_split_even(l->devices, whole->dim[d]->axis, window->dim[d]);
        if (whole->dim[d]->axis)
            dims[routed.count++] = d;
    }
    if (!routed.count)
        return false;
    const sm_axis *axis = sm_dims_axis(l->devices, whole, routed);
    *out = (box_routing){
        whole, sm_placement_intern(l->devices, &part),
        sm_axis_groups(l->devices, axis, sm_unrouted_axes(l->devices, whole, routed)), axis->size};
    return out->groups.count && out->window->exact;
}

/* Each element of the source goes to one member of the group at most. */
static int64_t box_bytes(const sm_placement *source, const sm_shape *window, int device)
{
    int64_t elements = 1;
    for (int d = 0; d < window->rank; d++)
        elements *= sm_min(sm_span_length(sm_split_span(source->dim[d], device)), window->dim[d]);
    return elements * sm_type_size(window->type);
}

static sm_routed_draft draft_box_copy(const sm_lowering *l, sm_op op, const box_routing *r,
                                      const sm_shape *window)
{
    sm_routed_draft draft = {.node.op = op};
    int64_t *bytes = SM_NEW(l->arena, int64_t, l->devices->count), most = 0;
    for (int d = 0; d < l->devices->count; d++) {
        bytes[d] = box_bytes(op == SM_OP_ROUTED_SLICE ? r->whole : r->window, window, d);
        most = sm_max(most, bytes[d]);
    }
    sm_routed_set(l, &draft, SM_ATTR_GROUPS, r->groups);
    sm_routed_set_int(l, &draft, SM_ATTR_GROUP_SIZE, r->group_size);
    sm_routed_set(l, &draft, SM_ATTR_MOST_BYTES, (sm_ints){bytes, l->devices->count});
    sm_routed_set_int(l, &draft, SM_ATTR_USUAL_BYTES, most);
    return draft;
}

/* A rule's exchanges can overlap with other work, so a routed copy must send clearly less. */
static bool is_cheaper(const sm_lowering *l, const sm_node *node, const sm_routed_draft *draft,
                       sm_method_cost routed)
{
    routed.price += (double)sm_attr_int(&draft->node, SM_ATTR_USUAL_BYTES);
    return l->program->always_methods || routed.price < 0.75 * sm_cost_by_rule(l, node, 1).price;
}

static sm_value *whole_everywhere(sm_lowering *l, const sm_value *value)
{
    return sm_materialise(l, sm_lowered_of(l, value),
                          sm_placement_whole(l->devices, &value->shape, NULL));
}

/* The operands of the routed node: room for `tensors` of them, and then the node's starts. */
static sm_value **with_starts(sm_lowering *l, const sm_node *node, int tensors,
                              sm_routed_draft *draft)
{
    draft->node.operand_count = node->operand_count;
    draft->node.operands = SM_NEW(l->arena, sm_value *, node->operand_count);
    for (int i = tensors; i < node->operand_count; i++)
        draft->node.operands[i] = whole_everywhere(l, node->operands[i]);
    return draft->node.operands;
}

/* The dimension along which a slice's operand is one tensor twice, as in a roll, or -1. */
static int wrapped_dim(const sm_node *slice)
{
    const sm_node *joined = slice->operands[0]->node;
    if (!joined || joined->op != SM_OP_CONCATENATE || joined->operand_count != 2 ||
        joined->operands[0] != joined->operands[1])
        return -1;
    int dim = (int)sm_attr_int(joined, SM_ATTR_DIMENSION);
    return slice->results[0]->shape.dim[dim] <= joined->operands[0]->shape.dim[dim] ? dim : -1;
}

bool sm_route_dynamic_slice(sm_lowering *l, const sm_node *node)
{
    const sm_value *result = node->results[0], *x = node->operands[0];
    int wrapped = wrapped_dim(node);
    if (wrapped >= 0)
        x = x->node->operands[0];
    box_routing r;
    if (sm_lowered_of(l, x)->anywhere ||
        !find_routing(l, sm_resting_placement(l, x, l->program->manual[result->id]), &result->shape,
                      wrapped, &r))
        return false;
    sm_routed_draft draft = draft_box_copy(l, SM_OP_ROUTED_SLICE, &r, &result->shape);
    sm_method_cost cost = {0};
    sm_add_operand_cost(l, x, r.whole, 1, &cost);
    sm_add_result_cost(l, result, r.window, 1, &cost);
    if (!is_cheaper(l, node, &draft, cost))
        return false;
    if (wrapped >= 0)
        sm_routed_set_int(l, &draft, SM_ATTR_WRAPS, wrapped);
    sm_value **operands = with_starts(l, node, 1, &draft);
    operands[0] = sm_materialise(l, sm_lowered_of(l, x), r.whole);
    sm_define(l, result, sm_emit_routed(l, &draft, &result->shape, r.window));
    return true;
}

bool sm_route_dynamic_update(sm_lowering *l, const sm_node *node)
{
    const sm_value *result = node->results[0], *x = node->operands[0], *update = node->operands[1];
    box_routing r;
    if (sm_lowered_of(l, update)->anywhere || !sm_shape_elements(&update->shape) ||
        !find_routing(l,
                      sm_resting_placement(l, sm_lowered_of(l, x)->anywhere ? result : x,
                                           l->program->manual[result->id]),
                      &update->shape, -1, &r))
        return false;
    sm_routed_draft draft = draft_box_copy(l, SM_OP_ROUTED_UPDATE, &r, &update->shape);
    sm_method_cost cost = {0};
    sm_add_operand_cost(l, x, r.whole, 1, &cost);
    sm_add_operand_cost(l, update, r.window, 1, &cost);
    sm_add_result_cost(l, result, r.whole, 1, &cost);
    if (!is_cheaper(l, node, &draft, cost))
        return false;
    sm_value **operands = with_starts(l, node, 2, &draft);
    operands[0] = sm_materialise(l, sm_lowered_of(l, x), r.whole);
    operands[1] = sm_materialise(l, sm_lowered_of(l, update), r.window);
    sm_define(l, result, sm_emit_routed(l, &draft, &result->shape, r.whole));
    return true;
}

static bool is_alike_in_groups(const sm_split *split, sm_ints groups, int64_t size)
{
    for (int i = 0; i < groups.count; i++)
        if (sm_axis_coord(split->axis, (int)groups.at[i]) !=
            sm_axis_coord(split->axis, (int)groups.at[i - i % size]))
            return false;
    return true;
}

/* The rows are whole, but each may be cut along axes that the groups do not cross. */
static const sm_placement *ragged_placement(const sm_lowering *l, const sm_node *node)
{
    const sm_value *result = node->results[0];
    const sm_placement *preferred = l->preferred->values[result->id];
    sm_placement placement = *sm_placement_whole(l->devices, &result->shape, preferred->manual);
    for (int d = 1; d < placement.rank; d++)
        if (is_alike_in_groups(preferred->dim[d], sm_attr_list(node, SM_ATTR_GROUPS),
                               sm_attr_int(node, SM_ATTR_GROUP_SIZE)))
            placement.dim[d] = preferred->dim[d];
    return sm_placement_intern(l->devices, &placement);
}

/* A device is taken to send no more than the larger of its two buffers. Only one that sends the
 * same rows to many members can exceed that. */
static void count_ragged_bytes(const sm_lowering *l, const sm_placement *output,
                               const sm_placement *input, sm_type type, sm_routed_draft *draft)
{
    enum { LANDING_BYTES = 2 * sizeof(int64_t) };
    int64_t size = sm_attr_int(&draft->node, SM_ATTR_GROUP_SIZE);
    int64_t pieces = draft->node.operands[SM_RAGGED_SIZES]->shape.dim[0];
    int64_t *bytes = SM_NEW(l->arena, int64_t, l->devices->count);
    for (int d = 0; size > 1 && d < l->devices->count; d++)
        bytes[d] = sm_max(sm_placement_elements(output, d), sm_placement_elements(input, d)) *
                       sm_type_size(type) +
                   (pieces - pieces / size) * LANDING_BYTES;
    int64_t filled = sm_min(sm_placement_bytes(output, type), sm_placement_bytes(input, type));
    sm_routed_set(l, draft, SM_ATTR_MOST_BYTES, (sm_ints){bytes, l->devices->count});
    sm_routed_set_int(l, draft, SM_ATTR_USUAL_BYTES, filled - filled / size);
}

void sm_route_ragged_rows(sm_lowering *l, const sm_node *node)
{
    const sm_value *result = node->results[0];
    const sm_placement *output = ragged_placement(l, node);
    const sm_placement *input = sm_placement_with_dim(
        l->devices, output, 0,
        sm_split_even(l->devices, NULL, node->operands[SM_RAGGED_INPUT]->shape.dim[0]));
    sm_routed_draft draft = {.node.op = node->op};
    sm_value **operands = with_starts(l, node, SM_RAGGED_FROM, &draft);
    for (int i = SM_RAGGED_OUTPUT; i <= SM_RAGGED_INPUT; i++)
        operands[i] = sm_materialise(l, sm_lowered_of(l, node->operands[i]),
                                     i == SM_RAGGED_INPUT ? input : output);
    sm_routed_set(l, &draft, SM_ATTR_GROUPS, sm_attr_list(node, SM_ATTR_GROUPS));
    sm_routed_set(l, &draft, SM_ATTR_GROUP_SIZE, sm_attr_list(node, SM_ATTR_GROUP_SIZE));
    count_ragged_bytes(l, output, input, result->shape.type, &draft);
    sm_define(l, result, sm_emit_routed(l, &draft, &result->shape, output));
}

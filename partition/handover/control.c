/* Localises loops and conditionals.
 *
 * In a manual region the instances may disagree on a predicate. If there is a collective within,
 * XLA's devices would then wait for each other for ever. So all go in step through every trip and
 * branch that any needs, and each keeps only the results that are meant for it. */
#include "partition/handover/localiser.h"

sm_region *sm_enter_region(sm_localiser *l)
{
    sm_region *outer = l->emit.region;
    l->emit.region = sm_region_create(l->emit.graph);
    return outer;
}

sm_region *sm_leave_region(sm_localiser *l, sm_region *outer, sm_value *const *results, int count)
{
    sm_region *region = l->emit.region;
    for (int i = 0; i < count; i++)
        sm_region_add_result(l->emit.graph, region, results[i]);
    l->emit.region = outer;
    return region;
}

static sm_value **emit_control(const sm_localiser *l, sm_op op, sm_values operands,
                               sm_region **regions, int count)
{
    sm_local_draft *draft = sm_local_op(l, op, operands.at, operands.count);
    draft->node.regions = regions;
    draft->node.region_count = count;
    return sm_local_emit(l, draft, NULL);
}

sm_value **sm_emit_case(const sm_localiser *l, sm_value *index, sm_region **branches, int count)
{
    index = sm_as_type(l, index, SM_S32);
    return emit_control(l, SM_OP_CONDITIONAL, (sm_values){&index, 1, 0}, branches, count);
}

/* Localises a region in place. The list of its results has room for one more. */
static sm_value **inline_region(sm_localiser *l, const sm_region *region,
                                sm_value *const *arguments)
{
    for (int i = 0; i < region->parameters.count; i++)
        l->tiles[region->parameters.at[i]->id] = arguments[i];
    sm_localise_region(l, region);
    sm_value **results = SM_NEW(l->arena, sm_value *, region->results.count + 1);
    for (int i = 0; i < region->results.count; i++)
        results[i] = l->tiles[region->results.at[i]->id];
    return results;
}

/* The same where only the instances for which `active` holds take this path. The others keep
 * `unchanged`. */
static sm_value **inline_if(sm_localiser *l, sm_value *active, const sm_region *region,
                            sm_value *const *unchanged)
{
    sm_value *outer = l->active;
    l->active = active;
    sm_value **results = inline_region(l, region, unchanged);
    l->active = outer;
    for (int i = 0; i < region->results.count; i++)
        results[i] = sm_where(l, active, results[i], unchanged[i]);
    return results;
}

static bool has_exchange(const sm_node *node)
{
    bool found = sm_op_describe(node->op)->exchange;
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
        for (int n = 0; !found && n < node->regions[r]->nodes.count; n++)
            found = has_exchange(node->regions[r]->nodes.at[n]);
    return found;
}

/* On a path that an instance does not take, its own loops might never end. So those go in step
 * too. */
static bool goes_in_step(const sm_localiser *l, const sm_node *node, const sm_value *predicate)
{
    return predicate->placement->manual && (l->active || has_exchange(node));
}

/* Whether the flag is set on any device that has the same coordinate as this one. */
static sm_value *on_any(sm_localiser *l, sm_value *flag, const sm_axis *axis)
{
    const int count = l->devices->count;
    const sm_ints all = sm_axis_groups(l->devices, sm_axis_copies(l->devices, NULL), NULL);
    sm_value *own = sm_as_shape(l, flag, &(sm_shape){SM_PRED, 1, {1}});
    sm_local_draft *gather = sm_local_collective(l, SM_OP_ALL_GATHER, own, all, count);
    sm_local_set(l, gather, SM_ATTR_DIMENSION, SM_INTS(0));
    sm_value *flags = *sm_local_emit(l, gather, NULL);
    if (axis) {
        const sm_per_device coordinates = sm_coordinates(l, axis);
        flags =
            sm_both(l, flags,
                    sm_compare_with(l, SM_EQ, sm_index_table(l, (sm_ints){coordinates.at, count}),
                                    coordinates));
    }
    return sm_emit_reduce(&l->emit, flags, SM_INTS(0), SM_ANY_BITS);
}

/* Whether this instance of a predicate matters. It may to another device, which shares it and
 * takes the path. */
static sm_value *is_needed(sm_localiser *l, const sm_value *predicate)
{
    return l->active ? on_any(l, l->active, predicate->placement->manual) : NULL;
}

static sm_value **add_state(sm_localiser *l, sm_values like)
{
    for (int i = 0; i < like.count; i++)
        sm_region_add_parameter(l->emit.graph, l->emit.region, &like.at[i]->shape);
    return l->emit.region->parameters.at;
}

/* Whether an instance that was active makes another trip. */
static sm_value *goes_on(sm_localiser *l, const sm_node *loop, sm_value *const *state,
                         sm_value *active)
{
    sm_value *outer = l->active;
    l->active = active;
    sm_value *predicate = *inline_region(l, loop->regions[0], state);
    l->active = outer;
    return sm_both(l, predicate, active);
}

/* The state ends with a flag, which says whether the instance makes the next trip. */
static sm_value **loop_in_step(sm_localiser *l, const sm_node *node)
{
    const int count = node->operand_count;
    sm_values initial = {sm_operand_tiles(l, node), count, count};
    sm_value *starts = goes_on(l, node, initial.at, is_needed(l, node->regions[0]->results.at[0]));
    SM_PUSH(l->arena, initial, starts);

    sm_region *outer = sm_enter_region(l), *regions[2];
    sm_value *any = on_any(l, add_state(l, initial)[count], NULL);
    regions[0] = sm_leave_region(l, outer, &any, 1);

    sm_enter_region(l);
    sm_value **state = add_state(l, initial);
    sm_value **next = inline_if(l, state[count], node->regions[1], state);
    next[count] = goes_on(l, node, next, state[count]);
    regions[1] = sm_leave_region(l, outer, next, count + 1);
    return emit_control(l, SM_OP_WHILE, initial, regions, 2);
}

static sm_region **localise_regions(sm_localiser *l, const sm_node *node, sm_values state)
{
    sm_region **regions = SM_NEW(l->arena, sm_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++) {
        sm_region *outer = sm_enter_region(l);
        sm_value **results = inline_region(l, node->regions[r], add_state(l, state));
        regions[r] = sm_leave_region(l, outer, results, node->regions[r]->results.count);
    }
    return regions;
}

void sm_localise_while(sm_localiser *l, const sm_node *node)
{
    const sm_values initial = {sm_operand_tiles(l, node), node->operand_count, 0};
    sm_set_tiles(
        l, node,
        goes_in_step(l, node, node->regions[0]->results.at[0])
            ? loop_in_step(l, node)
            : emit_control(l, SM_OP_WHILE, initial, localise_regions(l, node, initial), 2));
}

static sm_value **branch_in_step(sm_localiser *l, const sm_node *node)
{
    const int count = node->result_count, last = node->region_count - 1;
    const sm_shape *shapes = sm_result_tile_shapes(l, node);
    sm_value **results = SM_NEW(l->arena, sm_value *, count);
    for (int i = 0; i < count; i++)
        results[i] = sm_emit_splat(&l->emit, &shapes[i], 0);
    sm_value *needed = is_needed(l, node->operands[0]);
    sm_value *index = sm_as_type(l, sm_operand_tile(l, node, 0), l->index_type);
    index = sm_where(l, sm_is_within(l, &index->shape, -1, index, sm_uniform(last)), index,
                     sm_own_number(l, sm_uniform(last)));
    for (int r = 0; r <= last; r++) {
        sm_value *taken = sm_both(l, needed, sm_compare_with(l, SM_EQ, index, sm_uniform(r)));
        sm_region *outer = sm_enter_region(l), *branches[2];
        branches[0] = sm_leave_region(l, outer, results, count);
        sm_enter_region(l);
        branches[1] =
            sm_leave_region(l, outer, inline_if(l, taken, node->regions[r], results), count);
        results = sm_emit_case(l, on_any(l, taken, NULL), branches, 2);
    }
    return results;
}

void sm_localise_conditional(sm_localiser *l, const sm_node *node)
{
    sm_set_tiles(l, node,
                 goes_in_step(l, node, node->operands[0])
                     ? branch_in_step(l, node)
                     : sm_emit_case(l, sm_operand_tile(l, node, 0),
                                    localise_regions(l, node, (sm_values){0}), node->region_count));
}

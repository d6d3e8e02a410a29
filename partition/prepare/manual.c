/* Manual regions: their boundaries, and which devices have different instances of each value. */
#include "partition/prepare/groups.h"

static sm_status resolve_boundary(void *context, sm_node *node, sm_error *err)
{
    const sm_prepared_program *program = context;
    if (!node->boundary)
        return SM_OK;
    sm_devices *devices = program->devices;
    bool enters = node->op == SM_OP_TO_LOCAL;
    const sm_shape *global = &(enters ? node->operands[0] : node->results[0])->shape;
    const sm_shape *local = &(enters ? node->results[0] : node->operands[0])->shape;
    sm_placement blocks =
        *sm_placement_resolve(devices, node->boundary, global, program->partitions);
    for (int d = 0; d < global->rank; d++) {
        int64_t parts = local->dim[d] ? global->dim[d] / local->dim[d] : 1;
        const sm_axis *axis = blocks.dim[d]->axis;
        if (parts < 1 || parts * local->dim[d] != global->dim[d] || sm_axis_size(axis) % parts)
            return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                              "the manual region's %s is not a tile of %s sharded %s",
                              sm_shape_text(local).text, sm_shape_text(global).text,
                              sm_sharding_text(program->arena, node->boundary));
        blocks.dim[d] =
            sm_split_even(devices, sm_axis_major(devices, axis, (int)parts), global->dim[d]);
    }
    blocks.holders = NULL;
    blocks.manual = sm_axis_join(devices, blocks.manual, sm_id_axis(program, SM_OP_REPLICA_ID));
    node->blocks = sm_placement_intern(devices, &blocks);
    return SM_OK;
}

sm_status sm_resolve_boundaries(sm_prepared_program *program, sm_error *err)
{
    return sm_region_walk(program->graph->body, resolve_boundary, program, err);
}

/* The axis along which devices hold different blocks, or different terms of an unreduced tensor. */
static const sm_axis *block_axes(sm_devices *devices, const sm_placement *blocks)
{
    const sm_axis *axis = sm_axis_join(devices, blocks->partial, NULL);
    for (int d = 0; d < blocks->rank; d++)
        axis = sm_axis_join(devices, axis, blocks->dim[d]->axis);
    return axis;
}

const sm_axis *sm_blocks_axes(sm_devices *devices, const sm_placement *blocks)
{
    return sm_axis_join(devices, block_axes(devices, blocks), blocks->manual);
}

static const sm_split *compose_splits(sm_devices *devices, const sm_split *block,
                                      const sm_split *local)
{
    void **slot = sm_devices_memo(devices, "compose", block, local, 0);
    if (!*slot) {
        const sm_axis *axis = sm_axis_product(devices, block->axis, local->axis);
        int count = sm_axis_size(axis), parts = sm_axis_size(local->axis);
        sm_span *spans = SM_NEW(devices->arena, sm_span, count);
        for (int c = 0; c < count; c++) {
            int64_t origin = block->spans[c / parts].start;
            sm_span within = local->spans[c % parts];
            spans[c] = (sm_span){origin + within.start, origin + within.stop};
        }
        *slot = (void *)sm_split_from(devices, axis, block->extent, spans);
    }
    return *slot;
}

const sm_placement *sm_blocks_compose(sm_devices *devices, const sm_placement *blocks,
                                      const sm_placement *local, const sm_axis *manual)
{
    sm_placement global = *blocks;
    global.manual = manual;
    global.holders = local->holders;
    for (int d = 0; d < global.rank; d++)
        global.dim[d] = compose_splits(devices, blocks->dim[d], local->dim[d]);
    return sm_placement_intern(devices, &global);
}

typedef struct {
    sm_prepared_program *program;
    bool changed;
} analysis;

static const sm_axis *manual_of(const analysis *a, const sm_value *value)
{
    return a->program->manual[value->id];
}

static void vary(analysis *a, const sm_value *value, const sm_axis *axis)
{
    const sm_axis *joined = sm_axis_join(a->program->devices, manual_of(a, value), axis);
    a->changed |= joined != manual_of(a, value);
    a->program->manual[value->id] = joined;
}

/* A loop's state varies over the axes of every value that flows into it, and over those of the
 * condition, which decides the number of trips. */
static void visit_while(analysis *a, const sm_node *node)
{
    const sm_region *condition = node->regions[0], *body = node->regions[1];
    for (int i = 0; i < node->result_count; i++) {
        const sm_value *state = node->results[i];
        vary(a, state, manual_of(a, node->operands[i]));
        vary(a, state, manual_of(a, body->results.at[i]));
        vary(a, state, manual_of(a, condition->results.at[0]));
        vary(a, condition->parameters.at[i], manual_of(a, state));
        vary(a, body->parameters.at[i], manual_of(a, state));
    }
}

static sm_status visit_collective(analysis *a, const sm_node *node, sm_error *err)
{
    sm_groups groups;
    SM_TRY(sm_groups_of(a->program, node, &groups, err));
    const sm_value *result = node->results[0];
    vary(a, result,
         groups.source ? sm_axis_from_keys(a->program->devices, groups.source) : groups.instances);
    if (node->op == SM_OP_REDUCE_SCATTER || node->op == SM_OP_ALL_TO_ALL ||
        node->op == SM_OP_RAGGED_ALL_TO_ALL)
        vary(a, result, groups.position);
    return SM_OK;
}

static sm_status visit_node(void *context, sm_node *node, sm_error *err)
{
    analysis *a = context;
    if (sm_op_describe(node->op)->collective)
        return visit_collective(a, node, err);
    switch (node->op) {
    case SM_OP_WHILE:
        visit_while(a, node);
        return SM_OK;
    case SM_OP_TO_GLOBAL:
        vary(a, node->results[0], node->blocks->manual);
        return SM_OK;
    case SM_OP_BARRIER:
        for (int i = 0; i < node->result_count; i++)
            vary(a, node->results[i], manual_of(a, node->operands[i]));
        return SM_OK;
    case SM_OP_TO_LOCAL:
        vary(a, node->results[0], block_axes(a->program->devices, node->blocks));
        break;
    case SM_OP_PARTITION_ID:
    case SM_OP_REPLICA_ID:
        vary(a, node->results[0], sm_id_axis(a->program, node->op));
        break;
    default:
        break;
    }
    const sm_axis *operands = NULL;
    for (int i = 0; i < node->operand_count; i++)
        operands = sm_axis_join(a->program->devices, operands, manual_of(a, node->operands[i]));
    for (int i = 0; i < node->result_count; i++) {
        vary(a, node->results[i], operands);
        for (int r = 0; node->op == SM_OP_CONDITIONAL && r < node->region_count; r++)
            vary(a, node->results[i], manual_of(a, node->regions[r]->results.at[i]));
    }
    return SM_OK;
}

sm_status sm_find_instances(sm_prepared_program *program, sm_error *err)
{
    const sm_graph *graph = program->graph;
    const sm_axis *replicas = sm_id_axis(program, SM_OP_REPLICA_ID);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!graph->inputs.at[i].same_in_replicas)
            vary(&(analysis){program, false}, graph->body->parameters.at[i], replicas);
    for (analysis a = {program, true}; a.changed;) {
        a.changed = false;
        SM_TRY(sm_region_walk(program->graph->body, visit_node, &a, err));
    }
    return SM_OK;
}

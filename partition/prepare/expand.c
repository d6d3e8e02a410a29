/* Rewrites ops that have no partitioning rule as ops that have one. A collective joins its members'
 * instances into one global tensor, does ordinary work on that, and hands each member a block of
 * the result. */
#include "ir/emit.h"
#include "partition/prepare/groups.h"
#include "partition/rules/reshape.h"

typedef struct {
    sm_prepared_program *program;
    sm_emitter emit;
    sm_value **replacement; /* by the id of an original value */
} expander;

static sm_value *emit_boundary(const expander *x, sm_op op, sm_value *operand,
                               const sm_placement *blocks, const sm_shape *shape)
{
    sm_node model = {.op = op,
                     .origin = x->emit.origin,
                     .operands = &operand,
                     .operand_count = 1,
                     .result_count = 1,
                     .blocks = blocks};
    return sm_region_append(x->emit.graph, x->emit.region, &model, shape)->results[0];
}

static const sm_placement *blocks_along(const expander *x, const sm_shape *global, int dim,
                                        const sm_axis *axis, const sm_axis *manual)
{
    sm_devices *devices = x->program->devices;
    return sm_placement_with_dim(devices, sm_placement_whole(devices, global, manual), dim,
                                 sm_split_even(devices, axis, global->dim[dim]));
}

/* The instances at each coordinate of `axis`, joined along `dim`. */
static sm_value *join(const expander *x, sm_value *local, int dim, const sm_axis *axis,
                      const sm_axis *still_manual)
{
    sm_shape global = local->shape;
    global.dim[dim] *= sm_axis_size(axis);
    return emit_boundary(x, SM_OP_TO_GLOBAL, local,
                         blocks_along(x, &global, dim, axis, still_manual), &global);
}

/* As join, along a new first dimension. */
static sm_value *stack(const expander *x, sm_value *local, const sm_axis *axis,
                       const sm_axis *still_manual)
{
    sm_shape row = {local->shape.type, local->shape.rank + 1, {1}};
    for (int d = 1; d < row.rank; d++)
        row.dim[d] = local->shape.dim[d - 1];
    return join(x, sm_emit_reshape(&x->emit, local, &row), 0, axis, still_manual);
}

static sm_value *scatter_blocks(const expander *x, sm_value *global, int dim, const sm_axis *axis)
{
    sm_shape local = global->shape;
    local.dim[dim] /= sm_axis_size(axis);
    return emit_boundary(x, SM_OP_TO_LOCAL, global,
                         blocks_along(x, &global->shape, dim, axis, NULL), &local);
}

static sm_value *take_row(const expander *x, sm_value *rows, int64_t row, const sm_shape *shape)
{
    sm_box box = sm_box_whole(&rows->shape);
    box.span[0] = (sm_span){row, row + 1};
    return sm_emit_reshape(&x->emit, sm_emit_slice(&x->emit, rows, &box), shape);
}

/* Reduces the rows one by one, for a reducer that is not a known monoid and so has no identity to
 * start from. */
static sm_value *fold_rows(const expander *x, const sm_node *node, sm_value *rows)
{
    const sm_shape *shape = &node->operands[0]->shape;
    sm_value *operands[2] = {take_row(x, rows, 0, shape)};
    for (int64_t row = 1; row < rows->shape.dim[0]; row++) {
        operands[1] = take_row(x, rows, row, shape);
        sm_region *reducer = sm_region_clone(x->emit.graph, node->regions[0]);
        sm_node model = {.op = SM_OP_FUSION,
                         .origin = node->origin,
                         .operands = operands,
                         .regions = &reducer,
                         .operand_count = 2,
                         .result_count = 1,
                         .region_count = 1};
        operands[0] = sm_region_append(x->emit.graph, x->emit.region, &model, shape)->results[0];
    }
    return operands[0];
}

static sm_value *all_reduce(const expander *x, const sm_node *node, const sm_groups *groups)
{
    sm_value *rows = stack(x, node->operands[0], groups->position, groups->instances);
    sm_monoid monoid = sm_region_monoid(node->regions[0]);
    return monoid ? sm_emit_reduce(&x->emit, rows, SM_INTS(0), monoid) : fold_rows(x, node, rows);
}

static sm_value *reduce_scatter(const expander *x, const sm_node *node, const sm_groups *groups)
{
    return scatter_blocks(x, all_reduce(x, node, groups), (int)sm_attr_int(node, SM_ATTR_DIMENSION),
                          groups->position);
}

/* The TO_LOCAL makes the data move at the all-gather, as the user asked, and not after later
 * work. */
static sm_value *all_gather(const expander *x, const sm_node *node, const sm_groups *groups)
{
    sm_value *global = join(x, node->operands[0], (int)sm_attr_int(node, SM_ATTR_DIMENSION),
                            groups->position, groups->instances);
    return emit_boundary(x, SM_OP_TO_LOCAL, global,
                         sm_placement_whole(x->program->devices, &global->shape, groups->position),
                         &global->shape);
}

static sm_value *all_to_all(const expander *x, const sm_node *node, const sm_groups *groups)
{
    int split = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    int concat = (int)sm_attr_int(node, SM_ATTR_CONCAT_DIMENSION);
    const sm_axis *position = groups->position;
    if (split != concat)
        return scatter_blocks(x, join(x, node->operands[0], concat, position, groups->instances),
                              split, position);
    sm_value *pieces = scatter_blocks(x, stack(x, node->operands[0], position, groups->instances),
                                      split + 1, position);
    int64_t order[SM_MAX_RANK];
    for (int d = 0; d < pieces->shape.rank; d++)
        order[d] = d < split ? d + 1 : d == split ? 0 : d;
    pieces = sm_emit_transpose(&x->emit, pieces, (sm_ints){order, pieces->shape.rank});
    return sm_emit_reshape(&x->emit, pieces, &node->results[0]->shape);
}

/* Each device takes the row of its source, from a stack with a row of zeros added. */
static sm_value *permute(const expander *x, const sm_node *node, const sm_groups *groups)
{
    sm_devices *devices = x->program->devices;
    const sm_axis *instances = groups->instances;
    sm_value *parts[2] = {stack(x, node->operands[0], instances, NULL)};
    sm_shape row = parts[0]->shape;
    row.dim[0] = 1;
    parts[1] = sm_emit_splat(&x->emit, &row, 0);
    sm_value *rows = sm_emit_concatenate(&x->emit, parts, 2, 0);

    const sm_axis *axis = sm_axis_from_keys(devices, groups->source);
    sm_span *spans = SM_NEW(x->program->arena, sm_span, sm_axis_size(axis));
    for (int d = 0; d < devices->count; d++) {
        int64_t source = groups->source[d] < 0 ? sm_axis_size(instances) : groups->source[d];
        spans[sm_axis_coord(axis, d)] = (sm_span){source, source + 1};
    }
    const sm_placement *blocks =
        sm_placement_with_dim(devices, sm_placement_whole(devices, &rows->shape, instances), 0,
                              sm_split_from(devices, axis, rows->shape.dim[0], spans));
    return sm_emit_reshape(&x->emit, emit_boundary(x, SM_OP_TO_LOCAL, rows, blocks, &row),
                           &node->results[0]->shape);
}

static sm_value *(*const collectives[SM_OP_COUNT])(const expander *, const sm_node *,
                                                   const sm_groups *) = {
    [SM_OP_ALL_REDUCE] = all_reduce,         [SM_OP_ALL_GATHER] = all_gather,
    [SM_OP_REDUCE_SCATTER] = reduce_scatter, [SM_OP_ALL_TO_ALL] = all_to_all,
    [SM_OP_COLLECTIVE_PERMUTE] = permute,    [SM_OP_COLLECTIVE_BROADCAST] = permute,
};

/* Checks a collective's shapes against the size of its groups, which the builder did not know. */
static sm_status check_collective(const sm_node *node, const sm_groups *groups, sm_error *err)
{
    const sm_shape *operand = &node->operands[0]->shape, *result = &node->results[0]->shape;
    sm_shape stacked = *operand;
    if (stacked.rank < SM_MAX_RANK)
        stacked.dim[stacked.rank] = sm_max(groups->size, sm_axis_size(groups->instances) + 1);
    stacked.rank++;
    if (!sm_shape_is_valid(&stacked))
        return sm_fail_at(err, SM_UNSUPPORTED, node->origin, "%s is too large for a collective",
                          sm_shape_text(operand).text);
    sm_shape expected = *operand;
    int64_t *size = &expected.dim[sm_attr_int(node, SM_ATTR_DIMENSION)];
    bool divides = true;
    if (node->op == SM_OP_REDUCE_SCATTER || node->op == SM_OP_ALL_TO_ALL) {
        divides = *size % groups->size == 0;
        *size /= groups->size;
    }
    if (node->op == SM_OP_ALL_GATHER)
        *size *= groups->size;
    if (node->op == SM_OP_ALL_TO_ALL)
        expected.dim[sm_attr_int(node, SM_ATTR_CONCAT_DIMENSION)] *= groups->size;
    if (!divides || !sm_shape_equal(&expected, result))
        return sm_fail_at(err, SM_BAD_INPUT, node->origin, "groups of %d cannot turn %s into %s",
                          groups->size, sm_shape_text(operand).text, sm_shape_text(result).text);
    return SM_OK;
}

/* A ragged all-to-all stays in the graph, with groups that list devices. */
static sm_status list_ragged_groups(const expander *x, sm_node *node, sm_error *err)
{
    sm_groups groups;
    SM_TRY(sm_groups_of(x->program, node, &groups, err));
    if (node->operands[2]->shape.dim[0] % groups.size)
        return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                          "groups of %d cannot share the pieces that %s lists", groups.size,
                          sm_shape_text(&node->operands[2]->shape).text);
    sm_arena *arena = x->program->graph->arena;
    const int64_t *numbers = SM_COPY(arena, SM_INTS(groups.size, SM_FLATTENED_IDS).at, 2);
    const sm_attr attrs[] = {
        {SM_ATTR_GROUPS,
         {SM_COPY(arena, groups.members.at, groups.members.count), groups.members.count}},
        {SM_ATTR_GROUP_SIZE, {&numbers[0], 1}},
        {SM_ATTR_GROUP_MODE, {&numbers[1], 1}}};
    node->attrs = SM_COPY(arena, attrs, SM_COUNT(attrs));
    node->attr_count = SM_COUNT(attrs);
    return SM_OK;
}

static sm_value *device_id(const expander *x, const sm_node *node)
{
    const sm_axis *axis = sm_id_axis(x->program, node->op);
    sm_shape ids = {node->results[0]->shape.type, 1, {sm_axis_size(axis)}};
    return sm_emit_reshape(&x->emit, scatter_blocks(x, sm_emit_iota(&x->emit, &ids, 0), 0, axis),
                           &node->results[0]->shape);
}

/* Rewrites a reshape as one that merges dimensions and one that splits them. In the merged shape a
 * single exchange can recut the tiles. Returns NULL if the reshape is simple already. */
static sm_value *reshape_in_two(const expander *x, const sm_node *node)
{
    const sm_shape *from = &node->operands[0]->shape, *to = &node->results[0]->shape;
    sm_dim_group groups[SM_MAX_GROUPS];
    int count = sm_reshape_groups(from, to, groups);
    sm_shape middle = {.type = from->type};
    for (int g = 0; g < count; g++) {
        bool mixed = sm_span_length(groups[g].from) > 1 && sm_span_length(groups[g].to) > 1;
        for (int64_t d = groups[g].from.start; d < groups[g].from.stop; d++) {
            if (mixed && d > groups[g].from.start)
                middle.dim[middle.rank - 1] *= from->dim[d];
            else
                middle.dim[middle.rank++] = from->dim[d];
        }
    }
    if (middle.rank == from->rank)
        return NULL;
    return sm_emit_reshape(&x->emit, sm_emit_reshape(&x->emit, node->operands[0], &middle), to);
}

static void substitute(const expander *x, sm_value **values, int count)
{
    for (int i = 0; i < count; i++)
        if (x->replacement[values[i]->id])
            values[i] = x->replacement[values[i]->id];
}

static sm_status expand_node(const expander *x, sm_node *node, sm_value **out, sm_error *err)
{
    sm_groups groups;
    if (node->op == SM_OP_RAGGED_ALL_TO_ALL)
        SM_TRY(list_ragged_groups(x, node, err));
    if (collectives[node->op]) {
        SM_TRY(sm_groups_of(x->program, node, &groups, err));
        SM_TRY(check_collective(node, &groups, err));
    }
    substitute(x, node->operands, node->operand_count);
    *out = NULL;
    if (collectives[node->op])
        *out = collectives[node->op](x, node, &groups);
    else if (node->op == SM_OP_PARTITION_ID || node->op == SM_OP_REPLICA_ID)
        *out = device_id(x, node);
    else if (node->op == SM_OP_RESHAPE && sm_shape_is_static(&node->operands[0]->shape) &&
             sm_shape_is_static(&node->results[0]->shape))
        *out = reshape_in_two(x, node);
    return SM_OK;
}

static sm_status expand_region(expander *x, sm_region *region, sm_error *err)
{
    sm_region original = *region;
    region->nodes.at = NULL;
    region->nodes.count = region->nodes.capacity = 0;
    for (int n = 0; n < original.nodes.count; n++) {
        sm_node *node = original.nodes.at[n];
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            SM_TRY(expand_region(x, node->regions[r], err));
        x->emit = (sm_emitter){x->program->graph, region, node->origin};
        sm_value *replacement;
        SM_TRY(expand_node(x, node, &replacement, err));
        if (replacement)
            x->replacement[node->results[0]->id] = replacement;
        else
            SM_PUSH(x->program->graph->arena, region->nodes, node);
    }
    substitute(x, region->results.at, region->results.count);
    return SM_OK;
}

sm_status sm_expand(sm_prepared_program *program, sm_error *err)
{
    expander x = {.program = program,
                  .replacement = SM_NEW(program->arena, sm_value *, program->graph->value_count)};
    return expand_region(&x, program->graph->body, err);
}

/* Inference for control flow, manual regions and collectives. */
#include "ir/infer/infer.h"

static sm_status check_batch_prefix(sm_inference *in, const sm_shape *shape, sm_shape *batch)
{
    sm_shape prefix = *shape;
    prefix.rank = (int)sm_min(shape->rank, batch->rank);
    SM_REQUIRE(in, sm_dims_agree(&prefix, batch), "%s does not start with the %d batch dimensions",
               sm_shape_text(shape).text, batch->rank);
    sm_shape_refine(batch, &prefix);
    return SM_OK;
}

sm_status sm_infer_custom_call(sm_inference *in)
{
    int64_t batch_rank;
    SM_REQUIRE(in, in->node.target, "a custom call needs a target");
    SM_TRY(sm_infer_declared(in, in->declared_count));
    SM_TRY(sm_check_number(in, SM_ATTR_BATCH_RANK, 0, SM_MAX_RANK, &batch_rank));
    sm_shape batch = {.rank = (int)batch_rank};
    for (int d = 0; d < batch.rank; d++)
        batch.dim[d] = SM_DYNAMIC;
    for (int i = 0; i < in->node.operand_count; i++)
        SM_TRY(check_batch_prefix(in, sm_operand_shape(in, i), &batch));
    for (int i = 0; i < in->node.result_count; i++)
        SM_TRY(check_batch_prefix(in, &in->results[i], &batch));
    return SM_OK;
}

sm_status sm_infer_message(sm_inference *in)
{
    if (in->node.op == SM_OP_CHECK)
        SM_REQUIRE(in, sm_shape_equal(sm_operand_shape(in, 0), &(sm_shape){.type = SM_PRED}),
                   "its condition must be one pred, not %s",
                   sm_shape_text(sm_operand_shape(in, 0)).text);
    sm_infer_set_result_count(in, 0);
    return SM_OK;
}

sm_status sm_infer_run_number(sm_inference *in)
{
    in->results[0] = (sm_shape){.type = SM_U64};
    return SM_OK;
}

/* Checks that `values` agree in shape with the node's results. A size that is dynamic in a value
 * becomes dynamic in the result. */
static sm_status match_results(sm_inference *in, const sm_values *values, const char *what)
{
    SM_REQUIRE(in, values->count == in->node.result_count, "%s %d value%s, but there must be %d",
               what, values->count, values->count == 1 ? "" : "s", in->node.result_count);
    for (int i = 0; i < values->count; i++) {
        const sm_shape *shape = &values->at[i]->shape;
        SM_REQUIRE(in, sm_shapes_agree(shape, &in->results[i]),
                   "%s %s at position %d, where %s is needed", what, sm_shape_text(shape).text, i,
                   sm_shape_text(&in->results[i]).text);
        for (int d = 0; d < shape->rank; d++)
            if (shape->dim[d] == SM_DYNAMIC)
                in->results[i].dim[d] = SM_DYNAMIC;
    }
    return SM_OK;
}

sm_status sm_infer_barrier(sm_inference *in)
{
    sm_infer_set_result_count(in, in->node.operand_count);
    for (int i = 0; i < in->node.operand_count; i++)
        in->results[i] = *sm_operand_shape(in, i);
    return SM_OK;
}

sm_status sm_infer_while(sm_inference *in)
{
    const sm_region *condition = in->node.regions[0], *body = in->node.regions[1];
    int64_t trips;
    SM_TRY(sm_infer_barrier(in));
    SM_TRY(match_results(in, &condition->parameters, "the loop's condition takes"));
    SM_TRY(match_results(in, &body->parameters, "the loop's body takes"));
    SM_TRY(match_results(in, &body->results, "the loop's body gives"));
    SM_REQUIRE(in,
               condition->results.count == 1 &&
                   sm_shape_equal(&condition->results.at[0]->shape, &(sm_shape){.type = SM_PRED}),
               "the loop's condition must give one pred[]");
    return sm_check_number(in, SM_ATTR_TRIP_COUNT, 0, INT64_MAX, &trips);
}

sm_status sm_infer_conditional(sm_inference *in)
{
    SM_TRY(sm_check_scalar(in, 0, SM_S32, "the branch index"));
    SM_REQUIRE(in, in->node.region_count > 0, "a conditional needs a branch");
    const sm_values *first = &in->node.regions[0]->results;
    sm_infer_set_result_count(in, first->count);
    for (int i = 0; i < first->count; i++)
        in->results[i] = first->at[i]->shape;
    for (int r = 0; r < in->node.region_count; r++) {
        SM_REQUIRE(in, in->node.regions[r]->parameters.count == 0, "branch %d takes parameters", r);
        SM_TRY(match_results(in, &in->node.regions[r]->results, "a branch gives"));
    }
    return SM_OK;
}

sm_status sm_infer_constrain(sm_inference *in)
{
    (void)in;
    return SM_OK;
}

sm_status sm_infer_boundary(sm_inference *in)
{
    const sm_shape *x = sm_operand_shape(in, 0);
    const sm_sharding *boundary = in->node.boundary;
    SM_REQUIRE(in, boundary, "the edge of a manual region needs a sharding");
    SM_TRY(sm_infer_declared(in, 1));
    in->results[0].type = x->type;
    bool entering = in->node.op == SM_OP_TO_LOCAL, tiled = boundary->kind == SM_SHARDING_TILED;
    const sm_shape *global = entering ? x : in->results, *local = entering ? in->results : x;
    bool fits = global->rank == local->rank && (!tiled || boundary->rank == global->rank) &&
                sm_shape_is_static(global) && sm_shape_is_static(local);
    for (int d = 0; fits && d < global->rank; d++) {
        int64_t whole = global->dim[d], part = local->dim[d];
        fits = whole == part || (tiled && 0 < part && part < whole && whole % part == 0 &&
                                 boundary->tiles[d] % (whole / part) == 0);
    }
    SM_REQUIRE(in, fits, "the sharding at the edge of a manual region does not cut %s into %s",
               sm_shape_text(global).text, sm_shape_text(local).text);
    return SM_OK;
}

sm_status sm_infer_id(sm_inference *in)
{
    in->results[0] = (sm_shape){.type = SM_U32};
    return SM_OK;
}

/* Checks every `step`-th id of GROUPS from the `first`. */
static sm_status check_distinct_ids(sm_inference *in, int first, int step)
{
    sm_ints ids = sm_attr_list(&in->node, SM_ATTR_GROUPS);
    int64_t highest = 0;
    for (int i = first; i < ids.count; i += step) {
        SM_REQUIRE(in, 0 <= ids.at[i] && ids.at[i] < SM_MAX_DEVICES,
                   "%" PRId64 " cannot be the id of a device", ids.at[i]);
        highest = sm_max(highest, ids.at[i]);
    }
    uint32_t *seen = SM_NEW(in->arena, uint32_t, highest / 32 + 1);
    for (int i = first; i < ids.count; i += step) {
        uint32_t bit = 1U << ids.at[i] % 32;
        SM_REQUIRE(in, !(seen[ids.at[i] / 32] & bit), "%s names device %" PRId64 " twice",
                   sm_op_name(in->node.op), ids.at[i]);
        seen[ids.at[i] / 32] |= bit;
    }
    return SM_OK;
}

/* Gives the number of devices in a group, or 0 if that depends on the device count. */
static sm_status check_groups(sm_inference *in, int64_t *members)
{
    int64_t mode;
    int count = sm_attr_list(&in->node, SM_ATTR_GROUPS).count;
    *members = 0;
    SM_TRY(sm_check_number(in, SM_ATTR_GROUP_MODE, SM_CROSS_REPLICA, SM_FLATTENED_IDS, &mode));
    if (!count)
        return SM_OK;
    SM_TRY(sm_check_number(in, SM_ATTR_GROUP_SIZE, 1, count, members));
    SM_REQUIRE(in, count % *members == 0, "%d devices do not make groups of %" PRId64, count,
               *members);
    if (mode == SM_CROSS_REPLICA_AND_PARTITION)
        *members = 0;
    return check_distinct_ids(in, 0, 1);
}

sm_status sm_infer_collective_broadcast(sm_inference *in)
{
    int64_t members;
    return check_groups(in, &members);
}

sm_status sm_infer_all_reduce(sm_inference *in)
{
    int64_t members;
    SM_TRY(check_groups(in, &members));
    return sm_check_reducer(in, 0, 1);
}

/* The size of a group, as the declared change in a dimension implies it. */
static sm_status implied_members(sm_inference *in, int dimension, bool grows, int64_t *members)
{
    const sm_shape *x = sm_operand_shape(in, 0);
    SM_REQUIRE(in, in->declared && in->declared_count == 1 && in->declared->rank == x->rank,
               "%s must be declared with 1 result of rank %d", sm_op_name(in->node.op), x->rank);
    int64_t before = x->dim[dimension], after = in->declared->dim[dimension];
    int64_t whole = grows ? after : before, part = grows ? before : after;
    *members = part > 0 ? sm_max(whole / part, 1) : 1;
    return SM_OK;
}

/* Cuts one dimension of the result among a group, and joins another. Either may be -1. */
static sm_status split_and_join(sm_inference *in, int split, int join)
{
    int64_t members, *dim = in->results[0].dim;
    SM_TRY(check_groups(in, &members));
    if (!members && split == join)
        return SM_OK;
    if (!members) {
        bool by_join = split < 0 || (join >= 0 && dim[split] == 0);
        SM_TRY(implied_members(in, by_join ? join : split, by_join, &members));
    }
    if (split >= 0) {
        SM_REQUIRE(in, sm_size_divides(dim[split], members),
                   "dimension %d of %s does not divide among %" PRId64 " devices", split,
                   sm_shape_text(in->results).text, members);
        dim[split] = sm_size_part(dim[split], members);
    }
    if (join >= 0 && dim[join] != SM_DYNAMIC)
        SM_REQUIRE(in, sm_checked_mul(dim[join], members, &dim[join]),
                   "the result has " SM_TOO_MANY_ELEMENTS);
    return SM_OK;
}

sm_status sm_infer_all_gather(sm_inference *in)
{
    int dimension;
    SM_TRY(sm_check_dimension(in, SM_ATTR_DIMENSION, in->results[0].rank, &dimension));
    return split_and_join(in, -1, dimension);
}

sm_status sm_infer_reduce_scatter(sm_inference *in)
{
    int dimension;
    SM_TRY(sm_check_dimension(in, SM_ATTR_DIMENSION, in->results[0].rank, &dimension));
    SM_TRY(sm_check_reducer(in, 0, 1));
    return split_and_join(in, dimension, -1);
}

sm_status sm_infer_all_to_all(sm_inference *in)
{
    int split, join;
    SM_TRY(sm_check_dimension(in, SM_ATTR_DIMENSION, in->results[0].rank, &split));
    sm_infer_default(in, SM_ATTR_CONCAT_DIMENSION, 1, split);
    SM_TRY(sm_check_dimension(in, SM_ATTR_CONCAT_DIMENSION, in->results[0].rank, &join));
    return split_and_join(in, split, join);
}

sm_status sm_infer_ragged_all_to_all(sm_inference *in)
{
    int64_t members;
    SM_TRY(check_groups(in, &members));
    const sm_shape *output = sm_operand_shape(in, 0), *list = sm_operand_shape(in, 2);
    sm_shape rows = *sm_operand_shape(in, 1);
    bool fits = sm_shape_is_static(&rows) && sm_shape_is_static(output) && rows.rank > 0 &&
                list->rank == 1 && list->dim[0] > 0 && list->dim[0] % sm_max(members, 1) == 0;
    rows.dim[0] = output->dim[0];
    for (int i = 2; i < in->node.operand_count; i++)
        fits &= sm_shape_same_dims(sm_operand_shape(in, i), list) &&
                sm_type_is_integer(sm_operand_shape(in, i)->type);
    SM_REQUIRE(in, fits && sm_shape_equal(&rows, output),
               "ragged-all-to-all needs an input and an output with like rows, and four lists of "
               "integers whose length is a multiple of the group size");
    return SM_OK;
}

sm_status sm_infer_collective_permute(sm_inference *in)
{
    int64_t mode;
    SM_TRY(sm_check_number(in, SM_ATTR_GROUP_MODE, SM_CROSS_REPLICA, SM_FLATTENED_IDS, &mode));
    SM_REQUIRE(in, sm_attr_list(&in->node, SM_ATTR_GROUPS).count % 2 == 0,
               "each source of a collective-permute needs one target");
    sm_infer_set_attr(in, SM_ATTR_GROUP_SIZE, SM_INTS(2));
    SM_TRY(check_distinct_ids(in, 0, 2));
    return check_distinct_ids(in, 1, 2);
}

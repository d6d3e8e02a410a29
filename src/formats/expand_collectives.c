/* The tuple and ragged forms of all-to-all, as the graph's collectives. */
#include "formats/expand.h"

#include "formats/import.h"

/* Builds a collective over `groups`. An all-to-all goes along dimension 0. */
static sm_status import_grouped(const sm_emitter *e, sm_node model, sm_collective_groups groups,
                                const sm_shape *shape, sm_value **out, sm_error *err)
{
    const sm_attr attrs[] = {{SM_ATTR_GROUPS, groups.ids},
                             {SM_ATTR_GROUP_SIZE, SM_INTS(groups.size)},
                             {SM_ATTR_GROUP_MODE, SM_INTS(groups.mode)},
                             {SM_ATTR_DIMENSION, SM_INTS(0)}};
    model.result_count = 1;
    model.attrs = attrs;
    model.attr_count = SM_COUNT(attrs) - (model.op != SM_OP_ALL_TO_ALL);
    return sm_import_node(e, model, shape, out, err);
}

/* Whether `shape` is static and `times` as many elements still fit in a tensor. */
static bool can_repeat(const sm_shape *shape, int64_t times)
{
    sm_shape grown = {.rank = 2, .dim = {times, 1}};
    for (int d = 0; d < shape->rank; d++)
        grown.dim[1] *= sm_max(shape->dim[d], 1);
    return sm_shape_is_static(shape) && sm_shape_is_valid(&grown);
}

static bool pieces_fit(sm_values pieces, int64_t group_size)
{
    if (!pieces.count || (group_size && group_size != pieces.count))
        return false;
    const sm_shape *shape = &pieces.at[0]->shape;
    for (int i = 1; i < pieces.count; i++)
        if (!sm_shape_equal(&pieces.at[i]->shape, shape))
            return false;
    return shape->rank < SM_MAX_RANK && can_repeat(shape, pieces.count);
}

sm_status sm_expand_tuple_all_to_all(const sm_emitter *e, sm_collective_groups groups,
                                     sm_values operands, sm_values *out, sm_error *err)
{
    if (!pieces_fit(operands, groups.size))
        return sm_fail_at(err, SM_BAD_INPUT, e->origin,
                          "all-to-all needs a dimension, or else an operand of one shape for each "
                          "member of a group");
    const sm_shape *piece = &operands.at[0]->shape;
    sm_shape row = {.rank = piece->rank + 1, .dim = {1}};
    for (int d = 0; d < piece->rank; d++)
        row.dim[d + 1] = piece->dim[d];
    sm_value **rows = SM_NEW(e->graph->arena, sm_value *, operands.count);
    for (int i = 0; i < operands.count; i++)
        rows[i] = sm_emit_reshape(e, operands.at[i], &row);
    sm_value *sent = sm_emit_concatenate(e, rows, operands.count, 0), *received;
    sm_node model = {.op = SM_OP_ALL_TO_ALL, .operands = &sent, .operand_count = 1};
    SM_TRY(import_grouped(e, model, groups, &sent->shape, &received, err));
    sm_box box = sm_box_whole(&received->shape);
    for (int i = 0; i < operands.count; i++) {
        box.span[0] = (sm_span){i, i + 1};
        SM_PUSH(e->graph->arena, *out, sm_emit_reshape(e, sm_emit_slice(e, received, &box), piece));
    }
    return SM_OK;
}

sm_status sm_expand_ragged_all_to_all(const sm_emitter *e, sm_collective_groups groups,
                                      sm_values operands, sm_value **out, sm_error *err)
{
    enum { INPUT, OUTPUT, INPUT_OFFSETS, SEND_SIZES, OUTPUT_OFFSETS, RECEIVE_SIZES, COUNT };
    sm_value **x = operands.at;
    if (operands.count != COUNT ||
        !sm_shape_same_dims(&x[RECEIVE_SIZES]->shape, &x[SEND_SIZES]->shape))
        return sm_fail_at(
            err, SM_BAD_INPUT, e->origin,
            "ragged-all-to-all needs an input, an output and four lists of one length");
    /* The receive sizes only repeat what the senders say. */
    sm_value *kept[] = {x[OUTPUT], x[INPUT], x[INPUT_OFFSETS], x[SEND_SIZES], x[OUTPUT_OFFSETS]};
    sm_node model = {
        .op = SM_OP_RAGGED_ALL_TO_ALL, .operands = kept, .operand_count = SM_COUNT(kept)};
    SM_TRY(import_grouped(e, model, groups, &x[OUTPUT]->shape, out, err));
    if (!sm_shape_elements(&x[INPUT]->shape))
        *out = x[OUTPUT];
    return SM_OK;
}

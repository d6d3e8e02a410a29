/* Nodes and placements for batches of matrices. */
#include "partition/lower/methods/matrices.h"

#include <string.h>

sm_matrices sm_matrices_start(sm_subplan *p, const sm_placement *tiles)
{
    const int first = tiles->rank - 2;
    return (sm_matrices){
        p, sm_matrix_op_of(p->node), first, tiles,
        sm_axis_product(p->devices, tiles->dim[first]->axis, tiles->dim[first + 1]->axis)};
}

sm_value *sm_matrices_operand(const sm_matrices *m, int i)
{
    sm_value *x = sm_subplan_operand(m->p, i);
    const bool narrow = sm_type_is_inexact(x->shape.type) && sm_type_bits(x->shape.type) < 32;
    return narrow ? sm_emit_convert(&m->p->emit, x, SM_F32) : x;
}

void sm_matrices_define(const sm_matrices *m, int i, sm_value *x, const sm_placement *placement)
{
    const sm_value *result = m->p->node->results[i];
    if (!m->p->l->program->uses[result->id].count)
        return;
    if (x->shape.type != result->shape.type)
        x = sm_emit_convert(&m->p->emit, x, result->shape.type);
    sm_subplan_define(m->p, result, sm_subplan_place(m->p, x, placement));
}

const sm_placement *sm_matrices_tiles(const sm_matrices *m, const sm_split *const *splits,
                                      int count)
{
    return sm_subplan_respan(m->p, m->tiles, m->first, 2, splits, count);
}

const sm_placement *sm_matrices_whole(const sm_matrices *m, const sm_value *x)
{
    const sm_split *splits[SM_MAX_RANK];
    for (int d = m->first; d < x->shape.rank; d++)
        splits[d - m->first] = sm_subplan_whole(m->p, x->shape.dim[d]);
    return sm_matrices_tiles(m, splits, x->shape.rank - m->first);
}

sm_value *sm_matrices_box(const sm_matrices *m, sm_value *x, const sm_span *spans)
{
    sm_box box = sm_box_whole(&x->shape);
    for (int d = m->first; d < box.rank; d++)
        box.span[d] = spans[d - m->first];
    const bool is_all = sm_box_elements(&box) == sm_shape_elements(&x->shape);
    return is_all ? x : sm_emit_slice(&m->p->emit, x, &box);
}

sm_value *sm_matrices_transpose(const sm_matrices *m, sm_value *x)
{
    return sm_subplan_move_dim(m->p, x, x->shape.rank - 1, x->shape.rank - 2);
}

sm_value *sm_matrices_repeat(const sm_matrices *m, sm_value *x, int dim, int64_t size)
{
    sm_shape shape = {.rank = x->shape.rank + 1};
    int64_t places[SM_MAX_RANK];
    shape.dim[dim] = size;
    for (int d = 0; d < x->shape.rank; d++) {
        places[d] = d + (d >= dim);
        shape.dim[places[d]] = x->shape.dim[d];
    }
    return sm_emit_broadcast(&m->p->emit, x, &shape, (sm_ints){places, x->shape.rank});
}

sm_value *sm_matrices_triangle(const sm_matrices *m, const sm_value *x, sm_direction row_to_column)
{
    sm_subplan *p = m->p;
    return sm_emit_compare(&p->emit, row_to_column,
                           sm_subplan_index(p, &x->shape, x->shape.rank - 2, SM_S32),
                           sm_subplan_index(p, &x->shape, x->shape.rank - 1, SM_S32));
}

sm_value *sm_matrices_product(const sm_matrices *m, int batch_rank, sm_value *a, int a_summed,
                              sm_value *b, int b_summed)
{
    sm_shape shape = {.type = a->shape.type};
    int64_t batch[SM_MAX_RANK];
    for (int d = 0; d < a->shape.rank; d++) {
        batch[d] = d;
        if (d != a_summed)
            shape.dim[shape.rank++] = a->shape.dim[d];
    }
    for (int d = batch_rank; d < b->shape.rank; d++)
        if (d != b_summed)
            shape.dim[shape.rank++] = b->shape.dim[d];
    const sm_attr attrs[] = {{SM_ATTR_LHS_BATCH, {batch, batch_rank}},
                             {SM_ATTR_RHS_BATCH, {batch, batch_rank}},
                             {SM_ATTR_LHS_CONTRACTING, SM_INTS(a_summed)},
                             {SM_ATTR_RHS_CONTRACTING, SM_INTS(b_summed)},
                             {SM_ATTR_PRECISION, SM_INTS(SM_PRECISION_HIGHEST)}};
    return sm_subplan_apply(m->p, SM_OP_DOT, SM_VALUES(a, b), attrs, SM_COUNT(attrs), &shape);
}

sm_value *sm_matrices_solve(const sm_matrices *m, const sm_matrix_op *how, sm_value *a, sm_value *b)
{
    const sm_attr attrs[] = {{SM_ATTR_LEFT_SIDE, SM_INTS(how->left)},
                             {SM_ATTR_LOWER, SM_INTS(how->lower)},
                             {SM_ATTR_UNIT_DIAGONAL, SM_INTS(how->unit_diagonal)},
                             {SM_ATTR_TRANSPOSE_A, SM_INTS(how->transpose)}};
    return sm_subplan_apply(m->p, SM_OP_TRIANGULAR_SOLVE, SM_VALUES(a, b), attrs, SM_COUNT(attrs),
                            &b->shape);
}

sm_node *sm_matrices_call(const sm_matrices *m, const char *target, const char *config,
                          sm_values operands, const sm_shape *shapes, int result_count)
{
    const sm_node model = {.op = SM_OP_CUSTOM_CALL,
                           .operands = operands.at,
                           .operand_count = operands.count,
                           .result_count = result_count,
                           .target = target,
                           .config = {config, strlen(config)}};
    return sm_subplan_node(m->p, model, shapes);
}

sm_shape sm_matrices_shape(const sm_value *x, int batch_rank, sm_type type, sm_ints sizes)
{
    sm_shape shape = x->shape;
    shape.type = type;
    shape.rank = batch_rank;
    for (int k = 0; k < sizes.count; k++)
        shape.dim[shape.rank++] = sizes.at[k];
    return shape;
}

const sm_split *sm_matrices_within(const sm_matrices *m, const sm_split *split, sm_span span)
{
    const int count = sm_axis_size(split->axis);
    sm_span *spans = SM_NEW(m->p->arena, sm_span, count);
    for (int c = 0; c < count; c++) {
        const sm_span part = sm_span_intersect(split->spans[c], span);
        spans[c] = (sm_span){part.start - span.start, part.stop - span.start};
    }
    return sm_split_from(m->p->devices, split->axis, sm_span_length(span), spans);
}

/* Every device holds a panel, so there are at least two for each. The work on a panel's diagonal is
 * not shared, and more panels make it less. The limit keeps the plan short. */
int64_t sm_panel_width(int64_t order, const sm_axis *axis)
{
    enum { USUAL_PANELS = 24, MOST_PANELS = 256, NARROWEST = 192 };
    const int64_t parts = sm_axis_size(axis);
    const int64_t count = sm_max(sm_min(order / NARROWEST, USUAL_PANELS), 2 * parts);
    return sm_ceil_div(order, sm_min(sm_round_up(count, parts), MOST_PANELS));
}

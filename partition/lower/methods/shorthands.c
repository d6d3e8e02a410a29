/* Ops along one or two dimensions, as the methods spell them. */
#include "partition/lower/methods/subplan.h"

sm_value *sm_subplan_reshape(sm_subplan *p, sm_value *x, int first, int count, sm_ints sizes)
{
    sm_shape shape = x->shape;
    shape.rank = first;
    for (int k = 0; k < sizes.count; k++)
        shape.dim[shape.rank++] = sizes.at[k];
    for (int k = first + count; k < x->shape.rank; k++)
        shape.dim[shape.rank++] = x->shape.dim[k];
    return sm_shape_equal(&shape, &x->shape) ? x : sm_emit_reshape(&p->emit, x, &shape);
}

sm_value *sm_subplan_slice(sm_subplan *p, sm_value *x, int dim, sm_span span)
{
    sm_box box = sm_box_whole(&x->shape);
    box.span[dim] = span;
    return sm_span_length(span) == x->shape.dim[dim] ? x : sm_emit_slice(&p->emit, x, &box);
}

sm_value *sm_subplan_move_dim(sm_subplan *p, sm_value *x, int from, int to)
{
    int64_t order[SM_MAX_RANK];
    for (int k = 0, next = 0; k < x->shape.rank; k++) {
        next += next == from;
        order[k] = k == to ? from : next++;
    }
    return from == to ? x : sm_emit_transpose(&p->emit, x, (sm_ints){order, x->shape.rank});
}

sm_value *sm_subplan_pad(sm_subplan *p, sm_value *x, int dim, int64_t extent)
{
    sm_shape shape = x->shape;
    if (extent == shape.dim[dim])
        return x;
    int64_t none[SM_MAX_RANK] = {0}, high[SM_MAX_RANK] = {0};
    high[dim] = extent - shape.dim[dim];
    shape.dim[dim] = extent;
    const sm_attr attrs[] = {{SM_ATTR_PAD_LOW, {none, shape.rank}},
                             {SM_ATTR_PAD_HIGH, {high, shape.rank}},
                             {SM_ATTR_PAD_INTERIOR, {none, shape.rank}}};
    sm_value *zero = sm_emit_splat(&p->emit, &(sm_shape){.type = shape.type}, 0);
    return sm_subplan_apply(p, SM_OP_PAD, SM_VALUES(x, zero), attrs, SM_COUNT(attrs), &shape);
}

sm_value *sm_subplan_index(sm_subplan *p, const sm_shape *like, int dim, sm_type type)
{
    sm_value *line = sm_emit_iota(&p->emit, &(sm_shape){type, 1, {like->dim[dim]}}, 0);
    return like->rank == 1 ? line : sm_emit_broadcast(&p->emit, line, like, SM_INTS(dim));
}

sm_value *sm_subplan_with(sm_subplan *p, sm_op op, sm_value *x, double number)
{
    return sm_emit_binary(&p->emit, op, x, sm_emit_splat(&p->emit, &x->shape, number));
}

sm_value *sm_subplan_compare(sm_subplan *p, sm_direction direction, sm_value *x, double number)
{
    return sm_emit_compare(&p->emit, direction, x, sm_emit_splat(&p->emit, &x->shape, number));
}

sm_value *sm_subplan_conjugate(sm_subplan *p, sm_value *x)
{
    const sm_emitter *e = &p->emit;
    if (sm_type_kind(x->shape.type) != SM_KIND_COMPLEX)
        return x;
    return sm_emit_binary(e, SM_OP_COMPLEX, sm_emit_unary(e, SM_OP_REAL, x),
                          sm_emit_unary(e, SM_OP_NEGATE, sm_emit_unary(e, SM_OP_IMAG, x)));
}

sm_value *sm_subplan_update(sm_subplan *p, sm_value *x, sm_value *update, sm_ints starts)
{
    if (sm_shape_equal(&x->shape, &update->shape))
        return update;
    const int rank = x->shape.rank, first = rank - starts.count;
    sm_value *operands[2 + SM_MAX_RANK] = {x, update};
    for (int k = 0; k < rank; k++)
        operands[2 + k] = sm_emit_splat(&p->emit, &(sm_shape){.type = SM_S64},
                                        k < first ? 0 : (double)starts.at[k - first]);
    return sm_subplan_apply(p, SM_OP_DYNAMIC_UPDATE, (sm_values){operands, 2 + rank, 0}, NULL, 0,
                            &x->shape);
}

/* Recognises the gradient of a roll by a run-time amount, which is a roll the other way. JAX spells
 * it as an update of zeros of twice the length, whose halves are then added. */
#include "ir/simplify/simplifier.h"

/* The update that a value is one half of, along the dimension that is given in `dim`; or NULL. */
static const sm_node *halved_update(const sm_simplifier *s, const sm_value *half, int *dim,
                                    bool *is_second)
{
    const sm_node *slice = sm_producer(s, half, SM_OP_SLICE);
    const sm_node *update = slice ? sm_producer(s, slice->operands[0], SM_OP_DYNAMIC_UPDATE) : NULL;
    if (!update || !sm_node_is_static(update) ||
        !sm_shape_equal(&update->operands[1]->shape, &half->shape))
        return NULL;
    const sm_shape *twice = &update->results[0]->shape;
    *dim = 0;
    while (*dim < twice->rank && twice->dim[*dim] != 2 * half->shape.dim[*dim])
        ++*dim;
    if (*dim == twice->rank || sm_shape_elements(twice) != 2 * sm_shape_elements(&half->shape) ||
        sm_attr_list(slice, SM_ATTR_STRIDES).at[*dim] != 1)
        return NULL;
    int64_t start = sm_attr_list(slice, SM_ATTR_STARTS).at[*dim];
    *is_second = start > 0;
    return start == 0 || start == half->shape.dim[*dim] ? update : NULL;
}

sm_value *sm_rewrite_roll_gradient(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    int dim = 0;
    bool is_second[2] = {0};
    const sm_node *update =
        node->op == SM_OP_ADD ? halved_update(s, node->operands[0], &dim, &is_second[0]) : NULL;
    if (!update || halved_update(s, node->operands[1], &dim, &is_second[1]) != update ||
        is_second[0] == is_second[1] || !sm_is_zero(update->operands[0]))
        return NULL;
    sm_value *x = update->operands[1], *start = update->operands[2 + dim];
    if (start->shape.type != SM_S64 && (start->shape.type != SM_S32 || shape->dim[dim] > INT32_MAX))
        return NULL;
    sm_value *zero = sm_make_integer(s, &start->shape, 0);
    sm_value *length = sm_make_integer(s, &start->shape, shape->dim[dim]);
    start = sm_make_binary(s, SM_OP_MINIMUM, sm_make_binary(s, SM_OP_MAXIMUM, start, zero), length);
    sm_value *operands[1 + SM_MAX_RANK] = {
        sm_make_concatenate(s, (sm_value *[]){x, x}, 2, &update->results[0]->shape, dim)};
    for (int d = 0; d < shape->rank; d++)
        operands[1 + d] = d == dim ? sm_make_binary(s, SM_OP_SUBTRACT, length, start) : zero;
    sm_attr sizes = {SM_ATTR_SLICE_SIZES, {shape->dim, shape->rank}};
    sm_node roll = {.op = SM_OP_DYNAMIC_SLICE,
                    .operands = operands,
                    .operand_count = 1 + shape->rank,
                    .attrs = &sizes,
                    .attr_count = 1};
    /* The zeros stay, since adding one turns -0 into +0. */
    return sm_make_binary(
        s, SM_OP_ADD, sm_make_plain(s, roll, shape),
        sm_make_slice(s, update->operands[0], shape, (int64_t[SM_MAX_RANK]){0}, NULL));
}

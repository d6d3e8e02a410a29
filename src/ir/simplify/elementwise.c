/* Elementwise ops: identities that hold to the last bit, and work done before a broadcast. */
#include <math.h>

#include "base/scalar.h"
#include "ir/simplify/simplifier.h"

sm_value *sm_make_elementwise(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    sm_value *simpler = sm_rewrite_elementwise(s, node, shape);
    return simpler ? simpler : sm_make_plain(s, *node, shape);
}

sm_value *sm_make_binary(sm_simplifier *s, sm_op op, sm_value *x, sm_value *y)
{
    sm_value *operands[] = {x, y};
    return sm_make_elementwise(s, &(sm_node){.op = op, .operands = operands, .operand_count = 2},
                               &x->shape);
}

/* Whether `to` has every value of `from`, and converts it further as `from` would. */
static bool widens(sm_type from, sm_type to)
{
    sm_kind source = sm_type_kind(from), target = sm_type_kind(to);
    if (from == SM_PRED)
        return sm_type_bits(to) >= 16 || sm_type_is_integer(to);
    if (sm_type_bits(to) <= sm_type_bits(from))
        return false;
    if (source == SM_KIND_UNSIGNED)
        return sm_type_is_integer(to);
    return source == target && (source != SM_KIND_REAL || sm_type_bits(to) >= 32);
}

static sm_value *simplify_cast(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    sm_value *x = node->operands[0];
    if (x->shape.type == shape->type)
        return x;
    const sm_node *inner = sm_producer(s, x, node->op);
    if (!inner ||
        (node->op == SM_OP_CONVERT && !widens(inner->operands[0]->shape.type, x->shape.type)))
        return NULL;
    return sm_make_elementwise(s, inner, shape);
}

static sm_value *simplify_monoid(const sm_node *node, sm_monoid monoid)
{
    sm_type type = node->operands[0]->shape.type;
    /* Complex products turn infinities into NaNs, and f8e8m0fnu has no zero to be an identity. */
    if (sm_type_kind(type) == SM_KIND_COMPLEX || type == SM_F8E8M0FNU)
        return NULL;
    bool zero_absorbs =
        !sm_type_is_inexact(type) && (monoid == SM_PRODUCT || monoid == SM_ALL_BITS);
    for (int side = 0; side < 2; side++) {
        if (sm_is_identity(node->operands[side], monoid))
            return node->operands[!side];
        if (zero_absorbs && sm_is_zero(node->operands[side]))
            return node->operands[side];
    }
    return NULL;
}

static sm_value *simplify_select(const sm_node *node)
{
    sm_value *which = node->operands[0], *x = node->operands[1], *y = node->operands[2];
    if (x->shape.type == SM_PRED && sm_is_identity(x, SM_ALL_BITS) && sm_is_zero(y))
        return which;
    if (x != y && !sm_known_element(which))
        return NULL;
    return sm_is_zero(which) ? y : x;
}

/* Drops a division by 1, and turns division by a power of two into multiplication by its inverse,
 * which is faster and rounds the same real number. */
static sm_value *simplify_divide(sm_simplifier *s, sm_value *x, const sm_value *divisor)
{
    sm_type type = x->shape.type;
    const void *known = sm_known_element(divisor);
    if (!known || sm_type_kind(type) == SM_KIND_COMPLEX)
        return NULL;
    if (sm_is_identity(divisor, SM_PRODUCT))
        return x;
    int exponent;
    double value = sm_scalar_real(type, known);
    char inverse[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_real(type, inverse, 1 / value);
    if (!sm_type_is_inexact(type) || fabs(frexp(value, &exponent)) != 0.5 ||
        sm_scalar_real(type, inverse) * value != 1)
        return NULL;
    sm_value *factor = sm_make_constant(s, &(sm_shape){.type = type}, inverse);
    return sm_make_binary(s, SM_OP_MULTIPLY, x, sm_make_filled(s, &x->shape, factor));
}

static sm_value *operand_of(const sm_node *node, int index)
{
    return node ? node->operands[index] : NULL;
}

static sm_value *apply_identity(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    sm_value *x = node->operands[0], *last = node->operands[node->operand_count - 1];
    for (sm_monoid monoid = SM_SUM; monoid <= SM_ODD_BITS; monoid++)
        if (node->op == sm_monoid_op(monoid))
            return simplify_monoid(node, monoid);
    switch (node->op) {
    case SM_OP_CONVERT:
    case SM_OP_BITCAST:
        return simplify_cast(s, node, shape);
    case SM_OP_SELECT:
        return simplify_select(node);
    case SM_OP_NEGATE:
    case SM_OP_NOT:
        return shape->type == SM_F8E8M0FNU ? NULL : operand_of(sm_producer(s, x, node->op), 0);
    case SM_OP_REAL:
    case SM_OP_IMAG:
        return operand_of(sm_producer(s, x, SM_OP_COMPLEX), node->op == SM_OP_IMAG);
    case SM_OP_SUBTRACT:
    case SM_OP_SHIFT_LEFT:
    case SM_OP_SHIFT_RIGHT_ARITHMETIC:
    case SM_OP_SHIFT_RIGHT_LOGICAL:
        return sm_is_zero(last) ? x : NULL;
    case SM_OP_DIVIDE:
        return simplify_divide(s, x, last);
    case SM_OP_POWER:
        return sm_rewrite_power(s, node, shape);
    default:
        return NULL;
    }
}

/* Moves an elementwise op before the broadcasts of its operands, so that it works only on the
 * dimensions along which some operand varies. Returns NULL if that is all of them. */
static sm_value *work_before_broadcast(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    const sm_node *broadcasts[3];
    bool varies[SM_MAX_RANK] = {0};
    int count = node->operand_count;
    for (int i = 0; i < count; i++) {
        broadcasts[i] = sm_producer(s, node->operands[i], SM_OP_BROADCAST);
        if (!broadcasts[i])
            return NULL;
        sm_ints kept = sm_attr_list(broadcasts[i], SM_ATTR_DIMENSIONS);
        for (int d = 0; d < kept.count; d++)
            varies[kept.at[d]] = true;
    }
    sm_shape small = {.type = shape->type};
    int64_t places[SM_MAX_RANK];
    for (int d = 0; d < shape->rank; d++)
        if (varies[d]) {
            places[small.rank] = d;
            small.dim[small.rank++] = shape->dim[d];
        }
    if (small.rank == shape->rank)
        return NULL;

    sm_value *operands[3];
    for (int i = 0; i < count; i++) {
        const sm_node *broadcast = broadcasts[i];
        sm_ints kept = sm_attr_list(broadcast, SM_ATTR_DIMENSIONS);
        int64_t within[SM_MAX_RANK];
        for (int d = 0; d < kept.count; d++)
            within[d] = sm_ints_find((sm_ints){places, small.rank}, kept.at[d]);
        sm_shape like = small;
        like.type = broadcast->operands[0]->shape.type;
        operands[i] =
            sm_make_broadcast(s, broadcast->operands[0], &like, (sm_ints){within, kept.count});
    }
    sm_node model = *node;
    model.operands = operands;
    return sm_make_broadcast(s, sm_make_elementwise(s, &model, &small), shape,
                             (sm_ints){places, small.rank});
}

sm_value *sm_rewrite_elementwise(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    sm_value *simpler = apply_identity(s, node, shape);
    simpler = simpler ? simpler : sm_rewrite_roll_gradient(s, node, shape);
    simpler = simpler ? simpler : work_before_broadcast(s, node, shape);
    return simpler ? simpler : sm_elementwise_before_merge(s, node, shape);
}

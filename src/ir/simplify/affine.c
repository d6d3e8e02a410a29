/* Finds integer tensors whose elements are linear in their indices. Whatever holds of such a
 * tensor's least and greatest elements holds of all. */
#include "base/scalar.h"
#include "ir/simplify/simplifier.h"

enum { MAX_VISITS = 64 };

/* Doubles hold all numbers up to this exactly, and sums of their products cannot overflow. */
static const double largest_number = 0x1p50;

typedef struct {
    const sm_simplifier *s;
    int visits;
} finder;

static bool find(finder *f, const sm_value *value, sm_affine_tensor *out);

static double extreme(const sm_affine_tensor *x, const sm_shape *shape, bool greatest)
{
    double sum = x->first;
    for (int d = 0; d < shape->rank; d++)
        if ((x->step[d] > 0) == greatest)
            sum += x->step[d] * (double)(shape->dim[d] - 1);
    return sum;
}

static bool is_uniform(const sm_affine_tensor *x, const sm_shape *shape)
{
    return extreme(x, shape, true) == extreme(x, shape, false);
}

static bool fits_type(const sm_affine_tensor *x, const sm_shape *shape)
{
    for (int greatest = 0; greatest < 2; greatest++) {
        const double end = extreme(x, shape, greatest);
        char element[SM_MAX_ELEMENT_SIZE];
        if (end < -largest_number || end > largest_number)
            return false;
        sm_scalar_set_integer(shape->type, element, (int64_t)end);
        if (sm_scalar_index(shape->type, element) != (int64_t)end)
            return false;
    }
    return true;
}

static double element_at(const sm_node *constant, int64_t position)
{
    const sm_type type = constant->results[0]->shape.type;
    return (double)sm_scalar_index(type,
                                   (const char *)constant->literal + position * sm_type_size(type));
}

static bool of_constant(const sm_node *node, sm_affine_tensor *out)
{
    const sm_shape *shape = &node->results[0]->shape;
    const sm_box box = sm_box_whole(shape);
    int64_t index[SM_MAX_RANK], position = 0, stride = 1;
    if (!node->literal || !sm_box_first(&box, index))
        return false;
    out->first = element_at(node, 0);
    for (int d = shape->rank - 1; d >= 0; stride *= shape->dim[d--])
        out->step[d] = shape->dim[d] > 1 ? element_at(node, stride) - out->first : 0;
    do {
        double expected = out->first;
        for (int d = 0; d < shape->rank; d++)
            expected += out->step[d] * (double)index[d];
        if (element_at(node, position++) != expected)
            return false;
    } while (sm_box_next(&box, index));
    return true;
}

/* For a broadcast, or a reshape that only adds and drops dimensions of size 1. */
static bool of_view(const sm_node *node, const sm_affine_tensor *x, sm_affine_tensor *out)
{
    const sm_shape *from = &node->operands[0]->shape, *to = &node->results[0]->shape;
    out->first = x->first;
    for (int d = 0, next = 0; d < from->rank; d++) {
        if (from->dim[d] == 1)
            continue;
        if (node->op == SM_OP_BROADCAST)
            next = (int)sm_attr_list(node, SM_ATTR_DIMENSIONS).at[d];
        while (next < to->rank && to->dim[next] == 1)
            next++;
        if (next == to->rank || to->dim[next] != from->dim[d])
            return false;
        out->step[next++] = x->step[d];
    }
    return true;
}

static sm_affine_tensor combined(const sm_affine_tensor *x, double of_x, const sm_affine_tensor *y,
                                 double of_y)
{
    sm_affine_tensor sum = {.first = of_x * x->first + of_y * y->first};
    for (int d = 0; d < SM_MAX_RANK; d++)
        sum.step[d] = of_x * x->step[d] + of_y * y->step[d];
    return sum;
}

/* Only x < y is followed, which is how JAX wraps negative indices around. */
static bool of_comparison(const sm_node *node, const sm_affine_tensor *x, sm_affine_tensor *out)
{
    const sm_shape *shape = &node->results[0]->shape;
    const sm_affine_tensor difference = combined(&x[0], 1, &x[1], -1);
    out->first = extreme(&difference, shape, true) < 0;
    return sm_attr_int(node, SM_ATTR_DIRECTION) == SM_LT &&
           (out->first != 0 || extreme(&difference, shape, false) >= 0);
}

static bool of_op(const sm_node *node, const sm_affine_tensor *x, sm_affine_tensor *out)
{
    const sm_shape *shape = &node->results[0]->shape;
    switch (node->op) {
    case SM_OP_CONSTANT:
        return of_constant(node, out);
    case SM_OP_IOTA:
        out->step[sm_attr_int(node, SM_ATTR_DIMENSION)] = 1;
        return true;
    case SM_OP_BROADCAST:
    case SM_OP_RESHAPE:
        return of_view(node, x, out);
    case SM_OP_CONVERT:
        *out = x[0];
        return true;
    case SM_OP_ADD:
    case SM_OP_SUBTRACT:
        *out = combined(&x[0], 1, &x[1], node->op == SM_OP_ADD ? 1 : -1);
        return true;
    case SM_OP_MULTIPLY: {
        const int scale = is_uniform(&x[1], shape);
        *out = combined(&x[!scale], x[scale].first, &x[scale], 0);
        return is_uniform(&x[scale], shape);
    }
    case SM_OP_COMPARE:
        return of_comparison(node, x, out);
    case SM_OP_SELECT:
        *out = x[x[0].first != 0 ? 1 : 2];
        return is_uniform(&x[0], shape);
    default:
        return false;
    }
}

static bool find(finder *f, const sm_value *value, sm_affine_tensor *out)
{
    const sm_node *node = value->node ? sm_producer(f->s, value, value->node->op) : NULL;
    sm_affine_tensor operands[3] = {0};
    if (!node || ++f->visits > MAX_VISITS || node->operand_count > SM_COUNT(operands) ||
        sm_type_is_inexact(value->shape.type) || !sm_node_is_static(node))
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!find(f, node->operands[i], &operands[i]))
            return false;
    *out = (sm_affine_tensor){0};
    return of_op(node, operands, out) && fits_type(out, &value->shape);
}

bool sm_find_affine(const sm_simplifier *s, const sm_value *value, sm_affine_tensor *out)
{
    return find(&(finder){s, 0}, value, out);
}

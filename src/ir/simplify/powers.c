/* Powers with a constant exponent become products and roots, which are many times quicker. The
 * result is that for a base which is off by about one rounding, and zeros, infinities and negative
 * bases give what pow gives. */
#include <math.h>

#include "base/scalar.h"
#include "ir/simplify/simplifier.h"

/* An exponent must be a count of factors, each the base or its square or fourth root. */
enum { MAX_FACTORS = 16, MAX_ROOTS = 2 };

static sm_value *make_unary(sm_simplifier *s, sm_op op, sm_value *x, sm_type type)
{
    sm_shape shape = x->shape;
    shape.type = type;
    return sm_make_elementwise(s, &(sm_node){.op = op, .operands = &x, .operand_count = 1}, &shape);
}

static sm_value *make_real(sm_simplifier *s, const sm_shape *shape, double value)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_real(shape->type, element, value);
    return sm_make_filled(s, shape, sm_make_constant(s, &(sm_shape){.type = shape->type}, element));
}

static sm_value *multiply_out(sm_simplifier *s, sm_value *x, int64_t factors)
{
    if (factors == 1)
        return x;
    sm_value *half = multiply_out(s, x, factors / 2);
    sm_value *square = sm_make_binary(s, SM_OP_MULTIPLY, half, half);
    return factors % 2 ? sm_make_binary(s, SM_OP_MULTIPLY, square, x) : square;
}

/* A fractional power of -inf is that of +inf, though its root is NaN. */
static sm_value *without_minus_infinity(sm_simplifier *s, sm_value *x)
{
    sm_shape truths = x->shape;
    truths.type = SM_PRED;
    sm_value *compared[] = {x, make_real(s, &x->shape, -INFINITY)};
    const sm_attr attrs[] = {{SM_ATTR_DIRECTION, SM_INTS(SM_EQ)}};
    const sm_node compare = SM_MODEL(SM_OP_COMPARE, compared, attrs);
    sm_value *operands[] = {sm_make_elementwise(s, &compare, &truths), NULL, x};
    operands[1] = make_real(s, &x->shape, INFINITY);
    const sm_node select = {.op = SM_OP_SELECT, .operands = operands, .operand_count = 3};
    return sm_make_elementwise(s, &select, &x->shape);
}

/* The inverse is taken before the product, so that nothing overflows unless the result does. */
static sm_value *make_factor(sm_simplifier *s, sm_value *x, int roots, bool inverts)
{
    const sm_type type = x->shape.type;
    if (!roots)
        return inverts ? sm_make_binary(s, SM_OP_DIVIDE, make_real(s, &x->shape, 1), x) : x;
    x = without_minus_infinity(s, x);
    while (roots-- > 0)
        x = make_unary(s, inverts && !roots ? SM_OP_RSQRT : SM_OP_SQRT, x, type);
    return make_unary(s, SM_OP_ABS, x, type); /* the root of -0 is -0 */
}

static sm_value *real_power(sm_simplifier *s, sm_value *x, double exponent)
{
    int roots = 0;
    double factors = fabs(exponent);
    for (; roots < MAX_ROOTS && factors != floor(factors); roots++)
        factors *= 2;
    if (factors != floor(factors) || factors > MAX_FACTORS)
        return NULL;
    if (exponent == 0)
        return make_real(s, &x->shape, 1);
    const sm_type type = x->shape.type;
    sm_value *wide = make_unary(s, SM_OP_CONVERT, x, type == SM_F64 ? SM_F64 : SM_F32);
    sm_value *power = multiply_out(s, make_factor(s, wide, roots, exponent < 0), (int64_t)factors);
    return make_unary(s, SM_OP_CONVERT, power, type);
}

sm_value *sm_rewrite_power(sm_simplifier *s, const sm_node *node, const sm_shape *shape)
{
    sm_value *base = node->operands[0], *exponent = node->operands[1];
    const void *known_base = sm_known_element(base), *known = sm_known_element(exponent);
    const bool is_real = sm_type_kind(shape->type) == SM_KIND_REAL;
    if (is_real && known_base && !known && sm_scalar_real(shape->type, known_base) == 2)
        return make_unary(s, SM_OP_EXP2, exponent, shape->type);
    /* A constant base is better folded. */
    if (!known || known_base || sm_producer(s, base, SM_OP_CONSTANT))
        return NULL;
    if (is_real)
        return real_power(s, base, sm_scalar_real(shape->type, known));
    int64_t factors;
    if (!sm_known_integer(exponent, &factors) || factors < 0 || factors > MAX_FACTORS)
        return NULL;
    return factors ? multiply_out(s, base, factors) : sm_make_integer(s, shape, 1);
}

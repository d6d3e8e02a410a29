/* Rules for elementwise arithmetic and activations. */
#include <math.h>

#include "formats/special.h"
#include "formats/tensorflow/build.h"

static sm_value *unary(sm_tf_call *c)
{
    return sm_tf_unary(c, (sm_op)c->op->variant, sm_tf_in(c, 0));
}

/* Compares x with a number. */
static sm_value *is(sm_tf_call *c, sm_value *x, sm_direction direction, double number)
{
    return sm_tf_compare(c, direction, x, sm_tf_like(c, x, number));
}

static sm_value *with(sm_tf_call *c, sm_op op, sm_value *x, double number)
{
    return sm_tf_binary(c, op, x, sm_tf_like(c, x, number));
}

static sm_value *zero_unless(sm_tf_call *c, sm_value *which, sm_value *x)
{
    return sm_tf_select(c, which, x, sm_tf_like(c, x, 0));
}

/* A binary op, with checks where TensorFlow raises an error and XLA's integer arithmetic would give
 * some number. */
static sm_value *checked_binary(sm_tf_call *c, sm_op op, sm_value *x, sm_value *y)
{
    if (sm_type_is_integer(y->shape.type) && (op == SM_OP_DIVIDE || op == SM_OP_REMAINDER))
        sm_tf_check(c, is(c, y, SM_NE, 0), "an integer is divided by zero");
    if (sm_type_kind(y->shape.type) == SM_KIND_SIGNED && op == SM_OP_POWER)
        sm_tf_check(c, is(c, y, SM_GE, 0), "an integer is raised to a negative power");
    return sm_tf_binary(c, op, x, y);
}

static sm_value *binary(sm_tf_call *c)
{
    return checked_binary(c, (sm_op)c->op->variant, sm_tf_in(c, 0), sm_tf_in(c, 1));
}

static bool cannot_broadcast(const sm_shape *a, const sm_shape *b)
{
    for (int k = 1; k <= sm_min(a->rank, b->rank); k++) {
        int64_t x = a->dim[a->rank - k], y = b->dim[b->rank - k];
        if (x != y && x != 1 && y != 1 && x != SM_DYNAMIC && y != SM_DYNAMIC)
            return true;
    }
    return false;
}

static sm_value *compare(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0), *y = sm_tf_in(c, 1);
    if (!sm_tf_attr_flag(c->def, "incompatible_shape_error", true) &&
        cannot_broadcast(&x->shape, &y->shape))
        return sm_tf_scalar(c, SM_PRED, c->op->variant == SM_NE);
    return sm_tf_compare(c, (sm_direction)c->op->variant, x, y);
}

enum { ATAN, ERFC, ERF_INV, CONJUGATE };

static sm_value *special(sm_tf_call *c)
{
    static sm_special *const functions[] = {sm_special_atan, sm_special_erfc, sm_special_erf_inv,
                                            sm_special_conjugate};
    sm_value *x = sm_tf_in(c, 0);
    sm_kind kind = sm_type_kind(x->shape.type);
    SM_TF_REQUIRE(c, kind == (c->op->variant == CONJUGATE ? SM_KIND_COMPLEX : SM_KIND_REAL),
                  "it cannot take %s", SM_TF_SHAPE(x));
    if (sm_shape_is_static(&x->shape))
        return functions[c->op->variant](&c->emit, &x);
    /* The function broadcasts its constants to x's shape. That is dynamic here, so each broadcast
     * is given x's sizes as an operand. */
    sm_tf_sizes sizes = sm_tf_sizes_of(c, x);
    sm_value *vector = sm_tf_sizes_value(c, &sizes, SM_S64);
    int first = c->emit.region->nodes.count;
    sm_value *result = functions[c->op->variant](&c->emit, &x);
    for (int n = first; n < c->emit.region->nodes.count; n++) {
        sm_node *node = c->emit.region->nodes.at[n];
        if (node->op != SM_OP_BROADCAST)
            continue;
        sm_value *operands[] = {node->operands[0], vector};
        node->op = SM_OP_SIZED_BROADCAST;
        node->operands = SM_COPY(c->im->arena, operands, 2);
        node->operand_count = 2;
    }
    return result;
}

static sm_value *round_even(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0);
    return sm_type_is_integer(x->shape.type) ? x : sm_tf_unary(c, SM_OP_ROUND_EVEN, x);
}

static sm_value *square(sm_tf_call *c)
{
    return sm_tf_multiply(c, sm_tf_in(c, 0), sm_tf_in(c, 0));
}

static sm_value *reciprocal(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0);
    return sm_tf_divide(c, sm_tf_like(c, x, 1), x);
}

static sm_value *is_nan(sm_tf_call *c)
{
    return sm_tf_compare(c, SM_NE, sm_tf_in(c, 0), sm_tf_in(c, 0));
}

static sm_value *is_inf(sm_tf_call *c)
{
    return is(c, sm_tf_widen(c, sm_tf_unary(c, SM_OP_ABS, sm_tf_in(c, 0))), SM_EQ, INFINITY);
}

static sm_value *filled_like(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0);
    return sm_tf_broadcast_like(c, sm_tf_like(c, x, c->op->variant), x);
}

static sm_value *add_all(sm_tf_call *c)
{
    sm_value *sum = sm_tf_in(c, 0);
    for (int i = 1; i < c->in.count; i++)
        sum = sm_tf_add(c, sum, sm_tf_in(c, i));
    return sum;
}

static sm_value *squared_difference(sm_tf_call *c)
{
    sm_value *difference = sm_tf_subtract(c, sm_tf_in(c, 0), sm_tf_in(c, 1));
    if (sm_type_kind(difference->shape.type) != SM_KIND_COMPLEX)
        return sm_tf_multiply(c, difference, difference);
    return sm_tf_multiply(c, difference, sm_special_conjugate(&c->emit, &difference));
}

/* Whether a division that rounds toward zero left a remainder whose sign is not the divisor's. */
static sm_value *rounded_up(sm_tf_call *c, sm_value *remainder, sm_value *y)
{
    sm_value *negative = is(c, remainder, SM_LT, 0);
    sm_value *signs_differ = sm_tf_compare(c, SM_NE, negative, is(c, y, SM_LT, 0));
    return sm_tf_binary(c, SM_OP_AND, signs_differ, is(c, remainder, SM_NE, 0));
}

static sm_value *floor_divide(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0), *y = sm_tf_in(c, 1),
             *quotient = checked_binary(c, SM_OP_DIVIDE, x, y);
    if (!sm_type_is_integer(x->shape.type))
        return sm_tf_unary(c, SM_OP_FLOOR, quotient);
    sm_value *excess = rounded_up(c, sm_tf_binary(c, SM_OP_REMAINDER, x, y), y);
    return sm_tf_subtract(c, quotient, sm_tf_convert(c, excess, x->shape.type));
}

static sm_value *truncate_divide(sm_tf_call *c)
{
    sm_value *quotient = checked_binary(c, SM_OP_DIVIDE, sm_tf_in(c, 0), sm_tf_in(c, 1));
    if (sm_type_is_integer(quotient->shape.type))
        return quotient;
    sm_value *negative = is(c, quotient, SM_LT, 0), *up = sm_tf_unary(c, SM_OP_CEIL, quotient);
    return sm_tf_select(c, negative, up, sm_tf_unary(c, SM_OP_FLOOR, quotient));
}

static sm_value *floor_modulo(sm_tf_call *c)
{
    sm_value *y = sm_tf_in(c, 1),
             *remainder = checked_binary(c, SM_OP_REMAINDER, sm_tf_in(c, 0), y);
    sm_value *wrong_sign = rounded_up(c, remainder, y);
    return sm_tf_select(c, wrong_sign, sm_tf_add(c, remainder, y), remainder);
}

/* The op, or 0 wherever the second input is 0. */
static sm_value *no_nan(sm_tf_call *c)
{
    sm_value *result = sm_tf_binary(c, (sm_op)c->op->variant, sm_tf_in(c, 0), sm_tf_in(c, 1));
    return zero_unless(c, is(c, sm_tf_in(c, 1), SM_NE, 0), result);
}

static sm_value *x_log_y(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0);
    sm_value *product = sm_tf_multiply(c, x, sm_tf_unary(c, (sm_op)c->op->variant, sm_tf_in(c, 1)));
    return zero_unless(c, is(c, x, SM_NE, 0), product);
}

/* TensorFlow clamps a shift's distance to the range from 0 to the width less one. */
static sm_value *shift(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0), *by = with(c, SM_OP_MAXIMUM, sm_tf_in(c, 1), 0);
    sm_op op = (sm_op)c->op->variant;
    if (op == SM_OP_SHIFT_RIGHT_ARITHMETIC && sm_type_kind(x->shape.type) == SM_KIND_UNSIGNED)
        op = SM_OP_SHIFT_RIGHT_LOGICAL;
    return sm_tf_binary(c, op, x, with(c, SM_OP_MINIMUM, by, sm_type_bits(x->shape.type) - 1));
}

static sm_value *clip(sm_tf_call *c)
{
    sm_value *capped = sm_tf_binary(c, SM_OP_MINIMUM, sm_tf_in(c, 0), sm_tf_in(c, 2));
    return sm_tf_binary(c, SM_OP_MAXIMUM, capped, sm_tf_in(c, 1));
}

/* The older Select takes a vector as a choice of rows. */
static sm_value *selection(sm_tf_call *c)
{
    sm_value *which = sm_tf_in(c, 0), *x = sm_tf_in(c, 1);
    if (c->op->variant && which->shape.rank == 1 && x->shape.rank > 1)
        which = sm_tf_expand(c, which, (1U << x->shape.rank) - 2);
    return sm_tf_select(c, which, x, sm_tf_in(c, 2));
}

static sm_value *relu(sm_tf_call *c)
{
    sm_value *y = with(c, SM_OP_MAXIMUM, sm_tf_in(c, 0), 0);
    return c->op->variant ? with(c, SM_OP_MINIMUM, y, c->op->variant) : y;
}

/* Both LeakyRelu (x) and its gradient (gradient, x) scale their first input where x is not above
 * 0. */
static sm_value *leaky_relu(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0), *positive = is(c, sm_tf_in(c, c->op->variant), SM_GT, 0);
    return sm_tf_select(c, positive, x,
                        with(c, SM_OP_MULTIPLY, x, sm_tf_attr_real(c->def, "alpha", 0.2F)));
}

static sm_value *elu(sm_tf_call *c)
{
    const double scale = 1.0507009873554805, scaled_alpha = 1.7580993408473768;
    sm_value *x = sm_tf_in(c, 0), *negative = is(c, x, SM_LT, 0);
    sm_value *tail = sm_tf_unary(c, SM_OP_EXPM1, x);
    if (c->op->variant) {
        tail = with(c, SM_OP_MULTIPLY, tail, scaled_alpha);
        x = with(c, SM_OP_MULTIPLY, x, scale);
    }
    return sm_tf_select(c, negative, tail, x);
}

/* Softplus as max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static sm_value *softplus(sm_tf_call *c)
{
    sm_value *x = sm_tf_widen(c, sm_tf_in(c, 0));
    sm_value *decay = sm_tf_unary(c, SM_OP_NEGATE, sm_tf_unary(c, SM_OP_ABS, x));
    sm_value *rest = sm_tf_unary(c, SM_OP_LOG1P, sm_tf_unary(c, SM_OP_EXP, decay));
    return sm_tf_convert(c, sm_tf_add(c, with(c, SM_OP_MAXIMUM, x, 0), rest),
                         sm_tf_in(c, 0)->shape.type);
}

static sm_value *softsign(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0);
    return sm_tf_divide(c, x, with(c, SM_OP_ADD, sm_tf_unary(c, SM_OP_ABS, x), 1));
}

static sm_value *relu_gradient(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 1), *passes = is(c, x, SM_GT, 0);
    if (c->op->variant)
        passes = sm_tf_binary(c, SM_OP_AND, passes, is(c, x, SM_LT, c->op->variant));
    return zero_unless(c, passes, sm_tf_in(c, 0));
}

/* The gradient of the variant op, from its result y and the result's gradient. */
static sm_value *gradient_by_result(sm_tf_call *c)
{
    sm_value *y = sm_tf_in(c, 0), *gradient = sm_tf_in(c, 1), *one = sm_tf_like(c, y, 1);
    SM_TF_REQUIRE(c, sm_type_kind(y->shape.type) == SM_KIND_REAL, "it cannot take %s",
                  SM_TF_SHAPE(y));
    switch (c->op->variant) {
    case SM_OP_TANH:
        return sm_tf_multiply(c, gradient, sm_tf_subtract(c, one, sm_tf_multiply(c, y, y)));
    case SM_OP_LOGISTIC:
        return sm_tf_multiply(c, gradient, sm_tf_multiply(c, y, sm_tf_subtract(c, one, y)));
    case SM_OP_SQRT: /* a gradient of 0 stays 0, even if the slope is infinite */
        return zero_unless(c, is(c, gradient, SM_NE, 0),
                           sm_tf_divide(c, with(c, SM_OP_MULTIPLY, gradient, 0.5), y));
    default:
        y = sm_tf_multiply(c, y, sm_tf_multiply(c, y, y));
        return zero_unless(c, is(c, gradient, SM_NE, 0),
                           sm_tf_multiply(c, with(c, SM_OP_MULTIPLY, gradient, -0.5), y));
    }
}

static sm_value *bias_add(sm_tf_call *c)
{
    sm_value *x = sm_tf_in(c, 0), *bias = sm_tf_in(c, 1);
    int feature = sm_tf_feature_dim(c, x->shape.rank);
    sm_tf_sizes sizes = sm_tf_sizes_of(c, x);
    return sm_tf_add(c, x, sm_tf_broadcast(c, bias, &sizes, SM_INTS(feature)));
}

const sm_tf_op sm_tf_math_ops[] = {
    {"Abs", .rule = unary, SM_OP_ABS},
    {"ComplexAbs", .rule = unary, SM_OP_ABS},
    {"Acos", .rule = unary, SM_OP_ACOS},
    {"Acosh", .rule = unary, SM_OP_ACOSH},
    {"Asin", .rule = unary, SM_OP_ASIN},
    {"Asinh", .rule = unary, SM_OP_ASINH},
    {"Atanh", .rule = unary, SM_OP_ATANH},
    {"Ceil", .rule = unary, SM_OP_CEIL},
    {"Cos", .rule = unary, SM_OP_COS},
    {"Cosh", .rule = unary, SM_OP_COSH},
    {"Digamma", .rule = unary, SM_OP_DIGAMMA},
    {"Erf", .rule = unary, SM_OP_ERF},
    {"Exp", .rule = unary, SM_OP_EXP},
    {"Expm1", .rule = unary, SM_OP_EXPM1},
    {"Floor", .rule = unary, SM_OP_FLOOR},
    {"Imag", .rule = unary, SM_OP_IMAG},
    {"Invert", .rule = unary, SM_OP_NOT},
    {"IsFinite", .rule = unary, SM_OP_IS_FINITE},
    {"Lgamma", .rule = unary, SM_OP_LGAMMA},
    {"Log", .rule = unary, SM_OP_LOG},
    {"Log1p", .rule = unary, SM_OP_LOG1P},
    {"LogicalNot", .rule = unary, SM_OP_NOT},
    {"Neg", .rule = unary, SM_OP_NEGATE},
    {"Real", .rule = unary, SM_OP_REAL},
    {"Rsqrt", .rule = unary, SM_OP_RSQRT},
    {"Sigmoid", .rule = unary, SM_OP_LOGISTIC},
    {"Sign", .rule = unary, SM_OP_SIGN},
    {"Sin", .rule = unary, SM_OP_SIN},
    {"Sinh", .rule = unary, SM_OP_SINH},
    {"Sqrt", .rule = unary, SM_OP_SQRT},
    {"Tan", .rule = unary, SM_OP_TAN},
    {"Tanh", .rule = unary, SM_OP_TANH},
    {"Add", .rule = binary, SM_OP_ADD},
    {"AddV2", .rule = binary, SM_OP_ADD},
    {"Atan2", .rule = binary, SM_OP_ATAN2},
    {"BitwiseAnd", .rule = binary, SM_OP_AND},
    {"BitwiseOr", .rule = binary, SM_OP_OR},
    {"BitwiseXor", .rule = binary, SM_OP_XOR},
    {"Complex", .rule = binary, SM_OP_COMPLEX},
    {"Div", .rule = binary, SM_OP_DIVIDE},
    {"LogicalAnd", .rule = binary, SM_OP_AND},
    {"LogicalOr", .rule = binary, SM_OP_OR},
    {"Maximum", .rule = binary, SM_OP_MAXIMUM},
    {"Minimum", .rule = binary, SM_OP_MINIMUM},
    {"Mod", .rule = binary, SM_OP_REMAINDER},
    {"Mul", .rule = binary, SM_OP_MULTIPLY},
    {"Pow", .rule = binary, SM_OP_POWER},
    {"RealDiv", .rule = binary, SM_OP_DIVIDE},
    {"Sub", .rule = binary, SM_OP_SUBTRACT},
    {"TruncateMod", .rule = binary, SM_OP_REMAINDER},
    {"Equal", .rule = compare, SM_EQ},
    {"NotEqual", .rule = compare, SM_NE},
    {"Less", .rule = compare, SM_LT},
    {"LessEqual", .rule = compare, SM_LE},
    {"Greater", .rule = compare, SM_GT},
    {"GreaterEqual", .rule = compare, SM_GE},
    {"Atan", .rule = special, ATAN},
    {"Erfc", .rule = special, ERFC},
    {"Erfinv", .rule = special, ERF_INV},
    {"Conj", .rule = special, CONJUGATE},
    {"Round", .rule = round_even},
    {"Rint", .rule = round_even},
    {"Square", .rule = square},
    {"Reciprocal", .rule = reciprocal},
    {"Inv", .rule = reciprocal},
    {"IsNan", .rule = is_nan},
    {"IsInf", .rule = is_inf},
    {"ZerosLike", .rule = filled_like, 0},
    {"OnesLike", .rule = filled_like, 1},
    {"AddN", .rule = add_all},
    {"SquaredDifference", .rule = squared_difference},
    {"FloorDiv", .rule = floor_divide},
    {"TruncateDiv", .rule = truncate_divide},
    {"FloorMod", .rule = floor_modulo},
    {"DivNoNan", .rule = no_nan, SM_OP_DIVIDE},
    {"MulNoNan", .rule = no_nan, SM_OP_MULTIPLY},
    {"Xlogy", .rule = x_log_y, SM_OP_LOG},
    {"Xlog1py", .rule = x_log_y, SM_OP_LOG1P},
    {"LeftShift", .rule = shift, SM_OP_SHIFT_LEFT},
    {"RightShift", .rule = shift, SM_OP_SHIFT_RIGHT_ARITHMETIC},
    {"ClipByValue", .rule = clip},
    {"Select", .rule = selection, true},
    {"SelectV2", .rule = selection, false},
    {"Relu", .rule = relu},
    {"Relu6", .rule = relu, 6},
    {"LeakyRelu", .rule = leaky_relu, 0},
    {"LeakyReluGrad", .rule = leaky_relu, 1},
    {"Elu", .rule = elu, false},
    {"Selu", .rule = elu, true},
    {"Softplus", .rule = softplus},
    {"Softsign", .rule = softsign},
    {"ReluGrad", .rule = relu_gradient},
    {"Relu6Grad", .rule = relu_gradient, 6},
    {"TanhGrad", .rule = gradient_by_result, SM_OP_TANH},
    {"SigmoidGrad", .rule = gradient_by_result, SM_OP_LOGISTIC},
    {"SqrtGrad", .rule = gradient_by_result, SM_OP_SQRT},
    {"RsqrtGrad", .rule = gradient_by_result, SM_OP_RSQRT},
    {"BiasAdd", .rule = bias_add},
    {0},
};

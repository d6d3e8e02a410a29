/* The ranges of elementwise ops. Bounds are widened by more than any kernel rounds, so they hold
 * whether or not ops are fused or keep excess precision. Only zero and small integers stay
 * exact. */
#include "partition/blockwise/range.h"

#include <float.h>

static const sm_range anything = {NAN, NAN}, either = {0, 1};

typedef struct {
    double error, smallest, largest;
    double vanishes; /* below this, exp gives exactly 0 */
} real_limits;

static const real_limits limits[SM_TYPE_COUNT] = {[SM_F16] = {0x1p-9, 0x1p-14, 65504, -110},
                                                  [SM_BF16] = {0x1p-6, FLT_MIN, 0x1.fep127, -110},
                                                  [SM_F32] = {0x1p-20, FLT_MIN, FLT_MAX, -110},
                                                  [SM_F64] = {0x1p-48, DBL_MIN, DBL_MAX, -750}};

static bool is_known(sm_range x)
{
    return x.low <= x.high;
}

sm_range sm_range_of_type(sm_type type)
{
    if (sm_type_is_inexact(type))
        return anything;
    const int bits = sm_type_bits(type);
    const double count = bits < 64 ? (double)((int64_t)1 << bits) : INFINITY;
    return sm_type_kind(type) == SM_KIND_SIGNED ? (sm_range){-count / 2, count / 2 - 1}
                                                : (sm_range){0, count - 1};
}

/* An upper bound on what the type makes of x. */
static double rounded_up(double x, const real_limits *type)
{
    if (isinf(x) || (fabs(x) <= 256 && x == (int)x))
        return x;
    x += fabs(x) * type->error + type->smallest;
    return x > type->largest ? INFINITY : x;
}

sm_range sm_range_rounded(sm_range exact, sm_type type)
{
    if (limits[type].error > 0 && is_known(exact))
        return (sm_range){-rounded_up(-exact.low, &limits[type]),
                          rounded_up(exact.high, &limits[type])};
    const sm_range all = sm_range_of_type(type);
    return exact.low >= all.low && exact.high <= all.high && exact.low > -0x1p52 &&
                   exact.high < 0x1p52
               ? exact
               : all;
}

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

sm_range sm_range_union(sm_range a, sm_range b)
{
    return is_known(a) && is_known(b) ? (sm_range){least(a.low, b.low), most(a.high, b.high)}
                                      : anything;
}

static bool has_zero(sm_range x)
{
    return x.low <= 0 && x.high >= 0;
}

static sm_range negated(sm_range x)
{
    return (sm_range){-x.high, -x.low};
}

static sm_range sum(sm_range a, sm_range b)
{
    return isnan(a.low + b.high) || isnan(a.high + b.low)
               ? anything
               : (sm_range){a.low + b.low, a.high + b.high};
}

static sm_range hull(double a, double b, double c, double d)
{
    return (sm_range){least(least(a, b), least(c, d)), most(most(a, b), most(c, d))};
}

static sm_range product(sm_range a, sm_range b)
{
    if ((has_zero(a) && !sm_range_is_finite(b)) || (has_zero(b) && !sm_range_is_finite(a)))
        return anything;
    return hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
}

static sm_range quotient(sm_range a, sm_range b, sm_type type)
{
    if (has_zero(b) || (!sm_range_is_finite(a) && !sm_range_is_finite(b)))
        return anything;
    const sm_range x = hull(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
    return sm_type_is_integer(type) ? (sm_range){trunc(x.low), trunc(x.high)} : x;
}

static sm_range truth(bool always, bool never)
{
    return (sm_range){always, !never};
}

static sm_range negation(sm_range x)
{
    return (sm_range){1 - x.high, 1 - x.low};
}

static sm_range comparison(sm_direction direction, sm_range a, sm_range b)
{
    if (direction == SM_LT)
        return truth(a.high < b.low, a.low >= b.high);
    if (direction == SM_GT)
        return comparison(SM_LT, b, a);
    if (direction == SM_EQ)
        return truth(a.high <= b.low && b.high <= a.low, a.high < b.low || b.high < a.low);
    return negation(comparison(direction == SM_GE   ? SM_LT
                               : direction == SM_LE ? SM_GT
                                                    : SM_EQ,
                               a, b));
}

static double exponential(double x, sm_type type)
{
    return x < limits[type].vanishes ? 0 : exp(x);
}

static sm_range converted(sm_range x, sm_type from, sm_type to)
{
    if (to == SM_PRED)
        return comparison(SM_NE, sm_range_rounded(x, from), (sm_range){0, 0});
    return sm_type_is_integer(to) && sm_type_is_inexact(from) ? anything : x;
}

static sm_range greater(sm_range a, sm_range b)
{
    return (sm_range){most(a.low, b.low), most(a.high, b.high)};
}

static sm_range lesser(sm_range a, sm_range b)
{
    return (sm_range){least(a.low, b.low), least(a.high, b.high)};
}

static sm_range exact_result(const sm_node *node, sm_type from, sm_type to, const sm_range *x)
{
    switch (node->op) {
    case SM_OP_CONVERT:
        return converted(x[0], from, to);
    case SM_OP_NEGATE:
        return negated(x[0]);
    case SM_OP_ABS:
        return greater(greater(x[0], negated(x[0])), (sm_range){0, 0});
    case SM_OP_ADD:
        return sum(x[0], x[1]);
    case SM_OP_SUBTRACT:
        return sum(x[0], negated(x[1]));
    case SM_OP_MULTIPLY:
        return product(x[0], x[1]);
    case SM_OP_DIVIDE:
        return quotient(x[0], x[1], to);
    case SM_OP_MAXIMUM:
        return greater(x[0], x[1]);
    case SM_OP_MINIMUM:
        return lesser(x[0], x[1]);
    case SM_OP_CLAMP:
        return lesser(greater(x[0], x[1]), x[2]);
    case SM_OP_EXP:
        return (sm_range){exponential(x[0].low, to), exponential(x[0].high, to)};
    case SM_OP_LOGISTIC:
        return (sm_range){0, x[0].high < limits[to].vanishes ? 0 : 2};
    case SM_OP_TANH:
        return (sm_range){-2, 2};
    case SM_OP_COMPARE:
        return sm_type_is_inexact(from) && sm_attr_int(node, SM_ATTR_TOTAL_ORDER)
                   ? either
                   : comparison((sm_direction)sm_attr_int(node, SM_ATTR_DIRECTION), x[0], x[1]);
    case SM_OP_NOT:
        return to == SM_PRED ? negation(x[0]) : anything;
    case SM_OP_AND:
        return to == SM_PRED ? lesser(x[0], x[1]) : anything;
    case SM_OP_OR:
        return to == SM_PRED ? greater(x[0], x[1]) : anything;
    default:
        return anything;
    }
}

bool sm_range_follows_operands(sm_op op)
{
    static const bool follows[SM_OP_COUNT] = {
        [SM_OP_CONVERT] = true, [SM_OP_NEGATE] = true,   [SM_OP_ABS] = true,
        [SM_OP_ADD] = true,     [SM_OP_SUBTRACT] = true, [SM_OP_MULTIPLY] = true,
        [SM_OP_DIVIDE] = true,  [SM_OP_MAXIMUM] = true,  [SM_OP_MINIMUM] = true,
        [SM_OP_CLAMP] = true,   [SM_OP_EXP] = true,      [SM_OP_LOGISTIC] = true,
        [SM_OP_TANH] = true,    [SM_OP_COMPARE] = true,  [SM_OP_NOT] = true,
        [SM_OP_AND] = true,     [SM_OP_OR] = true};
    return follows[op];
}

sm_range sm_range_apply(const sm_node *node, sm_type from, sm_type to, const sm_range *operands)
{
    for (int i = 0; i < node->operand_count; i++)
        if (!is_known(operands[i]))
            return sm_range_of_type(to);
    return sm_range_rounded(exact_result(node, from, to, operands), to);
}

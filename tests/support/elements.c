/* The reference for elementwise ops. */
#include "tests/support/elements.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/loop.h"

typedef __int128 integer;
typedef long double complex number;

element element_load(sm_type type, const void *from)
{
    element x = {{0}};
    memcpy(x.bytes, from, (size_t)sm_type_size(type));
    return x;
}

element element_of(sm_type type, double value)
{
    element x = {{0}};
    sm_scalar_set_real(type, x.bytes, value);
    return x;
}

static uint64_t bits_of(sm_type type, element x)
{
    uint64_t bits;
    memcpy(&bits, x.bytes, sizeof bits);
    return bits & UINT64_MAX >> (64 - sm_min(sm_type_bits(type), 64));
}

static integer signed_bits(sm_type type, element x)
{
    integer bits = bits_of(type, x), range = (integer)1 << sm_type_bits(type);
    return bits >= range / 2 ? bits - range : bits;
}

static integer integer_of(sm_type type, element x)
{
    return sm_type_kind(type) == SM_KIND_SIGNED ? signed_bits(type, x) : bits_of(type, x);
}

static element from_integer(sm_type type, integer value)
{
    element x = {{0}};
    sm_scalar_set_integer(type, x.bytes, (int64_t)value);
    return x;
}

static element from_bits(sm_type type, uint64_t bits)
{
    if (sm_type_is_integer(type))
        return from_integer(type, bits);
    bits = bits_of(type, element_load(SM_U64, &bits));
    return element_load(type, &bits);
}

static double imaginary_part(sm_type type, element x)
{
    return sm_type_kind(type) == SM_KIND_COMPLEX
               ? sm_scalar_real(type, x.bytes + sm_type_size(type) / 2)
               : 0;
}

static number number_of(sm_type type, element x)
{
    return sm_scalar_real(type, x.bytes) + imaginary_part(type, x) * I;
}

static element from_parts(sm_type type, double real, double imaginary)
{
    element x = element_of(type, real);
    if (sm_type_kind(type) == SM_KIND_COMPLEX)
        sm_scalar_set_real(sm_type_component(type), x.bytes + sm_type_size(type) / 2, imaginary);
    return x;
}

static double draw_moderate(uint64_t *seed)
{
    return ldexp((double)fixture_draw(seed, 1 << 30) / (1 << 29) - 1, (int)fixture_draw(seed, 4));
}

element element_draw(uint64_t *seed, sm_type type)
{
    static const double specials[] = {0,      1,      2,    3,     0.5,      1.5,    2.5,
                                      7,      8,      15,   16,    31,       32,     63,
                                      64,     88.6,   100,  65520, 0x1p-140, 0x1p31, 0x1p32,
                                      0x1p63, 0x1p64, 3e38, 1e308, INFINITY, NAN};
    if (sm_type_kind(type) == SM_KIND_COMPLEX) {
        double real = draw_moderate(seed) / 2;
        return from_parts(type, real, draw_moderate(seed) / 2);
    }
    int64_t choice = fixture_draw(seed, 4);
    if (choice == 0)
        return element_of(type, draw_moderate(seed));
    if (choice == 1) {
        uint64_t high = (uint64_t)fixture_draw(seed, 1LL << 32) << 32;
        return from_bits(type, high | (uint64_t)fixture_draw(seed, 1LL << 32));
    }
    double special = specials[fixture_draw(seed, SM_COUNT(specials))];
    return element_of(type, choice == 2 ? special : -special);
}

element element_convert(sm_type to, sm_type from, element x)
{
    if (to == from)
        return x;
    if (sm_type_is_inexact(from))
        return from_parts(to, sm_scalar_real(from, x.bytes), imaginary_part(from, x));
    integer value = integer_of(from, x);
    if (!sm_type_is_inexact(to))
        return from_integer(to, to == SM_PRED ? value != 0 : value);
    /* As in XLA, an integer reaches the narrow floats by way of f32. */
    return element_of(to, sm_type_component(to) == SM_F64 ? (double)value : (float)value);
}

static integer integer_power(integer x, integer y)
{
    if (y < 0)
        return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--)
        result *= result * (y >> bit & 1 ? (uint64_t)x : 1);
    return result;
}

static integer bit_op(sm_op op, sm_type type, element a, element b)
{
    const int width = sm_type_bits(type);
    const uint64_t x = bits_of(type, a), y = bits_of(type, b);
    int ones = 0, length = 0;
    for (; length < width && x >> length; length++)
        ones += (int)(x >> length & 1);
    switch (op) {
    case SM_OP_CLZ:
        return width - length;
    case SM_OP_POPCOUNT:
        return ones;
    case SM_OP_NOT:
        return type == SM_PRED ? !x : ~x;
    case SM_OP_AND:
        return x & y;
    case SM_OP_OR:
        return x | y;
    case SM_OP_XOR:
        return x ^ y;
    case SM_OP_SHIFT_LEFT:
        return y < (uint64_t)width ? x << y : 0;
    case SM_OP_SHIFT_RIGHT_LOGICAL:
        return y < (uint64_t)width ? x >> y : 0;
    default:
        return signed_bits(type, a) >> (y < 64 ? y : 64);
    }
}

static integer integer_op(sm_op op, sm_type type, element a, element b)
{
    const integer x = integer_of(type, a), y = integer_of(type, b);
    const unsigned __int128 product = (unsigned __int128)x * (unsigned __int128)y;
    switch (op) {
    case SM_OP_ABS:
        return x < 0 ? -x : x;
    case SM_OP_NEGATE:
        return -x;
    case SM_OP_SIGN:
        return (x > 0) - (x < 0);
    case SM_OP_ADD:
        return x + y;
    case SM_OP_SUBTRACT:
        return x - y;
    case SM_OP_MULTIPLY:
        return (uint64_t)product;
    case SM_OP_MULHI:
        return (uint64_t)(product >> sm_type_bits(type));
    case SM_OP_DIVIDE:
        return y ? x / y : -1;
    case SM_OP_REMAINDER:
        return y ? x % y : x;
    case SM_OP_POWER:
        return integer_power(x, y);
    case SM_OP_MAXIMUM:
        return x > y ? x : y;
    case SM_OP_MINIMUM:
        return x < y ? x : y;
    default:
        return bit_op(op, type, a, b);
    }
}

static const struct {
    double (*real)(double);
    number (*whole)(number);
} functions[SM_OP_COUNT] = {
    [SM_OP_ACOS] = {acos, cacosl},     [SM_OP_ACOSH] = {acosh, cacoshl},
    [SM_OP_ASIN] = {asin, casinl},     [SM_OP_ASINH] = {asinh, casinhl},
    [SM_OP_ATANH] = {atanh, catanhl},  [SM_OP_COS] = {cos, ccosl},
    [SM_OP_COSH] = {cosh, ccoshl},     [SM_OP_EXP] = {exp, cexpl},
    [SM_OP_LOG] = {log, clogl},        [SM_OP_SIN] = {sin, csinl},
    [SM_OP_SINH] = {sinh, csinhl},     [SM_OP_SQRT] = {sqrt, csqrtl},
    [SM_OP_TAN] = {tan, ctanl},        [SM_OP_TANH] = {tanh, ctanhl},
    [SM_OP_ABS] = {fabs, NULL},        [SM_OP_CBRT] = {cbrt, NULL},
    [SM_OP_CEIL] = {ceil, NULL},       [SM_OP_ERF] = {erf, NULL},
    [SM_OP_EXPM1] = {expm1, NULL},     [SM_OP_FLOOR] = {floor, NULL},
    [SM_OP_LOG1P] = {log1p, NULL},     [SM_OP_ROUND_AWAY] = {round, NULL},
    [SM_OP_ROUND_EVEN] = {rint, NULL}, [SM_OP_EXP2] = {exp2, NULL},
    [SM_OP_LOG2] = {log2, NULL},       [SM_OP_LGAMMA] = {lgamma, NULL},
};

static double real_maximum(double x, double y)
{
    return isnan(x) || x > y || (x == y && signbit(y)) ? x : y;
}

static double real_op(sm_op op, double x, double y)
{
    switch (op) {
    case SM_OP_NEGATE:
        return -x;
    case SM_OP_REAL:
        return x;
    case SM_OP_IMAG:
        return 0;
    case SM_OP_IS_FINITE:
        return isfinite(x);
    case SM_OP_SIGN:
        return x > 0 ? 1 : x < 0 ? -1 : x;
    case SM_OP_RSQRT:
        return 1 / sqrt(x);
    case SM_OP_LOGISTIC:
        return 1 / (1 + exp(-x));
    case SM_OP_ADD:
        return x + y;
    case SM_OP_SUBTRACT:
        return x - y;
    case SM_OP_MULTIPLY:
        return x * y;
    case SM_OP_DIVIDE:
        return x / y;
    case SM_OP_REMAINDER:
        return fmod(x, y);
    case SM_OP_POWER:
        return pow(x, y);
    case SM_OP_ATAN2:
        return atan2(x, y);
    case SM_OP_MAXIMUM:
        return real_maximum(x, y);
    case SM_OP_MINIMUM:
        return -real_maximum(-x, -y);
    default:
        return functions[op].real(x);
    }
}

/* Negative, zero or positive. */
static long double complex_order(number x, number y)
{
    return creall(x) != creall(y) ? creall(x - y) : cimagl(x - y);
}

static number complex_op(sm_op op, number x, number y)
{
    switch (op) {
    case SM_OP_ABS:
        return cabsl(x);
    case SM_OP_NEGATE:
        return -x;
    case SM_OP_REAL:
        return creall(x);
    case SM_OP_IMAG:
        return cimagl(x);
    case SM_OP_SIGN:
        return x / cabsl(x);
    case SM_OP_CBRT:
        return cexpl(clogl(x) / 3);
    case SM_OP_EXPM1:
        return cexpl(x) - 1;
    case SM_OP_EXP2:
        return cexpl(x * logl(2));
    case SM_OP_LOG2:
        return clogl(x) / logl(2);
    case SM_OP_LOG1P:
        return clogl(1 + x);
    case SM_OP_RSQRT:
        return 1 / csqrtl(x);
    case SM_OP_LOGISTIC:
        return 1 / (1 + cexpl(-x));
    case SM_OP_ADD:
        return x + y;
    case SM_OP_SUBTRACT:
        return x - y;
    case SM_OP_MULTIPLY:
        return x * y;
    case SM_OP_DIVIDE:
        return x / y;
    case SM_OP_REMAINDER:
        return x - y * (truncl(creall(x / y)) + truncl(cimagl(x / y)) * I);
    case SM_OP_POWER:
        return cexpl(y * clogl(x));
    case SM_OP_ATAN2:
        return -I * clogl((y + I * x) / csqrtl(x * x + y * y));
    case SM_OP_MAXIMUM:
        return complex_order(x, y) > 0 ? x : y;
    case SM_OP_MINIMUM:
        return complex_order(x, y) < 0 ? x : y;
    default:
        return functions[op].whole(x);
    }
}

static element arithmetic(sm_op op, sm_type made, sm_type type, element x, element y)
{
    if (sm_type_kind(type) == SM_KIND_COMPLEX) {
        number z = complex_op(op, number_of(type, x), number_of(type, y));
        return from_parts(made, (double)creall(z), (double)cimagl(z));
    }
    if (sm_type_kind(type) != SM_KIND_REAL)
        return from_integer(made, integer_op(op, type, x, y));
    double z = real_op(op, sm_scalar_real(type, x.bytes), sm_scalar_real(type, y.bytes));
    return element_of(made, type == SM_F64 ? z : (float)z);
}

element element_combine(sm_op op, sm_type type, element x, element y)
{
    return arithmetic(op, type, type, x, y);
}

/* A float's place among those of its type. */
static integer rank_of(sm_type type, element x)
{
    if (type == SM_F8E8M0FNU)
        return bits_of(type, x);
    integer bits = signed_bits(type, x), half = (integer)1 << (sm_type_bits(type) - 1);
    /* The formats with one NaN have it where -0 would be. */
    if (bits == -half && isnan(sm_scalar_real(type, x.bytes)))
        return -half - 1;
    return bits < 0 ? -half - 1 - bits : bits;
}

static bool compare(const sm_node *node, sm_type type, element a, element b)
{
    long double order;
    double x = sm_scalar_real(type, a.bytes), y = sm_scalar_real(type, b.bytes);
    if (sm_type_kind(type) == SM_KIND_COMPLEX)
        order = complex_order(number_of(type, a), number_of(type, b));
    else if (sm_type_kind(type) != SM_KIND_REAL)
        order = (long double)(integer_of(type, a) - integer_of(type, b));
    else if (!sm_attr_int(node, SM_ATTR_TOTAL_ORDER))
        order = x == y ? 0 : x - y;
    else if (sm_type_bits(type) <= 8 && isnan(x) && isnan(y)) /* they carry no payload */
        order = !!signbit(y) - !!signbit(x);
    else
        order = (long double)(rank_of(type, a) - rank_of(type, b));
    const bool answers[] = {[SM_EQ] = order == 0,
                            [SM_NE] = order != 0,
                            [SM_LT] = order<0, [SM_LE] = order <= 0, [SM_GT] = order> 0,
                            [SM_GE] = order >= 0};
    return answers[sm_attr_int(node, SM_ATTR_DIRECTION)];
}

static element reduce_precision(const sm_node *node, sm_type type, element a)
{
    double x = sm_scalar_real(type, a.bytes);
    if (!isfinite(x) || x == 0)
        return element_of(type, x);
    int own_bias = type == SM_F64 ? 1023 : type == SM_F16 ? 15 : 127;
    int bias = (1 << (sm_attr_int(node, SM_ATTR_EXPONENT_BITS) - 1)) - 1;
    int last = (int)(sm_max(ilogb(x), 1 - own_bias) - sm_attr_int(node, SM_ATTR_MANTISSA_BITS));
    x = ldexp(rint(ldexp(x, -last)), last);
    if (bias < own_bias && fabs(x) >= ldexp(2, bias))
        x *= INFINITY;
    if (bias < own_bias && fabs(x) < ldexp(2, -bias))
        x *= 0;
    return element_of(type, x);
}

static element pair(sm_type part, element real, element imaginary)
{
    memcpy(real.bytes + sm_type_size(part), imaginary.bytes, (size_t)sm_type_size(part));
    return real;
}

static element fused(sm_type type, const element *xs)
{
    double x = sm_scalar_real(type, xs[0].bytes), y = sm_scalar_real(type, xs[1].bytes);
    double z = sm_scalar_real(type, xs[2].bytes);
    return element_of(type, type == SM_F64 ? fma(x, y, z) : fmaf((float)x, (float)y, (float)z));
}

element element_evaluate(const sm_node *node, const element *xs)
{
    sm_type made = node->results[0]->shape.type;
    if (node->op == SM_OP_CONSTANT)
        return element_load(made, node->literal);
    sm_type type = node->operands[node->operand_count - 1]->shape.type;
    switch (node->op) {
    case SM_OP_CONVERT:
        return element_convert(made, type, xs[0]);
    case SM_OP_BITCAST:
        return made == type ? xs[0] : from_bits(made, bits_of(type, xs[0]));
    case SM_OP_COMPARE:
        return element_of(SM_PRED, compare(node, type, xs[0], xs[1]));
    case SM_OP_REDUCE_PRECISION:
        return reduce_precision(node, type, xs[0]);
    case SM_OP_SELECT:
        return xs[0].bytes[0] ? xs[1] : xs[2];
    case SM_OP_COMPLEX:
        return pair(type, xs[0], xs[1]);
    case SM_OP_FMA:
        return fused(type, xs);
    case SM_OP_CLAMP:
        return element_combine(SM_OP_MINIMUM, type,
                               element_combine(SM_OP_MAXIMUM, type, xs[0], xs[1]), xs[2]);
    default:
        return arithmetic(node->op, made, type, xs[0], xs[node->operand_count - 1]);
    }
}

bool element_is_close(sm_type type, element got, element want, int ulps)
{
    if (memcmp(got.bytes, want.bytes, (size_t)sm_type_size(type)) == 0)
        return true;
    if (!sm_type_is_inexact(type))
        return false;
    double x = sm_scalar_real(type, got.bytes), y = sm_scalar_real(type, want.bytes);
    if (isnan(x) || isnan(y))
        return isnan(x) && isnan(y);
    if (sm_type_kind(type) == SM_KIND_COMPLEX)
        return cabsl(number_of(type, got) - number_of(type, want)) <=
               ulps * (type == SM_C64 ? 0x1p-23 : 0x1p-48) * (1 + cabsl(number_of(type, want)));
    integer distance = rank_of(type, got) - rank_of(type, want);
    return -ulps <= distance && distance <= ulps && !signbit(x) == !signbit(y);
}

void element_check(sm_type type, element got, element want, int ulps)
{
    if (!element_is_close(type, got, want, ulps))
        fail_msg("got %s %.17g%+gi (%#llx), expected %.17g%+gi (%#llx)", sm_type_name(type),
                 sm_scalar_real(type, got.bytes), imaginary_part(type, got),
                 (unsigned long long)bits_of(type, got), sm_scalar_real(type, want.bytes),
                 imaginary_part(type, want), (unsigned long long)bits_of(type, want));
}

sm_builder scalar_function(sm_graph *graph)
{
    return (sm_builder){graph, sm_region_create(graph)};
}

sm_value *scalar_parameter(sm_builder *builder, sm_type type)
{
    return sm_region_add_parameter(builder->graph, builder->region, &(sm_shape){.type = type});
}

sm_node *scalar_node(sm_builder *builder, uint64_t *seed, sm_op op, sm_value **operands,
                     sm_type cast)
{
    static const sm_origin origin = {.name = "test"};
    bool compares = op == SM_OP_COMPARE;
    int64_t first = compares ? fixture_draw(seed, 6) : 2 + fixture_draw(seed, 11);
    int64_t second = compares ? fixture_draw(seed, 2) : 1 + fixture_draw(seed, 24);
    const sm_attr attrs[] = {
        {compares ? SM_ATTR_DIRECTION : SM_ATTR_EXPONENT_BITS, {&first, 1}},
        {compares ? SM_ATTR_TOTAL_ORDER : SM_ATTR_MANTISSA_BITS, {&second, 1}}};
    sm_node model = {.op = op,
                     .origin = &origin,
                     .operands = operands,
                     .operand_count = sm_op_describe(op)->operand_count,
                     .result_count = 1,
                     .attrs = attrs,
                     .attr_count = compares || op == SM_OP_REDUCE_PRECISION ? 2 : 0};
    const sm_shape declared = {.type = cast};
    sm_node *node = NULL;
    if (op == SM_OP_BITCAST && sm_type_bits(cast) != sm_type_bits(operands[0]->shape.type))
        return NULL;
    bool casts = op == SM_OP_CONVERT || op == SM_OP_BITCAST;
    return sm_build(builder, &model, casts ? &declared : NULL, &node, &fixture_error) ? NULL : node;
}

void *dirty_scratch(sm_arena *arena, int64_t bytes)
{
    void *scratch = NULL;
    assert_int_equal(posix_memalign(&scratch, 64, (size_t)sm_max(bytes, 1)), 0);
    sm_arena_defer(arena, free, scratch);
    return memset(scratch, 0xff, (size_t)bytes);
}

void run_loop(sm_arena *arena, const sm_call *call)
{
    sm_kernel kernel;
    assert_done(sm_prepare_loop(arena, call, &kernel, &fixture_error));
    kernel.run(kernel.state, call, dirty_scratch(arena, kernel.scratch_bytes));
}

/* exp, sin, pow and the like. The functions of the interpreter's maths.inc are written
 * inline, step for step. The others call the same functions of SLEEF as the interpreter does. */
#include <float.h>
#include <math.h>

#include "base/arith.h"
#include "exec/codegen/access.h"
#include "exec/codegen/maths/coefficients.h"
#include "exec/codegen/maths/scalar_maths.h"
#include "exec/codegen/ops/arithmetic.h"

typedef sm_code_value value;

static value number(sm_code *code, float x)
{
    return sm_code_real(code, SM_F32, x);
}

static value plus(sm_code *code, value x, double y)
{
    return sm_code_instruction(code, "fadd", x, sm_code_real(code, x.type, y));
}

static value times(sm_code *code, value x, value y)
{
    return sm_code_instruction(code, "fmul", x, y);
}

static value is(sm_code *code, value x, const char *predicate, double y)
{
    return sm_code_test(code, predicate, x, sm_code_real(code, x.type, y));
}

/* `limit` where x lies beyond it, and else x. A NaN stays. */
static value limited(sm_code *code, value x, const char *beyond, float limit)
{
    return sm_code_select(code, is(code, x, beyond, limit), sm_code_real(code, x.type, limit), x);
}

static value horner(sm_code *code, value x, const double *coefficients, int count)
{
    value sum = sm_code_real(code, x.type, coefficients[0]);
    for (int i = 1; i < count; i++)
        sum = sm_code_fma(code, sum, x, sm_code_real(code, x.type, coefficients[i]));
    return sum;
}

#define POLYNOMIAL(code, x, ...) \
    horner(code, x, (const double[]){__VA_ARGS__}, SM_COUNT(((const double[]){__VA_ARGS__})))

/* Gives `rest` and sets *k, where exp(x) = 2^k (1 + rest). */
static value split_exp(sm_code *code, value x, value *k)
{
    const bool wide = x.type == SM_F64;
    const double maker = wide ? SM_INTEGER_MAKER_F64 : SM_INTEGER_MAKER;
    const double ln2[] = {wide ? SM_LN2_HIGH_F64 : SM_LN2_HIGH, wide ? SM_LN2_LOW_F64 : SM_LN2_LOW};
    const value shifted = sm_code_fma(code, x, sm_code_real(code, x.type, M_LOG2E),
                                      sm_code_real(code, x.type, maker));
    const value whole = plus(code, shifted, -maker);
    value r = x;
    for (int i = 0; i < SM_COUNT(ln2); i++)
        r = sm_code_fma(code, whole, sm_code_real(code, x.type, -ln2[i]), r);
    const value tail =
        wide ? POLYNOMIAL(code, r, SM_EXP_TAIL_F64) : POLYNOMIAL(code, r, SM_EXP_TAIL);
    *k = sm_code_bitcast(code, shifted, wide ? SM_U64 : SM_U32);
    return sm_code_fma(code, times(code, r, r), tail, r);
}

static value power_of_two(sm_code *code, value k)
{
    const bool wide = k.type == SM_U64;
    const value biased = sm_code_immediate(code, "add", k, wide ? 1023 : 127);
    return sm_code_bitcast(code, sm_code_immediate(code, "shl", biased, wide ? 52 : 23),
                           wide ? SM_F64 : SM_F32);
}

/* `x` is at most 89. */
static value bounded_exp(sm_code *code, value x)
{
    value k;
    const value rest = split_exp(code, limited(code, x, "olt", -176), &k);
    const value half_k = sm_code_immediate(code, "lshr", k, 1);
    const value half = power_of_two(code, half_k);
    const value other = power_of_two(code, sm_code_instruction(code, "sub", k, half_k));
    return times(code, sm_code_fma(code, rest, half, half), other);
}

static value own_exp(sm_code *code, value x)
{
    return bounded_exp(code, limited(code, x, "ogt", 89));
}

static value own_logistic(sm_code *code, value x)
{
    const value small =
        bounded_exp(code, sm_code_unary(code, SM_OP_NEGATE, sm_code_unary(code, SM_OP_ABS, x)));
    const value above = sm_code_select(code, is(code, x, "olt", 0), small, number(code, 1));
    return sm_code_instruction(code, "fdiv", above, plus(code, small, 1));
}

static value own_tanh(sm_code *code, value x)
{
    const value size =
        limited(code, sm_code_unary(code, SM_OP_ABS, x), "ogt", x.type == SM_F64 ? 20 : 10);
    value k;
    const value rest = split_exp(code, sm_code_instruction(code, "fadd", size, size), &k);
    const value scale = power_of_two(code, k);
    const value t = sm_code_fma(code, rest, scale, plus(code, scale, -1));
    const value y = sm_code_instruction(code, "fdiv", t, plus(code, t, 2));
    return sm_code_intrinsic(code, "copysign", (value[]){y, x}, 2);
}

static value own_log(sm_code *code, value x)
{
    const value subnormal = is(code, x, "olt", FLT_MIN);
    const value scaled = sm_code_select(code, subnormal, times(code, x, number(code, 0x1p24F)), x);
    const value bits = sm_code_bitcast(code, scaled, SM_S32);
    const value above_base = sm_code_instruction(
        code, "sub", bits, sm_code_bitcast(code, number(code, 2.0F / 3), SM_S32));
    const value exponent = sm_code_immediate(code, "and", above_base, 0xff800000);
    value k = sm_code_convert(code, sm_code_immediate(code, "ashr", exponent, 23), SM_F32);
    k = sm_code_instruction(code, "fsub", k,
                            sm_code_select(code, subnormal, number(code, 24), number(code, 0)));
    const value f = plus(
        code, sm_code_bitcast(code, sm_code_instruction(code, "sub", bits, exponent), SM_F32), -1);
    const value tail = POLYNOMIAL(code, f, SM_LOG_TAIL);
    value y = sm_code_fma(code, times(code, f, f), tail, f);
    y = sm_code_fma(code, k, number(code, (float)M_LN2), y);
    y = sm_code_select(code, is(code, x, "olt", INFINITY), y, x);
    const value otherwise =
        sm_code_select(code, is(code, x, "oeq", 0), number(code, -INFINITY), number(code, NAN));
    return sm_code_select(code, is(code, x, "ogt", 0), y, otherwise);
}

static value own_erf(sm_code *code, value x)
{
    const value size = limited(code, sm_code_unary(code, SM_OP_ABS, x), "ogt", 4);
    const value near =
        sm_code_fma(code, POLYNOMIAL(code, times(code, size, size), SM_ERF_NEAR), size, size);
    value k;
    const value rest = split_exp(code, POLYNOMIAL(code, size, SM_ERF_FAR), &k);
    const value scale = sm_code_unary(code, SM_OP_NEGATE, power_of_two(code, k));
    const value far = sm_code_fma(code, plus(code, rest, 1), scale, number(code, 1));
    const value y = sm_code_select(code, is(code, size, "ogt", 1), far, near);
    return sm_code_intrinsic(code, "copysign", (value[]){y, x}, 2);
}

/* The gamma functions of f32 work in f64, on a positive argument. One below GAMMA_SHIFT is raised
 * by that much, after which Stirling's series is exact. */
enum { GAMMA_SHIFT = 10 };

typedef struct {
    value raised, inverse;
    /* The product of the skipped numbers x, x + 1 and so on, and its derivative. */
    value skipped, slope;
} gamma_argument;

/* (x + i) (x + 9 - i) is x (x + 9) + i (9 - i), so the skipped numbers go in pairs. */
static gamma_argument raise_argument(sm_code *code, value narrow)
{
    const value x = sm_code_convert(code, narrow, SM_F64), one = sm_code_real(code, SM_F64, 1);
    const value small = is(code, x, "olt", GAMMA_SHIFT), last = plus(code, x, GAMMA_SHIFT - 1);
    const value first_pair = times(code, x, last);
    value skipped = first_pair, slope = one;
    for (int i = 1; i < GAMMA_SHIFT / 2; i++) {
        const value pair = plus(code, first_pair, i * (GAMMA_SHIFT - 1 - i));
        slope = sm_code_fma(code, slope, pair, skipped);
        skipped = times(code, skipped, pair);
    }
    slope = times(code, slope, sm_code_instruction(code, "fadd", x, last));
    const value raised = sm_code_select(code, small, plus(code, x, GAMMA_SHIFT), x);
    return (gamma_argument){raised, sm_code_instruction(code, "fdiv", one, raised),
                            sm_code_select(code, small, skipped, one),
                            sm_code_select(code, small, slope, sm_code_real(code, SM_F64, 0))};
}

static value wide_lgamma(sm_code *code, gamma_argument a)
{
    const value series = POLYNOMIAL(code, times(code, a.inverse, a.inverse), SM_LGAMMA_SERIES);
    const value logarithm = sm_code_unary(code, SM_OP_LOG, a.raised);
    value y = sm_code_fma(code, series, a.inverse, sm_code_real(code, SM_F64, SM_LOG_ROOT_TWO_PI));
    y = sm_code_instruction(code, "fsub", y, a.raised);
    y = sm_code_fma(code, plus(code, a.raised, -0.5), logarithm, y);
    return sm_code_instruction(code, "fsub", y, sm_code_unary(code, SM_OP_LOG, a.skipped));
}

static value wide_digamma(sm_code *code, gamma_argument a)
{
    const value series = POLYNOMIAL(code, times(code, a.inverse, a.inverse), SM_DIGAMMA_SERIES);
    const value tail = sm_code_fma(code, series, a.inverse, sm_code_real(code, SM_F64, 0.5));
    const value skipped = sm_code_instruction(code, "fdiv", a.slope, a.skipped);
    const value less = sm_code_fma(code, tail, a.inverse, skipped);
    return sm_code_instruction(code, "fsub", sm_code_unary(code, SM_OP_LOG, a.raised), less);
}

/* Near a root the terms cancel, so those lanes are computed one by one. The roots 1 and 2 of lgamma
 * are common arguments, as factorials, and are set directly. */
static value own_gamma(sm_code *code, sm_op op, value x)
{
    const gamma_argument a = raise_argument(code, x);
    const value wide = op == SM_OP_LGAMMA ? wide_lgamma(code, a) : wide_digamma(code, a);
    value y = sm_code_convert(code, wide, SM_F32);
    value inexact = is(code, sm_code_unary(code, SM_OP_ABS, y), "ult", 0x1p-12);
    for (int root = 1; op == SM_OP_LGAMMA && root <= 2; root++) {
        const value elsewhere = is(code, x, "une", root);
        y = sm_code_select(code, elsewhere, y, number(code, 0));
        inexact = sm_code_binary(code, SM_OP_AND, inexact, elsewhere);
    }
    const value rare = sm_code_binary(code, SM_OP_OR, inexact, is(code, x, "ule", 0));
    return sm_code_unless(code, y, rare, op, &x);
}

/* Calls */

value sm_code_scalar_maths(sm_code *code, sm_op op, const value *xs)
{
    const int count = sm_op_describe(op)->operand_count;
    value operands[] = {xs[0], xs[count - 1]};
    const int lanes = sm_code_match_lanes(code, operands, count);
    const sm_type type = xs[0].type;
    sm_code_pointer places[2] = {0};
    for (int i = 0; i < count; i++) {
        places[i] = sm_code_stack(code, (int64_t)lanes * sm_type_size(type));
        sm_code_store_at(code, places[i], operands[i]);
    }
    sm_code_global(code, "declare void @sm_scalar_maths(ptr, ptr, ptr, i64, i64, i64) nounwind "
                         "memory(argmem: readwrite)");
    sm_code_import(code, "sm_scalar_maths", (uintptr_t)sm_scalar_maths);
    sm_code_call(
        code, (sm_code_pointer){"@sm_scalar_maths"},
        (sm_code_pointer[]){places[0], places[0], places[count - 1]}, 3,
        (value[]){sm_code_index(code, lanes), sm_code_index(code, op), sm_code_index(code, type)},
        3);
    return sm_code_load_at(code, places[0], op == SM_OP_ABS ? sm_type_component(type) : type,
                           lanes);
}

value sm_code_unless(sm_code *code, value usual, value rare, sm_op op, const value *xs)
{
    const sm_code_variable result = sm_code_declare(code, usual);
    sm_code_if(code, sm_code_fold(code, SM_ANY_BITS, rare));
    sm_code_set(code, result,
                sm_code_select(code, rare, sm_code_scalar_maths(code, op, xs), usual));
    sm_code_end(code);
    return sm_code_get(code, result);
}

/* Lanes `first` and on of x, filled up with copies of its last. */
static value register_of(sm_code *code, value x, int first, int lanes)
{
    int picks[16];
    for (int i = 0; i < lanes; i++)
        picks[i] = (int)sm_min(first + i, x.lanes - 1);
    return sm_code_shuffle(code, x, (value){0}, picks, lanes);
}

/* In SLEEF's "finz" functions, lanes do not affect each other. */
static value call_sleef(sm_code *code, const char *name, const value *xs, int count)
{
    sm_arena *arena = sm_code_arena(code);
    const sm_isa isa = sm_isa_vectors(sm_code_isa(code));
    const sm_type type = xs[0].type;
    const int width = sm_code_vector_bytes(isa) / sm_type_size(type);
    const int lanes = (int)sm_max(xs[0].lanes, xs[count - 1].lanes);
    const char *family = isa == SM_ISA_AVX512 ? "avx512f" : isa == SM_ISA_AVX2 ? "avx2" : "advsimd";
    const char *symbol = sm_format(arena, "Sleef_finz_%s%c%d_u10%s", name,
                                   type == SM_F32 ? 'f' : 'd', width, family);
    const char *vector = sm_code_type(code, type, width);
    sm_code_global(code, "declare %s @%s(%s%s%s) nounwind willreturn memory(none)", vector, symbol,
                   vector, count > 1 ? ", " : "", count > 1 ? vector : "");
    sm_code_import(code, symbol, 0);

    const int calls = (lanes + width - 1) / width;
    value *results = SM_NEW(arena, value, calls);
    for (int i = 0; i < calls; i++) {
        results[i] = register_of(code, xs[0], i * width, width);
        const char *second = count > 1 ? sm_format(arena, ", %s %s", vector,
                                                   register_of(code, xs[1], i * width, width).text)
                                       : "";
        results[i].text = sm_code_assign(code, "call %s @%s(%s %s%s)", vector, symbol, vector,
                                         results[i].text, second);
    }
    return sm_code_slice(code, sm_code_concatenate(code, results, calls), 0, lanes);
}

value sm_code_real_function(sm_code *code, sm_op op, const value *xs)
{
    static value (*const own[SM_OP_COUNT])(sm_code *, value) = {[SM_OP_EXP] = own_exp,
                                                                [SM_OP_LOGISTIC] = own_logistic,
                                                                [SM_OP_TANH] = own_tanh,
                                                                [SM_OP_LOG] = own_log,
                                                                [SM_OP_ERF] = own_erf};
    /* SLEEF overflows early in some functions, so the C library takes arguments beyond `limit`. */
    static const struct {
        const char *name;
        float limit;
    } library[SM_OP_COUNT] = {[SM_OP_ACOS] = {"acos", 0},       [SM_OP_ACOSH] = {"acosh", 1e18F},
                              [SM_OP_ASIN] = {"asin", 0},       [SM_OP_ASINH] = {"asinh", 1e18F},
                              [SM_OP_ATAN2] = {"atan2", 0},     [SM_OP_ATANH] = {"atanh", 0},
                              [SM_OP_CBRT] = {"cbrt", 0},       [SM_OP_COS] = {"cos", 0},
                              [SM_OP_COSH] = {"cosh", 88},      [SM_OP_ERF] = {"erf", 0},
                              [SM_OP_EXP] = {"exp", 0},         [SM_OP_EXP2] = {"exp2", 0},
                              [SM_OP_EXPM1] = {"expm1", 0},     [SM_OP_LOG] = {"log", 0},
                              [SM_OP_LOG1P] = {"log1p", 1e37F}, [SM_OP_LOG2] = {"log2", 0},
                              [SM_OP_POWER] = {"pow", 0},       [SM_OP_SIN] = {"sin", 0},
                              [SM_OP_SINH] = {"sinh", 88},      [SM_OP_TAN] = {"tan", 0}};
    const sm_type type = xs[0].type;
    if ((type == SM_F32 && own[op]) || op == SM_OP_TANH)
        return own[op](code, xs[0]);
    if (type == SM_F32 && (op == SM_OP_LGAMMA || op == SM_OP_DIGAMMA))
        return own_gamma(code, op, xs[0]);
    if (op == SM_OP_LOGISTIC) {
        const value one = sm_code_real(code, type, 1);
        const value small =
            sm_code_unary(code, SM_OP_EXP, sm_code_unary(code, SM_OP_NEGATE, xs[0]));
        return sm_code_instruction(code, "fdiv", one,
                                   sm_code_instruction(code, "fadd", small, one));
    }
    if (!library[op].name)
        return sm_code_scalar_maths(code, op, xs);
    const value y = call_sleef(code, library[op].name, xs, sm_op_describe(op)->operand_count);
    if (library[op].limit == 0)
        return y;
    const value size = sm_code_unary(code, SM_OP_ABS, xs[0]);
    const value beyond =
        sm_code_test(code, "ogt", size, sm_code_real(code, type, library[op].limit));
    return sm_code_unless(code, y, beyond, op, xs);
}

/* Elementwise ops on complex numbers. As in the interpreter, products are made in double
 * precision. */
#include <math.h>

#include "exec/codegen/ops/arithmetic.h"

typedef sm_code_value value;

static value part(value x, bool imaginary)
{
    return (value){.type = sm_type_component(x.type),
                   .lanes = x.lanes,
                   .text = imaginary ? x.imaginary : x.text};
}

static value long_part(sm_code *code, value x, bool imaginary)
{
    return sm_code_convert(code, part(x, imaginary), SM_F64);
}

static value join(sm_code *code, sm_type type, value real, value imaginary)
{
    real = sm_code_convert(code, real, sm_type_component(type));
    imaginary = sm_code_convert(code, imaginary, sm_type_component(type));
    return sm_code_binary(code, SM_OP_COMPLEX, real, imaginary);
}

/* a * b + c * d, or their difference */
static value products(sm_code *code, value a, value b, const char *combine, value c, value d)
{
    const value first = sm_code_instruction(code, "fmul", a, b);
    return sm_code_instruction(code, combine, first, sm_code_instruction(code, "fmul", c, d));
}

static value multiply(sm_code *code, value x, value y)
{
    const value a = long_part(code, x, false), b = long_part(code, x, true);
    const value c = long_part(code, y, false), d = long_part(code, y, true);
    const value real = products(code, a, c, "fsub", b, d);
    return join(code, x.type, real, products(code, a, d, "fadd", b, c));
}

/* The formula of quotient.h, where that serves. */
static value divide_c64(sm_code *code, const value *xs)
{
    const value a = long_part(code, xs[0], false), b = long_part(code, xs[0], true);
    const value c = long_part(code, xs[1], false), d = long_part(code, xs[1], true);
    const value norm = products(code, c, c, "fadd", d, d);
    const value scale = sm_code_instruction(code, "fdiv", sm_code_real(code, SM_F64, 1), norm);
    const value real = sm_code_instruction(code, "fmul", products(code, a, c, "fadd", b, d), scale);
    const value imaginary =
        sm_code_instruction(code, "fmul", products(code, b, c, "fsub", a, d), scale);
    const value total = sm_code_instruction(code, "fadd", products(code, a, a, "fadd", b, b), norm);
    const value by_zero = sm_code_test(code, "ule", norm, sm_code_real(code, SM_F64, 0));
    const value special = sm_code_test(code, "uge", total, sm_code_real(code, SM_F64, INFINITY));
    const value rare = sm_code_instruction(code, "or", by_zero, special);
    return sm_code_unless(code, join(code, SM_C64, real, imaginary), rare, SM_OP_DIVIDE, xs);
}

/* An infinite part wins over a NaN. */
static value measure_c64(sm_code *code, value x)
{
    const value infinity = sm_code_real(code, SM_F64, INFINITY);
    value squares[2], infinite[2];
    for (int i = 0; i < 2; i++) {
        const value each = long_part(code, x, i);
        squares[i] = sm_code_instruction(code, "fmul", each, each);
        infinite[i] = sm_code_test(code, "oeq", squares[i], infinity);
    }
    const value size =
        sm_code_unary(code, SM_OP_SQRT, sm_code_instruction(code, "fadd", squares[0], squares[1]));
    const value either = sm_code_instruction(code, "or", infinite[0], infinite[1]);
    return sm_code_convert(code, sm_code_select(code, either, infinity, size), SM_F32);
}

/* Complex numbers are ordered by real part, then by imaginary part. */
value sm_code_complex_compare(sm_code *code, sm_direction direction, value x, value y)
{
    if (direction == SM_GT || direction == SM_GE)
        return sm_code_complex_compare(code, direction == SM_GT ? SM_LT : SM_LE, y, x);
    const value same = sm_code_test(code, "oeq", part(x, false), part(y, false));
    const char *predicate = direction == SM_LT ? "olt" : direction == SM_LE ? "ole" : "oeq";
    const value by_imaginary = sm_code_instruction(
        code, "and", same, sm_code_test(code, predicate, part(x, true), part(y, true)));
    if (direction == SM_EQ || direction == SM_NE)
        return direction == SM_EQ ? by_imaginary : sm_code_unary(code, SM_OP_NOT, by_imaginary);
    return sm_code_instruction(code, "or", by_imaginary,
                               sm_code_test(code, "olt", part(x, false), part(y, false)));
}

static value extreme(sm_code *code, sm_direction wins, value x, value y)
{
    const value has_nan = sm_code_test(code, "uno", part(x, false), part(x, true));
    const value first =
        sm_code_instruction(code, "or", has_nan, sm_code_complex_compare(code, wins, x, y));
    return sm_code_select(code, first, x, y);
}

static value by_parts(sm_code *code, sm_op op, const value *xs)
{
    const value last = xs[sm_op_describe(op)->operand_count - 1];
    value parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = sm_code_real_op(code, op, (value[]){part(xs[0], i), part(last, i)});
    return join(code, last.type, parts[0], parts[1]);
}

value sm_code_complex_op(sm_code *code, sm_op op, const value *xs)
{
    const bool single = xs[0].type == SM_C64;
    if (op == SM_OP_REAL || op == SM_OP_IMAG)
        return part(xs[0], op == SM_OP_IMAG);
    if (op == SM_OP_ADD || op == SM_OP_SUBTRACT || op == SM_OP_NEGATE)
        return by_parts(code, op, xs);
    if (op == SM_OP_MULTIPLY)
        return multiply(code, xs[0], xs[1]);
    if (op == SM_OP_MAXIMUM || op == SM_OP_MINIMUM)
        return extreme(code, op == SM_OP_MAXIMUM ? SM_GT : SM_LT, xs[0], xs[1]);
    if (op == SM_OP_DIVIDE && single)
        return divide_c64(code, xs);
    if (op == SM_OP_ABS && single)
        return measure_c64(code, xs[0]);
    return sm_code_scalar_maths(code, op, xs);
}

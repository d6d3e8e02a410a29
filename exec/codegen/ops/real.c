/* The elementwise ops on reals that take a few instructions. */
#include <math.h>

#include "exec/codegen/ops/arithmetic.h"

static sm_code_value with_sign(sm_code *code, sm_code_value size, sm_code_value x)
{
    return sm_code_intrinsic(code, "copysign", (sm_code_value[]){size, x}, 2);
}

static sm_code_value round_away(sm_code *code, sm_code_value x)
{
    const sm_code_value size = sm_code_intrinsic(code, "fabs", &x, 1);
    const sm_code_value whole = sm_code_intrinsic(code, "trunc", &size, 1);
    const sm_code_value rest = sm_code_instruction(code, "fsub", size, whole);
    const sm_code_value up = sm_code_test(code, "oge", rest, sm_code_real(code, x.type, 0.5));
    return with_sign(
        code, sm_code_instruction(code, "fadd", whole, sm_code_convert(code, up, x.type)), x);
}

/* A quotient that is small enough to have a fraction is at most one too large, and leaves an exact
 * remainder. */
static sm_code_value exact_remainder(sm_code *code, const sm_code_value *xs)
{
    const sm_type type = xs[0].type;
    const sm_code_value size = sm_code_intrinsic(code, "fabs", &xs[0], 1);
    const sm_code_value period = sm_code_intrinsic(code, "fabs", &xs[1], 1);
    const sm_code_value ratio = sm_code_instruction(code, "fdiv", size, period);
    const sm_code_value quotient = sm_code_intrinsic(code, "trunc", &ratio, 1);
    sm_code_value rest =
        sm_code_fma(code, sm_code_unary(code, SM_OP_NEGATE, quotient), period, size);
    rest = sm_code_select(code, sm_code_test(code, "olt", rest, sm_code_real(code, type, 0)),
                          sm_code_instruction(code, "fadd", rest, period), rest);
    const sm_code_value limit = sm_code_real(code, type, type == SM_F32 ? 0x1p23 : 0x1p52);
    const sm_code_value rare =
        sm_code_binary(code, SM_OP_OR, sm_code_test(code, "uge", quotient, limit),
                       sm_code_test(code, "uno", rest, rest));
    return sm_code_unless(code, with_sign(code, rest, xs[0]), rare, SM_OP_REMAINDER, xs);
}

sm_code_value sm_code_real_op(sm_code *code, sm_op op, const sm_code_value *xs)
{
    static const char *const instructions[SM_OP_COUNT] = {[SM_OP_ADD] = "fadd",
                                                          [SM_OP_SUBTRACT] = "fsub",
                                                          [SM_OP_MULTIPLY] = "fmul",
                                                          [SM_OP_DIVIDE] = "fdiv"};
    static const char *const intrinsics[SM_OP_COUNT] = {
        [SM_OP_ABS] = "fabs",        [SM_OP_SQRT] = "sqrt",       [SM_OP_FLOOR] = "floor",
        [SM_OP_CEIL] = "ceil",       [SM_OP_ROUND_EVEN] = "rint", [SM_OP_FMA] = "fma",
        [SM_OP_MAXIMUM] = "maximum", [SM_OP_MINIMUM] = "minimum"};
    if (instructions[op])
        return sm_code_instruction(code, instructions[op], xs[0], xs[1]);
    if (intrinsics[op])
        return sm_code_intrinsic(code, intrinsics[op], xs, sm_op_describe(op)->operand_count);
    sm_code_value x = xs[0];
    switch (op) {
    case SM_OP_REAL:
        return x;
    case SM_OP_IMAG:
        return sm_code_real(code, x.type, 0);
    case SM_OP_NEGATE:
        x.text = sm_code_assign(code, "fneg %s %s", sm_code_type(code, x.type, x.lanes), x.text);
        return x;
    case SM_OP_SIGN: {
        const sm_code_value has_sign = sm_code_test(code, "one", x, sm_code_real(code, x.type, 0));
        return sm_code_select(code, has_sign, with_sign(code, sm_code_real(code, x.type, 1), x), x);
    }
    case SM_OP_RSQRT:
        return sm_code_instruction(code, "fdiv", sm_code_real(code, x.type, 1),
                                   sm_code_intrinsic(code, "sqrt", &x, 1));
    case SM_OP_ROUND_AWAY:
        return round_away(code, x);
    case SM_OP_REMAINDER:
        return exact_remainder(code, xs);
    case SM_OP_IS_FINITE:
        return sm_code_test(code, "olt", sm_code_intrinsic(code, "fabs", &x, 1),
                            sm_code_real(code, x.type, INFINITY));
    default:
        return sm_code_real_function(code, op, xs);
    }
}

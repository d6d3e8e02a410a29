/* Elementwise ops on integers and preds. */
#include <assert.h>

#include "exec/codegen/ops/arithmetic.h"

static bool is_signed(sm_code_value x)
{
    return sm_type_kind(x.type) == SM_KIND_SIGNED;
}

static int register_bits(sm_code_value x)
{
    return sm_type_bits(x.type) == 64 ? 64 : 32;
}

static sm_code_value wide(sm_code_value x)
{
    return sm_code_retype(x, sm_code_wide_type(x.type));
}

/* A narrow integer in 32 bits, with its upper bits as they would be for the given sign. */
static sm_code_value extended(sm_code *code, sm_code_value x, bool as_signed)
{
    const int spare = register_bits(x) - sm_type_bits(x.type);
    if (spare == 0 || is_signed(x) == as_signed)
        return wide(x);
    x = sm_code_immediate(code, "shl", wide(x), spare);
    return sm_code_immediate(code, as_signed ? "ashr" : "lshr", x, spare);
}

/* Vector units divide no integers. A quotient in double precision is never rounded up to the next
 * whole number, so it serves for 32 bits. LLVM turns a constant divisor into a product. */
static sm_code_value plain_quotient(sm_code *code, sm_code_value x, sm_code_value y, bool constant)
{
    if (constant || register_bits(x) == 64 || (x.lanes == 1 && y.lanes == 1))
        return sm_code_instruction(code, is_signed(x) ? "sdiv" : "udiv", x, y);
    const sm_code_value dividend = sm_code_convert(code, x, SM_F64);
    const sm_code_value quotient =
        sm_code_instruction(code, "fdiv", dividend, sm_code_convert(code, y, SM_F64));
    return sm_code_cast(code, is_signed(x) ? "fptosi" : "fptoui", quotient, x.type);
}

/* Division by zero gives all ones, and the least number over -1 gives itself. */
static sm_code_value quotient(sm_code *code, sm_code_value x, sm_code_value y)
{
    const sm_code_value zero = sm_code_integer(code, x.type, 0);
    const sm_code_value one = sm_code_integer(code, x.type, 1);
    const sm_code_value all_ones = sm_code_integer(code, x.type, -1);
    const sm_code_value by_zero = sm_code_test(code, "eq", y, zero);
    sm_code_value safe = sm_code_select(code, by_zero, one, y), negates = {0};
    if (is_signed(x)) {
        negates = sm_code_test(code, "eq", y, all_ones);
        safe = sm_code_select(code, negates, one, safe);
    }
    sm_code_value result = plain_quotient(code, x, safe, sm_code_is_constant(y));
    if (is_signed(x))
        result = sm_code_select(code, negates, sm_code_instruction(code, "sub", zero, x), result);
    return sm_code_select(code, by_zero, all_ones, result);
}

static sm_code_value shift(sm_code *code, sm_op op, sm_code_value x, sm_code_value y)
{
    const sm_code_value last = sm_code_integer(code, wide(y).type, register_bits(x) - 1);
    if (op == SM_OP_SHIFT_RIGHT_ARITHMETIC) {
        y = sm_code_intrinsic(code, "umin", (sm_code_value[]){wide(y), last}, 2);
        return sm_code_instruction(code, "ashr", extended(code, x, true), y);
    }
    const sm_code_value shifted =
        op == SM_OP_SHIFT_LEFT ? sm_code_instruction(code, "shl", wide(x), y)
                               : sm_code_instruction(code, "lshr", extended(code, x, false), y);
    const sm_code_value in_range = sm_code_test(code, "ule", y, last);
    return sm_code_select(code, in_range, shifted, sm_code_integer(code, shifted.type, 0));
}

static sm_code_value high_product(sm_code *code, sm_code_value x, sm_code_value y)
{
    sm_code_value xs[] = {x, y};
    const int lanes = sm_code_match_lanes(code, xs, 2);
    const char *element = register_bits(x) == 64 ? "i128" : "i64";
    const char *single = sm_code_type(code, x.type, lanes);
    const char *twice = sm_code_vector_of(code, element, lanes);
    for (int i = 0; i < 2; i++)
        xs[i].text = sm_code_assign(code, "%s %s %s to %s", is_signed(x) ? "sext" : "zext", single,
                                    xs[i].text, twice);
    const char *product = sm_code_assign(code, "mul %s %s, %s", twice, xs[0].text, xs[1].text);
    const int bits = sm_type_bits(x.type);
    const char *high = lanes == 1 ? sm_code_assign(code, "lshr %s %s, %d", twice, product, bits)
                                  : sm_code_assign(code, "lshr %s %s, splat (%s %d)", twice,
                                                   product, element, bits);
    xs[0].text = sm_code_assign(code, "trunc %s %s to %s", twice, high, single);
    return xs[0];
}

static sm_code_value extreme(sm_code *code, bool greatest, sm_code_value x, sm_code_value y)
{
    if (x.type == SM_PRED)
        return sm_code_instruction(code, greatest ? "or" : "and", x, y);
    static const char *const names[2][2] = {{"umin", "umax"}, {"smin", "smax"}};
    return sm_code_intrinsic(code, names[is_signed(x)][greatest], (sm_code_value[]){x, y}, 2);
}

static sm_code_value unary(sm_code *code, sm_op op, sm_code_value x)
{
    const sm_type type = sm_code_wide_type(x.type);
    switch (op) {
    case SM_OP_ABS:
        return is_signed(x) ? sm_code_intrinsic(code, "abs", &x, 1) : x;
    case SM_OP_NEGATE:
        return sm_code_instruction(code, "sub", sm_code_integer(code, type, 0), x);
    case SM_OP_NOT:
        return sm_code_immediate(code, "xor", x, -1);
    case SM_OP_SIGN:
        x = extreme(code, false, x, sm_code_integer(code, type, 1));
        return is_signed(x) ? extreme(code, true, x, sm_code_integer(code, type, -1)) : x;
    case SM_OP_POPCOUNT:
        return sm_code_intrinsic(code, "ctpop", (sm_code_value[]){extended(code, x, false)}, 1);
    default:
        assert(op == SM_OP_CLZ);
        return sm_code_immediate(
            code, "sub",
            sm_code_intrinsic(code, "ctlz", (sm_code_value[]){extended(code, x, false)}, 1),
            register_bits(x) - sm_type_bits(x.type));
    }
}

sm_code_value sm_code_integer_op(sm_code *code, sm_op op, const sm_code_value *xs)
{
    static const char *const instructions[SM_OP_COUNT] = {
        [SM_OP_ADD] = "add", [SM_OP_SUBTRACT] = "sub", [SM_OP_MULTIPLY] = "mul",
        [SM_OP_AND] = "and", [SM_OP_OR] = "or",        [SM_OP_XOR] = "xor"};
    if (sm_op_describe(op)->operand_count == 1)
        return unary(code, op, xs[0]);
    const sm_code_value x = wide(xs[0]), y = wide(xs[1]);
    if (x.type == SM_PRED && (op == SM_OP_ADD || op == SM_OP_MULTIPLY))
        op = op == SM_OP_ADD ? SM_OP_OR : SM_OP_AND;
    switch (op) {
    case SM_OP_MAXIMUM:
    case SM_OP_MINIMUM:
        return extreme(code, op == SM_OP_MAXIMUM, x, y);
    case SM_OP_DIVIDE:
        return quotient(code, x, y);
    case SM_OP_REMAINDER:
        return sm_code_instruction(code, "sub", x,
                                   sm_code_instruction(code, "mul", quotient(code, x, y), y));
    case SM_OP_SHIFT_LEFT:
    case SM_OP_SHIFT_RIGHT_ARITHMETIC:
    case SM_OP_SHIFT_RIGHT_LOGICAL:
        return shift(code, op, xs[0], xs[1]);
    case SM_OP_MULHI:
        return high_product(code, xs[0], xs[1]);
    case SM_OP_POWER:
        return sm_code_scalar_maths(code, op, (sm_code_value[]){x, y});
    default:
        return sm_code_instruction(code, instructions[op], x, y);
    }
}

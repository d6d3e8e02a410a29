/* Integer micro-ops that vector units lack, gamma functions, and floats of at most eight bits. */
#include "exec/codegen/maths/scalar_maths.h"
#include "exec/kernels/loop/micro_ops/each.h"

/* Division by zero gives all ones, and leaves the dividend as the remainder. Signed lanes arrive
 * sign-extended. */
ALWAYS_INLINE uint64_t quotient(uint64_t x, uint64_t y, bool is_signed)
{
    if (y == 0)
        return UINT64_MAX;
    if (!is_signed)
        return x / y;
    return y == UINT64_MAX ? -x : (uint64_t)((int64_t)x / (int64_t)y);
}

ALWAYS_INLINE uint64_t high_product(uint64_t x, uint64_t y, bool is_signed, int bits)
{
    if (is_signed)
        return (uint64_t)((__int128)(int64_t)x * (int64_t)y >> bits);
    return (uint64_t)((unsigned __int128)x * y >> bits);
}

ALWAYS_INLINE uint64_t apply(int op, int bits, bool is_signed, uint64_t x, uint64_t y)
{
    switch (op) {
    case SM_OP_DIVIDE:
        return quotient(x, y, is_signed);
    case SM_OP_REMAINDER:
        return x - quotient(x, y, is_signed) * y;
    default:
        assert(op == SM_OP_MULHI);
        return high_product(x, y, is_signed, bits);
    }
}

ALWAYS_INLINE int count_bits(int op, int bits, uint64_t x)
{
    if (op == SM_OP_POPCOUNT)
        return __builtin_popcountll(x);
    return x ? __builtin_clzll(x) - (64 - bits) : bits;
}

void sm_run_serial_integer_micro_op(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const int op = micro_op->code, bits = micro_op->detail;
    const bool counts = op == SM_OP_CLZ || op == SM_OP_POPCOUNT;
    const bool is_signed = sm_type_kind(micro_op->type) == SM_KIND_SIGNED;
    const bool is_long = sm_type_bits(micro_op->type) == 64;
    if (op == SM_OP_POWER)
        sm_scalar_maths(OUTPUT, INPUT(0), INPUT(1), block->count, op, micro_op->type);
    else if (counts && is_long)
        EACH_X(uint64_t, uint64_t, count_bits(op, bits, x));
    else if (counts)
        EACH_X(uint32_t, uint32_t, count_bits(op, bits, x));
    else if (is_long)
        EACH_XY(uint64_t, uint64_t, apply(op, bits, is_signed, x, y));
    else if (is_signed)
        EACH_XY(uint32_t, int32_t, apply(op, bits, true, (uint64_t)x, (uint64_t)y));
    else
        EACH_XY(uint32_t, uint32_t, apply(op, bits, false, x, y));
}

void sm_run_gamma_micro_op(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    sm_scalar_maths(OUTPUT, INPUT(0), NULL, block->count, micro_op->code, micro_op->type);
}

void sm_run_tiny_float_micro_op(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const sm_tiny_float *tables = sm_tiny_float_tables(micro_op->type);
    if (micro_op->code == SM_MICRO_WIDEN)
        EACH_X(float, uint8_t, tables->value[x]);
    else if (micro_op->code == SM_MICRO_ROUND)
        EACH_X(float, uint32_t, tables->value[tables->code[sm_tiny_float_index(x)]]);
    else
        EACH_X(uint8_t, uint32_t, tables->code[sm_tiny_float_index(x)]);
}

/* The micro-ops on complex numbers that complex_parts.inc lacks. Both widths compute in double
 * precision. */
#include <complex.h>
#include <math.h>

#include "exec/codegen/maths/complex_maths.h"
#include "exec/codegen/maths/scalar_maths.h"
#include "exec/kernels/loop/micro_ops/each.h"
#include "exec/kernels/loop/micro_ops/quotient.h"

typedef float complex c64;
typedef double complex c128;

static bool compare(int code, c128 x, c128 y)
{
    if (code == SM_MICRO_NE)
        return x != y;
    return (code != SM_MICRO_LT && x == y) || (code != SM_MICRO_EQ && sm_complex_is_less(x, y));
}

static c128 fold_row(int op, c128 total, const void *row, int64_t width, bool is_c64)
{
    for (int64_t i = 0; i < width; i++)
        total = sm_complex_apply((sm_op)op, total,
                                 is_c64 ? ((const c64 *)row)[i] : ((const c128 *)row)[i]);
    return total;
}

/* Divides as the vector code does where that can, so that a quotient does not depend on its
 * neighbours. */
static c128 divide_c64(c128 x, c128 y)
{
    const double a = creal(x), b = cimag(x), c = creal(y), d = cimag(y);
    if (!is_plain_quotient(a, b, c, d))
        return x / y;
    return __builtin_complex(plain_quotient_part(a, b, c, d), plain_quotient_part(b, -a, c, d));
}

static void run_c64(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const int code = micro_op->code;
    if (code == SM_MICRO_FOLD_ALL || code == SM_MICRO_FOLD_ROWS)
        EACH_ROW(c64, (c64)fold_row(micro_op->detail, total, row, width, true));
    else if (code >= SM_MICRO_EQ)
        EACH_XY(uint32_t, c64, compare(code, x, y));
    else if (code == SM_OP_DIVIDE)
        EACH_XY(c64, c64, divide_c64(x, y));
    else if (code == SM_OP_CONVERT && micro_op->detail == SM_C128)
        EACH_X(c128, c64, x);
    else
        sm_scalar_maths(OUTPUT, INPUT(0), INPUT(1), block->count, code, SM_C64);
}

static void run_c128(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    const int code = micro_op->code;
    if (code == SM_MICRO_FOLD_ALL || code == SM_MICRO_FOLD_ROWS)
        EACH_ROW(c128, fold_row(micro_op->detail, total, row, width, false));
    else if (code >= SM_MICRO_EQ)
        EACH_XY(uint32_t, c128, compare(code, x, y));
    else if (code == SM_OP_SELECT)
        EACH_CHOICE(c128);
    else if (code == SM_OP_CONVERT && micro_op->detail == SM_C64)
        EACH_X(c64, c128, x);
    else
        sm_scalar_maths(OUTPUT, INPUT(0), INPUT(1), block->count, code, SM_C128);
}

void sm_run_complex_micro_op(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    (micro_op->type == SM_C64 ? run_c64 : run_c128)(micro_op, block);
}

/* The elementwise functions that are too rare or too irregular for vector code. The interpreter and
 * generated code both call these. */
#ifndef SM_EXEC_CODEGEN_MATHS_SCALAR_MATHS_H
#define SM_EXEC_CODEGEN_MATHS_SCALAR_MATHS_H

#include <stdint.h>

#include "base/type.h"

/* Applies `op`, an sm_op, to `count` elements of the sm_type `type`. `out` may be `x` or `y`, and a
 * unary op ignores `y`. The ops are:
 *
 * integers of 32 and 64 bits  POWER
 * f32 and f64                 ACOSH, ASINH, COSH, DIGAMMA, LGAMMA, LOG1P, REMAINDER and SINH
 * complex numbers             all that give a complex number but SUBTRACT, and ABS */
void sm_scalar_maths(void *out, const void *x, const void *y, int64_t count, int64_t op,
                     int64_t type);

/* The conversions of a float of at most eight bits. */
typedef struct {
    float value[1 << 8];
    uint8_t code[1 << 16]; /* by sm_tiny_float_index */
} sm_tiny_float;

/* The tables are filled when a type is first met. */
const sm_tiny_float *sm_tiny_float_tables(sm_type type);

/* The upper half of an f32, with its last bit set if any lower one is. That leaves at least two
 * bits more than a tiny float has, so it rounds as the f32 would. */
static inline uint32_t sm_tiny_float_index(uint32_t bits)
{
    return bits >> 16 | ((bits & 0xffff) != 0);
}

#endif

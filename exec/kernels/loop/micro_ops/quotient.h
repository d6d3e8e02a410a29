/* (a + bi) / (c + di), where the parts are f32s. No product of them overflows in double precision,
 * so the schoolbook formula serves unless a part is not finite or the divisor is zero. */
#ifndef SM_EXEC_KERNELS_LOOP_MICRO_OPS_QUOTIENT_H
#define SM_EXEC_KERNELS_LOOP_MICRO_OPS_QUOTIENT_H

#include <math.h>
#include <stdbool.h>

#include "exec/kernels/inline.h"

ALWAYS_INLINE bool is_plain_quotient(double a, double b, double c, double d)
{
    const double norm = c * c + d * d;
    return (norm > 0) & (a * a + b * b + norm < INFINITY);
}

/* The real part of (a + bi) / (c + di). The imaginary part is the real part of (b - ai) / (c +
 * di). */
ALWAYS_INLINE double plain_quotient_part(double a, double b, double c, double d)
{
    return (a * c + b * d) * (1 / (c * c + d * d));
}

#endif

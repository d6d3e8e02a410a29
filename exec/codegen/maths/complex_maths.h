/* Functions of complex numbers. Both widths compute in double precision. */
#ifndef SM_EXEC_CODEGEN_MATHS_COMPLEX_MATHS_H
#define SM_EXEC_CODEGEN_MATHS_COMPLEX_MATHS_H

#include "ir/ops.h"

/* An op whose result is complex, but for SUBTRACT. A unary op ignores `y`. */
double _Complex sm_complex_apply(sm_op op, double _Complex x, double _Complex y);

/* Orders complex numbers by real part, then by imaginary part. */
bool sm_complex_is_less(double _Complex x, double _Complex y);

#endif

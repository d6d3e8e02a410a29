/* Functions of complex numbers, from the C library where it has them. */
#include "exec/codegen/maths/complex_maths.h"

#include <assert.h>
#include <complex.h>
#include <math.h>

typedef double complex c128;

/* The schoolbook product, as XLA has it. C's own would turn some NaNs into infinities. */
static c128 multiply(c128 x, c128 y)
{
    return __builtin_complex(creal(x) * creal(y) - cimag(x) * cimag(y),
                             creal(x) * cimag(y) + cimag(x) * creal(y));
}

bool sm_complex_is_less(c128 x, c128 y)
{
    return creal(x) < creal(y) || (creal(x) == creal(y) && cimag(x) < cimag(y));
}

static bool has_nan(c128 x)
{
    return isnan(creal(x)) || isnan(cimag(x));
}

static c128 sign(c128 x)
{
    double size = cabs(x);
    return size == 0 ? x : x / size;
}

static c128 exp_minus_one(c128 x)
{
    double a = creal(x), b = cimag(x), half = sin(b / 2);
    return __builtin_complex(expm1(a) * cos(b) - 2 * half * half, b == 0 ? b : exp(a) * sin(b));
}

static c128 log_plus_one(c128 x)
{
    double a = creal(x), b = cimag(x);
    if (cabs(x) < 0.5)
        return __builtin_complex(log1p(a * (2 + a) + b * b) / 2, atan2(b, 1 + a));
    return clog(1 + x);
}

static c128 exp_two(c128 x)
{
    double size = exp2(creal(x)), angle = cimag(x) * M_LN2;
    return __builtin_complex(size * cos(angle), angle == 0 ? angle : size * sin(angle));
}

static c128 log_two(c128 x)
{
    return clog(x) / M_LN2;
}

static c128 power(c128 x, c128 y)
{
    if (y == 0 || x == 1)
        return 1;
    return x == 0 && creal(y) > 0 ? 0 : cpow(x, y);
}

/* -i log((x + iy) / sqrt(x^2 + y^2)) */
static c128 arc_tangent(c128 y, c128 x)
{
    c128 turned = __builtin_complex(creal(x) - cimag(y), cimag(x) + creal(y));
    c128 angle = clog(turned / csqrt(multiply(x, x) + multiply(y, y)));
    return __builtin_complex(cimag(angle), -creal(angle));
}

static c128 reciprocal_root(c128 x)
{
    return 1 / csqrt(x);
}

static c128 cube_root(c128 x)
{
    double size = cbrt(cabs(x)), angle = carg(x) / 3;
    return __builtin_complex(size * cos(angle), angle == 0 ? angle : size * sin(angle));
}

static c128 logistic(c128 x)
{
    return 1 / (1 + cexp(-x));
}

static c128 negate(c128 x)
{
    return -x;
}

static c128 (*const unary_functions[SM_OP_SELECT])(c128) = {
    [SM_OP_ACOS] = cacos,
    [SM_OP_ACOSH] = cacosh,
    [SM_OP_ASIN] = casin,
    [SM_OP_ASINH] = casinh,
    [SM_OP_ATANH] = catanh,
    [SM_OP_CBRT] = cube_root,
    [SM_OP_COS] = ccos,
    [SM_OP_COSH] = ccosh,
    [SM_OP_EXP] = cexp,
    [SM_OP_EXP2] = exp_two,
    [SM_OP_EXPM1] = exp_minus_one,
    [SM_OP_LOG] = clog,
    [SM_OP_LOG1P] = log_plus_one,
    [SM_OP_LOG2] = log_two,
    [SM_OP_LOGISTIC] = logistic,
    [SM_OP_NEGATE] = negate,
    [SM_OP_RSQRT] = reciprocal_root,
    [SM_OP_SIGN] = sign,
    [SM_OP_SIN] = csin,
    [SM_OP_SINH] = csinh,
    [SM_OP_SQRT] = csqrt,
    [SM_OP_TAN] = ctan,
    [SM_OP_TANH] = ctanh,
};

c128 sm_complex_apply(sm_op op, c128 x, c128 y)
{
    if (unary_functions[op])
        return unary_functions[op](x);
    switch (op) {
    case SM_OP_ADD:
        return x + y;
    case SM_OP_MULTIPLY:
        return multiply(x, y);
    case SM_OP_DIVIDE:
        return x / y;
    case SM_OP_MAXIMUM:
        return has_nan(x) || sm_complex_is_less(y, x) ? x : y;
    case SM_OP_MINIMUM:
        return has_nan(x) || sm_complex_is_less(x, y) ? x : y;
    case SM_OP_POWER:
        return power(x, y);
    case SM_OP_ATAN2:
        return arc_tangent(x, y);
    default: {
        assert(op == SM_OP_REMAINDER);
        c128 ratio = x / y;
        return x - multiply(y, __builtin_complex(trunc(creal(ratio)), trunc(cimag(ratio))));
    }
    }
}

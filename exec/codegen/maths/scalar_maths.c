/* Elementwise functions on one element at a time. */
#include "exec/codegen/maths/scalar_maths.h"

#include <assert.h>
#include <complex.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/scalar.h"
#include "exec/codegen/maths/coefficients.h"
#include "exec/codegen/maths/complex_maths.h"

/* Uses lgamma_r, since lgamma writes a global variable. */
static double log_gamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

/* Reflects a negative argument, and raises a small one until the asymptotic series is exact. */
static double digamma(double x)
{
    static const double series[] = {SM_DIGAMMA_SERIES};
    if (x < 0)
        return x == rint(x) ? NAN : digamma(1 - x) - M_PI / tan(M_PI * (x - rint(x)));
    /* The skipped terms 1 / x are added as one fraction, since divisions are slow, and are always
     * ten, so that the loop's end is predicted. */
    double above = 0, below = 1, tail = 0;
    for (int left = x < 10 ? 10 : 0; left > 0; left--) {
        above = above * x + below;
        below *= x++;
    }
    const double inverse = 1 / x;
    for (size_t i = 0; i < sizeof series / sizeof *series; i++)
        tail = (tail + series[i]) * (inverse * inverse);
    return log(x) - 0.5 * inverse - tail - above / below;
}

static uint64_t power(uint64_t base, uint64_t exponent, bool is_signed)
{
    if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
        if (exponent & 1)
            result *= base;
    return result;
}

static double apply_f64(sm_op op, double x, double y)
{
    static double (*const functions[SM_OP_COUNT])(double) = {
        [SM_OP_ACOSH] = acosh,     [SM_OP_ASINH] = asinh,      [SM_OP_COSH] = cosh,
        [SM_OP_DIGAMMA] = digamma, [SM_OP_LGAMMA] = log_gamma, [SM_OP_LOG1P] = log1p,
        [SM_OP_SINH] = sinh};
    return op == SM_OP_REMAINDER ? fmod(x, y) : functions[op](x);
}

static float apply_f32(sm_op op, float x, float y)
{
    static float (*const functions[SM_OP_COUNT])(float) = {[SM_OP_ACOSH] = acoshf,
                                                           [SM_OP_ASINH] = asinhf,
                                                           [SM_OP_COSH] = coshf,
                                                           [SM_OP_LOG1P] = log1pf,
                                                           [SM_OP_SINH] = sinhf};
    if (op == SM_OP_REMAINDER)
        return fmodf(x, y);
    return functions[op] ? functions[op](x) : (float)apply_f64(op, x, y);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define EACH(made, type, expression)                                \
    for (int64_t i = 0; i < count; i++) {                           \
        type a, b;                                                  \
        memcpy(&a, (const type *)x + i, sizeof a);                  \
        memcpy(&b, (const type *)(is_unary ? x : y) + i, sizeof b); \
        const made result = (made)(expression);                     \
        memcpy((made *)out + i, &result, sizeof result);            \
    }
// NOLINTEND(bugprone-macro-parentheses)

void sm_scalar_maths(void *out, const void *x, const void *y, int64_t count, int64_t op,
                     int64_t type)
{
    const bool is_unary = sm_op_describe((sm_op)op)->operand_count == 1;
    if (type == SM_F32)
        EACH(float, float, apply_f32((sm_op)op, a, b))
    else if (type == SM_F64)
        EACH(double, double, apply_f64((sm_op)op, a, b))
    else if (type == SM_C64)
        EACH(float complex, float complex, sm_complex_apply((sm_op)op, a, b))
    else if (type == SM_C128 && op == SM_OP_ABS)
        EACH(double, double complex, cabs(a))
    else if (type == SM_C128)
        EACH(double complex, double complex, sm_complex_apply((sm_op)op, a, b))
    else if (type == SM_S32)
        EACH(uint32_t, int32_t, power((uint64_t)a, (uint64_t)b, true))
    else if (type == SM_U32)
        EACH(uint32_t, uint32_t, power(a, b, false))
    else
        EACH(uint64_t, uint64_t, power(a, b, type == SM_S64))
}

static void fill_tables(sm_type type, sm_tiny_float *tables)
{
    for (int code = 0; code < 1 << 8; code++)
        tables->value[code] = (float)sm_scalar_real(type, &(uint8_t){(uint8_t)code});
    for (uint32_t index = 0; index < 1 << 16; index++)
        sm_scalar_set_real(type, &tables->code[index],
                           sm_scalar_real(SM_F32, &(uint32_t){index << 16}));
}

const sm_tiny_float *sm_tiny_float_tables(sm_type type)
{
    static sm_tiny_float all[SM_F16 - SM_F4E2M1FN];
    static atomic_bool ready[SM_F16 - SM_F4E2M1FN];
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    assert(SM_F4E2M1FN <= type && type < SM_F16);
    const unsigned which = type - SM_F4E2M1FN;
    if (!atomic_load(&ready[which])) {
        pthread_mutex_lock(&lock);
        if (!atomic_load(&ready[which]))
            fill_tables(type, &all[which]);
        atomic_store(&ready[which], true);
        pthread_mutex_unlock(&lock);
    }
    return &all[which];
}

/* The functions that networks spend their time in, written without branches or tables so that
 * their loops become vector code. Results are within 3 ulp. exec/codegen/ops/functions.c takes the
 * same steps. */
#include "exec/codegen/maths/coefficients.h"

ALWAYS_INLINE float multiply_add(float x, float y, float z)
{
#ifdef __FP_FAST_FMAF
    return fmaf(x, y, z);
#else
    return x * y + z;
#endif
}

/* Evaluates a polynomial whose coefficients run from the highest power down. */
ALWAYS_INLINE float horner(float x, const float *coefficients, int count)
{
    float sum = coefficients[0];
    UNROLLED
    for (int i = 1; i < count; i++)
        sum = multiply_add(sum, x, coefficients[i]);
    return sum;
}

#define POLYNOMIAL(x, ...) \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* Selects by bits. With `?:`, the compiler may copy the code that follows for each case. */
ALWAYS_INLINE float choose(bool condition, float x, float y)
{
    uint32_t mask = -(uint32_t)condition;
    return from_bits_f32((bits_f32(x) & mask) | (bits_f32(y) & ~mask));
}

/* exp(x) = 2^k (1 + rest) */
typedef struct {
    uint32_t k; /* modulo 2^22 */
    float rest;
} exponential;

ALWAYS_INLINE exponential split_exp(float x)
{
    float shifted = multiply_add(x, (float)M_LOG2E, SM_INTEGER_MAKER),
          k = shifted - SM_INTEGER_MAKER;
    float r = multiply_add(k, -SM_LN2_LOW, multiply_add(k, -SM_LN2_HIGH, x));
    float tail = POLYNOMIAL(r, SM_EXP_TAIL);
    return (exponential){bits_f32(shifted), multiply_add(r * r, tail, r)};
}

ALWAYS_INLINE float power_of_two(uint32_t k)
{
    return from_bits_f32((k + 127) << 23);
}

/* The power of two comes in halves, to reach subnormals. At -176 each half is zero, so the masked
 * scores of a softmax do not underflow, which is slow on some processors. */
ALWAYS_INLINE float own_exp(float x)
{
    exponential e = split_exp(choose(x > 89, 89, choose(x < -176, -176, x)));
    float half = power_of_two(e.k / 2);
    return multiply_add(e.rest, half, half) * power_of_two(e.k - e.k / 2);
}

ALWAYS_INLINE float own_logistic(float x)
{
    float small = own_exp(-fabsf(x));
    return choose(x < 0, small, 1) / (1 + small);
}

/* t / (t + 2), where t = exp(2|x|) - 1 */
ALWAYS_INLINE float own_tanh(float x)
{
    float size = choose(fabsf(x) > 10, 10, fabsf(x));
    exponential e = split_exp(size + size);
    float scale = power_of_two(e.k), t = multiply_add(e.rest, scale, scale - 1);
    return copysignf(t / (t + 2), x);
}

/* k log 2 + log(1 + f), where |f| <= 1/3 */
ALWAYS_INLINE float own_log(float x)
{
    bool subnormal = x < FLT_MIN;
    uint32_t bits = bits_f32(choose(subnormal, x * 0x1p24F, x));
    uint32_t exponent = (bits - bits_f32(2.0F / 3)) & 0xff800000;
    float k = (float)((int32_t)exponent >> 23) - choose(subnormal, 24, 0);
    float f = from_bits_f32(bits - exponent) - 1;
    float tail = POLYNOMIAL(f, SM_LOG_TAIL);
    float y = multiply_add(k, (float)M_LN2, multiply_add(f * f, tail, f));
    return choose(x > 0, choose(x < INFINITY, y, x), choose(x == 0, -INFINITY, NAN));
}

/* Beyond 1, the polynomial is the logarithm of 1 - erf. */
ALWAYS_INLINE float own_erf(float x)
{
    float size = choose(fabsf(x) > 4, 4, fabsf(x));
    float near = POLYNOMIAL(size * size, SM_ERF_NEAR);
    exponential e = split_exp(POLYNOMIAL(size, SM_ERF_FAR));
    float far = multiply_add(1 + e.rest, -power_of_two(e.k), 1);
    return copysignf(choose(size > 1, far, multiply_add(near, size, size)), x);
}

ALWAYS_INLINE void apply(float (*function)(float), float *to, const float *from, int64_t count)
{
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        to[i] = function(from[i]);
}

/* Applies a function that this file implements, and returns false for any other op. */
static bool own_maths_f32(int op, float *to, const float *from, int64_t count)
{
    if (op == SM_OP_EXP)
        apply(own_exp, to, from, count);
    else if (op == SM_OP_TANH)
        apply(own_tanh, to, from, count);
    else if (op == SM_OP_LOGISTIC)
        apply(own_logistic, to, from, count);
    else if (op == SM_OP_LOG)
        apply(own_log, to, from, count);
    else if (op == SM_OP_ERF)
        apply(own_erf, to, from, count);
    else
        return false;
    return true;
}

ALWAYS_INLINE double multiply_add_f64(double x, double y, double z)
{
#ifdef __FP_FAST_FMA
    return fma(x, y, z);
#else
    return x * y + z;
#endif
}

/* As own_tanh. SLEEF's takes five times as long. */
ALWAYS_INLINE double own_tanh_f64(double x)
{
    static const double coefficients[] = {SM_EXP_TAIL_F64};
    const uint64_t beyond = -(uint64_t)(fabs(x) > 20);
    const double size = from_bits_f64((bits_f64(20) & beyond) | (bits_f64(fabs(x)) & ~beyond));
    const double shifted = multiply_add_f64(size + size, M_LOG2E, SM_INTEGER_MAKER_F64);
    const double k = shifted - SM_INTEGER_MAKER_F64;
    const double r =
        multiply_add_f64(k, -SM_LN2_LOW_F64, multiply_add_f64(k, -SM_LN2_HIGH_F64, size + size));
    double tail = coefficients[0];
    UNROLLED
    for (int i = 1; i < SM_COUNT(coefficients); i++)
        tail = multiply_add_f64(tail, r, coefficients[i]);
    const double scale = from_bits_f64((bits_f64(shifted) + 1023) << 52);
    const double t = multiply_add_f64(multiply_add_f64(r * r, tail, r), scale, scale - 1);
    return copysign(t / (t + 2), x);
}

static bool own_maths_f64(int op, double *to, const double *from, int64_t count)
{
    if (op != SM_OP_TANH)
        return false;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        to[i] = own_tanh_f64(from[i]);
    return true;
}

/* The f32 functions that networks spend their time in, written without branches or tables so that
 * their loops become vector code. */

ALWAYS_INLINE float multiply_add(float x, float y, float z)
{
#ifdef __FP_FAST_FMAF
    return fmaf(x, y, z);
#else
    return x * y + z;
#endif
}

/* The coefficients run from the highest power down. */
ALWAYS_INLINE float horner(float x, const float *coefficients, int count)
{
    float sum = coefficients[0];
#pragma GCC unroll 16
    for (int i = 1; i < count; i++)
        sum = multiply_add(sum, x, coefficients[i]);
    return sum;
}

#define POLYNOMIAL(x, ...) \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* log 2, in two parts of which the first has few enough bits to be multiplied exactly. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

/* 2^k exp(r), where |r| <= log(2) / 2. The power comes in two factors, to reach subnormals. */
ALWAYS_INLINE float own_exp(float x)
{
    const float integer_maker = 0x1.8p23F;
    float inside = x > 89 ? 89 : x;
    inside = x < -104 ? -104 : inside;
    float shifted = multiply_add(inside, (float)M_LOG2E, integer_maker);
    float k = shifted - integer_maker;
    float r = multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, inside));
    float y = POLYNOMIAL(r, 1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1, 1);
    uint32_t biased = bits_f32(shifted) - bits_f32(integer_maker) + 2 * 127, half = biased / 2;
    return y * from_bits_f32(half << 23) * from_bits_f32((biased - half) << 23);
}

/* Returns false if the op is not one of them. */
static bool run_own_maths(const sm_step *step, const sm_block *block)
{
    switch (step->code) {
    case SM_OP_EXP:
        EACH_X(float, float, own_exp(x));
        return true;
    case SM_OP_LOGISTIC:
        EACH_X(float, float, 1 / (1 + own_exp(-x)));
        return true;
    default:
        return false;
    }
}

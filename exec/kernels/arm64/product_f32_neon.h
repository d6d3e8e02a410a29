/* The vocabulary of micro_template.h for f32, in NEON. */
#include <arm_neon.h>
#include <stdint.h>

#define SUMS_IN_F32
typedef float element;
typedef float32x4_t vector;
enum { LANES = 4 };

static inline vector splat(element x)
{
    return vdupq_n_f32(x);
}

static inline vector multiply_add(vector a, vector b, vector c)
{
    return vfmaq_f32(c, a, b);
}

static inline element total(vector v)
{
    return vaddvq_f32(v);
}

static inline vector zip_low(vector a, vector b)
{
    return vzip1q_f32(a, b);
}

static inline vector zip_high(vector a, vector b)
{
    return vzip2q_f32(a, b);
}

static inline vector widen(const uint16_t *from)
{
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16));
}

#define widen_f16(from) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)))

#include "exec/kernels/product/templates/zip_template.h"

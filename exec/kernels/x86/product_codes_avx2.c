/* AVX2 kernels for quantised weights. */
#include "exec/kernels/x86/product_f32_avx2.h"

#define CODE_KERNELS sm_code_kernels_avx2
#define scale_add _mm256_fmadd_ps
#define widen_u8(from) _mm256_cvtepu8_epi32(_mm_loadu_si64(from))
#define widen_s8(from) _mm256_cvtepi8_epi32(_mm_loadu_si64(from))

static inline vector look_up_nibbles(const float *table, __m256i codes)
{
    vector low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), codes);
    vector high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + LANES), codes);
    return _mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)));
}

#define look_up_16(table, codes) look_up_nibbles(table, (__m256i)(codes))

#include "exec/kernels/product/templates/codes_template.h"

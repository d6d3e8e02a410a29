/* AVX-512 kernels for quantised weights. */
#include "exec/kernels/x86/product_f32_avx512.h"

#define CODE_KERNELS sm_code_kernels_avx512
#define scale_add multiply_add
#define widen_u8(from) _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)(from)))
#define widen_s8(from) _mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i_u *)(from)))
#define look_up_16(table, codes) _mm512_permutexvar_ps((__m512i)(codes), _mm512_loadu_ps(table))

#include "exec/kernels/product/templates/codes_template.h"

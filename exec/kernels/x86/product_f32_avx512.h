/* The vocabulary of micro_template.h for f32, in AVX-512. */
#include <immintrin.h>
#include <stdint.h>

#define SUMS_IN_F32
typedef float element;
typedef __m512 vector;
enum { LANES = 16 };

static inline vector splat(element x)
{
    return _mm512_set1_ps(x);
}

static inline vector multiply_add(vector a, vector b, vector c)
{
    return _mm512_fmadd_ps(a, b, c);
}

#define HAS_MASKS
#define load_lanes(from, count) _mm512_maskz_loadu_ps((1U << (count)) - 1, from)
#define store_lanes(to, v, count) _mm512_mask_storeu_ps(to, (1U << (count)) - 1, v)

static inline element total(vector v)
{
    return _mm512_reduce_add_ps(v);
}

static inline vector zip_low(vector a, vector b)
{
    __m512i from = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    return _mm512_permutex2var_ps(a, from, b);
}

static inline vector zip_high(vector a, vector b)
{
    __m512i from = _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    return _mm512_permutex2var_ps(a, from, b);
}

static inline vector widen(const uint16_t *from)
{
    __m512i words = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from));
    return _mm512_castsi512_ps(_mm512_slli_epi32(words, 16));
}

#define widen_f16(from) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)(from)))

#include "exec/kernels/product/templates/zip_template.h"

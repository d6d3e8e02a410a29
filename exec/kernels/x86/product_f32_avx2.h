/* The vocabulary of micro_template.h for f32, in AVX2. */
#include <immintrin.h>
#include <stdint.h>

#define SUMS_IN_F32
typedef float element;
typedef __m256 vector;
enum { LANES = 8 };

static inline vector splat(element x)
{
    return _mm256_set1_ps(x);
}

/* This is assembly because, given the intrinsic, gcc moves sums between registers and runs out of
 * them. */
static inline vector multiply_add(vector a, vector b, vector c)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

static inline __m256i first_lanes(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

#define HAS_MASKS
#define load_lanes(from, count) _mm256_maskload_ps(from, first_lanes(count))
#define store_lanes(to, v, count) _mm256_maskstore_ps(to, first_lanes(count), v)

static inline element total(vector v)
{
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

/* Transposes the left and right halves of four vectors, each on its own. */
static inline void transpose_halves(vector *to, const vector *v)
{
    vector low01 = _mm256_unpacklo_ps(v[0], v[1]), high01 = _mm256_unpackhi_ps(v[0], v[1]);
    vector low23 = _mm256_unpacklo_ps(v[2], v[3]), high23 = _mm256_unpackhi_ps(v[2], v[3]);
    to[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    to[1] = _mm256_shuffle_ps(low01, low23, 0xee);
    to[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    to[3] = _mm256_shuffle_ps(high01, high23, 0xee);
}

static inline __attribute__((always_inline)) void transpose(vector *v)
{
    vector top[4], bottom[4];
    transpose_halves(top, v);
    transpose_halves(bottom, v + 4);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        v[i] = _mm256_permute2f128_ps(top[i], bottom[i], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(top[i], bottom[i], 0x31);
    }
}

static inline vector widen(const uint16_t *from)
{
    __m256i words = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from));
    return _mm256_castsi256_ps(_mm256_slli_epi32(words, 16));
}

#define widen_f16(from) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)(from)))

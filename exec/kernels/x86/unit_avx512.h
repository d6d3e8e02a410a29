/* What the units on AVX-512's registers share. */
#ifndef SM_EXEC_KERNELS_X86_UNIT_AVX512_H
#define SM_EXEC_KERNELS_X86_UNIT_AVX512_H

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define ROWS 6
#define LEFT_GROUP 64
#define GROUP 4
#define PACK sm_unit_pack_avx512
#define LANES INT64_C(16)

/* Four bytes of a row, in every lane. */
static inline __m512i spread_group(const char *row)
{
    int32_t group;
    memcpy(&group, row, sizeof group);
    return _mm512_set1_epi32(group);
}

static inline __m512i right_groups(const char *right, int64_t v)
{
    return _mm512_loadu_si512(right + v * 64);
}

#endif

/* A scalar model of the x86 instructions that the product kernels use, written from the "Operation"
 * sections of Intel's manual. With this folder first on the include path, the kernels' own sources
 * build and run on any processor. What would fault there aborts here. */
#ifndef SM_TESTS_KERNELS_MODEL_IMMINTRIN_H
#define SM_TESTS_KERNELS_MODEL_IMMINTRIN_H

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */

typedef float __m512 __attribute__((vector_size(64)));
typedef double __m512d __attribute__((vector_size(64)));
typedef int64_t __m512i __attribute__((vector_size(64)));
typedef uint16_t __m512bh __attribute__((vector_size(64)));
typedef uint16_t __m256i __attribute__((vector_size(32)));
typedef __m256i __m256i_u __attribute__((aligned(1), may_alias));
typedef uint8_t __m128i_u __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t model_words __attribute__((vector_size(64)));

/* Defines a function whose result `r` has `value` in each lane `i`. */
#define MODEL_LANES(type, head, value)                          \
    static inline type head                                     \
    {                                                           \
        type r = {0};                                           \
        for (int i = 0; i < (int)(sizeof r / sizeof r[0]); i++) \
            r[i] = (value);                                     \
        return r;                                               \
    }

/* Moves */

static inline __m512i _mm512_loadu_si512(const void *from)
{
    __m512i r;
    memcpy(&r, from, sizeof r);
    return r;
}

static inline void _mm512_storeu_si512(void *to, __m512i a)
{
    memcpy(to, &a, sizeof a);
}

static inline __m512i model_masked_load(int size, uint64_t mask, const void *from)
{
    char r[64] = {0};
    for (int i = 0; i < 64; i++)
        if (mask >> i / size & 1)
            r[i] = ((const char *)from)[i];
    return _mm512_loadu_si512(r);
}

static inline void model_masked_store(int size, void *to, uint64_t mask, __m512i a)
{
    for (int i = 0; i < 64; i++)
        if (mask >> i / size & 1)
            ((char *)to)[i] = ((const char *)&a)[i];
}

#define _mm512_maskz_loadu_epi8(mask, from) model_masked_load(1, mask, from)
#define _mm512_maskz_loadu_ps(mask, from) ((__m512)model_masked_load(4, mask, from))
#define _mm512_maskz_loadu_pd(mask, from) ((__m512d)model_masked_load(8, mask, from))
#define _mm512_mask_storeu_epi8(to, mask, a) model_masked_store(1, to, mask, a)
#define _mm512_mask_storeu_ps(to, mask, a) model_masked_store(4, to, mask, (__m512i)(a))
#define _mm512_mask_storeu_pd(to, mask, a) model_masked_store(8, to, mask, (__m512i)(a))
#define _mm512_loadu_ps(from) ((__m512)_mm512_loadu_si512(from))
#define _mm512_storeu_ps(to, a) _mm512_storeu_si512(to, (__m512i)(a))
#define _mm256_loadu_si256(from) (*(from))
#define _mm512_setzero_ps() ((__m512){0})
#define _mm512_setzero_si512() ((__m512i){0})
#define _mm512_castsi512_ps(a) ((__m512)(a))
#define _mm512_setr_epi32(...) ((__m512i)(model_words){__VA_ARGS__})
#define _mm512_setr_epi64(...) ((__m512i){__VA_ARGS__})
#define _mm512_set1_epi32(x) ((__m512i)((model_words){0} + (uint32_t)(x)))
#define _mm512_cvtepu16_epi32(a) ((__m512i) __builtin_convertvector(a, model_words))
#define _mm_loadu_si128(from) (*(from))
#define _mm512_cvtepu8_epi32(a) ((__m512i) __builtin_convertvector(a, model_words))
#define _mm512_cvtepi8_epi32(a) ((__m512i)((__builtin_convertvector(a, model_words) ^ 128) - 128))

MODEL_LANES(__m512, _mm512_permutexvar_ps(__m512i indices, __m512 a),
            a[((model_words)indices)[i] % 16])
MODEL_LANES(__m512, _mm512_set1_ps(float x), x)
MODEL_LANES(__m512d, _mm512_set1_pd(double x), x)

static inline float model_widen_f16(uint16_t code)
{
    int exponent = code >> 10 & 31, fraction = code & 1023;
    float magnitude = exponent == 0   ? ldexpf((float)fraction, -24)
                      : exponent < 31 ? ldexpf((float)(1024 + fraction), exponent - 25)
                      : fraction      ? NAN
                                      : INFINITY;
    return code >> 15 ? -magnitude : magnitude;
}

MODEL_LANES(__m512, _mm512_cvtph_ps(__m256i a), model_widen_f16(a[i]))

/* Shuffles */

static inline __m512i model_permute(int size, __m512i a, __m512i indices, __m512i b)
{
    const __m512i both[2] = {a, b};
    char r[64];
    for (int at = 0; at < 64; at += size)
        memcpy(r + at, (const char *)both + ((const uint8_t *)&indices)[at] * size % 128,
               (size_t)size);
    return _mm512_loadu_si512(r);
}

#define _mm512_permutex2var_epi64(a, indices, b) model_permute(8, a, indices, b)
#define _mm512_permutex2var_ps(a, indices, b) \
    ((__m512)model_permute(4, (__m512i)(a), indices, (__m512i)(b)))
#define _mm512_permutex2var_pd(a, indices, b) \
    ((__m512d)model_permute(8, (__m512i)(a), indices, (__m512i)(b)))

/* Within each 16 bytes, interleaves the 8 that start at `first`. */
static inline __m512i model_unpack(int size, int first, __m512i a, __m512i b)
{
    char r[64];
    for (int at = 0; at < 64; at += 2 * size) {
        int from = at / 16 * 16 + first + at % 16 / 2;
        memcpy(r + at, (const char *)&a + from, (size_t)size);
        memcpy(r + at + size, (const char *)&b + from, (size_t)size);
    }
    return _mm512_loadu_si512(r);
}

#define _mm512_unpacklo_epi8(a, b) model_unpack(1, 0, a, b)
#define _mm512_unpackhi_epi8(a, b) model_unpack(1, 8, a, b)
#define _mm512_unpacklo_epi16(a, b) model_unpack(2, 0, a, b)
#define _mm512_unpackhi_epi16(a, b) model_unpack(2, 8, a, b)
#define _mm512_unpacklo_epi32(a, b) model_unpack(4, 0, a, b)
#define _mm512_unpackhi_epi32(a, b) model_unpack(4, 8, a, b)

/* Arithmetic */

#define _mm512_add_ps(a, b) ((a) + (b))
#define _mm512_add_epi32(a, b) ((__m512i)((model_words)(a) + (model_words)(b)))
#define _mm512_slli_epi32(a, count) ((__m512i)((model_words)(a) << (count)))

MODEL_LANES(__m512, _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c), fmaf(a[i], b[i], c[i]))
MODEL_LANES(__m512d, _mm512_fmadd_pd(__m512d a, __m512d b, __m512d c), fma(a[i], b[i], c[i]))

static inline float _mm512_reduce_add_ps(__m512 a)
{
    for (int half = 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            a[i] += a[i + half];
    return a[0];
}

static inline double _mm512_reduce_add_pd(__m512d a)
{
    return ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]));
}

static inline __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b)
{
    model_words r = (model_words)sums;
    for (int i = 0; i < 64; i++)
        r[i / 4] += (uint32_t)(((const uint8_t *)&a)[i] * ((const int8_t *)&b)[i]);
    return (__m512i)r;
}

/* The instructions for bf16 read and write subnormal numbers as zero. */
static inline float model_flush(float x)
{
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static inline float model_add_term(float sum, uint16_t a, uint16_t b)
{
    const uint32_t bits[2] = {(uint32_t)a << 16, (uint32_t)b << 16};
    float factors[2];
    memcpy(factors, bits, sizeof factors);
    return model_flush(fmaf(model_flush(factors[0]), model_flush(factors[1]), model_flush(sum)));
}

MODEL_LANES(__m512, _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b),
            model_add_term(model_add_term(sums[i], a[2 * i + 1], b[2 * i + 1]), a[2 * i], b[2 * i]))

/* AMX */

enum { MODEL_TILES = 8, MODEL_ROWS = 16, MODEL_ROW_BYTES = 64 };

typedef struct {
    int rows, row_bytes; /* both 0 unless it is configured */
    union {
        int8_t bytes[MODEL_ROW_BYTES];
        uint16_t halves[MODEL_ROW_BYTES / 2];
        uint32_t words[MODEL_ROW_BYTES / 4];
        float reals[MODEL_ROW_BYTES / 4];
    } row[MODEL_ROWS];
} model_tile;

static inline void model_require(int condition)
{
    if (!condition)
        abort();
}

static inline model_tile *model_registers(void)
{
    static _Thread_local model_tile tiles[MODEL_TILES];
    return tiles;
}

static inline model_tile *model_configured(int index)
{
    model_require(index < MODEL_TILES && model_registers()[index].rows > 0);
    return &model_registers()[index];
}

static inline void _tile_release(void)
{
    memset(model_registers(), 0, MODEL_TILES * sizeof(model_tile));
}

/* Byte 0 is the palette, 16 bytes on are 16 widths, and 48 on are 16 heights. All else is 0. */
static inline void _tile_loadconfig(const void *configuration)
{
    const uint8_t *bytes = configuration;
    _tile_release();
    for (int i = 0; i < 16; i++) {
        int row_bytes = bytes[16 + 2 * i] | bytes[17 + 2 * i] << 8, rows = bytes[48 + i];
        model_require(bytes[i] == (i == 0) && (rows == 0) == (row_bytes == 0));
        model_require(rows <= (i < MODEL_TILES ? MODEL_ROWS : 0) && row_bytes <= MODEL_ROW_BYTES);
        if (rows > 0)
            model_registers()[i] = (model_tile){.rows = rows, .row_bytes = row_bytes};
    }
}

static inline void _tile_zero(int index)
{
    model_tile *tile = model_configured(index);
    memset(tile->row, 0, sizeof tile->row);
}

static inline void _tile_loadd(int index, const void *from, int64_t stride)
{
    model_tile *tile = model_configured(index);
    for (int i = 0; i < tile->rows; i++)
        memcpy(&tile->row[i], (const char *)from + i * stride, (size_t)tile->row_bytes);
}

#define _tile_stream_loadd _tile_loadd

static inline void _tile_stored(int index, void *to, int64_t stride)
{
    const model_tile *tile = model_configured(index);
    for (int i = 0; i < tile->rows; i++)
        memcpy((char *)to + i * stride, &tile->row[i], (size_t)tile->row_bytes);
}

static inline void model_check_shapes(const model_tile *c, const model_tile *a, const model_tile *b)
{
    model_require(c != a && c != b && a != b && c->row_bytes % 4 == 0);
    model_require(c->rows == a->rows && c->row_bytes == b->row_bytes &&
                  a->row_bytes == 4 * b->rows);
}

static inline void _tile_dpbssd(int sums, int left, int right)
{
    model_tile *c = model_configured(sums);
    const model_tile *a = model_configured(left), *b = model_configured(right);
    model_check_shapes(c, a, b);
    for (int m = 0; m < c->rows; m++)
        for (int k = 0; k < b->rows; k++)
            for (int at = 0; at < c->row_bytes; at++)
                c->row[m].words[at / 4] +=
                    (uint32_t)(a->row[m].bytes[4 * k + at % 4] * b->row[k].bytes[at]);
}

/* The even and the odd terms are summed apart, and then added to the tile. */
static inline void _tile_dpbf16ps(int sums, int left, int right)
{
    model_tile *c = model_configured(sums);
    const model_tile *a = model_configured(left), *b = model_configured(right);
    model_check_shapes(c, a, b);
    for (int m = 0; m < c->rows; m++) {
        for (int n = 0; n < c->row_bytes / 4; n++) {
            float part[2] = {0};
            for (int k = 0; k < 2 * b->rows; k++)
                part[k % 2] = model_add_term(part[k % 2], a->row[m].halves[k],
                                             b->row[k / 2].halves[2 * n + k % 2]);
            float *sum = &c->row[m].reals[n];
            *sum = model_flush(model_flush(*sum) + model_flush(part[0] + part[1]));
        }
    }
}

/* NOLINTEND(bugprone-reserved-identifier) */

#endif

/* The micro-kernels: the only part of a product that knows the instruction set and sum type. */
#ifndef SM_EXEC_KERNELS_PRODUCT_MICRO_H
#define SM_EXEC_KERNELS_PRODUCT_MICRO_H

#include "base/arith.h"
#include "base/type.h"
#include "exec/kernels/product/quantised/code_kernels.h"
#include "partition/schedule/product_method.h"

/* Where the rows or the columns of a matrix lie, in elements. */
typedef struct {
    const int64_t *at;
    const int32_t *run; /* how many from here on are adjacent; read it with sm_offsets_run */
    int count;
} sm_offsets;

static inline int sm_offsets_run(sm_offsets offsets, int index)
{
    return (int)sm_min(offsets.run[index], offsets.count - index);
}

/* The usual length of a run of adjacent offsets. The edge of a block may cut the first run short,
 * so the second counts too. */
static inline int sm_offsets_typical_run(sm_offsets offsets)
{
    int first = sm_offsets_run(offsets, 0);
    return first == offsets.count ? first : (int)sm_max(first, sm_offsets_run(offsets, first));
}

static inline sm_offsets sm_offsets_slice(sm_offsets offsets, int first, int count)
{
    return (sm_offsets){offsets.at + first, offsets.run + first, count};
}

/* Element (i, j) is data[rows.at[i] + columns.at[j]]. No matrix is empty. */
typedef struct {
    sm_type type;
    void *data;
    sm_offsets rows, columns;
} sm_matrix;

/* The ways to multiply a block. "Native" is the sum type, and "readable" is that, or bf16 if the
 * sum type is f32. */
typedef enum {
    /* Register blocks. `left` is native. `right->data` holds panels `register_columns` wide. */
    SM_BY_REGISTER_BLOCKS,
    /* For small products: both matrices are native, and `right` has adjacent columns. */
    SM_BY_SMALL_BLOCKS,
    /* For SM_THIN_LINES at most: adds up multiples of the rows of `right`, which is readable, and
     * fast if its columns are adjacent. `left` is native, with adjacent columns. */
    SM_BY_ROWS,
    /* As SM_BY_ROWS, but takes dot products with the columns of `right`: fast if rows are
     * adjacent. */
    SM_BY_COLUMNS,
    /* Each column is a product of its own: sums(i, j) is the sum over k of right(k, j) times the
     * element j places after left(i, k). Both are native, and `right` has adjacent columns. */
    SM_BY_LANES,
    SM_METHOD_COUNT
} sm_gemm_method;

enum { SM_LINE_BYTES = 64 };

/* Cache lines in pairs: the one at each address, and the next. */
typedef struct {
    const char *const *at;
    int count;
} sm_cache_lines;

typedef struct {
    sm_matrix left, right;
    sm_matrix sums; /* native, with adjacent columns */
    bool add;
    bool fetch_sums;      /* they may be far from the processor */
    sm_cache_lines ahead; /* what is worth fetching into the cache meanwhile */
} sm_product_block;

/* Sets `sums` to left x right, or adds that to it. Touches no memory outside the three matrices,
 * and needs no alignment beyond their types'. The bits of a sum do not depend on which other rows
 * and columns are in the block. */
typedef void sm_multiply(const sm_product_block *block);

typedef struct {
    sm_type type; /* the sum type */
    int lanes;    /* elements in a vector */
    int register_rows, register_columns;
    bool streams_f16; /* SM_BY_ROWS and SM_BY_COLUMNS read f16 too */

    /* Copies a readable matrix into native panels, which follow one another. A panel is `width`
     * columns of every row, row-major. `width` is a multiple of `lanes`, and zeros fill up the last
     * vector of each row. */
    void (*pack)(void *panels, int width, const sm_matrix *from);
    sm_multiply *multiply[SM_METHOD_COUNT];
    /* Copies sums with adjacent columns to a readable matrix: fast if that has long runs. */
    void (*store)(const sm_matrix *to, const sm_matrix *sums);

    const sm_code_kernels *codes; /* for quantised weights, if the sum type is f32 */

    /* The transforms of winograd.h, if the sum type is f32. A square is 16 arrays of `count`
     * elements, `spacing` apart, and `count` is at least `lanes`. Pixels are in row-major order. */

    /* Transforms nine taps into 16 points, in place. `count` is a multiple of `lanes`. */
    void (*transform_kernel)(float *square, int64_t spacing, int64_t count);
    /* Transforms 4 x 4 readable pixels into 16 points. Gives at most the sum of the magnitudes of
     * the inner 2 x 2 pixels, over the largest magnitude of all; infinity if that is 0. */
    float (*transform_input)(float *square, int64_t spacing, sm_type type,
                             const void *const *pixels, int count);
    /* Of `count` pixels of `features` each: the largest magnitude, and at most the sum of them
     * all. */
    float (*largest_magnitude)(sm_type type, const void *const *pixels, int count, int features);
    float (*total_magnitude)(sm_type type, const void *const *pixels, int count, int features);
    /* In a panel of nine taps, before transform_kernel: the most weights of any one column that are
     * less than `ratio` times that column's largest, in magnitude. */
    int (*count_small_weights)(const float *panel, int64_t spacing, int inputs, float ratio);
    /* Transforms 16 points into 2 x 2 pixels. Gives true only if those are all finite. */
    bool (*transform_sums)(float *const *pixels, const float *square, int64_t spacing, int count);
} sm_micro;

/* Integer sums wrap around, so these serve unsigned types too. */
extern const sm_micro sm_micro_s32, sm_micro_s64, sm_micro_s32_avx2;
extern const sm_micro sm_micro_f32, sm_micro_f32_neon, sm_micro_f32_avx2, sm_micro_f32_avx512;
extern const sm_micro sm_micro_f64, sm_micro_f64_neon, sm_micro_f64_avx2, sm_micro_f64_avx512;
extern const sm_micro sm_micro_c64, sm_micro_c64_avx2, sm_micro_c128;

#endif

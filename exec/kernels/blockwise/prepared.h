/* A BLOCKWISE node that is prepared for one device's tiles, and a thread's work on one block. */
#ifndef SM_EXEC_KERNELS_BLOCKWISE_PREPARED_H
#define SM_EXEC_KERNELS_BLOCKWISE_PREPARED_H

#include <stdatomic.h>

#include "exec/kernels/product/gemm.h"
#include "partition/blockwise/blockwise.h"

/* A fusion is prepared for full and last blocks, and for pieces of 16, 4 and 1 times the grain and
 * of the columns that are left over. Any span of columns is made of those. */
enum { SM_BLOCK_HEIGHTS = 2, SM_BLOCK_WIDTHS = 4 };

/* How an operand or result follows the loops, in elements. */
typedef struct {
    int64_t origin; /* of the loops' first indices */
    int64_t stride[SM_MAX_RANK];
    sm_label_set loops;
    int64_t summary_at; /* in a thread's scratch, for an operand that is one row of columns; or 0 */
} sm_block_tensor;

/* The range of each grain of such an operand, which saves reading it again for each block. */
typedef struct {
    const char *of; /* its data, or NULL */
    sm_range grains[];
} sm_row_summary;

typedef struct {
    sm_kernel kernel;
    sm_view *views; /* the operands and then the results, with no data */
} sm_block_fusion;

/* A product with the axes that are the same for all blocks. */
typedef struct {
    sm_gemm_engine engine;
    sm_gemm_axes own; /* the depth if it makes scores, and otherwise the result's columns */
    const sm_node *dot;
    sm_type type[SM_SIDE_COUNT];
} sm_block_product;

typedef struct {
    const sm_blockwise *op;
    int operand_count;
    sm_cpu cpu; /* of one thread */
    int64_t length[SM_MAX_RANK], pitch, width[SM_BLOCK_WIDTHS];
    int64_t grain; /* the op's, or all the columns if none can be hidden */
    sm_block_tensor *tensors;
    sm_block_fusion (*fusions)[SM_BLOCK_HEIGHTS][SM_BLOCK_WIDTHS]; /* by step */
    sm_block_product *sources, *sinks;                             /* by value; by result */

    /* A series is the blocks that add to the same parts of results, in the order in which they do.
     * It covers the row loop and the loops in `summed`. */
    sm_label_set summed;
    int64_t row_blocks, series_length, series_count;
    int64_t parts; /* into which the columns of a result are cut for adding */
    int threads;

    /* Offsets in a thread's scratch, which follows the tables that all threads share. */
    int64_t *buffer_at, share_at, views_at, bases_at, ranges_at, kernel_at;
    int64_t thread_bytes, shared_bytes;
} sm_prepared_blockwise;

typedef struct {
    const sm_prepared_blockwise *p;
    const sm_call *call;
    char *scratch;              /* the thread's */
    char **bases;               /* by tensor: the first row and column at the batch index */
    int64_t index[SM_MAX_RANK]; /* in each loop, counted from its start */
    int64_t height;
    sm_span columns; /* that are computed. Buffers start at the first of them */
    /* Shared, for the batch index: a bound for each operand, or a negative number until then. */
    _Atomic double *magnitudes;
    /* Shared, for the series: how many blocks have been added to each part of each result. */
    _Atomic int64_t *added;
    int64_t place; /* in the series */
} sm_block;

/* A tensor's element at one of the block's rows, and at a column. */
static inline char *sm_block_element(const sm_block *block, int tensor, int64_t row, int64_t column)
{
    const int64_t *stride = block->p->tensors[tensor].stride;
    const int64_t offset =
        (block->index[SM_ROW_LOOP] + row) * stride[SM_ROW_LOOP] + column * stride[SM_COLUMN_LOOP];
    return block->bases[tensor] + offset * sm_type_size(sm_call_view(block->call, tensor)->type);
}

static inline char *sm_block_buffer_of(const sm_block *block, int value)
{
    return block->scratch + block->p->buffer_at[block->p->op->values.at[value].buffer];
}

/* A tensor at the block's batch index, with that many rows and columns from `data` on. */
sm_view sm_block_view(const sm_block *block, int tensor, char *data, int64_t rows, int64_t columns);

/* A product of one block. `rows` and `columns` are how many it has of each. */
sm_gemm sm_block_source_gemm(const sm_prepared_blockwise *p, int value, int64_t rows,
                             int64_t columns);
sm_gemm sm_block_sink_gemm(const sm_prepared_blockwise *p, int result, int64_t rows,
                           int64_t columns);

/* `data` has the left and right matrices and the result. */
void sm_block_multiply(const sm_block *block, const sm_block_product *product, const sm_gemm *gemm,
                       char *const *data);

/* An operand's or a buffer's element in the block's first row, at a column. */
char *sm_block_value_at(const sm_block *block, int v, int64_t column);

/* compute.c fills the buffers for the block's columns, and results.c then gives the results. */
void sm_block_compute(const sm_block *block);
void sm_block_finish(const sm_block *block);

/* hidden.c: guesses which columns count, and after sm_block_compute, proves that no others do. */
sm_span sm_block_guess_columns(const sm_block *block);
bool sm_block_rest_is_hidden(const sm_block *block);

/* run.c */
void sm_blockwise_run(const void *state, const sm_call *call, void *scratch);

#endif

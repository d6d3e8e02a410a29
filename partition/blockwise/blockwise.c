/* The sizes of a BLOCKWISE node's work and scratch. */
#include "partition/blockwise/blockwise.h"

#include <limits.h>
#include <math.h>

#include "partition/memory/scratch.h"

enum { MOST_LARGE_THREADS = 64 };

const sm_block_value *sm_first_block_product(const sm_blockwise *op)
{
    const sm_block_value *value = op->values.at;
    while (value->kind != SM_BLOCK_PRODUCT)
        value++;
    return value;
}

bool sm_blockwise_reads_columns(const sm_blockwise *op)
{
    for (const sm_block_value *v = op->values.at; v < op->values.at + op->values.count; v++)
        if (v->kind == SM_BLOCK_OPERAND &&
            sm_labelled_dimension(&op->tensors.at[v->inputs[0]], SM_COLUMN_LOOP) >= 0)
            return true;
    return false;
}

int64_t sm_block_depth(const sm_labelled *x, int loop_count)
{
    int64_t depth = 1;
    for (int d = 0; d < x->value->shape.rank; d++)
        if (x->label[d] >= loop_count)
            depth *= x->value->placement->dim[d]->longest;
    return depth;
}

double sm_blockwise_extent(const sm_blockwise *b, int first)
{
    double extent = 1;
    for (int loop = first; loop < b->loop_count; loop++)
        extent *= (double)b->longest[loop];
    return extent;
}

/* One thread's blocks, and its share of a product before that is added to a result. */
static double thread_bytes(const sm_node *node)
{
    const sm_blockwise *b = node->blockwise;
    const double pitch = (double)sm_block_pitch(b->longest[SM_COLUMN_LOOP]);
    double bytes = 0, share = 0;
    for (const sm_block_buffer *at = b->buffers.at; at < b->buffers.at + b->buffers.count; at++)
        bytes += (double)b->height * at->element_size * (at->per_row ? 1 : pitch);
    for (int i = 0; i < node->result_count; i++) {
        const sm_labelled *result = &b->tensors.at[node->operand_count + i];
        if (b->results.at[i].accumulates && b->results.at[i].dot)
            share = fmax(share, (double)sm_max(sm_block_part_width(b), b->height) *
                                    (double)sm_block_depth(result, b->loop_count) *
                                    sm_type_size(result->value->shape.type));
    }
    return bytes + share;
}

static bool fits_fixed_buffers(const sm_node *node)
{
    return 3 * thread_bytes(node) <= SM_FIXED_THREAD_BYTES;
}

/* Long rows limit the threads, so that their scratch is no larger than the node's tensors. */
int sm_blockwise_most_threads(const sm_node *node)
{
    if (fits_fixed_buffers(node))
        return INT_MAX;
    const sm_blockwise *b = node->blockwise;
    double tensors = 0;
    for (const sm_labelled *x = b->tensors.at; x < b->tensors.at + b->tensors.count; x++)
        tensors += (double)sm_placement_bytes(x->value->placement, x->value->shape.type);
    const double blocks = (double)sm_ceil_div(b->longest[SM_ROW_LOOP], b->height) *
                          sm_blockwise_extent(b, SM_FIRST_BATCH_LOOP);
    const double affordable = fmax(tensors / thread_bytes(node), SM_MAX_LARGE_SCRATCHES);
    return (int)fmin(fmin(affordable, blocks), MOST_LARGE_THREADS);
}

double sm_blockwise_scratch_bytes(const sm_node *node)
{
    /* Each batch index has a magnitude for each operand, and a count for each part of a result. */
    const sm_blockwise *b = node->blockwise;
    const int64_t parts = sm_ceil_div(b->longest[SM_COLUMN_LOOP], sm_block_part_width(b));
    const double tables = sm_blockwise_extent(b, SM_FIRST_BATCH_LOOP) * b->tensors.count *
                          (double)parts * sizeof(int64_t);
    return tables +
           (fits_fixed_buffers(node) ? 0 : sm_blockwise_most_threads(node) * thread_bytes(node));
}

/* Sees one device's weights in a QUANTISED_DOT as lines, and the product as a GEMM on those. */
#ifndef SM_EXEC_KERNELS_PRODUCT_QUANTISED_LAYOUT_H
#define SM_EXEC_KERNELS_PRODUCT_QUANTISED_LAYOUT_H

#include "exec/kernels/product/gemm.h"
#include "partition/prepare/quantised/quantised.h"

/* What moves with an index of the weights. */
enum {
    SM_IN_CODES,
    SM_IN_FIELDS, /* the list of shifts */
    SM_IN_STEP_OPERANDS,
    SM_WEIGHT_STREAMS = SM_IN_STEP_OPERANDS + SM_MAX_DECODING_STEPS
};

/* An offset in each stream, in elements. */
typedef struct {
    int64_t at[SM_WEIGHT_STREAMS];
} sm_weight_offsets;

typedef struct {
    int64_t size;
    sm_weight_offsets stride;
} sm_weight_axis;

/* Axes that act as one, whose index runs through them in row-major order. */
typedef struct {
    int count;
    sm_weight_axis at[SM_MAX_RANK + 1];
} sm_weight_axes;

typedef struct {
    int element_size; /* of the codes; words may be read as bytes */
    int shifts[SM_MAX_FIELDS], field_count;
    sm_weight_offsets origin;

    bool along_depth; /* a line runs along the depth, or else along the columns */
    int64_t length;   /* of a line */
    int64_t group;    /* weights of a line that have the same step operands */
    sm_weight_offsets group_stride;

    /* The axes that lead from line to line. Those that keep the step operands are the innermost. */
    sm_weight_axes batch, columns, depth;

    /* The activations are its left matrix. Its right matrix stands for the weights, as if their
     * lines followed one another in memory: batch by batch, and then column by column if they run
     * along the depth, or else row by row. */
    sm_gemm gemm;
} sm_weight_layout;

/* Gives false if the depth is empty. */
bool sm_find_weight_layout(const sm_call *call, sm_weight_layout *out);

int64_t sm_weight_axes_size(const sm_weight_axes *axes);

/* Adds the offsets of an index along some axes. */
void sm_weight_offsets_add(sm_weight_offsets *offsets, const sm_weight_axes *axes, int64_t index);

/* A place on some axes, which moves from index to index without dividing. */
typedef struct {
    sm_weight_offsets offsets;
    int64_t index[SM_MAX_RANK + 1];
} sm_weight_cursor;

sm_weight_cursor sm_weight_cursor_at(const sm_weight_offsets *origin, const sm_weight_axes *axes,
                                     int64_t index);

/* After the last index comes the first. */
static inline void sm_weight_cursor_advance(sm_weight_cursor *cursor, const sm_weight_axes *axes)
{
    for (int d = axes->count - 1; d >= 0; d--) {
        const sm_weight_axis *axis = &axes->at[d];
        if (++cursor->index[d] < axis->size) {
            for (int s = 0; s < SM_WEIGHT_STREAMS; s++)
                cursor->offsets.at[s] += axis->stride.at[s];
            return;
        }
        cursor->index[d] = 0;
        for (int s = 0; s < SM_WEIGHT_STREAMS; s++)
            cursor->offsets.at[s] -= (axis->size - 1) * axis->stride.at[s];
    }
}

static inline bool sm_same_step_operands(const sm_weight_offsets *a, const sm_weight_offsets *b)
{
    int64_t difference = 0;
    for (int s = SM_IN_STEP_OPERANDS; s < SM_WEIGHT_STREAMS; s++)
        difference |= a->at[s] ^ b->at[s];
    return !difference;
}

/* The distance in bytes to the codes of a later line along some axes, which are worth fetching
 * while `count` codes of a line are read. */
int64_t sm_weight_fetch_distance(const sm_weight_layout *layout, const sm_weight_axes *axes,
                                 int64_t lines, int64_t count);

#endif

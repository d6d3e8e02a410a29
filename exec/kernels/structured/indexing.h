/* What GATHER and SCATTER share: pairing windows with their places in the indexed tensor.
 *
 * `windows` is a gather's result or a scatter's updates. Its dimensions either run within a window
 * or choose a position, which has one vector of start indices. */
#ifndef SM_EXEC_KERNELS_STRUCTURED_INDEXING_H
#define SM_EXEC_KERNELS_STRUCTURED_INDEXING_H

#include "exec/kernels/kernel.h"

/* How a dimension of the indexed tensor is addressed. Each int is -1 if it does not apply. */
typedef struct {
    int component;  /* of the index vector, which gives the start */
    int batch;      /* the position dimension that gives the start instead */
    int window_dim; /* the dimension of `windows` that runs along it */
    int64_t last_start;
} sm_indexed_dim;

typedef struct {
    bool clamps; /* a start out of range is clamped; otherwise its window is skipped */
    bool slides; /* windows may overlap in part, and their order matters, or the box may cut them */
    int inner;   /* the last position dimension that is longer than 1, or -1 */
    int vector_dim;
    sm_indexed_dim dim[SM_MAX_RANK];
    sm_box positions; /* its dimensions are in the order in which they are walked */
    int windows_dim[SM_MAX_RANK], indices_dim[SM_MAX_RANK]; /* for each position dimension */
    int64_t window_elements;
} sm_indexing;

/* Describes the addressing of a gather or scatter. `held` is the box of the indexed tensor. */
sm_indexing sm_indexing_describe(const sm_node *node, const sm_box *held, const sm_box *windows);

/* Runs of `length` elements, contiguous on both sides. Run i starts at element
 * tensor_base + tensor_at[i] of one view and windows_base + windows_at[i] of the other. */
typedef struct {
    int count;
    int64_t length, tensor_base, windows_base;
    const int64_t *tensor_at, *windows_at;
} sm_runs;

typedef struct {
    const sm_view *tensor, *indices, *windows;
    void (*visit)(void *context, const sm_runs *runs);
    void *context;
} sm_index_walk;

/* Visits the parts of windows that lie in the tensor's box, for a range of positions. Any one
 * element of the tensor is met in the order of the positions. */
void sm_indexing_walk(const sm_indexing *indexing, const sm_index_walk *walk, sm_span positions);

/* A GATHER of single elements of up to 64 bits, none of which may be missed, can go in one loop.
 * Its waits for memory then overlap. There is no visitor. */
bool sm_indexing_can_pick(const sm_indexing *indexing, const sm_view *tensor, sm_type indices);
void sm_indexing_pick(const sm_indexing *indexing, const sm_index_walk *walk, sm_span positions);

#endif

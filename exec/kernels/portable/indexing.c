/* Turns start indices into runs of elements, many positions at a time. */
#include "exec/kernels/portable/indexing.h"

#include "base/scalar.h"
#include "exec/kernels/portable/views.h"

enum { BATCH = 256 };

static void describe_positions(sm_indexing *indexing, sm_ints window_dims, const sm_box *windows)
{
    for (int d = 0; d < windows->rank; d++) {
        if (sm_ints_has(window_dims, d)) {
            indexing->window_elements *= sm_span_length(windows->span[d]);
            continue;
        }
        int p = indexing->positions.rank++;
        indexing->positions.span[p] = windows->span[d];
        indexing->windows_dim[p] = d;
        indexing->indices_dim[p] = p + (p >= indexing->vector_dim);
    }
}

sm_indexing sm_indexing_describe(const sm_node *node, const sm_box *windows)
{
    bool gathers = node->op == SM_OP_GATHER;
    const sm_shape *tensor = &node->operands[0]->shape;
    const sm_value *all = gathers ? node->results[0] : node->operands[node->operand_count - 1];
    sm_ints window_dims = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    sm_indexing indexing = {.clamps = gathers,
                            .vector_dim = (int)sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM),
                            .window_elements = 1};
    describe_positions(&indexing, window_dims, windows);
    for (int d = 0, next_window_dim = 0; d < tensor->rank; d++) {
        sm_indexed_dim *dim = &indexing.dim[d];
        *dim = (sm_indexed_dim){.component = sm_ints_find(sm_attr_list(node, SM_ATTR_INDEX_MAP), d),
                                .batch = -1,
                                .window_dim = -1};
        int pair = sm_ints_find(sm_attr_list(node, SM_ATTR_OPERAND_BATCH), d);
        if (pair >= 0) {
            int in_indices = (int)sm_attr_list(node, SM_ATTR_INDICES_BATCH).at[pair];
            dim->batch = in_indices - (in_indices > indexing.vector_dim);
        } else if (!sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), d)) {
            dim->window_dim = (int)window_dims.at[next_window_dim++];
        }
        int64_t size = dim->window_dim < 0 ? 1 : all->shape.dim[dim->window_dim];
        dim->last_start = tensor->dim[d] - size;
        indexing.slides |= dim->component >= 0 && size > 1;
    }
    return indexing;
}

/* Neighbouring positions along the last position dimension, and where their windows begin. */
typedef struct {
    int count;
    int64_t first[SM_MAX_RANK];
    const char *indices;
    int64_t indices_step; /* in bytes */
    int64_t tensor_at[BATCH], windows_at[BATCH];
    bool missed[BATCH];
    int64_t extent[SM_MAX_RANK]; /* of each window, along the tensor's dimensions */
} position_batch;

static void open_batch(const sm_indexing *indexing, const sm_index_walk *walk, sm_span positions,
                       position_batch *batch)
{
    const sm_view *indices = walk->indices;
    int last = indexing->positions.rank - 1, size = sm_type_size(indices->type);
    int64_t indices_at = 0, windows_at = 0, windows_step = 0, count = 1;
    sm_box_index_at(&indexing->positions, positions.start, batch->first);
    batch->indices_step = 0;
    for (int p = 0; p <= last; p++) {
        int d = indexing->indices_dim[p];
        batch->indices_step = indices->stride[d] * size;
        windows_step = walk->windows->stride[indexing->windows_dim[p]];
        indices_at += (batch->first[p] - indices->box.span[d].start) * batch->indices_step;
        windows_at += (batch->first[p] - indexing->positions.span[p].start) * windows_step;
        count = indexing->positions.span[p].stop - batch->first[p];
    }
    batch->indices = indices->data ? indices->data + indices_at : NULL;
    count = sm_min(count, sm_span_length(positions));
    batch->count = (int)sm_min(count, indexing->slides ? 1 : BATCH);
    for (int i = 0; i < batch->count; i++) {
        batch->tensor_at[i] = 0;
        batch->windows_at[i] = windows_at + i * windows_step;
        batch->missed[i] = false;
    }
}

static void read_starts(const sm_indexing *indexing, const sm_view *indices,
                        const sm_indexed_dim *dim, const position_batch *batch, int64_t *starts)
{
    if (dim->component < 0) {
        bool moves = dim->batch >= 0 && dim->batch == indexing->positions.rank - 1;
        for (int i = 0; i < batch->count; i++)
            starts[i] = (dim->batch < 0 ? 0 : batch->first[dim->batch]) + (moves ? i : 0);
        return;
    }
    const char *at = batch->indices;
    if (dim->component)
        at += dim->component * indices->stride[indexing->vector_dim] * sm_type_size(indices->type);
    for (int i = 0; i < batch->count; i++) {
        const void *index = at + i * batch->indices_step;
        starts[i] = indices->type == SM_S32 ? *(const int32_t *)index
                                            : sm_scalar_index(indices->type, index);
    }
}

/* Adds one dimension of the tensor to the batch's offsets. Where windows can be cut in different
 * ways the batch holds one position, so one extent serves all of it. */
static void locate(const sm_indexing *indexing, const sm_index_walk *walk, int d,
                   position_batch *batch)
{
    const sm_indexed_dim *dim = &indexing->dim[d];
    sm_span held = walk->tensor->box.span[d], window = {0, 1};
    int64_t tensor_stride = walk->tensor->stride[d], windows_stride = 0, starts[BATCH];
    if (dim->window_dim >= 0) {
        window = walk->windows->box.span[dim->window_dim];
        windows_stride = walk->windows->stride[dim->window_dim];
    }
    read_starts(indexing, walk->indices, dim, batch, starts);
    batch->extent[d] = 0;
    for (int i = 0; i < batch->count; i++) {
        int64_t start = sm_clamp(starts[i], 0, dim->last_start);
        sm_span part =
            sm_span_intersect((sm_span){start + window.start, start + window.stop}, held);
        if (!sm_span_length(part) || (start != starts[i] && !indexing->clamps)) {
            batch->missed[i] = true;
            continue;
        }
        batch->extent[d] = sm_span_length(part);
        batch->tensor_at[i] += (part.start - held.start) * tensor_stride;
        batch->windows_at[i] += (part.start - start - window.start) * windows_stride;
    }
}

static int drop_missed(position_batch *batch)
{
    int kept = 0;
    for (int i = 0; i < batch->count; i++) {
        batch->tensor_at[kept] = batch->tensor_at[i];
        batch->windows_at[kept] = batch->windows_at[i];
        kept += !batch->missed[i];
    }
    return kept;
}

/* Positions are the inner loop, so that picking columns still walks memory row by row. */
static void visit_batch(const sm_indexing *indexing, const sm_index_walk *walk,
                        position_batch *batch)
{
    sm_runs runs = {.count = drop_missed(batch),
                    .length = 1,
                    .tensor_at = batch->tensor_at,
                    .windows_at = batch->windows_at};
    if (!runs.count)
        return;
    sm_box outer = {.rank = walk->tensor->box.rank};
    int64_t windows_stride[SM_MAX_RANK], index[SM_MAX_RANK];
    for (int d = outer.rank - 1; d >= 0; d--) {
        int window_dim = indexing->dim[d].window_dim;
        windows_stride[d] = window_dim < 0 ? 0 : walk->windows->stride[window_dim];
        bool joins = walk->tensor->stride[d] == runs.length && windows_stride[d] == runs.length;
        outer.span[d].stop = joins ? 1 : batch->extent[d];
        runs.length *= joins ? batch->extent[d] : 1;
    }
    for (bool more = sm_box_first(&outer, index); more; more = sm_box_next(&outer, index)) {
        runs.tensor_base = runs.windows_base = 0;
        for (int d = 0; d < outer.rank; d++) {
            runs.tensor_base += index[d] * walk->tensor->stride[d];
            runs.windows_base += index[d] * windows_stride[d];
        }
        walk->visit(walk->context, &runs);
    }
}

void sm_indexing_walk(const sm_indexing *indexing, const sm_index_walk *walk, sm_span positions)
{
    if (!indexing->window_elements || !sm_box_elements(&walk->tensor->box))
        return;
    position_batch batch;
    for (; positions.start < positions.stop; positions.start += batch.count) {
        open_batch(indexing, walk, positions, &batch);
        for (int d = 0; d < walk->tensor->box.rank; d++)
            locate(indexing, walk, d, &batch);
        visit_batch(indexing, walk, &batch);
    }
}

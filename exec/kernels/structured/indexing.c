/* Turns start indices into runs of elements, many positions at a time. */
#include "exec/kernels/structured/indexing.h"

#include <assert.h>
#include <limits.h>

#include "base/scalar.h"
#include "exec/kernels/inline.h"
#include "exec/kernels/structured/views.h"

enum { BATCH = 256, FEW_POSITIONS = 32 };

/* The offset of a window that is not held. Adding any real offset leaves it below half of this. */
#define MISSED (INT64_MIN / 2)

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
        if (sm_span_length(windows->span[d]) > 1)
            indexing->inner = p;
        indexing->indices_dim[p] = p + (p >= indexing->vector_dim);
    }
}

/* Positions go in any order for a gather. So do a scatter's along a batch dimension, as they meet
 * different elements. */
static bool can_go_inside(const sm_indexing *indexing, int rank, int p)
{
    for (int d = 0; d < rank; d++)
        if (indexing->dim[d].batch == p)
            return true;
    return indexing->clamps;
}

/* Makes a long position dimension the last, if the inner one would give only small batches. */
static void lengthen_batches(sm_indexing *indexing, int rank)
{
    const sm_indexing before = *indexing;
    const sm_span *spans = before.positions.span;
    const int last = before.positions.rank - 1;
    int best = before.inner;
    for (int p = best - 1; p >= 0 && sm_span_length(spans[best]) < FEW_POSITIONS; p--)
        if (can_go_inside(&before, rank, p) &&
            sm_span_length(spans[p]) > sm_span_length(spans[best]))
            best = p;
    if (best == before.inner || before.window_elements >= FEW_POSITIONS)
        return;
    indexing->inner = last;
    for (int p = best; p <= last; p++) {
        const int to = p == best ? last : p - 1;
        indexing->positions.span[to] = spans[p];
        indexing->windows_dim[to] = before.windows_dim[p];
        indexing->indices_dim[to] = before.indices_dim[p];
        for (int d = 0; d < rank; d++)
            if (before.dim[d].batch == p)
                indexing->dim[d].batch = to;
    }
}

sm_indexing sm_indexing_describe(const sm_node *node, const sm_box *held, const sm_box *windows)
{
    bool gathers = node->op == SM_OP_GATHER;
    const sm_shape *tensor = &node->operands[0]->shape;
    const sm_value *all = gathers ? node->results[0] : node->operands[node->operand_count - 1];
    sm_ints window_dims = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    sm_indexing indexing = {.clamps = gathers,
                            .inner = -1,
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
        indexing.slides |= dim->component >= 0 && size > 1 &&
                           !(gathers && sm_span_length(held->span[d]) == tensor->dim[d]);
    }
    lengthen_batches(&indexing, tensor->rank);
    return indexing;
}

/* Neighbouring positions along the inner position dimension, and where their windows begin. */
typedef struct {
    int count;
    int64_t first[SM_MAX_RANK];
    int64_t indices_at, indices_step; /* in elements */
    int64_t windows_step;
    int64_t tensor_base, windows_base, tensor_at[BATCH], windows_at[BATCH];
    int in_step;                 /* how many of windows_at are just the multiples of windows_step */
    bool misses;                 /* some of tensor_at may be MISSED */
    int64_t extent[SM_MAX_RANK]; /* of each window, along the tensor's dimensions */
} position_batch;

static void open_batch(const sm_indexing *indexing, const sm_index_walk *walk, sm_span positions,
                       int most, position_batch *batch)
{
    const sm_view *indices = walk->indices;
    int64_t count = 1;
    sm_box_index_at(&indexing->positions, positions.start, batch->first);
    batch->indices_at = batch->indices_step = batch->windows_step = 0;
    batch->tensor_base = batch->windows_base = 0;
    for (int p = 0; p < indexing->positions.rank; p++) {
        int d = indexing->indices_dim[p];
        int64_t windows_stride = walk->windows->stride[indexing->windows_dim[p]];
        batch->indices_at += (batch->first[p] - indices->box.span[d].start) * indices->stride[d];
        batch->windows_base +=
            (batch->first[p] - indexing->positions.span[p].start) * windows_stride;
        if (p == indexing->inner) {
            batch->indices_step = indices->stride[d];
            batch->windows_step = windows_stride;
            count = indexing->positions.span[p].stop - batch->first[p];
        }
    }
    batch->count = (int)sm_min(sm_min(count, sm_span_length(positions)), most);
}

static int64_t start_of(const sm_indexing *indexing, const sm_view *indices,
                        const sm_indexed_dim *dim, const position_batch *batch, int i)
{
    if (dim->component < 0)
        return dim->batch < 0 ? 0 : batch->first[dim->batch] + i;
    int64_t at = batch->indices_at + i * batch->indices_step;
    if (dim->component)
        at += dim->component * indices->stride[indexing->vector_dim];
    return sm_scalar_index(indices->type, indices->data + at * sm_type_size(indices->type));
}

/* The span of the windows' box along a dimension of the tensor. */
static sm_span window_span(const sm_index_walk *walk, const sm_indexed_dim *dim)
{
    return dim->window_dim < 0 ? (sm_span){0, 1} : walk->windows->box.span[dim->window_dim];
}

/* Adds a dimension in which all the batch's windows start alike, and so may be cut alike. Gives
 * false if nothing is left of them. */
static bool locate_all(const sm_indexing *indexing, const sm_index_walk *walk, int d,
                       position_batch *batch)
{
    const sm_indexed_dim *dim = &indexing->dim[d];
    sm_span held = walk->tensor->box.span[d], window = window_span(walk, dim);
    int64_t asked = start_of(indexing, walk->indices, dim, batch, 0);
    int64_t start = sm_clamp(asked, 0, dim->last_start);
    sm_span part = sm_span_intersect((sm_span){start + window.start, start + window.stop}, held);
    batch->extent[d] = sm_span_length(part);
    batch->tensor_base += (part.start - held.start) * walk->tensor->stride[d];
    if (dim->window_dim >= 0)
        batch->windows_base +=
            (part.start - start - window.start) * walk->windows->stride[dim->window_dim];
    return batch->extent[d] && (start == asked || indexing->clamps);
}

/* Where windows may start along one dimension. */
typedef struct {
    int64_t low, high; /* clamping to these changes no start that is to be skipped into another */
    int64_t least;     /* the first start that is held */
    uint64_t choices;
    int64_t stride;
} starts;

/* Adds one window's start to its offset, and gives whether the window lies outside the held box.
 * It selects by a mask, since a branch on random indices would mostly be mispredicted. */
static inline bool add_start(const starts *s, int64_t asked, int64_t *at)
{
    const int64_t place = sm_clamp(asked, s->low, s->high) - s->least;
    const bool missed = (uint64_t)place >= s->choices;
    const int64_t kept = (int64_t)missed - 1;
    *at = ((*at + (place & kept) * s->stride) & kept) | (MISSED & ~kept);
    return missed;
}

/* The batch's first start along a dimension. */
static const void *first_start(const sm_indexing *indexing, const sm_view *indices,
                               const sm_indexed_dim *dim, const position_batch *batch)
{
    const int64_t at =
        batch->indices_at +
        (dim->component ? dim->component * indices->stride[indexing->vector_dim] : 0);
    return indices->data + at * sm_type_size(indices->type);
}

/* Whether all starts lie from 0 to `last`, as they usually do. No difference is then negative. */
static bool are_within(const int32_t *asked, int64_t step, int count, int64_t last)
{
    const uint32_t limit = (uint32_t)sm_min(last, INT32_MAX);
    uint32_t signs = 0;
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        signs |= (uint32_t)asked[i * step] | (limit - (uint32_t)asked[i * step]);
    return last >= 0 && signs <= INT32_MAX;
}

/* Adds a dimension in which each window has its own start, and is held whole or not at all. */
static void locate_each(const sm_indexing *indexing, const sm_index_walk *walk, int d,
                        position_batch *batch)
{
    const sm_indexed_dim *dim = &indexing->dim[d];
    const sm_view *indices = walk->indices;
    const sm_span held = walk->tensor->box.span[d], window = window_span(walk, dim);
    const int64_t low = indexing->clamps ? 0 : -1, step = batch->indices_step;
    const starts s = {low, dim->last_start - low, held.start - window.start,
                      (uint64_t)(sm_span_length(held) - sm_span_length(window) + 1),
                      walk->tensor->stride[d]};
    const int count = batch->count;
    int64_t *at = batch->tensor_at;
    bool misses = false;
    batch->extent[d] = sm_span_length(window);
    if (dim->component >= 0 && (indices->type == SM_S32 || indices->type == SM_U32)) {
        const int64_t extension = indices->type == SM_U32 ? (int64_t)UINT32_MAX : -1;
        const int32_t *asked = first_start(indexing, indices, dim, batch);
        if (s.least == 0 && s.choices == (uint64_t)dim->last_start + 1 &&
            are_within(asked, step, count, dim->last_start)) {
#pragma GCC unroll 4
            for (int i = 0; i < count; i++)
                at[i] += asked[i * step] * s.stride;
            return;
        }
        for (int i = 0; i < count; i++)
            misses |= add_start(&s, asked[i * step] & extension, &at[i]);
    } else if (dim->component >= 0 && indices->type == SM_S64) {
        const int64_t *asked = first_start(indexing, indices, dim, batch);
        for (int i = 0; i < count; i++)
            misses |= add_start(&s, asked[i * step], &at[i]);
    } else if (dim->component >= 0) {
        for (int i = 0; i < count; i++)
            misses |= add_start(&s, start_of(indexing, indices, dim, batch, i), &at[i]);
    } else {
        for (int64_t i = 0, first = batch->first[dim->batch]; i < count; i++)
            misses |= add_start(&s, first + i, &at[i]);
    }
    batch->misses |= misses;
}

/* Finds where a batch's windows begin, and gives the number of them that meet the held box. */
static int locate(const sm_indexing *indexing, const sm_index_walk *walk, position_batch *batch)
{
    memset(batch->tensor_at, 0, (size_t)batch->count * sizeof *batch->tensor_at);
    batch->misses = false;
    for (int d = 0; d < walk->tensor->box.rank; d++) {
        const sm_indexed_dim *dim = &indexing->dim[d];
        if (batch->count > 1 && (dim->component >= 0 || dim->batch == indexing->inner))
            locate_each(indexing, walk, d, batch);
        else if (!locate_all(indexing, walk, d, batch))
            return 0;
    }
    const int64_t step = batch->windows_step;
    if (!batch->misses) {
        for (; batch->in_step < batch->count; batch->in_step++)
            batch->windows_at[batch->in_step] = batch->in_step * step;
        return batch->count;
    }
    int kept = batch->in_step = 0;
    for (int i = 0, count = batch->count; i < count; i++) {
        int64_t at = batch->tensor_at[i];
        batch->tensor_at[kept] = at;
        batch->windows_at[kept] = i * step;
        kept += at > MISSED / 2;
    }
    return kept;
}

/* Positions are the inner loop, so that picking columns still walks memory row by row. */
static void visit_batch(const sm_indexing *indexing, const sm_index_walk *walk,
                        position_batch *batch)
{
    sm_runs runs = {.count = locate(indexing, walk, batch),
                    .length = 1,
                    .tensor_at = batch->tensor_at,
                    .windows_at = batch->windows_at};
    if (!runs.count)
        return;
    sm_box outer;
    outer.rank = walk->tensor->box.rank;
    int64_t windows_stride[SM_MAX_RANK], index[SM_MAX_RANK];
    for (int d = outer.rank - 1; d >= 0; d--) {
        int window_dim = indexing->dim[d].window_dim;
        windows_stride[d] = window_dim < 0 ? 0 : walk->windows->stride[window_dim];
        bool joins = walk->tensor->stride[d] == runs.length && windows_stride[d] == runs.length;
        outer.span[d] = (sm_span){0, joins ? 1 : batch->extent[d]};
        runs.length *= joins ? batch->extent[d] : 1;
    }
    for (bool more = sm_box_first(&outer, index); more; more = sm_box_next(&outer, index)) {
        runs.tensor_base = batch->tensor_base;
        runs.windows_base = batch->windows_base;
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
    batch.in_step = 0;
    for (; positions.start < positions.stop; positions.start += batch.count) {
        open_batch(indexing, walk, positions, indexing->slides ? 1 : BATCH, &batch);
        visit_batch(indexing, walk, &batch);
    }
}

/* Single elements */

enum { MAX_COMPONENTS = 2 };

/* Where a batch finds its elements. Offsets and steps count elements. */
typedef struct {
    int64_t base, step;
    struct {
        const void *asked;
        int64_t last, stride;
    } component[MAX_COMPONENTS];
    int count;
} picker;

static picker make_picker(const sm_indexing *indexing, const sm_index_walk *walk,
                          const position_batch *batch)
{
    picker p = {0};
    for (int d = 0; d < walk->tensor->box.rank; d++) {
        const sm_indexed_dim *dim = &indexing->dim[d];
        const int64_t stride = walk->tensor->stride[d];
        p.base += (window_span(walk, dim).start - walk->tensor->box.span[d].start) * stride;
        if (dim->batch >= 0) {
            p.base += batch->first[dim->batch] * stride;
            p.step += dim->batch == indexing->inner ? stride : 0;
        } else if (dim->component >= 0) {
            p.component[p.count].asked = first_start(indexing, walk->indices, dim, batch);
            p.component[p.count].last = dim->last_start;
            p.component[p.count++].stride = stride;
        }
    }
    return p;
}

ALWAYS_INLINE void pick_each(int components, int size, bool long_indices, picker p,
                             const sm_index_walk *walk, const position_batch *batch)
{
    const char *from = walk->tensor->data;
    char *to = walk->windows->data + batch->windows_base * size;
    const int64_t to_step = batch->windows_step * size, step = batch->indices_step;
    for (int64_t i = 0, count = batch->count; i < count; i++) {
        int64_t at = p.base + i * p.step;
        UNROLLED
        for (int c = 0; c < components; c++) {
            int64_t start = long_indices ? ((const int64_t *)p.component[c].asked)[i * step]
                                         : ((const int32_t *)p.component[c].asked)[i * step];
            if (__builtin_expect((uint64_t)start > (uint64_t)p.component[c].last, 0))
                start = start < 0 ? 0 : p.component[c].last;
            at += start * p.component[c].stride;
        }
        memcpy(to + i * to_step, from + at * size, (size_t)size);
    }
}

ALWAYS_INLINE void pick_sized(int size, picker p, const sm_index_walk *walk,
                              const position_batch *batch)
{
    assert(p.count == 1 || p.count == MAX_COMPONENTS);
    const bool long_indices = walk->indices->type == SM_S64;
    if (p.count == 1 && long_indices)
        pick_each(1, size, true, p, walk, batch);
    else if (p.count == 1)
        pick_each(1, size, false, p, walk, batch);
    else if (long_indices)
        pick_each(MAX_COMPONENTS, size, true, p, walk, batch);
    else
        pick_each(MAX_COMPONENTS, size, false, p, walk, batch);
}

bool sm_indexing_can_pick(const sm_indexing *indexing, const sm_view *tensor, sm_type indices)
{
    int components = 0;
    for (int d = 0; d < tensor->box.rank; d++)
        components += indexing->dim[d].component >= 0;
    return indexing->window_elements == 1 && sm_type_size(tensor->type) <= 8 &&
           (indices == SM_S32 || indices == SM_S64) && components >= 1 &&
           components <= MAX_COMPONENTS;
}

void sm_indexing_pick(const sm_indexing *indexing, const sm_index_walk *walk, sm_span positions)
{
    position_batch batch;
    for (; positions.start < positions.stop; positions.start += batch.count) {
        open_batch(indexing, walk, positions, INT_MAX, &batch);
        const picker p = make_picker(indexing, walk, &batch);
        const int size = sm_type_size(walk->tensor->type);
        if (size == 8)
            pick_sized(8, p, walk, &batch);
        else if (size == 4)
            pick_sized(4, p, walk, &batch);
        else if (size == 2)
            pick_sized(2, p, walk, &batch);
        else
            pick_sized(1, p, walk, &batch);
    }
}

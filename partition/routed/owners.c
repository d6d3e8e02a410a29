#include "partition/routed/owners.h"

#include "base/scalar.h"

/* Windows are addressed in blocks, one dimension of the table after another. */
enum { BLOCK = 256 };

static void describe_table(const sm_node *node, int device, sm_addressing *a)
{
    const sm_value *table = node->operands[0];
    const sm_shape *windows = &sm_routed_windows(node)->shape;
    sm_ints window_dims = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    sm_ints indices_batch = sm_attr_list(node, SM_ATTR_INDICES_BATCH);
    for (int d = 0, next = 0; d < a->rank; d++) {
        const sm_split *split = table->placement->dim[d];
        int batch = sm_ints_find(sm_attr_list(node, SM_ATTR_OPERAND_BATCH), d);
        bool collapsed = batch >= 0 || sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), d);
        int window_dim = collapsed ? -1 : (int)window_dims.at[next++];
        int64_t indices_dim = batch < 0 ? -1 : indices_batch.at[batch];
        a->dim[d] = (sm_table_dim){
            .component = sm_ints_find(sm_attr_list(node, SM_ATTR_INDEX_MAP), d),
            .batch = (int)(indices_dim - (indices_dim > a->vector_dim)),
            .window_dim = window_dim,
            .last_start = split->extent - (collapsed ? 1 : windows->dim[window_dim]),
            .length = sm_span_length(sm_split_span(split, device)),
            .split = sm_ints_has(sm_attr_list(node, SM_ATTR_DIMENSIONS), d) ? split : NULL};
    }
}

sm_addressing sm_addressing_of(const sm_node *node, int device)
{
    const sm_placement *windows = sm_routed_windows(node)->placement;
    sm_addressing a = {.clamps = node->op == SM_OP_ROUTED_GATHER,
                       .rank = node->operands[0]->shape.rank,
                       .vector_dim = (int)sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM)};
    for (int d = 0; d < windows->rank; d++) {
        if (sm_ints_has(sm_attr_list(node, SM_ATTR_WINDOW_DIMS), d))
            continue;
        int p = a.positions.rank++;
        a.positions.span[p] = sm_split_span(windows->dim[d], device);
        a.windows_dim[p] = d;
        a.indices_dim[p] = p + (p >= a.vector_dim);
    }
    describe_table(node, device, &a);
    return a;
}

/* For each of a range of positions, gives the sum of its coordinates in the box times `strides`. */
static void weigh_positions(const sm_box *box, const int64_t *strides, sm_span range, int64_t *out)
{
    int64_t index[SM_MAX_RANK] = {0}, rest = range.start, sum = 0, count = sm_span_length(range);
    for (int p = box->rank - 1; p >= 0 && count; p--) {
        index[p] = rest % sm_span_length(box->span[p]);
        rest /= sm_span_length(box->span[p]);
        sum += index[p] * strides[p];
    }
    for (int64_t i = 0; i < count; i++) {
        out[i] = sum;
        for (int p = box->rank - 1; p >= 0; p--) {
            sum += strides[p];
            if (++index[p] < sm_span_length(box->span[p]))
                break;
            sum -= index[p] * strides[p];
            index[p] = 0;
        }
    }
}

void sm_find_windows(const sm_addressing *a, const sm_view *view, sm_span windows, int64_t *offsets)
{
    int64_t strides[SM_MAX_RANK] = {0};
    for (int p = 0; p < a->positions.rank; p++)
        strides[p] = view->stride[a->windows_dim[p]];
    weigh_positions(&a->positions, strides, windows, offsets);
}

typedef struct {
    const sm_addressing *addressing;
    const sm_view *indices;
    sm_span windows;
    int count;
    int64_t vectors[BLOCK]; /* the offset of each index vector in `indices` */
    int64_t starts[BLOCK];
    bool dropped[BLOCK];
} block;

static void find_vectors(block *b)
{
    const sm_addressing *a = b->addressing;
    int64_t strides[SM_MAX_RANK] = {0}, first = 0;
    for (int p = 0; p < a->positions.rank; p++) {
        int d = a->indices_dim[p];
        strides[p] = b->indices->stride[d];
        first += (a->positions.span[p].start - b->indices->box.span[d].start) * strides[p];
    }
    weigh_positions(&a->positions, strides, b->windows, b->vectors);
    for (int i = 0; i < b->count; i++) {
        b->vectors[i] += first;
        b->dropped[i] = false;
    }
}

static void read_starts(block *b, const sm_table_dim *dim)
{
    const sm_view *indices = b->indices;
    int vector_dim = b->addressing->vector_dim;
    int64_t size = sm_type_size(indices->type);
    int64_t step = vector_dim < indices->box.rank ? indices->stride[vector_dim] : 0;
    const char *data = indices->data + dim->component * step * size;
    for (int i = 0; i < b->count; i++) {
        const void *element = data + b->vectors[i] * size;
        int64_t start = indices->type == SM_S32   ? *(const int32_t *)element
                        : indices->type == SM_S64 ? *(const int64_t *)element
                                                  : sm_scalar_index(indices->type, element);
        b->starts[i] = sm_clamp(start, 0, dim->last_start);
        b->dropped[i] |= b->starts[i] != start;
    }
}

/* Finds the starts along one dimension: in the table if it is routed, and else in the tile. */
static void find_starts(block *b, const sm_table_dim *dim)
{
    if (dim->component >= 0) {
        read_starts(b, dim);
        return;
    }
    int64_t strides[SM_MAX_RANK] = {0};
    if (dim->batch >= 0)
        strides[dim->batch] = 1;
    weigh_positions(&b->addressing->positions, strides, b->windows, b->starts);
}

static int search_spans(const sm_split *split, int64_t index)
{
    int low = 0, high = split->filled - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (split->spans[split->order[middle]].stop <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return split->order[low];
}

/* The guess is right if the tiles are cut evenly, and a multiplication makes it. */
static void add_routed_dim(const block *b, const sm_split *split, int32_t *owners, int64_t *offsets)
{
    double tiles_per_index = 1 / (double)split->longest;
    int size = sm_axis_size(split->axis);
    for (int i = 0; i < b->count; i++) {
        int64_t start = b->starts[i];
        int64_t guess = (int64_t)(((double)start + 0.5) * tiles_per_index);
        int coord = split->order[sm_min(guess, split->filled - 1)];
        if (start < split->spans[coord].start || start >= split->spans[coord].stop)
            coord = search_spans(split, start);
        sm_span span = split->spans[coord];
        owners[i] = owners[i] * size + coord;
        offsets[i] = offsets[i] * sm_span_length(span) + start - span.start;
    }
}

static void address_block(block *b, int32_t *owners, int64_t *offsets)
{
    const sm_addressing *a = b->addressing;
    find_vectors(b);
    for (int i = 0; i < b->count; i++) {
        owners[i] = 0;
        offsets[i] = 0;
    }
    for (const sm_table_dim *dim = a->dim; dim < a->dim + a->rank; dim++) {
        find_starts(b, dim);
        if (dim->split)
            add_routed_dim(b, dim->split, owners, offsets);
        for (int i = 0; !dim->split && i < b->count; i++)
            offsets[i] = offsets[i] * dim->length + b->starts[i];
    }
    for (int i = 0; !a->clamps && i < b->count; i++)
        owners[i] = b->dropped[i] ? -1 : owners[i];
}

void sm_find_owners(const sm_addressing *a, const sm_view *indices, sm_span windows,
                    int32_t *owners, int64_t *offsets)
{
    block b = {.addressing = a, .indices = indices};
    for (int64_t done = 0; done < sm_span_length(windows); done += BLOCK) {
        b.count = (int)sm_min(sm_span_length(windows) - done, BLOCK);
        b.windows = (sm_span){windows.start + done, windows.start + done + b.count};
        address_block(&b, owners + done, offsets + done);
    }
}

sm_view sm_constant_indices_view(const sm_node *node)
{
    const sm_shape *shape = &node->operands[1]->shape;
    sm_box all = sm_box_whole(shape);
    return sm_view_dense(shape->type, &all, (void *)sm_constant_indices(node));
}

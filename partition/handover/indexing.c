/* Localises the ops whose indices are data. An index is checked against the whole tensor, as the op
 * says, and then counted from the start of the device's box. */
#include "partition/handover/localiser.h"

/* Indices of any integer type, clamped and in the index type. */
static sm_value *clamped(sm_localiser *l, sm_value *indices, int64_t low, int64_t high)
{
    if (sm_type_bits(indices->shape.type) < sm_type_bits(l->index_type))
        indices = sm_as_type(l, indices, l->index_type);
    const sm_shape *shape = &indices->shape;
    sm_value *bounds[] = {sm_emit_splat(&l->emit, shape, (double)low), indices,
                          sm_emit_splat(&l->emit, shape, (double)high)};
    return sm_as_type(l, *sm_local_emit(l, sm_local_op(l, SM_OP_CLAMP, bounds, 3), NULL),
                      l->index_type);
}

/* One dimension of a window into a tensor. */
typedef struct {
    const sm_split *tensor, *window;
} window_dim;

/* Whether the window has room to move only where no device needs to know. */
static bool is_native(window_dim w)
{
    return (sm_split_is_whole(w.tensor) && sm_split_is_whole(w.window)) ||
           (w.tensor == w.window && w.tensor->extent == w.window->extent);
}

static int64_t room(window_dim w)
{
    return w.tensor->extent - w.window->extent;
}

/* Where the device's span of the window starts in its tile of the tensor. */
static sm_value *local_offset(sm_localiser *l, window_dim w, sm_value *start)
{
    return sm_with_number(l, SM_OP_ADD, start, sm_offsets_in(l, w.window, w.tensor));
}

static sm_value *native_start(sm_localiser *l, window_dim w, sm_value *start)
{
    return !room(w)                             ? NULL
           : start->shape.type == l->index_type ? start
                                                : clamped(l, start, 0, room(w));
}

/* A look-up in a split table is a partial sum, whose terms are zero where a device lacks an
 * element.
 */
static sm_value *is_held(sm_localiser *l, const sm_node *node, const sm_shape *result, int dim,
                         const sm_split *table, sm_value *offset)
{
    return node->results[0]->placement->partial && table->axis
               ? sm_is_within(l, result, dim, offset, sm_span_lengths(l, table))
               : NULL;
}

static sm_value *zero_unless(sm_localiser *l, sm_value *held, sm_value *x)
{
    return held ? sm_where(l, held, x, sm_identity_for(l, x, SM_SUM)) : x;
}

sm_value *sm_localise_dynamic_slice(sm_localiser *l, const sm_node *node)
{
    const sm_shape result = *sm_result_tile_shapes(l, node);
    sm_value *x = sm_operand_tile(l, node, 0), *starts[SM_MAX_RANK] = {0}, *held = NULL;
    for (int d = 0; d < result.rank; d++) {
        const window_dim w = {sm_operand_split(node, 0, d), sm_result_split(node, d)};
        sm_value *start = sm_operand_tile(l, node, 1 + d);
        if (is_native(w)) {
            starts[d] = native_start(l, w, start);
            continue;
        }
        sm_value *offset = local_offset(l, w, clamped(l, start, 0, room(w)));
        x = sm_take_window_at(l, x, d, offset, result.dim[d]);
        held = sm_both(l, held, is_held(l, node, &result, d, w.tensor, offset));
    }
    return zero_unless(l, held, sm_read_box(l, x, starts, result.dim));
}

/* Only a box of the update's size is read and written back, so that XLA can work in place. */
sm_value *sm_localise_dynamic_update(sm_localiser *l, const sm_node *node)
{
    sm_value *x = sm_operand_tile(l, node, 0), *update = sm_operand_tile(l, node, 1);
    sm_value *starts[SM_MAX_RANK] = {0}, *shifts[SM_MAX_RANK] = {0}, *lands = NULL;
    if (!sm_shape_elements(&update->shape))
        return x;
    for (int d = 0; d < x->shape.rank; d++) {
        const window_dim w = {sm_result_split(node, d), sm_operand_split(node, 1, d)};
        sm_value *start = sm_operand_tile(l, node, 2 + d);
        if (is_native(w)) {
            starts[d] = native_start(l, w, start);
            continue;
        }
        const int64_t size = sm_min(x->shape.dim[d], update->shape.dim[d]);
        sm_value *offset = local_offset(l, w, clamped(l, start, 0, room(w)));
        starts[d] = clamped(l, offset, 0, x->shape.dim[d] - size);
        shifts[d] = sm_emit_binary(&l->emit, SM_OP_SUBTRACT, starts[d], offset);
        update = sm_take_window_at(l, update, d, shifts[d], size);
    }
    for (int d = 0; d < x->shape.rank; d++)
        if (shifts[d])
            lands = sm_both(l, lands,
                            sm_is_within(l, &update->shape, d, shifts[d],
                                         sm_span_lengths(l, sm_operand_split(node, 1, d))));
    if (lands)
        update = sm_where(l, lands, update, sm_read_box(l, x, starts, update->shape.dim));
    return sm_write_box(l, x, update, starts);
}

/* What a gather and a scatter share. Their slices are the gather's result or the scatter's
 * updates. */
typedef struct {
    const sm_node *node;
    sm_value *indices; /* with a dimension for the vectors */
    int vector_dim;
    int rank;                     /* of the tensor */
    int window_dims[SM_MAX_RANK]; /* of the slices, by the tensor's dimension; -1 if they lack it */
    window_dim dims[SM_MAX_RANK];
    int64_t batch_dims[SM_MAX_RANK]; /* of the slices, in the order of the indices' */
    int batch_rank;
    sm_value *starts[SM_MAX_RANK]; /* by the tensor's dimension: a changed entry of the vectors */
} look_up;

static look_up start_look_up(sm_localiser *l, const sm_node *node, sm_value *indices,
                             const sm_placement *slices)
{
    look_up u = {node, indices, .vector_dim = (int)sm_attr_int(node, SM_ATTR_INDEX_VECTOR_DIM)};
    if (u.vector_dim == indices->shape.rank) {
        sm_shape shape = indices->shape;
        shape.dim[shape.rank++] = 1;
        u.indices = sm_as_shape(l, indices, &shape);
    }
    const sm_ints window = sm_attr_list(node, SM_ATTR_WINDOW_DIMS);
    u.rank = node->operands[0]->shape.rank;
    for (int d = 0, next = 0; d < u.rank; d++) {
        const sm_split *split = sm_operand_split(node, 0, d);
        const bool is_batch = sm_ints_has(sm_attr_list(node, SM_ATTR_OPERAND_BATCH), d);
        const bool is_collapsed = sm_ints_has(sm_attr_list(node, SM_ATTR_COLLAPSED_DIMS), d);
        u.window_dims[d] = is_batch || is_collapsed ? -1 : (int)window.at[next++];
        u.dims[d] = (window_dim){split, is_batch       ? split
                                        : is_collapsed ? sm_split_even(l->devices, NULL, 1)
                                                       : slices->dim[u.window_dims[d]]};
    }
    for (int d = 0; d < slices->rank; d++)
        if (!sm_ints_has(window, d))
            u.batch_dims[u.batch_rank++] = d;
    return u;
}

/* The vectors' entries for one dimension of the tensor, clamped. They are 0 if there are none. */
static sm_value *entries(sm_localiser *l, const look_up *u, int dim, int64_t low, int64_t high)
{
    const int entry = sm_ints_find(sm_attr_list(u->node, SM_ATTR_INDEX_MAP), dim);
    if (entry >= 0)
        return clamped(l, sm_take_window(l, u->indices, u->vector_dim, sm_uniform(entry), 1, NULL),
                       low, high);
    sm_shape shape = u->indices->shape;
    shape.dim[u->vector_dim] = 1;
    return sm_repeat(l, sm_own_number(l, sm_uniform(0)), &shape);
}

/* Puts the changed entries into the draft's vectors, if there are any. */
static void replace_indices(sm_localiser *l, const look_up *u, sm_local_draft *draft, int operand)
{
    sm_value *parts[SM_MAX_RANK];
    int64_t map[SM_MAX_RANK];
    int count = 0;
    bool changed = false;
    for (int d = 0; d < u->rank; d++)
        changed |= u->starts[d] != NULL;
    for (int d = 0; changed && d < u->rank; d++)
        if (u->starts[d] || sm_ints_has(sm_attr_list(u->node, SM_ATTR_INDEX_MAP), d)) {
            parts[count] =
                u->starts[d] ? u->starts[d] : entries(l, u, d, -1, u->dims[d].tensor->extent);
            map[count++] = d;
        }
    if (!count)
        return;
    draft->node.operands[operand] =
        count == 1 ? parts[0] : sm_emit_concatenate(&l->emit, parts, count, u->vector_dim);
    sm_local_set(l, draft, SM_ATTR_INDEX_MAP, (sm_ints){map, count});
}

/* One entry of the vectors, repeated over the slices' windows. */
static sm_value *over_slices(sm_localiser *l, const look_up *u, sm_value *entry,
                             const sm_shape *slices)
{
    sm_shape batch = {.rank = u->batch_rank};
    for (int d = 0; d < batch.rank; d++)
        batch.dim[d] = slices->dim[u->batch_dims[d]];
    return sm_emit_broadcast(&l->emit, sm_as_shape(l, entry, &batch), slices,
                             (sm_ints){u->batch_dims, batch.rank});
}

sm_value *sm_localise_gather(sm_localiser *l, const sm_node *node)
{
    const sm_placement *placement = node->results[0]->placement;
    const sm_shape result = *sm_result_tile_shapes(l, node);
    sm_local_draft *gather = sm_local_op_like(l, node, sm_operand_tiles(l, node), 2);
    sm_value **table = &gather->node.operands[0], *held = NULL;
    look_up u = start_look_up(l, node, gather->node.operands[1], placement);
    int64_t *sizes = sm_local_edit(l, gather, SM_ATTR_SLICE_SIZES);
    for (int d = 0; d < u.rank; d++) {
        const window_dim w = u.dims[d];
        if (u.window_dims[d] >= 0)
            sizes[d] = w.window->longest;
        if (is_native(w))
            continue;
        const int64_t margin = w.window->longest - 1;
        sm_value *offset = local_offset(l, w, entries(l, &u, d, 0, room(w)));
        *table = sm_pad_along(l, *table, d, (sm_padding){margin, margin, 0}, NULL);
        u.starts[d] = sm_with_number(l, SM_OP_ADD, offset, sm_uniform(margin));
        if (placement->partial)
            held = sm_both(l, held,
                           is_held(l, node, &result, u.window_dims[d], w.tensor,
                                   over_slices(l, &u, offset, &result)));
    }
    replace_indices(l, &u, gather, 1);
    return zero_unless(l, held, *sm_local_emit(l, gather, &result));
}

/* Updates that several devices share out are combined by a monoid, so padding can be its
 * identity. */
static void mask_updates(sm_localiser *l, const look_up *u, sm_local_draft *scatter)
{
    const sm_monoid monoid = sm_region_monoid(u->node->regions[0]);
    if (!monoid || !u->node->results[0]->placement->partial)
        return;
    sm_value **updates = &scatter->node.operands[2],
             *identity = sm_identity_for(l, *updates, monoid);
    for (int i = 0; i < u->batch_rank; i++) {
        const int d = (int)u->batch_dims[i];
        *updates = sm_mask(l, *updates, d, sm_operand_split(u->node, 2, d), identity);
    }
}

/* The starts in the tile with margins. A window that the whole tensor would drop gets -1. */
static sm_value *scatter_starts(sm_localiser *l, window_dim w, sm_value *start, int64_t margin)
{
    sm_value *local = sm_with_number(l, SM_OP_ADD, local_offset(l, w, start), sm_uniform(margin));
    return sm_where(l, sm_is_within(l, &start->shape, -1, start, sm_uniform(room(w) + 1)), local,
                    sm_own_number(l, sm_uniform(-1)));
}

/* Where the updates' spans land along a dimension in which they are split. All windows have the
 * same start there. */
static sm_value *is_updated(sm_localiser *l, window_dim w, sm_value *start, const sm_shape *tile,
                            int dim)
{
    for (int d = 0; d < start->shape.rank; d++)
        start = sm_resize(l, start, d, 1);
    sm_value *offset = local_offset(l, w, sm_as_shape(l, start, &(sm_shape){0}));
    return sm_is_within(l, tile, dim, sm_emit_unary(&l->emit, SM_OP_NEGATE, offset),
                        sm_span_lengths(l, w.window));
}

/* XLA drops a window that sticks out of a tensor, so a tile gets margins for those that straddle
 * its edges. */
void sm_localise_scatter(sm_localiser *l, const sm_node *node)
{
    const int count = node->result_count;
    sm_value **tiles = sm_operand_tiles(l, node), *updated = NULL;
    if (!sm_shape_elements(&tiles[count + 1]->shape)) {
        sm_set_tiles(l, node, tiles);
        return;
    }
    const sm_shape *tile = &tiles[0]->shape;
    sm_local_draft *scatter = sm_local_op_like(l, node, tiles, node->operand_count);
    look_up u = start_look_up(l, node, tiles[count], node->operands[count + 1]->placement);
    mask_updates(l, &u, scatter);
    int64_t margins[SM_MAX_RANK] = {0};
    for (int d = 0; d < u.rank; d++) {
        const window_dim w = u.dims[d];
        if (is_native(w))
            continue;
        sm_value *start = entries(l, &u, d, -1, room(w) + 1);
        margins[d] = w.window->longest - 1;
        u.starts[d] = scatter_starts(l, w, start, margins[d]);
        if (sm_span_lengths(l, w.window).at)
            updated = sm_both(l, updated, is_updated(l, w, start, tile, d));
        for (sm_value **x = scatter->node.operands; x < scatter->node.operands + count; x++)
            *x = sm_pad_along(l, *x, d, (sm_padding){margins[d], margins[d], 0}, NULL);
    }
    replace_indices(l, &u, scatter, count);
    sm_value *const *results = sm_local_emit(l, scatter, NULL);
    for (int i = 0; i < count; i++) {
        sm_value *x = results[i];
        for (int d = 0; d < tile->rank; d++)
            x = sm_take_window(l, x, d, sm_uniform(margins[d]), tile->dim[d], NULL);
        l->tiles[node->results[i]->id] = sm_where(l, updated, x, tiles[i]);
    }
}

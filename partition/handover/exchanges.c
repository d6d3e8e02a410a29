/* Localises exchanges as the collectives that sharding/padded.h chooses. */
#include <stdlib.h>

#include "partition/handover/localiser.h"
#include "sharding/padded.h"

typedef struct {
    const sm_placement *from, *to;
    const sm_padded_exchange *form;
} exchange;

static sm_value *crop(sm_localiser *l, sm_value *x, const sm_placement *from,
                      const sm_placement *to)
{
    for (int d = 0; d < to->rank; d++)
        x = sm_recut(l, x, d, from->dim[d], to->dim[d]);
    return x;
}

sm_value *sm_own_tile(sm_localiser *l, sm_value *whole, const sm_placement *placement)
{
    return crop(l, whole, sm_placement_whole(l->devices, &whole->shape, NULL), placement);
}

sm_value *sm_localise_crop(sm_localiser *l, const sm_node *node)
{
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    sm_value *x = crop(l, sm_operand_tile(l, node, 0), from, to);
    if (from->partial || !to->partial)
        return x;
    sm_value *term = sm_own_number(l, sm_coordinates(l, to->partial));
    sm_value *is_first = sm_compare_with(l, SM_EQ, term, sm_uniform(0));
    return sm_where(l, is_first, x, sm_identity_for(l, x, to->reduction));
}

sm_local_draft *sm_local_collective(const sm_localiser *l, sm_op op, sm_value *x, sm_ints members,
                                    int group_size)
{
    const bool counts_partitions = op == SM_OP_ALL_TO_ALL || op == SM_OP_COLLECTIVE_PERMUTE;
    sm_local_draft *draft = sm_local_op(l, op, &x, 1);
    sm_local_set(l, draft, SM_ATTR_GROUPS, members);
    sm_local_set(l, draft, SM_ATTR_GROUP_SIZE, SM_INTS(group_size));
    sm_local_set(l, draft, SM_ATTR_GROUP_MODE,
                 SM_INTS(counts_partitions ? SM_CROSS_PARTITION : SM_FLATTENED_IDS));
    return draft;
}

/* The monoid as XLA's collectives take it, or SM_NO_MONOID if some back end lacks it. */
static sm_monoid collective_monoid(sm_type type, sm_monoid monoid)
{
    if (type != SM_PRED)
        return monoid <= SM_MIN ? monoid : SM_NO_MONOID;
    if (monoid == SM_ODD_BITS)
        return SM_NO_MONOID;
    return monoid == SM_SUM || monoid == SM_MAX || monoid == SM_ANY_BITS ? SM_ANY_BITS
                                                                         : SM_ALL_BITS;
}

/* Combines the members' rows, and gives each member its own block along `dim`. */
static sm_value *reduce_rows(sm_localiser *l, sm_value *row, int dim, sm_ints members, int size,
                             sm_monoid monoid)
{
    const sm_monoid native = collective_monoid(row->shape.type, monoid);
    sm_local_draft *draft = sm_local_collective(l, native ? SM_OP_REDUCE_SCATTER : SM_OP_ALL_TO_ALL,
                                                row, members, size);
    sm_local_set(l, draft, SM_ATTR_DIMENSION, SM_INTS(dim));
    if (native) {
        sm_local_set_function(l, draft, sm_emit_monoid_function(&l->emit, row->shape.type, native));
        return *sm_local_emit(l, draft, NULL);
    }
    sm_local_set(l, draft, SM_ATTR_CONCAT_DIMENSION, SM_INTS(0));
    sm_shape block = row->shape;
    block.dim[dim] /= size;
    const sm_shape terms = sm_shape_stacked(&block, size);
    return sm_emit_reduce(&l->emit, sm_as_shape(l, *sm_local_emit(l, draft, NULL), &terms),
                          SM_INTS(0), monoid);
}

static sm_value *all_gather(const sm_localiser *l, const exchange *e, sm_value *x, int dim)
{
    sm_local_draft *draft =
        sm_local_collective(l, SM_OP_ALL_GATHER, x, e->form->members, e->form->group_size);
    sm_local_set(l, draft, SM_ATTR_DIMENSION, SM_INTS(dim));
    return *sm_local_emit(l, draft, NULL);
}

static sm_value *all_reduce(sm_localiser *l, const exchange *e, sm_value *x, sm_monoid monoid)
{
    const int size = e->form->group_size;
    const sm_monoid native = collective_monoid(x->shape.type, monoid);
    if (native) {
        sm_local_draft *draft = sm_local_collective(l, SM_OP_ALL_REDUCE, x, e->form->members, size);
        sm_local_set_function(l, draft, sm_emit_monoid_function(&l->emit, x->shape.type, native));
        return *sm_local_emit(l, draft, NULL);
    }
    const int64_t count = sm_shape_elements(&x->shape);
    sm_value *row = sm_resize(l, sm_as_shape(l, x, &(sm_shape){.rank = 1, .dim = {count}}), 0,
                              sm_round_up(count, size));
    row = all_gather(l, e, reduce_rows(l, row, 0, e->form->members, size, monoid), 0);
    return sm_as_shape(l, sm_resize(l, row, 0, count), &x->shape);
}

/* A grid of blocks, and the same blocks in a row along the first dimension that the grid cuts. */
typedef struct {
    int dim;
    sm_shape grid, row;
    sm_shape split;             /* the grid, with each cut dimension as (blocks, block) */
    int64_t order[SM_MAX_RANK]; /* of `split`, that gives the row */
} block_grid;

static block_grid grid_of(const sm_shape *block, const int *parts)
{
    block_grid g = {-1, *block, *block, {block->type, 0, {0}}, {0}};
    int place[SM_MAX_RANK];
    for (int d = 0; d < block->rank; d++) {
        if (parts[d] > 1) {
            g.dim = g.dim < 0 ? d : g.dim;
            g.grid.dim[d] *= parts[d];
            g.row.dim[g.dim] *= parts[d];
            g.split.dim[g.split.rank++] = parts[d];
        }
        place[d] = g.split.rank;
        g.split.dim[g.split.rank++] = block->dim[d];
    }
    for (int d = 0, next = 0; d < block->rank; d++) {
        for (int cut = d; d == g.dim && cut < block->rank; cut++)
            if (parts[cut] > 1)
                g.order[next++] = place[cut] - 1;
        g.order[next++] = place[d];
    }
    return g;
}

static sm_value *grid_to_row(sm_localiser *l, sm_value *x, const block_grid *g)
{
    for (int d = 0; d < x->shape.rank; d++)
        x = sm_resize(l, x, d, g->grid.dim[d]);
    if (sm_shape_same_dims(&g->grid, &g->row))
        return x;
    return sm_as_shape(l, sm_transposed(l, sm_as_shape(l, x, &g->split), g->order), &g->row);
}

static sm_value *row_to_tile(sm_localiser *l, sm_value *x, const block_grid *g,
                             const sm_placement *to)
{
    if (!sm_shape_same_dims(&g->grid, &g->row))
        x = sm_as_shape(l, sm_untransposed(l, x, &g->split, g->order), &g->grid);
    for (int d = 0; d < x->shape.rank; d++)
        x = sm_resize(l, x, d, to->dim[d]->longest);
    return x;
}

static sm_shape block_shape(const exchange *e, sm_type type)
{
    sm_shape block = sm_tile_shape(e->to, type);
    for (int d = 0; d < block.rank; d++)
        if (e->form->joined[d] > 1)
            block.dim[d] = e->from->dim[d]->longest;
    return block;
}

/* Crops the dimensions in which all members want the same, and which they do not join. */
static sm_value *crop_shared(sm_localiser *l, const exchange *e, sm_value *x, bool keeps_cut)
{
    for (int d = 0; d < x->shape.rank; d++)
        if (e->form->joined[d] == 1 && (!keeps_cut || e->form->cut[d] == 1))
            x = sm_recut(l, x, d, e->from->dim[d], e->to->dim[d]);
    return x;
}

/* From a row of blocks, picks the one that each member of the device's group wants. */
static sm_value *pick_blocks(sm_localiser *l, const exchange *e, sm_value *row, int dim,
                             sm_ints members)
{
    const int size = e->form->group_size;
    const int64_t length = e->to->dim[dim]->longest;
    int64_t *starts = sm_blank_numbers(l), *first = sm_blank_numbers(l), window[SM_MAX_RANK];
    bool is_in_order = e->form->wanted->size == size;
    for (int i = 0; i < members.count; i++) {
        starts[i] = e->form->wanted->coord[members.at[i]] * length;
        first[members.at[i]] = i - i % size;
        is_in_order &= starts[i] == i % size * length;
    }
    if (is_in_order)
        return row;
    sm_value *own = sm_take_window(l, sm_index_table(l, (sm_ints){starts, members.count}), 0,
                                   sm_per_device_of(l, first), size, NULL);
    sm_shape shape = row->shape;
    shape.dim[dim] = length;
    for (int d = 0; d < shape.rank; d++)
        window[d] = d + (d >= dim);
    sm_local_draft *gather = sm_local_op(l, SM_OP_GATHER, (sm_value *[]){row, own}, 2);
    sm_local_set(l, gather, SM_ATTR_WINDOW_DIMS, (sm_ints){window, shape.rank});
    sm_local_set(l, gather, SM_ATTR_INDEX_MAP, SM_INTS(dim));
    sm_local_set(l, gather, SM_ATTR_INDEX_VECTOR_DIM, SM_INTS(1));
    sm_local_set(l, gather, SM_ATTR_SLICE_SIZES, (sm_ints){shape.dim, shape.rank});
    shape.dim[dim] *= size;
    return sm_as_shape(l, *sm_local_emit(l, gather, NULL), &shape);
}

/* Gives a row with a block for each member, and the dimension along which it runs. */
static sm_value *blocks_for_members(sm_localiser *l, const exchange *e, sm_value *x,
                                    sm_ints members, int *dim)
{
    const sm_shape block = block_shape(e, x->shape.type);
    const block_grid cut = grid_of(&block, e->form->cut);
    *dim = cut.dim;
    return pick_blocks(l, e, grid_to_row(l, crop_shared(l, e, x, true), &cut), cut.dim, members);
}

static sm_value *all_to_all(sm_localiser *l, const exchange *e, sm_value *x, int joined_dim)
{
    int dim;
    sm_value *row = blocks_for_members(l, e, x, e->form->members, &dim);
    sm_local_draft *draft =
        sm_local_collective(l, SM_OP_ALL_TO_ALL, row, e->form->members, e->form->group_size);
    sm_local_set(l, draft, SM_ATTR_DIMENSION, SM_INTS(dim));
    sm_local_set(l, draft, SM_ATTR_CONCAT_DIMENSION, SM_INTS(joined_dim));
    return *sm_local_emit(l, draft, NULL);
}

static sm_value *join_blocks(sm_localiser *l, const exchange *e, sm_value *x)
{
    const sm_shape block = block_shape(e, x->shape.type);
    const block_grid joined = grid_of(&block, e->form->joined);
    sm_value *row = e->form->kind == SM_PADDED_ALL_TO_ALL
                        ? all_to_all(l, e, x, joined.dim)
                        : all_gather(l, e, crop_shared(l, e, x, false), joined.dim);
    return row_to_tile(l, row, &joined, e->to);
}

static int by_wanted_block(const void *a, const void *b, void *context)
{
    const sm_axis *wanted = context;
    const int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return wanted->coord[x] != wanted->coord[y] ? wanted->coord[x] - wanted->coord[y]
                                                : (int)(x - y);
}

/* The terms may come in any order, so the members take that of their blocks. */
static sm_value *reduce_scatter(sm_localiser *l, const exchange *e, sm_value *x)
{
    const int count = e->form->members.count, size = e->form->group_size;
    int64_t *members = SM_COPY(l->arena, e->form->members.at, count);
    for (int first = 0; first < count; first += size)
        qsort_r(members + first, (size_t)size, sizeof *members, by_wanted_block,
                (void *)e->form->wanted);
    int dim;
    sm_value *row = blocks_for_members(l, e, x, (sm_ints){members, count}, &dim);
    return reduce_rows(l, row, dim, (sm_ints){members, count}, size, e->from->reduction);
}

static sm_value *bitcast(const sm_localiser *l, sm_value *x, sm_type type)
{
    sm_shape shape = x->shape;
    shape.type = type;
    return type == x->shape.type ? x
                                 : *sm_local_emit(l, sm_local_op(l, SM_OP_BITCAST, &x, 1), &shape);
}

/* Reals are added as their bits, which keeps NaN, -0 and subnormal numbers as they are. */
static sm_value *broadcast(sm_localiser *l, const exchange *e, sm_value *x)
{
    const sm_type type = x->shape.type;
    for (sm_type bits = SM_U8; sm_type_kind(type) == SM_KIND_REAL && bits <= SM_U64; bits++)
        if (sm_type_bits(bits) == sm_type_bits(type))
            x = bitcast(l, x, bits);
    sm_value *nothing = sm_identity_for(l, x, SM_SUM);
    for (int d = 0; d < x->shape.rank; d++) {
        const sm_split *from = e->from->dim[d], *to = e->to->dim[d];
        if (from != to)
            x = sm_take_window(l, sm_mask(l, x, d, from, nothing), d, sm_offsets_in(l, to, from),
                               to->longest, nothing);
    }
    if (e->form->source) {
        sm_value *flag = sm_own_number(l, sm_coordinates(l, e->form->source));
        x = sm_where(l, sm_compare_with(l, SM_EQ, flag, sm_uniform(1)), x, nothing);
    }
    return bitcast(l, all_reduce(l, e, x, SM_SUM), type);
}

static sm_value *move(sm_localiser *l, sm_value *x, const sm_placement *from,
                      const sm_placement *to)
{
    const exchange e = {from, to, sm_padded_exchange_of(l->devices, from, to)};
    switch (e.form->kind) {
    case SM_PADDED_ALL_GATHER:
    case SM_PADDED_ALL_TO_ALL:
        return join_blocks(l, &e, x);
    case SM_PADDED_ALL_REDUCE:
        return all_reduce(l, &e, crop_shared(l, &e, x, false), from->reduction);
    case SM_PADDED_REDUCE_SCATTER:
        return reduce_scatter(l, &e, x);
    case SM_PADDED_BROADCAST:
        return broadcast(l, &e, x);
    case SM_PADDED_PERMUTES:
        return sm_permute(l, x, from, to);
    case SM_PADDED_TWO_STEPS:
        return move(l, move(l, x, from, e.form->via), e.form->via, to);
    default:
        return crop(l, x, from, to);
    }
}

/* Not every back end has collectives of elements narrower than a byte. */
static sm_type travelling_type(sm_type type)
{
    static const sm_type bytes[] = {[SM_KIND_PRED] = SM_PRED,
                                    [SM_KIND_SIGNED] = SM_S8,
                                    [SM_KIND_UNSIGNED] = SM_U8,
                                    [SM_KIND_REAL] = SM_F8E4M3FN};
    return sm_type_bits(type) < 8 ? bytes[sm_type_kind(type)] : type;
}

sm_value *sm_localise_exchange(sm_localiser *l, const sm_node *node)
{
    const sm_value *from = node->operands[0], *to = node->results[0];
    sm_value *x = sm_as_type(l, sm_operand_tile(l, node, 0), travelling_type(from->shape.type));
    return sm_as_type(l, move(l, x, from->placement, to->placement), to->shape.type);
}

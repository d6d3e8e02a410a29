/* Localises reductions. A monoid's padding is its identity. A reducer of unknown kind has none, so
 * a flag goes with its elements and says which of them count. */
#include "partition/handover/localiser.h"

/* The reducer of (xs..., flag) that passes over elements whose flag is false. */
static sm_region *flagged_reducer(sm_localiser *l, const sm_region *reducer)
{
    const int count = reducer->results.count;
    sm_region *outer = sm_enter_region(l);
    sm_value **operands = SM_NEW(l->arena, sm_value *, 2 * count), *flags[2];
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < count; i++)
            operands[side * count + i] = sm_region_add_parameter(l->emit.graph, l->emit.region,
                                                                 &reducer->results.at[i]->shape);
        flags[side] =
            sm_region_add_parameter(l->emit.graph, l->emit.region, &(sm_shape){.type = SM_PRED});
    }
    sm_value **combined = sm_apply_function(l, reducer, operands);
    sm_value **results = SM_NEW(l->arena, sm_value *, count + 1);
    for (int i = 0; i < count; i++)
        results[i] = sm_where(l, flags[0], sm_where(l, flags[1], combined[i], operands[i]),
                              operands[count + i]);
    results[count] = sm_emit_binary(&l->emit, SM_OP_OR, flags[0], flags[1]);
    return sm_leave_region(l, outer, results, count + 1);
}

static sm_value *truth(const sm_localiser *l, bool value)
{
    return sm_emit_splat(&l->emit, &(sm_shape){.type = SM_PRED}, value);
}

/* Emits a REDUCE or REDUCE_WINDOW from a draft that has only the tensors as operands. Only their
 * elements for which `counts` holds take part; if it is NULL, all do. `initial` may be NULL too. */
static sm_value **fold(sm_localiser *l, sm_local_draft *draft, const sm_region *reducer,
                       sm_value *counts, sm_value *const *initial)
{
    const int count = draft->node.operand_count;
    const sm_monoid monoid = sm_region_monoid(reducer);
    const bool is_flagged = !monoid && (counts || !initial);
    sm_value **xs = draft->node.operands;
    sm_value **operands = SM_NEW(l->arena, sm_value *, 2 * (count + 1));
    sm_value **starts = operands + count + is_flagged;
    for (int i = 0; i < count; i++) {
        operands[i] = monoid && counts
                          ? sm_where(l, counts, xs[i], sm_identity_for(l, xs[i], monoid))
                          : xs[i];
        starts[i] = initial  ? initial[i]
                    : monoid ? sm_identity_for(l, xs[i], monoid)
                             : sm_zero_for(l, xs[i]);
    }
    if (is_flagged) {
        operands[count] = counts ? counts : sm_repeat(l, truth(l, true), &xs[0]->shape);
        starts[count] = truth(l, initial != NULL);
    }
    draft->node.operands = operands;
    draft->node.operand_count = 2 * (count + is_flagged);
    sm_local_set_function(l, draft,
                          is_flagged ? flagged_reducer(l, reducer)
                                     : sm_region_clone(l->emit.graph, reducer));
    return sm_local_emit(l, draft, NULL);
}

static sm_value **reduce(sm_localiser *l, const sm_node *node, sm_values xs,
                         const sm_placement *placement, sm_ints dims, sm_value *const *initial)
{
    sm_value *counts = NULL;
    for (int i = 0; i < dims.count; i++)
        counts = sm_both(
            l, counts,
            sm_is_in_span(l, &xs.at[0]->shape, (int)dims.at[i], placement->dim[dims.at[i]]));
    sm_local_draft *draft = sm_local_op(l, SM_OP_REDUCE, xs.at, xs.count);
    sm_local_set(l, draft, SM_ATTR_DIMENSIONS, dims);
    return fold(l, draft, node->regions[0], counts, initial);
}

void sm_localise_reduce(sm_localiser *l, const sm_node *node)
{
    sm_value **tiles = sm_operand_tiles(l, node);
    sm_set_tiles(l, node,
                 reduce(l, node, (sm_values){tiles, node->result_count, 0},
                        node->operands[0]->placement, sm_attr_list(node, SM_ATTR_DIMENSIONS),
                        tiles + node->result_count));
}

void sm_localise_reduce_tile(sm_localiser *l, const sm_node *node)
{
    const sm_values tiles = {sm_operand_tiles(l, node), node->result_count, 0};
    const sm_shape shape = sm_tile_shape(node->results[0]->placement, SM_PRED);
    sm_value **results = reduce(l, node, tiles, node->operands[0]->placement,
                                sm_attr_list(node, SM_ATTR_DIMENSIONS), NULL);
    for (int i = 0; i < node->result_count; i++)
        l->tiles[node->results[i]->id] = sm_as_shape(l, results[i], &shape);
}

/* Whether some device's windows reach past its span, or between its elements. */
static bool reads_padding(const sm_node *node, int d)
{
    return sm_attr_list(node, SM_ATTR_PAD_LOW).at[d] > 0 ||
           sm_attr_list(node, SM_ATTR_PAD_HIGH).at[d] > 0 ||
           sm_attr_list(node, SM_ATTR_BASE_DILATIONS).at[d] > 1;
}

void sm_localise_reduce_window(sm_localiser *l, const sm_node *node)
{
    const int count = node->result_count;
    const sm_monoid monoid = sm_region_monoid(node->regions[0]);
    sm_value **tiles = sm_operand_tiles(l, node), *counts = NULL;
    sm_local_draft *draft = sm_local_op_like(l, node, tiles, count);
    for (int d = 0; d < tiles[0]->shape.rank; d++) {
        const sm_split *input = sm_operand_split(node, 0, d), *windows = sm_result_split(node, d);
        if (sm_split_is_whole(input) && sm_split_is_whole(windows))
            continue;
        const sm_positions positions = sm_window_positions(l, node, d, input, windows);
        const bool is_filled = reads_padding(node, d);
        if (!monoid && is_filled && !counts)
            counts = sm_repeat(l, truth(l, true), &draft->node.operands[0]->shape);
        if (counts)
            counts = sm_align(l, counts, d, positions, truth(l, false), &(sm_padding){0});
        for (int i = 0; i < count; i++)
            sm_align_window(l, draft, i, d, d, positions,
                            monoid && is_filled ? sm_identity_for(l, tiles[i], monoid) : NULL);
    }
    sm_set_tiles(l, node, fold(l, draft, node->regions[0], counts, tiles + count));
}

/* The windows that reach from one end of a dimension to each index. */
static sm_local_draft *running_windows(const sm_localiser *l, sm_value *x, int dim, bool reversed)
{
    int64_t sizes[SM_MAX_RANK], padding[SM_MAX_RANK] = {0};
    for (int d = 0; d < x->shape.rank; d++)
        sizes[d] = d == dim ? x->shape.dim[d] : 1;
    padding[dim] = sizes[dim] - 1;
    sm_local_draft *draft = sm_local_op(l, SM_OP_REDUCE_WINDOW, &x, 1);
    sm_local_set(l, draft, SM_ATTR_WINDOW_SIZES, (sm_ints){sizes, x->shape.rank});
    sm_local_set(l, draft, reversed ? SM_ATTR_PAD_HIGH : SM_ATTR_PAD_LOW,
                 (sm_ints){padding, x->shape.rank});
    return draft;
}

sm_value *sm_running_sum(sm_localiser *l, sm_value *x, int dim)
{
    const sm_region *add = sm_emit_monoid_function(&l->emit, x->shape.type, SM_SUM);
    return *fold(l, running_windows(l, x, dim, false), add, NULL, NULL);
}

/* The initial value, folded with the totals of the earlier tiles. It need not be an identity, as
 * XLA takes that of a reduction to be. */
static sm_value *carried_total(sm_localiser *l, const sm_node *node, int dim, const sm_shape *like)
{
    sm_value *totals = sm_operand_tile(l, node, 2);
    sm_value *total = *reduce(l, node, (sm_values){&totals, 1, 0}, node->operands[2]->placement,
                              SM_INTS(dim), NULL);
    sm_value *initial = sm_repeat(l, sm_operand_tile(l, node, 1), &total->shape);
    sm_value *count = sm_own_number(l, sm_span_lengths(l, sm_operand_split(node, 2, dim)));
    total =
        sm_where(l, sm_compare_with(l, SM_GT, count, sm_uniform(0)),
                 *sm_apply_function(l, node->regions[0], (sm_value *[]){initial, total}), initial);
    int64_t kept[SM_MAX_RANK];
    for (int d = 0; d < total->shape.rank; d++)
        kept[d] = d + (d >= dim);
    return sm_emit_broadcast(&l->emit, total, like, (sm_ints){kept, total->shape.rank});
}

sm_value *sm_localise_cumulative(sm_localiser *l, const sm_node *node)
{
    const int dim = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    const bool reversed = sm_attr_int(node, SM_ATTR_REVERSED), is_split = node->operand_count > 2;
    sm_value *x = sm_operand_tile(l, node, 0), *initial = sm_operand_tile(l, node, 1);
    sm_value *counts =
        reversed ? sm_is_in_span(l, &x->shape, dim, sm_result_split(node, dim)) : NULL;
    sm_value *running = *fold(l, running_windows(l, x, dim, reversed), node->regions[0], counts,
                              is_split ? NULL : &initial);
    if (!is_split)
        return running;
    return *sm_apply_function(l, node->regions[0],
                              (sm_value *[]){carried_total(l, node, dim, &x->shape), running});
}

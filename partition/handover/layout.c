/* Localises the ops that only make or rearrange elements. */
#include "partition/handover/localiser.h"
#include "partition/rules/reshape.h"

sm_value *sm_localise_constant(sm_localiser *l, const sm_node *node)
{
    const sm_value *result = node->results[0];
    return sm_own_tile(l, *sm_local_emit(l, sm_local_op_like(l, node, NULL, 0), &result->shape),
                       result->placement);
}

sm_value *sm_localise_iota(sm_localiser *l, const sm_node *node)
{
    const int dim = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    const sm_per_device starts = sm_span_starts(l, sm_result_split(node, dim));
    sm_shape shape = *sm_result_tile_shapes(l, node);
    if (starts.most)
        shape.type = l->index_type;
    sm_value *indices = sm_with_number(l, SM_OP_ADD, sm_emit_iota(&l->emit, &shape, dim), starts);
    return sm_as_type(l, indices, node->results[0]->shape.type);
}

static int64_t elements_in(const sm_shape *shape, sm_span dims)
{
    int64_t elements = 1;
    for (int64_t d = dims.start; d < dims.stop; d++)
        elements *= shape->dim[d];
    return elements;
}

/* A box is one run of each group of dimensions, so in a flattened group all padding is at the
 * end. */
sm_value *sm_localise_reshape(sm_localiser *l, const sm_node *node)
{
    sm_value *x = sm_operand_tile(l, node, 0);
    const sm_shape result = *sm_result_tile_shapes(l, node);
    sm_dim_group groups[SM_MAX_GROUPS];
    const int count =
        sm_reshape_groups(&node->operands[0]->shape, &node->results[0]->shape, groups);
    sm_shape from = {0}, to = {0};
    for (int g = 0; g < count; g++) {
        const int64_t before = elements_in(&x->shape, groups[g].from);
        const int64_t after = elements_in(&result, groups[g].to);
        if (before != 1 || after != 1) {
            from.dim[from.rank++] = before;
            to.dim[to.rank++] = after;
        }
    }
    if (!sm_shape_same_dims(&from, &to)) {
        x = sm_as_shape(l, x, &from);
        for (int d = 0; d < to.rank; d++)
            x = sm_resize(l, x, d, to.dim[d]);
    }
    return sm_as_shape(l, x, &result);
}

sm_value *sm_localise_reverse(sm_localiser *l, const sm_node *node)
{
    sm_value *x = *sm_local_emit(l, sm_local_op_like(l, node, sm_operand_tiles(l, node), 1), NULL);
    const sm_ints dims = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    for (int i = 0; i < dims.count; i++) {
        const int d = (int)dims.at[i];
        const sm_split *from = sm_operand_split(node, 0, d), *to = sm_result_split(node, d);
        const sm_per_device starts =
            sm_add_multiple(l, sm_span_starts(l, from), 1, sm_span_starts(l, to));
        x = sm_take_window(l, x, d,
                           sm_add_multiple(l, starts, 1, sm_uniform(from->longest - from->extent)),
                           to->longest, NULL);
    }
    return x;
}

sm_value *sm_localise_slice(sm_localiser *l, const sm_node *node)
{
    const sm_ints starts = sm_attr_list(node, SM_ATTR_STARTS);
    const sm_ints strides = sm_attr_list(node, SM_ATTR_STRIDES);
    sm_value *x = sm_operand_tile(l, node, 0);
    for (int d = 0; d < starts.count; d++) {
        const sm_split *to = sm_result_split(node, d);
        const sm_per_device first =
            sm_add_multiple(l, sm_uniform(starts.at[d]), strides.at[d], sm_span_starts(l, to));
        x = sm_take_window(
            l, x, d, sm_add_multiple(l, first, -1, sm_span_starts(l, sm_operand_split(node, 0, d))),
            (to->longest - 1) * strides.at[d] + 1, NULL);
    }
    const sm_shape result = *sm_result_tile_shapes(l, node);
    if (sm_shape_same_dims(&x->shape, &result))
        return x;
    sm_local_draft *strided = sm_local_op_like(l, node, &x, 1);
    sm_local_set(l, strided, SM_ATTR_STARTS, (sm_ints){(int64_t[SM_MAX_RANK]){0}, result.rank});
    sm_local_set(l, strided, SM_ATTR_LIMITS, (sm_ints){x->shape.dim, result.rank});
    return *sm_local_emit(l, strided, &result);
}

sm_value *sm_localise_pad(sm_localiser *l, const sm_node *node)
{
    sm_value *x = sm_operand_tile(l, node, 0), *fill = sm_operand_tile(l, node, 1);
    for (int d = 0; d < x->shape.rank; d++) {
        const sm_split *from = sm_operand_split(node, 0, d), *to = sm_result_split(node, d);
        sm_padding padding = {sm_attr_list(node, SM_ATTR_PAD_LOW).at[d],
                              sm_attr_list(node, SM_ATTR_PAD_HIGH).at[d],
                              sm_attr_list(node, SM_ATTR_PAD_INTERIOR).at[d]};
        if (!padding.low && !padding.interior && from == to)
            continue;
        const sm_per_device first =
            sm_add_multiple(l, sm_span_starts(l, to), -1, sm_uniform(padding.low));
        x = sm_align(l, x, d, (sm_positions){from, padding.interior + 1, first, to->longest}, fill,
                     &padding);
        x = sm_pad_along(l, x, d, padding, fill);
    }
    return x;
}

/* Writes the operands in order, so that each overwrites the padding of those before it. */
static sm_value *concatenate_unevenly(sm_localiser *l, const sm_node *node, int dim)
{
    sm_shape shape = *sm_result_tile_shapes(l, node);
    const int64_t size = shape.dim[dim];
    for (int i = 0; i < node->operand_count; i++)
        shape.dim[dim] = sm_max(shape.dim[dim], size + sm_operand_split(node, i, dim)->longest);
    sm_value *joined = sm_emit_splat(&l->emit, &shape, 0), *starts[SM_MAX_RANK] = {0};
    sm_per_device filled = sm_uniform(0);
    for (int i = 0; i < node->operand_count; i++) {
        const sm_split *split = sm_operand_split(node, i, dim);
        if (!split->longest)
            continue;
        starts[dim] = sm_own_number(l, filled);
        joined = sm_write_box(l, joined, sm_operand_tile(l, node, i), starts);
        filled = sm_add_multiple(l, filled, 1, sm_span_lengths(l, split));
    }
    return sm_resize(l, joined, dim, size);
}

sm_value *sm_localise_concatenate(sm_localiser *l, const sm_node *node)
{
    const int dim = (int)sm_attr_int(node, SM_ATTR_DIMENSION);
    sm_values parts = {0};
    for (int i = 0; i < node->operand_count; i++) {
        const sm_per_device lengths = sm_span_lengths(l, sm_operand_split(node, i, dim));
        if (lengths.at)
            return concatenate_unevenly(l, node, dim);
        if (lengths.most)
            SM_PUSH(l->arena, parts, sm_operand_tile(l, node, i));
    }
    return parts.count == 1 ? parts.at[0]
                            : sm_emit_concatenate(&l->emit, parts.at, parts.count, dim);
}

sm_value *sm_localise_relabel(sm_localiser *l, const sm_node *node)
{
    sm_value *x = sm_operand_tile(l, node, 0);
    for (int d = 0; d < x->shape.rank; d++)
        x = sm_resize(l, x, d, sm_result_split(node, d)->longest);
    return x;
}

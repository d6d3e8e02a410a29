/* Localises convolutions, whose positions, taps, features and groups may all be split. */
#include "partition/handover/localiser.h"
#include "partition/handover/space_to_depth.h"

enum { INPUT, KERNEL };

static int dim_of(const sm_node *node, sm_attr_key key, int role)
{
    return (int)sm_attr_list(node, key).at[role];
}

static void mask_operand(sm_localiser *l, const sm_node *node, sm_local_draft *draft, int i,
                         int dim)
{
    sm_value **x = &draft->node.operands[i];
    *x = sm_mask_with_zero(l, *x, dim, sm_operand_split(node, i, dim));
}

static void align_spatial(sm_localiser *l, const sm_node *node, sm_local_draft *draft, int i)
{
    const int input_dim = dim_of(node, SM_ATTR_INPUT_DIMS, 2 + i);
    const int kernel_dim = dim_of(node, SM_ATTR_KERNEL_DIMS, 2 + i);
    const sm_split *input = sm_operand_split(node, INPUT, input_dim);
    const sm_split *taps = sm_operand_split(node, KERNEL, kernel_dim);
    const sm_split *windows = sm_result_split(node, dim_of(node, SM_ATTR_OUTPUT_DIMS, 2 + i));
    if (sm_split_is_whole(input) && sm_split_is_whole(taps) && sm_split_is_whole(windows))
        return;
    mask_operand(l, node, draft, KERNEL, kernel_dim);
    const sm_ints reversal = sm_attr_list(node, SM_ATTR_WINDOW_REVERSAL);
    sm_per_device first_tap = sm_span_starts(l, taps);
    if (reversal.count && reversal.at[i])
        first_tap = sm_add_multiple(l, sm_uniform(taps->extent - taps->longest), -1, first_tap);
    const int64_t dilation = sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[i];
    sm_positions positions = sm_window_positions(l, node, i, input, windows);
    positions.first = sm_add_multiple(l, positions.first, dilation, first_tap);
    positions.count -= (taps->extent - taps->longest) * dilation;
    sm_align_window(l, draft, INPUT, input_dim, i, positions,
                    sm_zero_for(l, draft->node.operands[INPUT]));
    sm_local_edit(l, draft, SM_ATTR_WINDOW_SIZES)[i] = taps->longest;
}

/* A device has whole groups of the input, but perhaps only some of their output features. The
 * kernel is then padded to whole groups too. Gives where the device's own features start. */
static sm_per_device align_groups(sm_localiser *l, const sm_node *node, sm_local_draft *draft,
                                  sm_attr_key key, int input_dim)
{
    const int64_t groups = sm_attr_int(node, key);
    const int kernel_dim = dim_of(node, SM_ATTR_KERNEL_DIMS, 0);
    const sm_split *input = sm_operand_split(node, INPUT, input_dim);
    const sm_split *features = sm_operand_split(node, KERNEL, kernel_dim);
    const int64_t own_groups = input->longest / (input->extent / groups);
    const int64_t group_size = features->extent / groups;
    sm_local_set(l, draft, key, SM_INTS(own_groups));
    if (own_groups == 1)
        return sm_uniform(0);
    int64_t *numbers = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        if (sm_span_length(sm_split_span(features, d)))
            numbers[d] = sm_split_span(features, d).start % group_size;
    const sm_per_device offsets = sm_per_device_of(l, numbers);
    sm_value **kernel = &draft->node.operands[KERNEL];
    *kernel = sm_take_window(l, *kernel, kernel_dim, sm_add_multiple(l, sm_uniform(0), -1, offsets),
                             own_groups * group_size, NULL);
    return offsets;
}

sm_value *sm_localise_convolution(sm_localiser *l, const sm_node *node)
{
    sm_value *factors[2];
    sm_factor_tiles(l, node, factors);
    sm_local_draft *draft = sm_local_op_like(l, node, factors, 2);
    sm_shape result = *sm_result_tile_shapes(l, node);
    for (int i = 0; i < result.rank - 2; i++)
        align_spatial(l, node, draft, i);
    sm_per_device offsets = sm_uniform(0);
    if (sm_attr_int(node, SM_ATTR_BATCH_GROUPS) > 1)
        offsets =
            align_groups(l, node, draft, SM_ATTR_BATCH_GROUPS, dim_of(node, SM_ATTR_INPUT_DIMS, 0));
    if (sm_attr_int(node, SM_ATTR_FEATURE_GROUPS) > 1) {
        offsets = align_groups(l, node, draft, SM_ATTR_FEATURE_GROUPS,
                               dim_of(node, SM_ATTR_INPUT_DIMS, 1));
    } else {
        mask_operand(l, node, draft, INPUT, dim_of(node, SM_ATTR_INPUT_DIMS, 1));
        mask_operand(l, node, draft, KERNEL, dim_of(node, SM_ATTR_KERNEL_DIMS, 1));
    }
    const int feature_dim = dim_of(node, SM_ATTR_OUTPUT_DIMS, 1);
    const int64_t features = result.dim[feature_dim];
    result.dim[feature_dim] =
        draft->node.operands[KERNEL]->shape.dim[dim_of(node, SM_ATTR_KERNEL_DIMS, 0)];
    sm_value *x = l->options.space_to_depth ? sm_space_to_depth(l, node, draft, &result) : NULL;
    return sm_take_window(l, x ? x : *sm_local_emit(l, draft, &result), feature_dim, offsets,
                          features, NULL);
}

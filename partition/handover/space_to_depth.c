/* Folds a convolution on one device, so that no exchange changes.
 *
 * The forward convolution reads position stride * window + tap, and its kernel's gradient reads
 * window + dilation * tap. Either way the positions are cut into blocks of that step, and so is the
 * index that has no step: the taps in the first case, and the windows in the second. */
#include "partition/handover/space_to_depth.h"

enum { MOST_CHANNELS = 8 };

typedef struct {
    sm_ints dims; /* of a tensor: two of other roles, and then the spatial ones */
    int channel;  /* which of the first two takes the blocks */
} folded_roles;

/* Gives the shape with each spatial dimension as (blocks, step), and the order that puts the steps
 * in front of the channels. */
static sm_shape split_blocks(const sm_shape *shape, folded_roles roles, sm_ints steps,
                             int64_t *order)
{
    sm_shape split = {shape->type, 0, {0}};
    int place[SM_MAX_RANK];
    for (int d = 0; d < shape->rank; d++) {
        const int i = sm_ints_find(roles.dims, d) - 2;
        place[d] = split.rank;
        split.dim[split.rank++] = shape->dim[d] / (i < 0 ? 1 : steps.at[i]);
        if (i >= 0)
            split.dim[split.rank++] = steps.at[i];
    }
    for (int d = 0, next = 0; d < shape->rank; d++) {
        for (int i = 0; d == roles.dims.at[roles.channel] && i < steps.count; i++)
            order[next++] = place[roles.dims.at[2 + i]] + 1;
        order[next++] = place[d];
    }
    return split;
}

static sm_shape folded_shape(const sm_shape *shape, folded_roles roles, sm_ints steps)
{
    sm_shape folded = *shape;
    for (int i = 0; i < steps.count; i++) {
        folded.dim[roles.dims.at[2 + i]] /= steps.at[i];
        folded.dim[roles.dims.at[roles.channel]] *= steps.at[i];
    }
    return folded;
}

static sm_value *fold(sm_localiser *l, sm_value *x, folded_roles roles, sm_ints steps)
{
    int64_t order[SM_MAX_RANK];
    const sm_shape split = split_blocks(&x->shape, roles, steps, order);
    const sm_shape folded = folded_shape(&x->shape, roles, steps);
    return sm_as_shape(l, sm_transposed(l, sm_as_shape(l, x, &split), order), &folded);
}

static sm_value *unfold(sm_localiser *l, sm_value *x, const sm_shape *shape, folded_roles roles,
                        sm_ints steps)
{
    int64_t order[SM_MAX_RANK];
    const sm_shape split = split_blocks(shape, roles, steps, order);
    return sm_as_shape(l, sm_untransposed(l, x, &split, order), shape);
}

/* Pads the input to `blocks` along each spatial dimension, and folds it. The window's padding and
 * its step are then gone. */
static void fold_input(sm_localiser *l, sm_local_draft *draft, int channel, sm_attr_key step_key,
                       const int64_t *blocks)
{
    const sm_ints dims = sm_attr_list(&draft->node, SM_ATTR_INPUT_DIMS);
    const sm_ints steps = sm_attr_list(&draft->node, step_key);
    int64_t *low = sm_local_edit(l, draft, SM_ATTR_PAD_LOW),
            *high = sm_local_edit(l, draft, SM_ATTR_PAD_HIGH);
    int64_t *new_steps = sm_local_edit(l, draft, step_key);
    sm_value *x = draft->node.operands[0], *zero = sm_zero_for(l, x);
    for (int i = 0; i < steps.count; i++) {
        x = sm_take_window(l, x, (int)dims.at[2 + i], sm_uniform(-low[i]), blocks[i] * steps.at[i],
                           zero);
        low[i] = high[i] = 0;
        new_steps[i] = 1;
    }
    draft->node.operands[0] = fold(l, x, (folded_roles){dims, channel}, steps);
}

static sm_value *fold_forward(sm_localiser *l, sm_local_draft *draft, const sm_shape *result)
{
    const sm_ints strides = sm_attr_list(&draft->node, SM_ATTR_STRIDES);
    const sm_ints dims = sm_attr_list(&draft->node, SM_ATTR_KERNEL_DIMS);
    const sm_ints output = sm_attr_list(&draft->node, SM_ATTR_OUTPUT_DIMS);
    int64_t *taps = sm_local_edit(l, draft, SM_ATTR_WINDOW_SIZES), blocks[SM_MAX_RANK] = {0};
    sm_value *kernel = draft->node.operands[1], *zero = sm_zero_for(l, kernel);
    for (int i = 0; i < strides.count; i++) {
        taps[i] = sm_ceil_div(taps[i], strides.at[i]);
        blocks[i] = result->dim[output.at[2 + i]] + taps[i] - 1;
        kernel = sm_take_window(l, kernel, (int)dims.at[2 + i], sm_uniform(0),
                                taps[i] * strides.at[i], zero);
    }
    draft->node.operands[1] = fold(l, kernel, (folded_roles){dims, 1}, strides);
    fold_input(l, draft, 1, SM_ATTR_STRIDES, blocks);
    return *sm_local_emit(l, draft, result);
}

/* The channels are this convolution's batch. */
static sm_value *fold_gradient(sm_localiser *l, sm_local_draft *draft, const sm_shape *result)
{
    const sm_ints steps = sm_attr_list(&draft->node, SM_ATTR_WINDOW_DILATIONS);
    const folded_roles roles = {sm_attr_list(&draft->node, SM_ATTR_OUTPUT_DIMS), 0};
    sm_shape padded = *result;
    int64_t blocks[SM_MAX_RANK] = {0};
    for (int i = 0; i < steps.count; i++) {
        int64_t *size = &padded.dim[roles.dims.at[2 + i]];
        *size = sm_round_up(*size, steps.at[i]);
        blocks[i] =
            *size / steps.at[i] + sm_attr_list(&draft->node, SM_ATTR_WINDOW_SIZES).at[i] - 1;
    }
    fold_input(l, draft, 0, SM_ATTR_WINDOW_DILATIONS, blocks);
    const sm_shape folded = folded_shape(&padded, roles, steps);
    sm_value *x = unfold(l, *sm_local_emit(l, draft, &folded), &padded, roles, steps);
    for (int d = 0; d < result->rank; d++)
        x = sm_resize(l, x, d, result->dim[d]);
    return x;
}

static bool all_are(const sm_node *node, sm_attr_key key, int64_t value)
{
    const sm_ints list = sm_attr_list(node, key);
    bool same = true;
    for (int i = 0; i < list.count; i++)
        same &= list.at[i] == value;
    return same;
}

/* Whether the stem's kernel is at least as long as its stride, so that a block is not mostly zeros.
 * A dilated convolution counts as a kernel's gradient if it has at least as many taps as
 * windows. */
static bool is_stem(const sm_node *node, bool is_forward)
{
    const sm_ints taps = sm_attr_list(node, SM_ATTR_WINDOW_SIZES);
    const sm_ints output = sm_attr_list(node, SM_ATTR_OUTPUT_DIMS);
    const sm_ints steps =
        sm_attr_list(node, is_forward ? SM_ATTR_STRIDES : SM_ATTR_WINDOW_DILATIONS);
    bool fits = true;
    for (int i = 0; i < taps.count; i++) {
        const int64_t windows = node->results[0]->shape.dim[output.at[2 + i]];
        fits &= is_forward ? steps.at[i] <= taps.at[i]
                           : steps.at[i] <= windows && windows <= taps.at[i];
    }
    return fits;
}

sm_value *sm_space_to_depth(sm_localiser *l, const sm_node *node, sm_local_draft *draft,
                            const sm_shape *result)
{
    const sm_shape *input = &node->operands[0]->shape;
    const sm_ints dims = sm_attr_list(node, SM_ATTR_INPUT_DIMS);
    const bool is_strided = !all_are(node, SM_ATTR_STRIDES, 1);
    const bool is_dilated = !all_are(node, SM_ATTR_WINDOW_DILATIONS, 1);
    if (is_strided == is_dilated || 2 * input->rank - 2 > SM_MAX_RANK ||
        !all_are(node, SM_ATTR_BASE_DILATIONS, 1) || !all_are(node, SM_ATTR_WINDOW_REVERSAL, 0) ||
        !all_are(node, SM_ATTR_FEATURE_GROUPS, 1) || !all_are(node, SM_ATTR_BATCH_GROUPS, 1) ||
        input->dim[dims.at[is_strided]] > MOST_CHANNELS || !is_stem(node, is_strided))
        return NULL;
    return is_strided ? fold_forward(l, draft, result) : fold_gradient(l, draft, result);
}

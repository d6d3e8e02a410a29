/* Windows and masks of padded tiles. What is the same on all devices is done with static ops. */
#include "partition/handover/localiser.h"

static sm_shape resized(const sm_shape *shape, int dim, int64_t size)
{
    sm_shape result = *shape;
    result.dim[dim] = size;
    return result;
}

sm_value *sm_pad_along(sm_localiser *l, sm_value *x, int dim, sm_padding padding, sm_value *fill)
{
    if (!padding.low && !padding.high && !padding.interior)
        return x;
    int64_t low[SM_MAX_RANK] = {0}, high[SM_MAX_RANK] = {0}, interior[SM_MAX_RANK] = {0};
    low[dim] = padding.low;
    high[dim] = padding.high;
    interior[dim] = padding.interior;
    sm_local_draft *pad =
        sm_local_op(l, SM_OP_PAD, (sm_value *[]){x, fill ? fill : sm_zero_for(l, x)}, 2);
    sm_local_set(l, pad, SM_ATTR_PAD_LOW, (sm_ints){low, x->shape.rank});
    sm_local_set(l, pad, SM_ATTR_PAD_HIGH, (sm_ints){high, x->shape.rank});
    sm_local_set(l, pad, SM_ATTR_PAD_INTERIOR, (sm_ints){interior, x->shape.rank});
    return *sm_local_emit(l, pad, NULL);
}

static sm_value *static_window(sm_localiser *l, sm_value *x, int dim, sm_span window,
                               sm_value *fill)
{
    sm_box box = sm_box_whole(&x->shape);
    const sm_span inside = box.span[dim] = sm_span_intersect(box.span[dim], window);
    if (!sm_span_length(inside)) {
        const sm_shape shape = resized(&x->shape, dim, sm_span_length(window));
        return sm_repeat(l, fill ? fill : sm_zero_for(l, x), &shape);
    }
    if (sm_span_length(inside) < x->shape.dim[dim])
        x = sm_emit_slice(&l->emit, x, &box);
    return sm_pad_along(
        l, x, dim, (sm_padding){inside.start - window.start, window.stop - inside.stop, 0}, fill);
}

static sm_value *read_along(sm_localiser *l, sm_value *x, int dim, sm_value *start, int64_t size)
{
    sm_value *starts[SM_MAX_RANK] = {0};
    starts[dim] = start;
    return sm_read_box(l, x, starts, resized(&x->shape, dim, size).dim);
}

sm_value *sm_take_window(sm_localiser *l, sm_value *x, int dim, sm_per_device offsets, int64_t size,
                         sm_value *fill)
{
    /* A window that is wholly outside x needs only as much padding as its size, since its start is
     * clamped to that padding. */
    const int64_t length = x->shape.dim[dim];
    const int64_t first = sm_clamp(offsets.least, -size, length);
    const int64_t last = sm_clamp(offsets.most, -size, length);
    if (first == last)
        return static_window(l, x, dim, (sm_span){first, first + size}, fill);
    const int64_t low = sm_max(-first, 0);
    x = sm_pad_along(l, x, dim, (sm_padding){low, sm_max(last + size - length, 0), 0}, fill);
    return read_along(l, x, dim, sm_own_number(l, sm_add_multiple(l, offsets, 1, sm_uniform(low))),
                      size);
}

sm_value *sm_resize(sm_localiser *l, sm_value *x, int dim, int64_t size)
{
    return size == x->shape.dim[dim] ? x : static_window(l, x, dim, (sm_span){0, size}, NULL);
}

sm_value *sm_take_window_at(sm_localiser *l, sm_value *x, int dim, sm_value *offset, int64_t size)
{
    if (!x->shape.dim[dim])
        return sm_resize(l, x, dim, size);
    x = sm_pad_along(l, x, dim, (sm_padding){size - 1, size - 1, 0}, NULL);
    return read_along(l, x, dim, sm_with_number(l, SM_OP_ADD, offset, sm_uniform(size - 1)), size);
}

sm_value *sm_recut(sm_localiser *l, sm_value *x, int dim, const sm_split *from, const sm_split *to)
{
    return from == to ? x
                      : sm_take_window(l, x, dim, sm_offsets_in(l, to, from), to->longest, NULL);
}

static sm_local_draft *draft_with_starts(sm_localiser *l, sm_op op, sm_values tensors,
                                         sm_value *const *starts)
{
    sm_value *operands[SM_MAX_RANK + 2];
    int count = 0;
    for (; count < tensors.count; count++)
        operands[count] = tensors.at[count];
    for (int d = 0; d < tensors.at[0]->shape.rank; d++)
        operands[count++] = starts[d] ? starts[d] : sm_own_number(l, sm_uniform(0));
    return sm_local_op(l, op, operands, count);
}

sm_value *sm_read_box(sm_localiser *l, sm_value *x, sm_value *const *starts, const int64_t *sizes)
{
    bool is_all = true;
    for (int d = 0; d < x->shape.rank; d++)
        is_all &= sizes[d] == x->shape.dim[d];
    if (is_all)
        return x;
    sm_local_draft *slice =
        draft_with_starts(l, SM_OP_DYNAMIC_SLICE, (sm_values){&x, 1, 0}, starts);
    sm_local_set(l, slice, SM_ATTR_SLICE_SIZES, (sm_ints){sizes, x->shape.rank});
    return *sm_local_emit(l, slice, NULL);
}

sm_value *sm_write_box(sm_localiser *l, sm_value *x, sm_value *box, sm_value *const *starts)
{
    if (sm_shape_same_dims(&x->shape, &box->shape))
        return box;
    const sm_values tensors = {(sm_value *[]){x, box}, 2, 0};
    return *sm_local_emit(l, draft_with_starts(l, SM_OP_DYNAMIC_UPDATE, tensors, starts), NULL);
}

sm_value *sm_is_within(sm_localiser *l, const sm_shape *like, int dim, sm_value *offset,
                       sm_per_device length)
{
    sm_shape shape = *like;
    shape.type = l->index_type;
    sm_value *index = dim < 0 ? NULL : sm_emit_iota(&l->emit, &shape, dim);
    if (!offset)
        return sm_compare_with(l, SM_LT, index, length);
    offset = sm_repeat(l, offset, like);
    index = index ? sm_emit_binary(&l->emit, SM_OP_ADD, index, offset) : offset;
    sm_value *is_above = sm_compare_with(l, SM_GE, index, sm_uniform(0));
    return sm_both(l, is_above, sm_compare_with(l, SM_LT, index, length));
}

sm_value *sm_both(const sm_localiser *l, sm_value *a, sm_value *b)
{
    return !a ? b : !b ? a : sm_emit_binary(&l->emit, SM_OP_AND, a, b);
}

sm_value *sm_where(const sm_localiser *l, sm_value *predicate, sm_value *x, sm_value *other)
{
    return predicate ? sm_emit_select(&l->emit, predicate, x, sm_repeat(l, other, &x->shape)) : x;
}

sm_value *sm_is_in_span(sm_localiser *l, const sm_shape *like, int dim, const sm_split *split)
{
    const sm_per_device lengths = sm_span_lengths(l, split);
    return lengths.least < like->dim[dim] ? sm_is_within(l, like, dim, NULL, lengths) : NULL;
}

sm_value *sm_mask(sm_localiser *l, sm_value *x, int dim, const sm_split *split, sm_value *fill)
{
    return sm_where(l, sm_is_in_span(l, &x->shape, dim, split), x, fill);
}

sm_value *sm_mask_with_zero(sm_localiser *l, sm_value *x, int dim, const sm_split *split)
{
    return sm_span_lengths(l, split).at ? sm_mask(l, x, dim, split, sm_zero_for(l, x)) : x;
}

sm_positions sm_window_positions(const sm_localiser *l, const sm_node *node, int i,
                                 const sm_split *operand, const sm_split *windows)
{
    const int64_t stride = sm_attr_list(node, SM_ATTR_STRIDES).at[i];
    const int64_t taps = sm_attr_list(node, SM_ATTR_WINDOW_SIZES).at[i];
    const int64_t width = (taps - 1) * sm_attr_list(node, SM_ATTR_WINDOW_DILATIONS).at[i] + 1;
    const sm_per_device origin = sm_uniform(-sm_attr_list(node, SM_ATTR_PAD_LOW).at[i]);
    return (sm_positions){operand, sm_attr_list(node, SM_ATTR_BASE_DILATIONS).at[i],
                          sm_add_multiple(l, origin, stride, sm_span_starts(l, windows)),
                          (windows->longest - 1) * stride + width};
}

/* The first index at or after each position, and how far after it that index lies. */
static sm_per_device first_indices(const sm_localiser *l, sm_per_device positions, int64_t spacing,
                                   sm_per_device *gaps)
{
    int64_t *indices = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        if (sm_number_on(positions, d) != SM_ANY_NUMBER)
            indices[d] = sm_ceil_div(sm_number_on(positions, d), spacing);
    const sm_per_device first = sm_per_device_of(l, indices);
    *gaps = sm_add_multiple(l, sm_add_multiple(l, sm_uniform(0), spacing, first), -1, positions);
    return first;
}

sm_value *sm_align(sm_localiser *l, sm_value *x, int dim, sm_positions positions, sm_value *fill,
                   sm_padding *padding)
{
    const int64_t spacing = positions.spacing, count = positions.count;
    const sm_per_device offsets =
        sm_add_multiple(l, positions.first, -spacing, sm_span_starts(l, positions.split));
    sm_per_device gaps;
    const sm_per_device first = first_indices(l, offsets, spacing, &gaps);
    if (fill)
        x = sm_mask(l, x, dim, positions.split, fill);
    *padding = (sm_padding){0};
    if (gaps.at || gaps.least >= count) {
        x = sm_pad_along(l, x, dim, (sm_padding){.interior = spacing - 1}, fill);
        return sm_take_window(l, x, dim, offsets, count, fill);
    }
    const int64_t size = sm_ceil_div(count - gaps.least, spacing);
    *padding = (sm_padding){gaps.least, count - gaps.least - (size - 1) * spacing - 1, spacing - 1};
    return sm_take_window(l, x, dim, first, size, fill);
}

void sm_align_window(sm_localiser *l, sm_local_draft *draft, int operand, int dim, int i,
                     sm_positions positions, sm_value *fill)
{
    sm_padding padding;
    sm_value **x = &draft->node.operands[operand];
    *x = sm_align(l, *x, dim, positions, fill, &padding);
    sm_local_edit(l, draft, SM_ATTR_PAD_LOW)[i] = padding.low;
    sm_local_edit(l, draft, SM_ATTR_PAD_HIGH)[i] = padding.high;
    sm_local_edit(l, draft, SM_ATTR_BASE_DILATIONS)[i] = padding.interior + 1;
}

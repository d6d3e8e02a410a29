/* Sees one device's weights in a QUANTISED_DOT as lines, and the product as a GEMM on those. */
#include "exec/kernels/product/quantised/layout.h"

#include <stdlib.h>

typedef enum { BATCH, COLUMNS, DEPTH, ROLE_COUNT } role;

/* A dimension of the weights. */
typedef struct {
    sm_weight_axis weights;
    role role;
    int64_t activations, result; /* strides */
} dimension;

typedef struct {
    int count;
    dimension at[SM_MAX_RANK + 1];
} dimensions;

static const sm_weight_offsets no_offsets;

static sm_ints batch_of(const sm_node *node, int side)
{
    return sm_attr_list(node, side ? SM_ATTR_RHS_BATCH : SM_ATTR_LHS_BATCH);
}

static sm_ints summed_of(const sm_node *node, int side)
{
    return sm_attr_list(node, side ? SM_ATTR_RHS_CONTRACTING : SM_ATTR_LHS_CONTRACTING);
}

/* The result's dimension that goes with dimension d of an operand, or -1. */
static int result_dimension(const sm_node *node, int side, int d)
{
    sm_ints batch = batch_of(node, side), summed = summed_of(node, side);
    if (sm_ints_has(summed, d) || sm_ints_has(batch, d))
        return sm_ints_find(batch, d);
    int place = side ? node->operands[0]->shape.rank - summed.count : batch.count;
    for (int before = 0; before < d; before++)
        place += !sm_ints_has(summed, before) && !sm_ints_has(batch, before);
    return place;
}

/* The codes and the step operands may repeat along a dimension, so its span and its whole size come
 * from the activations or the result. */
static dimension describe(const sm_call *call, int side, int d, sm_span *span, int64_t *extent)
{
    const sm_node *node = call->node;
    int batch = sm_ints_find(batch_of(node, side), d);
    int summed = sm_ints_find(summed_of(node, side), d);
    int in_result = result_dimension(node, side, d);
    dimension described = {.role = batch >= 0 ? BATCH : summed >= 0 ? DEPTH : COLUMNS};
    if (described.role != COLUMNS) {
        int64_t at =
            batch >= 0 ? batch_of(node, !side).at[batch] : summed_of(node, !side).at[summed];
        *span = call->operands[!side].box.span[at];
        *extent = node->operands[!side]->shape.dim[at];
        described.activations = call->operands[!side].stride[at];
    }
    if (described.role != DEPTH) {
        *span = call->results->box.span[in_result];
        *extent = node->results[0]->shape.dim[in_result];
        described.result = call->results->stride[in_result];
    }
    described.weights.size = sm_span_length(*span);
    for (int i = 1; i < node->operand_count; i++) {
        int operand = i == 1 ? side : i;
        if (node->operands[operand]->shape.dim[d] > 1)
            described.weights.stride.at[i == 1 ? SM_IN_CODES : SM_IN_STEP_OPERANDS + i - 2] =
                call->operands[operand].stride[d];
    }
    return described;
}

static bool continues(const dimension *outer, const dimension *inner)
{
    int64_t size = inner->weights.size;
    bool all = outer->role == inner->role && outer->activations == inner->activations * size &&
               outer->result == inner->result * size;
    for (int s = 0; s < SM_WEIGHT_STREAMS; s++)
        all &= outer->weights.stride.at[s] == inner->weights.stride.at[s] * size;
    return all;
}

/* Lists the dimensions that have several indices, innermost first, and joins those that it can. */
static bool list_dimensions(const sm_call *call, sm_weight_layout *layout, dimensions *all)
{
    int side = (int)sm_attr_int(call->node, SM_ATTR_CODES_OPERAND);
    int64_t field_stride = 1;
    for (int d = call->operands[side].box.rank - 1; d >= 0; d--) {
        sm_span span = {0};
        int64_t extent = 0;
        dimension next = describe(call, side, d, &span, &extent);
        if (next.weights.size == 0)
            return false;
        if (sm_ints_has(sm_attr_list(call->node, SM_ATTR_FIELD_DIMS), d)) {
            next.weights.stride.at[SM_IN_FIELDS] = field_stride;
            layout->origin.at[SM_IN_FIELDS] += span.start * field_stride;
            field_stride *= extent;
        }
        if (all->count && continues(&next, &all->at[all->count - 1]))
            all->at[all->count - 1].weights.size *= next.weights.size;
        else if (next.weights.size > 1)
            all->at[all->count++] = next;
    }
    return true;
}

/* Words whose fields run along the depth in their natural order are read as bytes. A group of
 * weights then fills whole vectors sooner. */
static void read_words_as_bytes(const sm_node *node, sm_weight_layout *layout, dimensions *all)
{
    int64_t bits = sm_attr_int(node, SM_ATTR_CODE_BITS), size = layout->element_size;
    int64_t per_byte = 8 / bits, count = sm_attr_list(node, SM_ATTR_FIELD_SHIFTS).count;
    bool suits = size > 1 && 8 % bits == 0 && count == size * per_byte, runs_along_depth = false;
    for (int field = 0; field < count; field++)
        suits &= layout->shifts[field] == field * bits;
    dimension *fields = NULL;
    for (dimension *d = all->at; d < all->at + all->count; d++) {
        runs_along_depth |= d->role == DEPTH && d->weights.stride.at[SM_IN_CODES] == 1;
        if (d->role == DEPTH && d->weights.stride.at[SM_IN_FIELDS] == 1 && d->weights.size == count)
            fields = d;
    }
    if (!suits || !runs_along_depth || !fields || all->count >= SM_MAX_RANK)
        return;
    for (int d = 0; d < all->count; d++)
        all->at[d].weights.stride.at[SM_IN_CODES] *= size;
    dimension bytes = {{.size = size}, DEPTH, fields->activations * per_byte, 0};
    bytes.weights.stride.at[SM_IN_CODES] = 1;
    for (int s = SM_IN_STEP_OPERANDS; s < SM_WEIGHT_STREAMS; s++)
        bytes.weights.stride.at[s] = fields->weights.stride.at[s] * per_byte;
    layout->element_size = 1;
    layout->field_count = (int)per_byte;
    fields->weights.size = per_byte;
    if (per_byte == 1)
        *fields = bytes;
    else
        all->at[all->count++] = bytes;
}

/* Makes the lines longer by a dimension, if its codes come next and its groups are evenly
 * spaced. */
static bool extend_lines(sm_weight_layout *layout, const dimension *d)
{
    const sm_weight_offsets *stride = &d->weights.stride;
    if (d->role == BATCH || stride->at[SM_IN_CODES] != layout->length ||
        (layout->length > 1 && layout->along_depth != (d->role == DEPTH)))
        return false;
    int64_t groups = layout->length / layout->group;
    for (int s = SM_IN_STEP_OPERANDS; groups > 1 && s < SM_WEIGHT_STREAMS; s++)
        if (stride->at[s] != layout->group_stride.at[s] * groups)
            return false;
    if (groups == 1 && sm_same_step_operands(stride, &no_offsets))
        layout->group *= d->weights.size;
    else if (groups == 1)
        layout->group_stride = *stride;
    layout->length *= d->weights.size;
    layout->along_depth = d->role == DEPTH;
    return true;
}

/* Moves the dimensions that a line runs through to the front, innermost first, and counts them. */
static int find_lines(sm_weight_layout *layout, dimensions *all)
{
    int count = 0;
    for (int d = 0; d < all->count; d++) {
        if (!extend_lines(layout, &all->at[d]))
            continue;
        dimension taken = all->at[d];
        all->at[d] = all->at[count];
        all->at[count] = taken;
        d = count++;
    }
    return count;
}

/* Fields come first, since they read the same codes, and then what keeps the step operands. */
static bool belongs_inside(const dimension *a, const dimension *b)
{
    int64_t a_codes = llabs(a->weights.stride.at[SM_IN_CODES]);
    int64_t b_codes = llabs(b->weights.stride.at[SM_IN_CODES]);
    bool a_keeps = sm_same_step_operands(&a->weights.stride, &no_offsets);
    bool b_keeps = sm_same_step_operands(&b->weights.stride, &no_offsets);
    return a->role == DEPTH && a_keeps != b_keeps ? a_keeps : a_codes < b_codes;
}

/* Lays out the dimensions of one role from the inside out, and gives the elements that the right
 * matrix has so far. */
static int64_t add_role(sm_weight_layout *layout, const dimensions *all, int in_lines, role which,
                        int64_t elements)
{
    const dimension *sorted[SM_MAX_RANK + 1];
    int count = 0, fixed = 0;
    for (int d = 0; d < all->count; d++) {
        if (all->at[d].role != which)
            continue;
        fixed += d < in_lines;
        int to = count++;
        for (; to > fixed && belongs_inside(&all->at[d], sorted[to - 1]); to--)
            sorted[to] = sorted[to - 1];
        sorted[to] = &all->at[d];
    }
    sm_weight_axes *between[] = {&layout->batch, &layout->columns, &layout->depth};
    sm_gemm_axes *gemm[] = {&layout->gemm.batch, &layout->gemm.columns, &layout->gemm.depth};
    between[which]->count = count - fixed;
    gemm[which]->count = count;
    for (int i = 0; i < count; i++) {
        const dimension *d = sorted[i];
        if (i >= fixed)
            between[which]->at[count - 1 - i] = d->weights;
        gemm[which]->at[count - 1 - i] =
            (sm_gemm_axis){d->weights.size, {d->activations, elements, d->result}};
        elements *= d->weights.size;
    }
    sm_axes_merge(gemm[which]);
    return elements;
}

bool sm_find_weight_layout(const sm_call *call, sm_weight_layout *out)
{
    const sm_node *node = call->node;
    int side = (int)sm_attr_int(node, SM_ATTR_CODES_OPERAND);
    *out = (sm_weight_layout){.element_size = sm_type_size(call->operands[side].type),
                              .along_depth = true,
                              .length = 1,
                              .group = 1};
    sm_ints shifts = sm_attr_list(node, SM_ATTR_FIELD_SHIFTS);
    for (int field = 0; field < shifts.count; field++)
        out->shifts[field] = (int)shifts.at[field];
    out->field_count = shifts.count;
    dimensions all = {0};
    if (!list_dimensions(call, out, &all))
        return false;
    read_words_as_bytes(node, out, &all);
    int in_lines = find_lines(out, &all);
    int64_t elements = add_role(out, &all, in_lines, out->along_depth ? DEPTH : COLUMNS, 1);
    elements = add_role(out, &all, in_lines, out->along_depth ? COLUMNS : DEPTH, elements);
    add_role(out, &all, in_lines, BATCH, elements);

    const sm_view *activations = &call->operands[!side];
    for (int d = 0; d < activations->box.rank; d++)
        if (!sm_ints_has(batch_of(node, !side), d) && !sm_ints_has(summed_of(node, !side), d))
            sm_axes_add(&out->gemm.rows, sm_span_length(activations->box.span[d]),
                        activations->stride[d], 0,
                        call->results->stride[result_dimension(node, !side, d)]);
    return true;
}

int64_t sm_weight_axes_size(const sm_weight_axes *axes)
{
    int64_t size = 1;
    for (int d = 0; d < axes->count; d++)
        size *= axes->at[d].size;
    return size;
}

sm_weight_cursor sm_weight_cursor_at(const sm_weight_offsets *origin, const sm_weight_axes *axes,
                                     int64_t index)
{
    sm_weight_cursor cursor = {.offsets = *origin};
    sm_weight_offsets_add(&cursor.offsets, axes, index);
    for (int d = axes->count - 1; d >= 0; index /= axes->at[d--].size)
        cursor.index[d] = index % axes->at[d].size;
    return cursor;
}

void sm_weight_offsets_add(sm_weight_offsets *offsets, const sm_weight_axes *axes, int64_t index)
{
    for (int d = axes->count - 1; d >= 0 && index > 0; d--) {
        const sm_weight_axis *axis = &axes->at[d];
        int64_t outer = index < axis->size ? 0 : index / axis->size;
        for (int s = 0; s < SM_WEIGHT_STREAMS; s++)
            offsets->at[s] += (index - outer * axis->size) * axis->stride.at[s];
        index = outer;
    }
}

int64_t sm_weight_fetch_distance(const sm_weight_layout *layout, const sm_weight_axes *axes,
                                 int64_t lines, int64_t count)
{
    enum { LEAST_BYTES = 1024 }; /* that are read in the time that memory takes to answer */
    int d = axes->count - 1;
    for (; d >= 0 && !axes->at[d].stride.at[SM_IN_CODES]; d--)
        lines = sm_ceil_div(lines, axes->at[d].size);
    lines = sm_max(lines, sm_ceil_div(LEAST_BYTES, count * layout->element_size));
    return d < 0 ? 0 : lines * axes->at[d].stride.at[SM_IN_CODES] * layout->element_size;
}

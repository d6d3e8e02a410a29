/* Finds the sizes of the groups behind a mask. */
#include "partition/prepare/masked/groups.h"

#include "base/scalar.h"

/* Whether x is `low < high`, or `low <= high` unless `strict`, written either way round. */
static bool is_ordering(sm_labelled x, bool strict, sm_labelled *low, sm_labelled *high)
{
    if (!sm_mask_comes_from(&x, SM_OP_COMPARE))
        return false;
    const int64_t direction = sm_attr_int(x.value->node, SM_ATTR_DIRECTION);
    const bool rising = direction == (strict ? SM_LT : SM_LE);
    *low = sm_mask_source(sm_labelled_operand(&x, !rising));
    *high = sm_mask_source(sm_labelled_operand(&x, rising));
    return rising || direction == (strict ? SM_GT : SM_GE);
}

static bool is_operand(const sm_labelled *x, int index, const sm_labelled *expected)
{
    const sm_labelled a = sm_mask_source(sm_labelled_operand(x, index));
    const sm_labelled b = sm_mask_source(*expected);
    return sm_labelled_equal(&a, &b);
}

/* Whether `starts` is a zero and then all of `ends` but the last, along the label. */
static bool is_shifted(sm_labelled starts, const sm_labelled *ends, int label)
{
    if (!sm_mask_comes_from(&starts, SM_OP_CONCATENATE) || starts.value->node->operand_count != 2)
        return false;
    const sm_node *joined = starts.value->node;
    const int64_t d = sm_attr_int(joined, SM_ATTR_DIMENSION);
    sm_labelled rest = sm_labelled_operand(&starts, 1);
    const sm_node *slice = rest.value->node;
    if (starts.label[d] != label || joined->operands[0]->shape.dim[d] != 1 ||
        !sm_mask_is_splat(sm_unlabelled(joined->operands[0]), 0) || !slice ||
        slice->op != SM_OP_SLICE || sm_attr_list(slice, SM_ATTR_STARTS).at[d] != 0 ||
        sm_attr_list(slice, SM_ATTR_STRIDES).at[d] != 1)
        return false;
    return sm_shape_equal(&slice->operands[0]->shape, &starts.value->shape) &&
           is_operand(&rest, 0, ends);
}

static bool find_running_sum(sm_labelled starts, sm_labelled ends, sm_group_mask *out)
{
    if (!sm_mask_comes_from(&ends, SM_OP_CUMULATIVE) || sm_type_bits(ends.value->shape.type) < 32)
        return false;
    const sm_node *sum = ends.value->node;
    if (sm_attr_int(sum, SM_ATTR_REVERSED) || sm_region_monoid(sum->regions[0]) != SM_SUM ||
        !sm_mask_is_splat(sm_unlabelled(sum->operands[1]), 0))
        return false;
    out->group = ends.label[sm_attr_int(sum, SM_ATTR_DIMENSION)];
    out->sizes = sm_labelled_operand(&ends, 0);
    if (sm_mask_comes_from(&starts, SM_OP_SUBTRACT))
        return is_operand(&starts, 0, &ends) && is_operand(&starts, 1, &out->sizes);
    return is_shifted(starts, &ends, out->group);
}

static int64_t element_of(const sm_value *constant, int64_t index)
{
    const sm_type type = constant->shape.type;
    return sm_scalar_index(type,
                           (const char *)constant->node->literal + index * sm_type_size(type));
}

static void emit_sizes(const sm_emitter *e, const int64_t *sizes, int64_t count, sm_group_mask *out)
{
    out->sizes = sm_unlabelled(sm_emit_constant(e, &(sm_shape){SM_S64, 1, {count}}, sizes));
    out->sizes.label[0] = out->group;
}

static bool find_constant_bounds(const sm_emitter *e, sm_labelled starts, sm_labelled ends,
                                 sm_group_mask *out)
{
    if (!sm_mask_comes_from(&starts, SM_OP_CONSTANT) ||
        !sm_mask_comes_from(&ends, SM_OP_CONSTANT) || starts.value->shape.rank != 1 ||
        ends.value->shape.rank != 1 || starts.label[0] != ends.label[0])
        return false;
    const int64_t count = ends.value->shape.dim[0];
    int64_t *sizes = SM_NEW(e->graph->arena, int64_t, count);
    for (int64_t g = 0, end = 0; g < count; end += sizes[g++]) {
        if (element_of(starts.value, g) != end || element_of(ends.value, g) < end)
            return false;
        sizes[g] = element_of(ends.value, g) - end;
    }
    out->group = ends.label[0];
    emit_sizes(e, sizes, count, out);
    return true;
}

/* Reads a constant matrix with a row for each group. */
static bool find_constant_mask(const sm_emitter *e, const sm_labelled *mask, sm_group_mask *out)
{
    const sm_shape *shape = &mask->value->shape;
    if (shape->rank != 2)
        return false;
    const int64_t count = shape->dim[0], length = shape->dim[1];
    int64_t *sizes = SM_NEW(e->graph->arena, int64_t, count);
    for (int64_t g = 0, end = 0; g < count; end += sizes[g++])
        for (int64_t i = 0; i < length; i++)
            if (element_of(mask->value, g * length + i) && i != end + sizes[g]++)
                return false;
    out->group = mask->label[0];
    out->ragged = mask->label[1];
    emit_sizes(e, sizes, count, out);
    return true;
}

static bool find_bounds(const sm_emitter *e, const sm_labelled *both, int lower, sm_group_mask *out)
{
    sm_labelled starts, ends, index[2];
    if (!is_ordering(sm_labelled_operand(both, lower), false, &starts, &index[0]) ||
        !is_ordering(sm_labelled_operand(both, !lower), true, &index[1], &ends))
        return false;
    out->ragged = sm_mask_counted_label(index[0]);
    return out->ragged != SM_NO_LABEL && out->ragged == sm_mask_counted_label(index[1]) &&
           sm_labelled_dimension(&ends, out->ragged) < 0 &&
           (find_running_sum(starts, ends, out) || find_constant_bounds(e, starts, ends, out));
}

bool sm_find_group_mask(const sm_emitter *e, sm_labelled mask, sm_group_mask *out)
{
    bool found = false;
    if (sm_mask_comes_from(&mask, SM_OP_CONSTANT))
        found = find_constant_mask(e, &mask, out);
    else if (sm_mask_comes_from(&mask, SM_OP_AND))
        found = find_bounds(e, &mask, 0, out) || find_bounds(e, &mask, 1, out);
    return found && out->group != SM_NO_LABEL && out->ragged != SM_NO_LABEL;
}

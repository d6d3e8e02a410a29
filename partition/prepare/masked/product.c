/* Recognises the parts of masks, and emits labelled nodes. */
#include "partition/prepare/masked/product.h"

#include "base/scalar.h"
#include "ir/builder.h"

sm_labelled sm_mask_source(sm_labelled x)
{
    x = sm_labelled_source(x);
    while (x.value->node && x.value->node->op == SM_OP_CONSTRAIN)
        x = sm_labelled_source(sm_labelled_operand(&x, 0));
    return x;
}

bool sm_mask_comes_from(sm_labelled *x, sm_op op)
{
    const sm_labelled source = sm_mask_source(*x);
    const sm_node *node = source.value->node;
    if (!node || node->op != op || (op == SM_OP_CONSTANT && !node->literal))
        return false;
    *x = source;
    return true;
}

bool sm_mask_is_splat(sm_labelled x, double number)
{
    return sm_mask_comes_from(&x, SM_OP_CONSTANT) && sm_shape_elements(&x.value->shape) == 1 &&
           sm_type_kind(x.value->shape.type) != SM_KIND_COMPLEX &&
           sm_scalar_real(x.value->shape.type, x.value->node->literal) == number;
}

static bool literal_counts(const sm_value *constant)
{
    const sm_type type = constant->shape.type;
    const char *element = constant->node->literal;
    for (int64_t i = 0; i < constant->shape.dim[0]; i++, element += sm_type_size(type))
        if (sm_scalar_index(type, element) != i)
            return false;
    return true;
}

int sm_mask_counted_label(sm_labelled x)
{
    const sm_type type = x.value->shape.type;
    if (!sm_type_is_integer(type))
        return SM_NO_LABEL;
    if (sm_mask_comes_from(&x, SM_OP_CONSTANT))
        return x.value->shape.rank == 1 && literal_counts(x.value) ? x.label[0] : SM_NO_LABEL;
    if (!sm_mask_comes_from(&x, SM_OP_IOTA))
        return SM_NO_LABEL;
    const int64_t d = sm_attr_int(x.value->node, SM_ATTR_DIMENSION);
    const int bits = sm_type_bits(type) - (sm_type_kind(type) == SM_KIND_SIGNED);
    return bits > 62 || (x.value->shape.dim[d] - 1) >> bits == 0 ? x.label[d] : SM_NO_LABEL;
}

/* Whether a type has both 0 and 1. */
static bool can_indicate(sm_type type)
{
    return type != SM_F8E8M0FNU;
}

bool sm_mask_is_indicator(sm_labelled *x)
{
    sm_labelled at = *x;
    while (can_indicate(at.value->shape.type) && sm_mask_comes_from(&at, SM_OP_CONVERT))
        at = sm_labelled_operand(&at, 0);
    if (at.value->shape.type != SM_PRED) {
        if (!sm_mask_comes_from(&at, SM_OP_SELECT) ||
            !sm_mask_is_splat(sm_labelled_operand(&at, 1), 1) ||
            !sm_mask_is_splat(sm_labelled_operand(&at, 2), 0))
            return false;
        at = sm_labelled_operand(&at, 0);
    }
    *x = at;
    return true;
}

sm_status sm_emit_labelled(const sm_masked_product *p, sm_node model, sm_type type,
                           const sm_label_list *labels, sm_labelled *out, sm_error *err)
{
    sm_shape shape = {.type = type, .rank = labels->count};
    for (int d = 0; d < labels->count; d++)
        shape.dim[d] = p->size[labels->at[d]];
    model.origin = p->emit.origin;
    model.result_count = 1;
    sm_node *node;
    SM_TRY(sm_build(&(sm_builder){p->emit.graph, p->emit.region}, &model, &shape, &node, err));
    *out = sm_unlabelled(node->results[0]);
    for (int d = 0; d < labels->count; d++)
        out->label[d] = labels->at[d];
    return SM_OK;
}

sm_ints sm_dimension_range(int start, int stop)
{
    static const int64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    _Static_assert(SM_COUNT(numbers) >= SM_MAX_RANK, "a number for each dimension");
    return (sm_ints){numbers + start, stop - start};
}

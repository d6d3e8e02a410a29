/* Products of an operand that is repeated for each group and masked to that group. If the product
 * sums over the groups, each row meets one group's matrix. If it keeps them, each group sums over
 * its own part of the ragged dimension. */
#include "partition/prepare/masked/groups.h"

typedef struct {
    sm_labelled mask, data;
    sm_group_mask groups;
} grouped;

/* Sees through views, and through annotations only as far as they are on the repeated value. */
static sm_labelled without_label(sm_labelled x, int label)
{
    while (sm_labelled_dimension(&x, label) >= 0 && x.value->node &&
           (sm_keeps_dimensions(x.value->node) || x.value->node->op == SM_OP_CONSTRAIN))
        x = sm_labelled_operand(&x, 0);
    return x;
}

static bool find_grouped(const sm_emitter *e, sm_labelled x, grouped *out)
{
    const sm_type type = x.value->shape.type;
    if (type != SM_F8E8M0FNU && sm_mask_comes_from(&x, SM_OP_CONVERT)) { /* which keeps zeros */
        if (!find_grouped(e, sm_labelled_operand(&x, 0), out))
            return false;
        out->data.value = sm_emit_convert(e, out->data.value, type);
        return true;
    }
    if (!sm_mask_comes_from(&x, SM_OP_SELECT) || !sm_mask_is_splat(sm_labelled_operand(&x, 2), 0))
        return false;
    out->mask = sm_mask_source(sm_labelled_operand(&x, 0));
    if (!sm_find_group_mask(e, out->mask, &out->groups))
        return false;
    out->data = without_label(sm_labelled_operand(&x, 1), out->groups.group);
    return sm_labelled_dimension(&out->data, out->groups.group) < 0;
}

/* A RAGGED_DOT's dimensions. Both operands start with the batch and end with what is summed. */
typedef struct {
    sm_label_list left, right, sizes, result;
    int batch_rank, summed_rank, ragged_dimension;
    bool sums_groups;
} layout;

/* Appends the labels of one kind to the left operand's. If the ragged one is among them, those
 * along which the sizes differ go before it. */
static void append_kind(const sm_masked_product *p, const sm_group_mask *g, sm_label_set kind,
                        layout *l)
{
    const sm_label_set outer = kind & sm_labels_of(&g->sizes), ragged = sm_label_bit(g->ragged);
    sm_append_labels(&l->left, &p->masked, outer);
    sm_append_labels(&l->sizes, &p->masked, outer);
    if (kind & ragged) {
        l->ragged_dimension = l->left.count;
        l->left.at[l->left.count++] = g->ragged;
    }
    sm_append_labels(&l->left, &p->masked, kind & ~outer & ~ragged);
}

static layout lay_out(const sm_masked_product *p, const sm_group_mask *g)
{
    const sm_label_set group = sm_label_bit(g->group);
    layout l = {.sums_groups = p->summed & group};
    sm_append_labels(&l.left, &p->masked, p->batch & ~group);
    l.batch_rank = l.left.count;
    l.right = l.left;
    if (sm_labels_of(&g->sizes) != group)
        l.sizes = l.left;
    append_kind(p, g, p->masked_free & ~group, &l);
    const int kept = l.left.count;
    append_kind(p, g, p->summed & ~group, &l);
    l.summed_rank = l.left.count - kept;
    l.sizes.at[l.sizes.count++] = g->group;

    sm_label_list *grouped_side = l.sums_groups ? &l.right : &l.result;
    grouped_side->at[grouped_side->count++] = g->group;
    sm_append_labels(&l.right, &p->other, p->other_free);
    for (int d = 0; d < l.left.count; d++) {
        sm_label_list *list = d < kept ? &l.result : &l.right;
        list->at[list->count++] = l.left.at[d];
    }
    sm_append_labels(&l.result, &p->other, p->other_free);
    return l;
}

static sm_status emit_ragged_dot(const sm_masked_product *p, const grouped *left,
                                 const sm_labelled *right, sm_labelled *out, sm_error *err)
{
    const layout l = lay_out(p, &left->groups);
    sm_value *operands[3];
    operands[0] = sm_emit_arranged(&p->emit, &left->data, &l.left, p->size);
    operands[1] = sm_emit_arranged(&p->emit, right, &l.right, p->size);
    operands[2] = sm_emit_arranged(&p->emit, &left->groups.sizes, &l.sizes, p->size);
    const sm_attr attrs[] = {
        {SM_ATTR_LHS_BATCH, sm_dimension_range(0, l.batch_rank)},
        {SM_ATTR_RHS_BATCH, sm_dimension_range(0, l.batch_rank)},
        {SM_ATTR_LHS_CONTRACTING, sm_dimension_range(l.left.count - l.summed_rank, l.left.count)},
        {SM_ATTR_RHS_CONTRACTING, sm_dimension_range(l.right.count - l.summed_rank, l.right.count)},
        {SM_ATTR_LHS_RAGGED, sm_dimension_range(l.ragged_dimension, l.ragged_dimension + 1)},
        {SM_ATTR_RHS_GROUP, sm_dimension_range(l.batch_rank, l.batch_rank + l.sums_groups)},
        {SM_ATTR_PRECISION, sm_attr_list(p->result.value->node, SM_ATTR_PRECISION)}};
    const sm_node model = {.op = SM_OP_RAGGED_DOT,
                           .operands = operands,
                           .operand_count = SM_COUNT(operands),
                           .attrs = attrs,
                           .attr_count = SM_COUNT(attrs)};
    return sm_emit_labelled(p, model, p->result.value->shape.type, &l.result, out, err);
}

sm_status sm_rewrite_as_ragged(const sm_masked_product *p, sm_labelled *out, sm_error *err)
{
    grouped left, right;
    if (!find_grouped(&p->emit, p->masked, &left))
        return SM_OK;
    const sm_label_set group = sm_label_bit(left.groups.group);
    const sm_label_set ragged = sm_label_bit(left.groups.ragged);
    const sm_label_set outer = sm_labels_of(&left.groups.sizes) & ~group;
    if (p->summed & group)
        return p->masked_free & ragged && !(outer & p->summed)
                   ? emit_ragged_dot(p, &left, &p->other, out, err)
                   : SM_OK;
    if (!(p->summed & ragged) || outer & p->masked_free)
        return SM_OK;
    if (p->masked_free & group)
        return emit_ragged_dot(p, &left, &p->other, out, err);
    return find_grouped(&p->emit, p->other, &right) && sm_labelled_equal(&left.mask, &right.mask)
               ? emit_ragged_dot(p, &left, &right.data, out, err)
               : SM_OK;
}

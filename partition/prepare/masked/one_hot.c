/* Products with a one-hot matrix. Summing over its classes looks rows up, and summing over its
 * other dimensions adds rows into their classes. */
#include "partition/prepare/masked/product.h"

/* With fewer classes, the dense product is as quick as following indices. */
enum { FEWEST_CLASSES = 32 };

typedef struct {
    sm_labelled indices;
    int classes; /* a label */
} one_hot;

static bool find_one_hot(const sm_masked_product *p, one_hot *out)
{
    sm_labelled equal = p->masked;
    if (!sm_mask_is_indicator(&equal) || !sm_mask_comes_from(&equal, SM_OP_COMPARE) ||
        sm_attr_int(equal.value->node, SM_ATTR_DIRECTION) != SM_EQ)
        return false;
    for (int side = 0; side < 2; side++) {
        *out = (one_hot){sm_mask_source(sm_labelled_operand(&equal, side)),
                         sm_mask_counted_label(sm_labelled_operand(&equal, !side))};
        if (out->classes != SM_NO_LABEL && p->size[out->classes] >= FEWEST_CLASSES &&
            sm_labelled_dimension(&out->indices, out->classes) < 0)
            return true;
    }
    return false;
}

/* Where the indices name a class. A gather would clamp the others, whose one-hot rows are zero. */
static sm_value *emit_in_range(const sm_emitter *e, sm_value *indices, int64_t classes)
{
    sm_value *wide = sm_emit_convert(e, indices, SM_S64);
    sm_value *last = sm_emit_splat(e, &wide->shape, (double)(classes - 1));
    return sm_emit_binary(e, SM_OP_AND,
                          sm_emit_compare(e, SM_GE, wide, sm_emit_splat(e, &wide->shape, 0)),
                          sm_emit_compare(e, SM_LE, wide, last));
}

/* The layout of a gather or scatter. The table is [batch, classes, window], the indices are
 * [batch, positions], and the rows are [batch, positions, window]. */
typedef struct {
    sm_label_list table, indices, rows;
    sm_attr attrs[7];
    int attr_count;
    int64_t numbers[2]; /* the dimension of the classes, and the rank of the indices */
} indexing;

static void lay_out(const sm_masked_product *p, int classes, sm_label_set batch, indexing *x)
{
    sm_append_labels(&x->table, &p->masked, batch);
    const int batch_rank = x->table.count;
    x->indices = x->table;
    sm_append_labels(&x->indices, &p->masked, ~batch & ~sm_label_bit(classes));
    x->rows = x->indices;
    sm_append_labels(&x->rows, &p->other, p->other_free);
    x->table.at[x->table.count++] = classes;
    sm_append_labels(&x->table, &p->other, p->other_free);
    x->numbers[0] = batch_rank;
    x->numbers[1] = x->indices.count;
    const sm_attr attrs[] = {
        {SM_ATTR_WINDOW_DIMS, sm_dimension_range(x->indices.count, x->rows.count)},
        {SM_ATTR_COLLAPSED_DIMS, {&x->numbers[0], 1}},
        {SM_ATTR_INDEX_MAP, {&x->numbers[0], 1}},
        {SM_ATTR_INDEX_VECTOR_DIM, {&x->numbers[1], 1}},
        {SM_ATTR_OPERAND_BATCH, sm_dimension_range(0, batch_rank)},
        {SM_ATTR_INDICES_BATCH, sm_dimension_range(0, batch_rank)}};
    for (; x->attr_count < SM_COUNT(attrs); x->attr_count++)
        x->attrs[x->attr_count] = attrs[x->attr_count];
}

static sm_status emit_look_up(const sm_masked_product *p, const one_hot *hot, sm_labelled *out,
                              sm_error *err)
{
    const sm_emitter *e = &p->emit;
    indexing x = {0};
    lay_out(p, hot->classes, p->batch, &x);
    sm_value *operands[] = {sm_emit_arranged(e, &p->other, &x.table, p->size),
                            sm_emit_arranged(e, &hot->indices, &x.indices, p->size)};
    sm_shape row = operands[0]->shape;
    for (int d = 0; d <= x.numbers[0]; d++)
        row.dim[d] = 1;
    x.attrs[x.attr_count++] = (sm_attr){SM_ATTR_SLICE_SIZES, {row.dim, row.rank}};
    const sm_node gather = {.op = SM_OP_GATHER,
                            .operands = operands,
                            .operand_count = SM_COUNT(operands),
                            .attrs = x.attrs,
                            .attr_count = x.attr_count};
    SM_TRY(sm_emit_labelled(p, gather, row.type, &x.rows, out, err));
    const sm_shape *shape = &out->value->shape;
    sm_value *found = sm_emit_broadcast(e, emit_in_range(e, operands[1], p->size[hot->classes]),
                                        shape, sm_dimension_range(0, x.indices.count));
    out->value = sm_emit_select(e, found, out->value, sm_emit_splat(e, shape, 0));
    return SM_OK;
}

/* A type that holds the terms exactly, and is summed as precisely as the product would be. */
static sm_type scattered_type(sm_type terms, sm_type total)
{
    if (terms == total || sm_type_is_integer(total))
        return total;
    if (sm_type_bits(terms) < 32 && sm_type_bits(total) < 32)
        return SM_F32;
    return sm_type_bits(terms) > sm_type_bits(total) ? terms : total;
}

static sm_status emit_scatter(const sm_masked_product *p, const one_hot *hot, sm_labelled *out,
                              sm_error *err)
{
    const sm_emitter *e = &p->emit;
    indexing x = {0};
    lay_out(p, hot->classes, (p->batch | p->masked_free) & ~sm_label_bit(hot->classes), &x);
    const sm_type type = scattered_type(p->other.value->shape.type, p->result.value->shape.type);
    const sm_labelled zero = sm_unlabelled(sm_emit_splat(e, &(sm_shape){.type = type}, 0));
    sm_value *operands[3];
    operands[0] = sm_emit_arranged(e, &zero, &x.table, p->size);
    operands[1] = sm_emit_arranged(e, &hot->indices, &x.indices, p->size);
    operands[2] = sm_emit_convert(e, sm_emit_arranged(e, &p->other, &x.rows, p->size), type);
    sm_region *sum = sm_emit_monoid_function(e, type, SM_SUM);
    const sm_node scatter = {.op = SM_OP_SCATTER,
                             .operands = operands,
                             .operand_count = SM_COUNT(operands),
                             .regions = &sum,
                             .region_count = 1,
                             .attrs = x.attrs,
                             .attr_count = x.attr_count};
    return sm_emit_labelled(p, scatter, type, &x.table, out, err);
}

/* Whether the product's sums are those of the other operand's own kind of number. */
static bool sums_plainly(const sm_masked_product *p)
{
    const sm_type terms = p->other.value->shape.type, total = p->result.value->shape.type;
    if (sm_type_is_integer(total))
        return sm_type_is_integer(terms) && !sm_type_is_inexact(p->masked.value->shape.type);
    return sm_type_is_inexact(total) && sm_type_kind(terms) == sm_type_kind(total) &&
           terms != SM_F8E8M0FNU;
}

sm_status sm_rewrite_one_hot(const sm_masked_product *p, sm_labelled *out, sm_error *err)
{
    one_hot hot;
    if (!find_one_hot(p, &hot) || !sums_plainly(p))
        return SM_OK;
    if (p->summed == sm_label_bit(hot.classes))
        return emit_look_up(p, &hot, out, err);
    if (p->summed && p->masked_free & sm_label_bit(hot.classes))
        return emit_scatter(p, &hot, out, err);
    return SM_OK;
}

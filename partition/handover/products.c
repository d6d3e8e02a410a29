/* Localises matrix products. Both factors are masked where they are summed, since zero times the
 * other's padding could be NaN. */
#include "partition/handover/localiser.h"

/* StableHLO wants both factors in one type. */
static sm_type factor_type(const sm_node *product)
{
    const sm_type lhs = product->operands[0]->shape.type, rhs = product->operands[1]->shape.type;
    const sm_type result = product->results[0]->shape.type;
    if (lhs == rhs)
        return lhs == SM_F8E8M0FNU ? SM_F32 : lhs;
    if (sm_type_kind(result) != SM_KIND_REAL)
        return result;
    if (lhs == SM_F64 || rhs == SM_F64 || result == SM_F64)
        return SM_F64;
    const bool holds_both =
        (lhs == result || sm_type_bits(lhs) <= 8) && (rhs == result || sm_type_bits(rhs) <= 8);
    return result == SM_BF16 && holds_both ? SM_BF16 : SM_F32;
}

void sm_factor_tiles(const sm_localiser *l, const sm_node *product, sm_value **factors)
{
    for (int i = 0; i < 2; i++)
        factors[i] = sm_as_type(l, sm_operand_tile(l, product, i), factor_type(product));
}

static void masked_factors(sm_localiser *l, const sm_node *node, sm_value **factors)
{
    sm_factor_tiles(l, node, factors);
    for (int i = 0; i < 2; i++) {
        const sm_ints summed =
            sm_attr_list(node, i ? SM_ATTR_RHS_CONTRACTING : SM_ATTR_LHS_CONTRACTING);
        for (int k = 0; k < summed.count; k++) {
            const int d = (int)summed.at[k];
            factors[i] = sm_mask_with_zero(l, factors[i], d, sm_operand_split(node, i, d));
        }
    }
}

sm_value *sm_localise_dot(sm_localiser *l, const sm_node *node)
{
    sm_value *factors[2];
    masked_factors(l, node, factors);
    const sm_shape result = *sm_result_tile_shapes(l, node);
    sm_local_draft *dot = sm_local_op_like(l, node, factors, 2);
    dot->node.op = SM_OP_DOT;
    return *sm_local_emit(l, dot, &result);
}

/* The dimensions of a ragged product's lhs that come before the ragged one in its group sizes. */
static int leading_dims(const sm_node *node, int ragged, int *dims)
{
    const sm_ints batch = sm_attr_list(node, SM_ATTR_LHS_BATCH);
    const sm_ints summed = sm_attr_list(node, SM_ATTR_LHS_CONTRACTING);
    int count = 0;
    for (; count < batch.count; count++)
        dims[count] = (int)batch.at[count];
    for (int k = 0; k < sm_ints_find(summed, ragged); k++)
        dims[count++] = (int)summed.at[k];
    for (int d = 0; !sm_ints_has(summed, ragged) && d < ragged; d++)
        if (!sm_ints_has(batch, d) && !sm_ints_has(summed, d))
            dims[count++] = d;
    return count;
}

/* Where each of the device's groups starts among its rows, and where the last one ends. */
static sm_value *group_bounds(sm_localiser *l, const sm_node *node, int ragged,
                              const sm_split *groups)
{
    sm_value *sizes = sm_as_type(l, sm_operand_tile(l, node, 2), l->index_type);
    const int last = sizes->shape.rank - 1;
    int leading[SM_MAX_RANK] = {0};
    leading_dims(node, ragged, leading);
    for (int d = 0; d < last; d++)
        sizes = sm_recut(l, sizes, d, sm_operand_split(node, 2, d),
                         sm_operand_split(node, 0, leading[d]));
    sm_value *zero = sm_zero_for(l, sizes);
    sm_value *padded = sm_pad_along(l, sizes, last, (sm_padding){1, groups->longest, 0}, zero);
    sm_value *bounds = sm_take_window(l, sm_running_sum(l, padded, last), last,
                                      sm_span_starts(l, groups), groups->longest + 1, NULL);
    const sm_split *rows = sm_operand_split(node, 0, ragged);
    bounds = sm_with_number(l, SM_OP_SUBTRACT, bounds, sm_span_starts(l, rows));
    bounds = sm_with_number(l, SM_OP_MAXIMUM, bounds, sm_uniform(0));
    return sm_with_number(l, SM_OP_MINIMUM, bounds, sm_span_lengths(l, rows));
}

/* Zeroes the result's rows that are in none of the device's groups. */
static sm_value *keep_own_rows(sm_localiser *l, const sm_node *node, sm_value *x, sm_value *bounds,
                               const sm_split *groups)
{
    const int last = bounds->shape.rank - 1;
    int leading[SM_MAX_RANK] = {0};
    const int dim = leading_dims(node, (int)sm_attr_int(node, SM_ATTR_LHS_RAGGED), leading);
    int64_t dims[SM_MAX_RANK];
    for (int d = 0; d <= last; d++)
        dims[d] = d < last ? d : dim;
    sm_shape shape = x->shape;
    shape.type = l->index_type;
    sm_value *row = sm_emit_iota(&l->emit, &shape, dim), *is_own = NULL;
    for (int end = 0; end < 2; end++) {
        sm_value *bound = sm_take_window(l, bounds, last,
                                         end ? sm_span_lengths(l, groups) : sm_uniform(0), 1, NULL);
        bound = sm_emit_broadcast(&l->emit, bound, &shape, (sm_ints){dims, last + 1});
        is_own = sm_both(l, is_own, sm_emit_compare(&l->emit, end ? SM_LT : SM_GE, row, bound));
    }
    return sm_where(l, is_own, x, sm_zero_for(l, x));
}

/* Where the groups are split, one more group in front takes the rows of earlier devices' groups. */
sm_value *sm_localise_ragged_dot(sm_localiser *l, const sm_node *node)
{
    const int ragged = (int)sm_attr_int(node, SM_ATTR_LHS_RAGGED);
    if (sm_ints_has(sm_attr_list(node, SM_ATTR_LHS_BATCH), ragged))
        return sm_localise_dot(l, node);
    const bool is_summed = sm_ints_has(sm_attr_list(node, SM_ATTR_LHS_CONTRACTING), ragged);
    const int group_dim = (int)sm_attr_int(node, SM_ATTR_RHS_GROUP);
    const sm_split *groups =
        is_summed ? sm_result_split(node, 0) : sm_operand_split(node, 1, group_dim);
    const int extra = !sm_split_is_whole(groups);
    sm_value *operands[3], *bounds = group_bounds(l, node, ragged, groups);
    masked_factors(l, node, operands);
    const int last = bounds->shape.rank - 1;
    const int64_t count = groups->longest + extra;
    operands[2] = sm_emit_binary(
        &l->emit, SM_OP_SUBTRACT,
        sm_take_window(l, bounds, last, sm_uniform(1 - extra), count, NULL),
        sm_take_window(l, bounds, last, sm_uniform(-extra), count, sm_zero_for(l, bounds)));
    sm_shape result = *sm_result_tile_shapes(l, node);
    if (is_summed)
        result.dim[0] = count;
    else
        operands[1] = sm_pad_along(l, operands[1], group_dim, (sm_padding){.low = extra}, NULL);
    sm_value *x = *sm_local_emit(l, sm_local_op_like(l, node, operands, 3), &result);
    if (is_summed)
        return sm_take_window(l, x, 0, sm_uniform(extra), groups->longest, NULL);
    return extra ? keep_own_rows(l, node, x, bounds, groups) : x;
}

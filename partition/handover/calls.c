/* Localises the ops that XLA leaves to libraries: factorisations, FFTs and random bits. */
#include "ir/matrix_op.h"
#include "partition/handover/localiser.h"
#include "partition/rules/fft_stages.h"

/* The batch's padding becomes matrices of zeros, since an iteration need not converge on NaN. */
void sm_localise_call(sm_localiser *l, const sm_node *node)
{
    const int batch_rank = sm_matrix_op_of(node).batch_rank;
    sm_local_draft *call =
        sm_local_op_like(l, node, sm_operand_tiles(l, node), node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        sm_value **x = &call->node.operands[i];
        for (int d = 0; d < batch_rank; d++)
            *x = sm_mask_with_zero(l, *x, d, sm_operand_split(node, i, d));
    }
    sm_set_tiles(l, node,
                 sm_emit_node(&l->emit, call->node, sm_result_tile_shapes(l, node))->results);
}

/* XLA cannot make a part of the bits, so each device makes all and keeps its own. */
void sm_localise_random_bits(sm_localiser *l, const sm_node *node)
{
    const sm_value *bits = node->results[1];
    const sm_shape shapes[] = {node->results[0]->shape, bits->shape};
    const sm_local_draft *draft = sm_local_op_like(l, node, sm_operand_tiles(l, node), 1);
    sm_value *const *results = sm_emit_node(&l->emit, draft->node, shapes)->results;
    sm_set_tiles(l, node, (sm_value *[]){results[0], sm_own_tile(l, results[1], bits->placement)});
}

/* A stage of a split FFT may transform any dimensions, but StableHLO only the last. */
sm_value *sm_localise_fft(sm_localiser *l, const sm_node *node)
{
    const sm_shape result = sm_result_tile_shapes(l, node)[0];
    const int count = sm_attr_list(node, SM_ATTR_FFT_LENGTHS).count;
    int64_t order[SM_MAX_RANK] = {0}, *transformed = order + result.rank - count;
    for (int i = 0; i < count; i++)
        transformed[i] = sm_fft_dimension(node, i);
    for (int d = 0, next = 0; d < result.rank; d++)
        if (!sm_ints_has((sm_ints){transformed, count}, d))
            order[next++] = d;
    sm_value *x = sm_transposed(l, sm_operand_tile(l, node, 0), order);
    sm_local_draft *fft = sm_local_op_like(l, node, &x, 1);
    sm_local_set(l, fft, SM_ATTR_DIMENSIONS, (sm_ints){0});
    return sm_untransposed(l, *sm_local_emit(l, fft, NULL), &result, order);
}

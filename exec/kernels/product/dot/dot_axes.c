/* The axes of a dot, as those of a GEMM. */
#include "exec/kernels/product/dot.h"

/* Adds an axis over `span` of a dimension of each tensor, or of none where that is -1. */
static void add_axis(sm_gemm *gemm, sm_gemm_axes *axes, const sm_call *call, sm_span span,
                     const int64_t dimension[SM_SIDE_COUNT])
{
    const sm_view *views[] = {&call->operands[0], &call->operands[1], &call->results[0]};
    int64_t stride[SM_SIDE_COUNT] = {0};
    for (int side = 0; side < SM_SIDE_COUNT; side++) {
        int64_t d = dimension[side];
        if (d < 0)
            continue;
        stride[side] = views[side]->stride[d];
        gemm->origin[side] += (span.start - views[side]->box.span[d].start) * stride[side];
    }
    sm_axes_add(axes, sm_span_length(span), stride[SM_LEFT], stride[SM_RIGHT], stride[SM_RESULT]);
}

sm_gemm sm_dot_gemm(const sm_call *call, const sm_box *lhs, int skipped)
{
    sm_ints lhs_batch = sm_attr_list(call->node, SM_ATTR_LHS_BATCH);
    sm_ints rhs_batch = sm_attr_list(call->node, SM_ATTR_RHS_BATCH);
    sm_ints lhs_summed = sm_attr_list(call->node, SM_ATTR_LHS_CONTRACTING);
    sm_ints rhs_summed = sm_attr_list(call->node, SM_ATTR_RHS_CONTRACTING);
    sm_ints rhs_group = sm_attr_list(call->node, SM_ATTR_RHS_GROUP);
    const sm_box *rhs = &call->operands[1].box;

    sm_gemm gemm = {0};
    int64_t next = skipped;
    for (int i = 0; i < lhs_batch.count; i++)
        add_axis(&gemm, &gemm.batch, call, lhs->span[lhs_batch.at[i]],
                 (int64_t[]){lhs_batch.at[i], rhs_batch.at[i], next++});
    for (int d = 0; d < lhs->rank; d++)
        if (!sm_ints_has(lhs_batch, d) && !sm_ints_has(lhs_summed, d))
            add_axis(&gemm, &gemm.rows, call, lhs->span[d], (int64_t[]){d, -1, next++});
    for (int d = 0; d < rhs->rank; d++)
        if (!sm_ints_has(rhs_batch, d) && !sm_ints_has(rhs_summed, d) && !sm_ints_has(rhs_group, d))
            add_axis(&gemm, &gemm.columns, call, rhs->span[d], (int64_t[]){-1, d, next++});
    for (int i = 0; i < lhs_summed.count; i++)
        add_axis(&gemm, &gemm.depth, call, lhs->span[lhs_summed.at[i]],
                 (int64_t[]){lhs_summed.at[i], rhs_summed.at[i], -1});
    return gemm;
}

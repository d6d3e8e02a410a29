/* DOT: one product, planned ahead. */
#include "exec/kernels/product/dot.h"

#include "exec/kernels/product/deep_dot.h"
#include "exec/kernels/product/direct.h"
#include "exec/kernels/product/epilogue.h"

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

typedef struct {
    sm_gemm_engine engine;
    sm_gemm_plan plan;
    const sm_gemm_direct *direct; /* or NULL */
    const sm_deep_dot *deep;      /* or NULL */
} dot;

void sm_dot_run(const sm_kernel *kernel, const sm_call *call, void *scratch,
                const sm_epilogue *epilogue)
{
    const dot *d = kernel->state;
    if (d->deep) {
        sm_deep_dot_run(d->deep, call, scratch);
        if (epilogue)
            epilogue->run(epilogue->context, &call->results->box, 0);
        return;
    }
    sm_gemm_epilogue boxes;
    if (epilogue)
        boxes = sm_gemm_epilogue_of(epilogue, &d->plan.gemm, call->results, &call->results->box);
    sm_gemm_run_plan(&d->engine, &d->plan, call, scratch, epilogue ? &boxes : NULL);
}

static void run_dot(const void *state, const sm_call *call, void *scratch)
{
    const dot *d = state;
    if (d->deep)
        sm_deep_dot_run(d->deep, call, scratch);
    else if (d->direct)
        sm_gemm_direct_run(d->direct, call, scratch);
    else
        sm_gemm_run_plan(&d->engine, &d->plan, call, scratch, NULL);
}

sm_status sm_prepare_dot(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    (void)err;
    dot *d = SM_NEW(arena, dot, 1);
    sm_gemm gemm = sm_dot_gemm(call, &call->operands[0].box, 0);
    d->engine = sm_gemm_engine_create(call, &gemm);
    sm_gemm_make_plan(&d->engine, &gemm, &d->plan);
    d->direct = sm_gemm_direct_create(arena, &d->engine, &d->plan);
    d->deep = sm_deep_dot_create(arena, call, &d->plan);
    *out = (sm_kernel){run_dot, d,
                       d->deep ? sm_deep_dot_scratch_bytes(d->deep)
                               : sm_gemm_scratch_bytes(&d->engine)};
    return SM_OK;
}

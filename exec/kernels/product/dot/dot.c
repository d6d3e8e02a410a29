/* DOT: one product, planned ahead. */
#include "exec/kernels/product/dot.h"

#include "exec/kernels/product/deep_dot.h"
#include "exec/kernels/product/dot/direct.h"
#include "exec/kernels/product/epilogue.h"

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

/* Runs a fusion within a product. */
#include "exec/run/epilogue.h"

#include "base/clock.h"
#include "exec/kernels/product.h"

typedef struct {
    const sm_fused *fused;
    char *scratch;
    int64_t *nanoseconds;
} epilogue_job;

const sm_fused *sm_prepare_fused(sm_arena *arena, const sm_task *product, const sm_task *fusion)
{
    const sm_call *call = &fusion->call;
    sm_fused fused = {.product = product,
                      .fusion = fusion,
                      .generated = sm_prepare_fusion_parts(arena, call),
                      .loop_scratch = sm_round_up(product->kernel.scratch_bytes, 64)};
    fused.loop = fused.generated ? NULL : sm_prepare_loop_parts(arena, call);
    fused.scratch_bytes =
        fused.loop_scratch +
        (fused.loop ? sm_loop_parts_scratch_bytes(fused.loop, product->call.cpu)
                    : sm_fusion_parts_scratch_bytes(fused.generated, product->call.cpu));
    return SM_COPY(arena, &fused, 1);
}

static void run_on_block(void *context, const sm_box *box, int thread)
{
    const epilogue_job *f = context;
    const bool timed = f->nanoseconds && thread == 0;
    const int64_t start = timed ? sm_nanoseconds() : 0;
    if (f->fused->generated)
        sm_fusion_run_part(f->fused->generated, &f->fused->fusion->call, box, f->scratch, thread);
    else
        sm_loop_run_part(f->fused->loop, &f->fused->fusion->call, box, f->scratch, thread);
    if (timed)
        *f->nanoseconds += sm_nanoseconds() - start;
}

void sm_run_fused(const sm_fused *fused, void *scratch, int64_t *nanoseconds)
{
    epilogue_job f = {fused, (char *)scratch + fused->loop_scratch, nanoseconds};
    sm_product_run(&fused->product->kernel, &fused->product->call, scratch,
                   &(sm_epilogue){run_on_block, &f});
}

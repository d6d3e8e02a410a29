/* Runs prefetched exchanges. */
#include "exec/run/prefetch.h"

static void start_next(const sm_executable *x, sm_bound_prefetch *p)
{
    for (sm_prefetch_ends *ends = p->ends; ends < p->ends + x->device_count; ends++)
        sm_slot_move(&ends->source, ends->stack.data + ends->first + p->started * ends->step);
    p->started++;
    sm_channel_start(p->channel, x->staging + p->staging_offset);
}

static void trade_buffers(const sm_executable *x, const sm_bound_prefetch *p)
{
    for (const sm_prefetch_ends *ends = p->ends; ends < p->ends + x->device_count; ends++) {
        char *filled = ends->spare->data;
        sm_slot_move(ends->spare, ends->result->data);
        sm_slot_move(ends->result, filled);
    }
}

void sm_run_prefetch(const sm_executable *x, const sm_instruction *instruction,
                     const sm_workers *workers)
{
    sm_bound_prefetch *p = instruction->prefetch;
    if (instruction->phase == SM_WAIT) {
        sm_channel_wait_with(p->channel, workers);
        trade_buffers(x, p);
        p->awaited++;
    } else if (p->started == p->awaited && p->started < p->trips) {
        start_next(x, p);
    }
}

void sm_finish_prefetches(const sm_executable *x, const sm_instruction *loop)
{
    for (int i = 0; i < loop->prefetches.count; i++) {
        sm_bound_prefetch *p = loop->prefetches.at[i];
        if (p->started > p->awaited)
            sm_channel_wait(p->channel);
        if (p->awaited % 2)
            trade_buffers(x, p);
        p->started = p->awaited = 0;
    }
}

/* Deals a BLOCKWISE node's blocks out to threads. */
#include "exec/kernels/blockwise/prepared.h"

enum { SERIES_PER_THREAD = 4 };

typedef struct {
    const sm_prepared_blockwise *p;
    const sm_call *call;
    char *scratch;
    _Atomic int64_t *added;
    _Atomic double *magnitudes;
    _Atomic int64_t claimed;
} job;

/* Sets the block's indices and the bases of its tensors. */
static void locate(sm_block *block, int64_t series, int64_t place)
{
    const sm_prepared_blockwise *p = block->p;
    block->place = place;
    block->index[SM_ROW_LOOP] = place % p->row_blocks * p->op->height;
    block->height = sm_min(p->op->height, p->length[SM_ROW_LOOP] - block->index[SM_ROW_LOOP]);
    place /= p->row_blocks;
    for (int loop = p->op->loop_count - 1; loop >= SM_FIRST_BATCH_LOOP; loop--) {
        int64_t *digits = p->summed & sm_label_bit(loop) ? &place : &series;
        block->index[loop] = *digits % p->length[loop];
        *digits /= p->length[loop];
    }
    for (int t = 0; t < p->op->tensors.count; t++) {
        const sm_view *view = sm_call_view(block->call, t);
        int64_t offset = p->tensors[t].origin;
        for (int loop = SM_FIRST_BATCH_LOOP; loop < p->op->loop_count; loop++)
            offset += block->index[loop] * p->tensors[t].stride[loop];
        block->bases[t] = view->data + offset * sm_type_size(view->type);
    }
}

static void run_block(const job *j, char *scratch, int64_t series, int64_t place)
{
    const sm_prepared_blockwise *p = j->p;
    const int64_t batch = (series * p->series_length + place) / p->row_blocks;
    sm_block block = {.p = p,
                      .call = j->call,
                      .scratch = scratch,
                      .bases = (char **)(scratch + p->bases_at),
                      .magnitudes = j->magnitudes + batch * p->operand_count,
                      .added = j->added + series * p->op->results.count * p->parts};
    locate(&block, series, place);
    block.columns = sm_block_guess_columns(&block);
    sm_block_compute(&block);
    if (!sm_block_rest_is_hidden(&block)) {
        block.columns = (sm_span){0, p->length[SM_COLUMN_LOOP]};
        sm_block_compute(&block);
    }
    sm_block_finish(&block);
}

/* A thread takes whole series if there are enough, which keeps their tensors in its cache.
 * Otherwise the series advance together, so that threads seldom wait to add to the same result.
 * Blocks are claimed in order, so the one that a thread waits for is always under way. */
static void work(void *context, int64_t worker, int thread)
{
    (void)thread;
    job *j = context;
    const sm_prepared_blockwise *p = j->p;
    char *scratch = j->scratch + worker * p->thread_bytes;
    for (int i = 0; i < p->operand_count; i++)
        if (p->tensors[i].summary_at)
            ((sm_row_summary *)(scratch + p->tensors[i].summary_at))->of = NULL;
    const int64_t count = p->series_count;
    const bool whole = count % p->threads == 0 || count >= SERIES_PER_THREAD * (int64_t)p->threads;
    for (int64_t next; (next = j->claimed++) < (whole ? count : count * p->series_length);) {
        for (int64_t place = 0; whole && place < p->series_length; place++)
            run_block(j, scratch, next, place);
        if (!whole)
            run_block(j, scratch, next % count, next / count);
    }
}

void sm_blockwise_run(const void *state, const sm_call *call, void *scratch)
{
    const sm_prepared_blockwise *p = state;
    const int64_t counts = p->series_count * p->op->results.count * p->parts;
    const int64_t bounds = p->series_count * p->series_length / p->row_blocks * p->operand_count;
    job j = {.p = p, .call = call, .scratch = (char *)scratch + p->shared_bytes, .added = scratch};
    j.magnitudes = (_Atomic double *)(j.added + counts);
    for (int64_t i = 0; i < counts; i++)
        atomic_init(&j.added[i], 0);
    for (int64_t i = 0; i < bounds; i++)
        atomic_init(&j.magnitudes[i], -1);
    sm_pool_run(call->cpu->pool, p->threads, work, &j);
}

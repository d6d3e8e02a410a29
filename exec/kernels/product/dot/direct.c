/* Products that take one call of a micro-kernel. */
#include "exec/kernels/product/dot/direct.h"

enum {
    LONGEST_SIDE = 256
}; /* which bounds the tables; with more, the driver's cost hardly shows */

struct sm_gemm_direct {
    const sm_micro *micro;
    sm_multiply *multiply;
    bool swapped;
    int64_t origin[SM_SIDE_COUNT]; /* in bytes */
    sm_product_block block;        /* with no data */
    sm_matrix unpacked;            /* the right matrix, if the block has a packed copy */
    int width;                     /* of that copy, or 0 */
};

static bool takes_one_call(const sm_gemm_engine *engine, const sm_gemm_plan *plan)
{
    return plan->method != SM_BY_REGISTER_BLOCKS && plan->method != SM_BY_LANES &&
           plan->batch == 1 && plan->blocks == 1 && plan->depth <= plan->depth_block &&
           !plan->gemm.spans &&
           sm_max(plan->depth, sm_max(plan->rows, plan->columns)) <= LONGEST_SIDE &&
           !plan->pack_left && sm_micro_reads(engine->micro, engine->type[!plan->swapped]) &&
           engine->type[SM_RESULT] == engine->micro->type &&
           sm_axes_run(&plan->gemm.columns, SM_RESULT) == plan->columns;
}

static sm_offsets offsets_of(sm_arena *arena, const sm_gemm_axes *axes, sm_side side)
{
    int count = (int)sm_axes_size(axes);
    sm_offset_table table = sm_offset_table_create(arena, count);
    return sm_offsets_along(&table, axes, side, 0, count);
}

const sm_gemm_direct *sm_gemm_direct_create(sm_arena *arena, const sm_gemm_engine *engine,
                                            const sm_gemm_plan *plan)
{
    if (!takes_one_call(engine, plan))
        return NULL;
    const sm_gemm *gemm = &plan->gemm;
    sm_gemm_direct *d = SM_NEW(arena, sm_gemm_direct, 1);
    d->micro = engine->micro;
    d->multiply = engine->micro->multiply[plan->method];
    d->swapped = plan->swapped;
    const sm_type types[] = {engine->type[plan->swapped], engine->type[!plan->swapped],
                             engine->type[SM_RESULT]};
    const sm_gemm_axes *rows[] = {&gemm->rows, &gemm->depth, &gemm->rows};
    const sm_gemm_axes *columns[] = {&gemm->depth, &gemm->columns, &gemm->columns};
    sm_matrix *matrices[] = {&d->block.left, &d->block.right, &d->block.sums};
    for (sm_side side = 0; side < SM_SIDE_COUNT; side++) {
        d->origin[side] = gemm->origin[side] * sm_type_size(types[side]);
        *matrices[side] = (sm_matrix){types[side], NULL, offsets_of(arena, rows[side], side),
                                      offsets_of(arena, columns[side], side)};
    }
    if (plan->pack_right) {
        d->width = (int)sm_round_up(plan->columns, engine->micro->lanes);
        d->unpacked = d->block.right;
        d->block.right = (sm_matrix){engine->micro->type, NULL,
                                     sm_offsets_create(arena, d->width, (int)plan->depth),
                                     d->block.sums.columns};
    }
    return d;
}

void sm_gemm_direct_run(const sm_gemm_direct *d, const sm_call *call, void *scratch)
{
    sm_product_block block = d->block;
    block.left.data = call->operands[d->swapped].data + d->origin[SM_LEFT];
    block.right.data = call->operands[!d->swapped].data + d->origin[SM_RIGHT];
    block.sums.data = call->results[0].data + d->origin[SM_RESULT];
    if (d->width) {
        sm_matrix right = d->unpacked;
        right.data = block.right.data;
        d->micro->pack(scratch, d->width, &right);
        block.right.data = scratch;
    }
    d->multiply(&block);
}

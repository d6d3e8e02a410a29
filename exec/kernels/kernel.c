/* The table of kernels, and evaluation of single nodes on whole tensors. */
#include "exec/kernels/kernel.h"

#include "exec/kernels/blockwise.h"
#include "exec/kernels/linalg.h"
#include "exec/kernels/loop.h"
#include "exec/kernels/merge/merge.h"
#include "exec/kernels/nest.h"
#include "exec/kernels/product.h"
#include "exec/kernels/structured/kernels.h"

/* Elementwise ops are not listed: they are all loops. */
static sm_prepare *const kernels[SM_OP_COUNT] = {
    [SM_OP_CONSTANT] = sm_prepare_move,
    [SM_OP_IOTA] = sm_prepare_move,
    [SM_OP_BROADCAST] = sm_prepare_move,
    [SM_OP_RESHAPE] = sm_prepare_reshape,
    [SM_OP_TRANSPOSE] = sm_prepare_move,
    [SM_OP_REVERSE] = sm_prepare_move,
    [SM_OP_SLICE] = sm_prepare_move,
    [SM_OP_PAD] = sm_prepare_move,
    [SM_OP_CONCATENATE] = sm_prepare_move,
    [SM_OP_REPACK] = sm_prepare_repack,
    [SM_OP_DYNAMIC_SLICE] = sm_prepare_move,
    [SM_OP_DYNAMIC_UPDATE] = sm_prepare_move,
    [SM_OP_GATHER] = sm_prepare_gather,
    [SM_OP_SCATTER] = sm_prepare_scatter,
    [SM_OP_DOT] = sm_prepare_dot,
    [SM_OP_RAGGED_DOT] = sm_prepare_ragged_dot,
    [SM_OP_CONVOLUTION] = sm_prepare_convolution,
    [SM_OP_REDUCE] = sm_prepare_reduce,
    [SM_OP_REDUCE_WINDOW] = sm_prepare_reduce_window,
    [SM_OP_CUMULATIVE] = sm_prepare_cumulative,
    [SM_OP_SELECT_AND_SCATTER] = sm_prepare_select_and_scatter,
    [SM_OP_SORT] = sm_prepare_sort,
    [SM_OP_TOP_K] = sm_prepare_top_k,
    [SM_OP_FFT] = sm_prepare_fft,
    [SM_OP_CHOLESKY] = sm_prepare_linalg,
    [SM_OP_TRIANGULAR_SOLVE] = sm_prepare_linalg,
    [SM_OP_RNG_BITS] = sm_prepare_rng_bits,
    [SM_OP_CUSTOM_CALL] = sm_prepare_linalg,
    [SM_OP_RELOCATE] = sm_prepare_move,
    [SM_OP_FUSION] = sm_prepare_fusion,
    [SM_OP_NEST] = sm_prepare_nest,
    [SM_OP_REDUCE_TILE] = sm_prepare_reduce,
    [SM_OP_MERGE] = sm_prepare_merge,
    [SM_OP_QUANTISED_DOT] = sm_prepare_quantised_dot,
    [SM_OP_COPY] = sm_prepare_move,
    [SM_OP_BLOCKWISE] = sm_prepare_blockwise,
};

sm_status sm_kernel_prepare(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    sm_op op = call->node->op;
    sm_prepare *prepare = sm_op_describe(op)->elementwise ? sm_prepare_loop : kernels[op];
    if (!prepare)
        return sm_fail_at(err, SM_UNSUPPORTED, call->node->origin, "%s has no kernel",
                          sm_op_name(op));
    return prepare(arena, call, out, err);
}

static sm_view *whole_views(sm_arena *arena, sm_value *const *values, int count,
                            const void *const *data)
{
    sm_view *views = SM_NEW(arena, sm_view, count);
    for (int i = 0; i < count; i++) {
        sm_box box = sm_box_whole(&values[i]->shape);
        views[i] = sm_view_dense(values[i]->shape.type, &box, (void *)data[i]);
    }
    return views;
}

static sm_status prepare_and_run(sm_arena *arena, const sm_call *call, sm_error *err)
{
    bool any_elements = false;
    for (int i = 0; i < call->node->result_count; i++)
        any_elements |= sm_box_elements(&call->results[i].box) > 0;
    if (!any_elements)
        return SM_OK;
    sm_kernel kernel;
    SM_TRY(sm_kernel_prepare(arena, call, &kernel, err));
    char *scratch = SM_NEW(arena, char, kernel.scratch_bytes + 64);
    kernel.run(kernel.state, call, scratch + (-(uintptr_t)scratch & 63));
    return SM_OK;
}

sm_status sm_kernel_run_whole(sm_arena *arena, const sm_cpu *cpu, const sm_node *node,
                              const void *const *operands, void *const *results, sm_error *err)
{
    sm_arena *temporary = sm_arena_child(arena);
    sm_call call = {
        .node = node,
        .operands = whole_views(temporary, node->operands, node->operand_count, operands),
        .results =
            whole_views(temporary, node->results, node->result_count, (const void *const *)results),
        .cpu = cpu,
    };
    sm_status status = prepare_and_run(temporary, &call, err);
    sm_arena_destroy(temporary);
    return status;
}

sm_status sm_kernel_evaluate(sm_arena *arena, const sm_node *node, const void *const *operands,
                             void *const *results, sm_error *err)
{
    sm_cpu cpu = sm_cpu_plain(SM_ISA_PORTABLE);
    return sm_kernel_run_whole(arena, &cpu, node, operands, results, err);
}

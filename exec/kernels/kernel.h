/* The contract between the executor and the kernels.
 *
 * Kernels work in global coordinates. A node's shapes and attributes are those of the whole
 * program; each view says which box of its tensor it is. A kernel fills its results' boxes, so one
 * kernel serves whole tensors, tiles and halos, and no attribute is rewritten per device.
 *
 * Each operand's box holds what those results need of it, and may be empty. A dimension that moves
 * with a result's has the same span. A dimension that is summed or reduced may be a part, and then
 * the result is that part's share. Beyond that:
 *
 * CONVOLUTION, REDUCE_WINDOW  The input covers the windows as far as they lie in the tensor. A
 *     convolution sums over the kernel's box, which may be part of its features and taps.
 * SELECT_AND_SCATTER  The source covers the windows that touch the result, and x covers these.
 * GATHER, DYNAMIC_SLICE  Starts are clamped to the whole tensor. An element outside x's box gives
 *     the identity of SM_SUM, so that the devices' results add up to the true one.
 * SCATTER, DYNAMIC_UPDATE  x has the result's box, and may be the same memory. Only the updates in
 *     their box that land in the result's box are applied, in row-major order.
 * REDUCE_TILE (xs...) DIMENSIONS [reducer]  A REDUCE with no initial value, whose results keep the
 *     reduced dimensions, each with a span of one. The operands' box is not empty.
 * CUMULATIVE  A third operand, if present, holds totals of earlier tiles along DIMENSION. They are
 *     folded in, in the running direction, after the initial value and before x.
 * TOP_K  Picks from x's box as many as the results' last span is long, wherever that starts. It
 *     reports global indices or, given a second operand, that operand's elements. Ties go to the
 *     lower reported index.
 * FUSION (xs...) DIMENSIONS, MONOIDS [scalar function]  Applies the function at each index of the
 *     operands, which all have one box. Result i has that box too if MONOIDS[i] is SM_NO_MONOID or
 *     absent; otherwise it is reduced over DIMENSIONS, which it lacks, from the monoid's identity
 *     (+0 for a sum). With no operands the box is the first result's. A result that is not reduced
 *     may be the same memory as an operand of the same strides and element size.
 * NEST (xs...) LOOPS [region of tensors]  Described in partition/nests/nests.h.
 * NEST (xs...) LOOPS [region of tensors]  Described in partition/nests/node.h.
 * BLOCKWISE (xs...) [scalar functions]  Described in partition/blockwise/blockwise.h.
 * SORT  Sorts within the box. If that is a part of DIMENSION, SLICE_SIZES is its longest span.
 * MERGE  See merge/merge.h.
 * FFT  Transforms DIMENSIONS if they are given, and not the last ones. Those are whole. A complex
 *     result may be the same memory as a complex operand.
 * CHOLESKY, TRIANGULAR_SOLVE, CUSTOM_CALL  Only batch dimensions and right-hand sides are parts.
 * RNG_BITS  The bits may be any box. The states are whole.
 * RESHAPE  The two boxes hold the same elements in the same order.
 *
 * Operands may have any strides, and results any that do not overlap. Results depend only on the
 * operands' values, boxes and strides, the cache sizes and the instruction set: not on addresses or
 * the thread count. Types narrower than f32 are summed in f32 and rounded once. */
#ifndef SM_EXEC_KERNELS_KERNEL_H
#define SM_EXEC_KERNELS_KERNEL_H

#include "base/view.h"
#include "exec/runtime/cpu.h"
#include "ir/graph.h"

typedef struct {
    const sm_node *node;
    const sm_view *operands; /* one for each of the node's */
    const sm_view *results;  /* at least one is not empty */
    const sm_cpu *cpu;
} sm_call;

/* View number `stream` of a call: the operands come first, and then the results. */
static inline const sm_view *sm_call_view(const sm_call *call, int stream)
{
    int operands = call->node->operand_count;
    return stream < operands ? &call->operands[stream] : &call->results[stream - operands];
}

/* A kernel, made ready for one call's boxes and strides. */
typedef struct {
    /* Allocates nothing and cannot fail. Only the views' `data` differs from what was prepared.
     * `scratch` is 64-byte aligned and keeps nothing between runs. */
    void (*run)(const void *state, const sm_call *call, void *scratch);
    const void *state;
    int64_t scratch_bytes; /* for all threads together */
} sm_kernel;

/* Does all the work that needs no data: `data` may be NULL. Host code with dynamic shapes prepares
 * again when sizes change. */
typedef sm_status sm_prepare(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err);

/* Looks the op up in the table of kernels. */
sm_prepare sm_kernel_prepare;

/* Prepares and runs a node once, on whole row-major tensors. */
sm_status sm_kernel_run_whole(sm_arena *arena, const sm_cpu *cpu, const sm_node *node,
                              const void *const *operands, void *const *results, sm_error *err);

/* An sm_evaluator on the portable kernels. */
sm_status sm_kernel_evaluate(sm_arena *arena, const sm_node *node, const void *const *operands,
                             void *const *results, sm_error *err);

#endif

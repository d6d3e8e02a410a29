/* REDUCE and REDUCE_TILE. */
#include "exec/kernels/structured/kernels.h"
#include "exec/kernels/structured/reduce/argmax.h"
#include "exec/kernels/structured/reduce/rows.h"

/* The initial value of result `i`, or NULL if the op has none. */
static const sm_view *initial_value(const sm_call *call, int i)
{
    return call->node->op == SM_OP_REDUCE ? &call->operands[call->node->result_count + i] : NULL;
}

/* Result `i` without the reduced dimensions that REDUCE_TILE keeps. */
static sm_view kept_view(const sm_call *call, int i)
{
    const sm_view *result = &call->results[i];
    if (call->node->op == SM_OP_REDUCE)
        return *result;
    return sm_view_without(result, sm_attr_list(call->node, SM_ATTR_DIMENSIONS));
}

static void run_empty(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    for (int i = 0; i < call->node->result_count; i++)
        sm_transfer_element(call->cpu, &call->results[i], initial_value(call, i)->data);
}

static void reduce_block(const sm_row_block *block, const sm_call *call)
{
    const sm_rows *rows = block->plan;
    int n = call->node->result_count;
    bool started = initial_value(call, 0) != NULL;
    for (int i = 0; started && i < n; i++)
        sm_rows_start(block, i, initial_value(call, i));
    for (int64_t r = 0; r < rows->reduced.count; r++) {
        sm_box reduced = sm_blocks_at(&rows->reduced, r);
        for (int i = 0; i < n; i++) {
            sm_view part = sm_rows_part(block, &call->operands[i], &reduced);
            sm_rows_load(block, i, &part);
        }
        if (!started)
            sm_rows_copy(block, 1, (sm_row){block->totals, 0}, (sm_row){block->terms, 0});
        sm_rows_fold(block, !started, sm_box_elements(&reduced));
        started = true;
    }
    for (int i = 0; i < n; i++) {
        sm_view result = kept_view(call, i), totals = sm_rows_totals(block, i);
        sm_view target = sm_view_crop(&result, &block->kept);
        sm_view_convert(call->cpu->isa, &target, &totals);
    }
}

static void reduce_blocks(const void *state, const sm_call *call, sm_span items, char *scratch)
{
    for (int64_t index = items.start; index < items.stop; index++) {
        sm_row_block block = sm_rows_open(state, index, scratch);
        reduce_block(&block, call);
    }
}

/* A monoid is left to the loop kernels, as a FUSION into dense totals at the start of scratch. */
typedef struct {
    sm_function reducer;
    const sm_node *fusion;
    sm_kernel loop;
    sm_view totals;
    sm_blocks blocks;
    int64_t work_at;
} monoid_state;

static void run_monoid(const void *state, const sm_call *call, void *scratch)
{
    const monoid_state *m = state;
    char *work = (char *)scratch + m->work_at;
    sm_view totals = m->totals, result = kept_view(call, 0);
    totals.data = scratch;
    m->loop.run(m->loop.state, &(sm_call){m->fusion, call->operands, &totals, call->cpu}, work);
    const sm_view *initial = initial_value(call, 0);
    if (!initial) {
        sm_transfer(call->cpu, &result, &totals);
        return;
    }
    for (int64_t i = 0; i < m->blocks.count; i++) {
        sm_box box = sm_blocks_at(&m->blocks, i);
        sm_view inputs[] = {sm_view_splat(initial->type, &box, initial->data),
                            sm_view_crop(&totals, &box)};
        sm_view target = sm_view_crop(&result, &box);
        sm_function_apply(&m->reducer, inputs, &target, work);
    }
}

static const sm_node *draft_fusion(sm_arena *arena, const sm_node *node, const sm_function *reducer)
{
    sm_ints dimensions = sm_attr_list(node, SM_ATTR_DIMENSIONS);
    const sm_shape *x = &node->operands[0]->shape;
    sm_shape kept = {.type = reducer->types[0]};
    for (int d = 0; d < x->rank; d++)
        if (!sm_ints_has(dimensions, d))
            kept.dim[kept.rank++] = x->dim[d];
    sm_emitter draft = sm_function_draft(arena, node, NULL);
    sm_value *term = sm_function_add_parameter(&draft, x->type);
    sm_region_add_result(draft.graph, draft.region,
                         x->type == kept.type ? term : sm_emit_convert(&draft, term, kept.type));
    const sm_attr attrs[] = {{SM_ATTR_DIMENSIONS, dimensions},
                             {SM_ATTR_MONOIDS, SM_INTS(reducer->monoid)}};
    sm_node model = {.op = SM_OP_FUSION,
                     .origin = node->origin,
                     .operands = node->operands,
                     .regions = &draft.region,
                     .attrs = attrs,
                     .operand_count = 1,
                     .result_count = 1,
                     .region_count = 1,
                     .attr_count = SM_COUNT(attrs)};
    sm_node *fusion = sm_region_append(draft.graph, sm_region_create(draft.graph), &model, &kept);
    fusion->parent = node->parent; /* so that the compiler counts the loops around it */
    return fusion;
}

static sm_status prepare_monoid(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_node *node = call->node;
    monoid_state *m = SM_NEW(arena, monoid_state, 1);
    sm_box kept = kept_view(call, 0).box;
    m->blocks = sm_blocks_cut(&kept, SM_FUNCTION_BLOCK);
    SM_TRY(sm_function_compile(arena, sm_widen_reducer(arena, node, node->regions[0]),
                               call->cpu->isa, m->blocks.elements, &m->reducer, err));
    m->fusion = draft_fusion(arena, node, &m->reducer);
    m->totals = sm_view_dense(m->reducer.types[0], &kept, NULL);
    SM_TRY(sm_prepare_loop(arena, &(sm_call){m->fusion, call->operands, &m->totals, call->cpu},
                           &m->loop, err));
    *out = (sm_kernel){.run = run_monoid, .state = m};
    sm_reserve_scratch(&out->scratch_bytes, sm_box_elements(&kept) * sm_type_size(m->totals.type));
    m->work_at = sm_reserve_scratch(&out->scratch_bytes,
                                    sm_max(m->loop.scratch_bytes, m->reducer.scratch_bytes));
    return SM_OK;
}

sm_status sm_prepare_reduce(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    sm_ints dimensions = sm_attr_list(call->node, SM_ATTR_DIMENSIONS);
    if (!sm_box_elements(&call->operands->box)) {
        *out = (sm_kernel){.run = run_empty};
        return SM_OK;
    }
    if (dimensions.count && sm_region_monoid(call->node->regions[0]) != SM_NO_MONOID)
        return prepare_monoid(arena, call, out, err);
    if (sm_try_argmax(arena, call, out))
        return SM_OK;
    sm_rows *rows = SM_NEW(arena, sm_rows, 1);
    SM_TRY(sm_rows_plan(arena, call, dimensions, rows, err));
    rows->job.work = reduce_blocks;
    *out = sm_parallel_kernel(arena, &rows->job, rows, call->cpu);
    return SM_OK;
}

#include "tests/support/plans.h"

#include <inttypes.h>
#include <string.h>

#include "exec/kernels/kernel.h"
#include "formats/program.h"
#include "partition/cost/load.h"
#include "partition/memory/scratch.h"
#include "tests/support/fixture.h"

const sm_plan *plan_with_options(sm_arena *arena, const char *before, const char *entry,
                                 sm_plan_options options)
{
    const char *text = sm_format(arena, "HloModule m %s\nENTRY main {\n%s}\n", before, entry);
    sm_graph *graph;
    sm_plan *plan;
    options.default_device_count = 1;
    options.verify = true;
    options.evaluate = sm_kernel_evaluate;
    assert_done(sm_program_parse(arena, "m.hlo", (sm_bytes){text, strlen(text)}, NULL, &graph,
                                 &fixture_error));
    assert_done(sm_plan_create(arena, graph, &options, &plan, &fixture_error));
    return plan;
}

const sm_plan *plan_with(sm_arena *arena, const char *before, const char *entry)
{
    return plan_with_options(arena, before, entry, (sm_plan_options){0});
}

typedef struct {
    sm_arena *arena;
    const sm_plan *plan;
    const sm_cpu *cpu;
    int64_t most;
} survey;

static sm_view *tiles_of(sm_arena *arena, sm_value *const *values, int count, int device)
{
    sm_view *views = SM_NEW(arena, sm_view, count);
    for (int i = 0; i < count; i++) {
        sm_box box = sm_placement_box(values[i]->placement, device);
        views[i] = sm_view_dense(values[i]->shape.type, &box, NULL);
    }
    return views;
}

static sm_status prepare_node(void *context, sm_node *node, sm_error *err)
{
    survey *s = context;
    if (!node->result_count || !sm_node_runs(s->plan, node) || sm_node_is_exchange(node) ||
        node->cluster || sm_op_describe(node->op)->routed)
        return SM_OK;
    for (int device = 0; device < s->plan->device_count; device++) {
        if (!sm_placement_elements(node->results[0]->placement, device))
            continue;
        sm_call call = {node, tiles_of(s->arena, node->operands, node->operand_count, device),
                        tiles_of(s->arena, node->results, node->result_count, device), s->cpu};
        sm_kernel kernel;
        SM_TRY(sm_kernel_prepare(s->arena, &call, &kernel, err));
        s->most = sm_max(s->most, kernel.scratch_bytes);
    }
    return SM_OK;
}

sm_status scratch_asked(sm_arena *arena, const sm_plan *plan, const sm_cpu *cpu, int64_t *out,
                        sm_error *err)
{
    survey s = {sm_arena_child(arena), plan, cpu, 0};
    sm_status status = sm_region_walk(plan->graph->body, prepare_node, &s, err);
    sm_arena_destroy(s.arena);
    *out = s.most;
    return status;
}

sm_status check_scratch(sm_arena *arena, const sm_plan *plan, const sm_cpu *cpu, sm_error *err)
{
    int64_t asked, allowed = plan->summary.workspace.scratch_bytes +
                             sm_pool_threads(cpu->pool) * (int64_t)SM_FIXED_THREAD_BYTES;
    SM_TRY(scratch_asked(arena, plan, cpu, &asked, err));
    if (asked > allowed)
        return sm_fail(err, SM_FAILED, SM_NOWHERE,
                       "a kernel asks for %" PRId64
                       " bytes of scratch, but the plan allows %" PRId64,
                       asked, allowed);
    return SM_OK;
}

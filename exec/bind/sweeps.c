/* Binds the sweeps, epilogues and overlapped trips that partition/schedule/sweeps.c chooses. */
#include "partition/schedule/sweeps.h"

#include <assert.h>

#include "exec/bind/bands.h"
#include "exec/bind/sweep_order.h"

static sm_status cut_tasks(const sm_binder *b, const sm_instruction *instruction,
                           const sm_band_loops *cut, sm_error *err)
{
    sm_executable *x = b->executable;
    for (int t = 0; t < instruction->tasks.count; t++) {
        sm_task *task = &instruction->tasks.at[t];
        SM_TRY(sm_cut_bands(b->arena, cut, task, err));
        sm_need_scratch(x, task, task->kernel.scratch_bytes);
    }
    return SM_OK;
}

static sm_sweep *new_sweep(sm_arena *arena, sm_instruction *const *instructions, int count,
                           int trips)
{
    sm_sweep sweep = {.instructions = instructions,
                      .instruction_count = count,
                      .trips = trips,
                      .nanoseconds = SM_NEW(arena, int64_t, trips * count)};
    return SM_COPY(arena, &sweep, 1);
}

static const sm_fused *fuse_tasks(const sm_binder *b, const sm_task *product, const sm_task *fusion)
{
    const sm_fused *fused = sm_prepare_fused(b->arena, product, fusion);
    sm_need_scratch(b->executable, product, fused->scratch_bytes);
    return fused;
}

/* A product and its epilogue have the same boxes, so their tasks pair off. */
static void add_epilogue_visits(const sm_binder *b, sm_sweep *sweep)
{
    const sm_instruction *product = sweep->instructions[0], *fusion = sweep->instructions[1];
    assert(sweep->instruction_count == 2 && product->tasks.count == fusion->tasks.count);
    for (int t = 0; t < product->tasks.count; t++) {
        const sm_task *task = &product->tasks.at[t];
        SM_PUSH(b->arena, sweep->visits,
                (sm_visit){.task = task, .fused = fuse_tasks(b, task, &fusion->tasks.at[t])});
    }
}

static void bind_sweep(const sm_binder *b, sm_instruction *const *first,
                       const sm_sweep_choice *choice)
{
    int count = 1;
    while (first[count - 1]->node != choice->last)
        count++;
    sm_sweep *sweep = first[0]->sweep = new_sweep(b->arena, first, count, 1);
    if (choice->has_epilogue)
        add_epilogue_visits(b, sweep);
    else
        sm_order_sweep(b, sweep);
}

static void overlap_trips(const sm_binder *b, sm_instruction *loop, int trips)
{
    assert(loop->regions);
    const sm_bound_region *body = &loop->regions[1];
    sm_sweep *sweep = new_sweep(b->arena, body->instructions.at, body->instructions.count, trips);
    sweep->loop = loop;
    sm_order_sweep(b, sweep);
    loop->trip_sweep = sweep;
}

static sm_status bind_in_region(const sm_binder *b, const sm_sweep_choice *choices,
                                const sm_bound_region *region, sm_error *err)
{
    sm_instruction *const *instructions = region->instructions.at;
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_node *node = instructions[i]->node;
        for (int r = 0; instructions[i]->regions && r < node->region_count; r++)
            SM_TRY(bind_in_region(b, choices, &instructions[i]->regions[r], err));
        if (choices[node->id].overlapped_trips)
            overlap_trips(b, instructions[i], choices[node->id].overlapped_trips);
        if (choices[node->id].cut)
            SM_TRY(cut_tasks(b, instructions[i], choices[node->id].cut, err));
    }
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_node *node = instructions[i]->node;
        if (choices[node->id].first == node)
            bind_sweep(b, &instructions[i], &choices[node->id]);
    }
    return SM_OK;
}

sm_status sm_bind_sweeps(const sm_binder *b, sm_bound_region *body, sm_error *err)
{
    const sm_executable *x = b->executable;
    const sm_team *team = x->team_count ? x->teams : &x->all;
    const sm_sweep_target target = {x->cpu.l1_bytes, x->cpu.l2_bytes, x->cpu.l3_bytes,
                                    sm_pool_threads(team->cpu.pool),
                                    sm_world_has_network(x->world)};
    return bind_in_region(b, sm_choose_sweeps(b->temporary, x->plan, &target), body, err);
}

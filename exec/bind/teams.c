/* Forms the teams, and decides which instructions they run side by side. */
#include <math.h>

#include "exec/bind/binder.h"
#include "exec/run/sweep.h"
#include "partition/cost/load.h"

enum {
    /* All threads share each task of a node if its tiles reach this size and are so uneven that
     * some team would take a quarter longer. */
    LARGE_ELEMENTS = 1 << 14,
    /* Rough times in nanoseconds: of calling a kernel, of handing work to the teams, and of the
     * longest loop that need not look for requests to stop. */
    CALL_TIME = 30,
    HANDOVER_TIME = 500,
    BRIEF_TIME = 5000000,
    FLOPS_PER_NANOSECOND = 8,
    BYTES_PER_NANOSECOND = 8
};

static sm_span share_of(int total, int parts, int part)
{
    return (sm_span){(int64_t)total * part / parts, (int64_t)total * (part + 1) / parts};
}

void sm_form_teams(const sm_binder *b)
{
    sm_executable *x = b->executable;
    const int threads = sm_pool_threads(x->cpu.pool), count = (int)sm_min(threads, x->device_count);
    x->all = (sm_team){.cpu = x->cpu, .devices = {0, x->device_count}};
    if (count < 2)
        return;
    int *numbers = SM_NEW(b->temporary, int, threads), *leaders = SM_NEW(b->temporary, int, count);
    for (int t = 0; t < threads; t++)
        numbers[t] = t;
    x->teams = SM_NEW(b->arena, sm_team, count);
    x->team_count = count;
    for (int t = 0; t < count; t++) {
        const sm_span own = share_of(threads, count, t);
        x->teams[t] = (sm_team){.cpu = x->cpu, .devices = share_of(x->device_count, count, t)};
        x->teams[t].cpu.pool =
            sm_pool_select(b->arena, x->cpu.pool, numbers + own.start, (int)sm_span_length(own));
        leaders[t] = (int)own.start;
    }
    x->leaders = sm_pool_select(b->arena, x->cpu.pool, leaders, count);
}

bool sm_suits_teams(const sm_executable *x, const sm_node *node)
{
    if (!x->team_count || node->cluster || node->has_side_effect || !node->result_count)
        return false;
    const sm_placement *placement = sm_node_largest_value(node)->placement;
    double total = 0, slowest = 0;
    for (int t = 0; placement->largest >= LARGE_ELEMENTS && t < x->team_count; t++) {
        double elements = 0;
        for (int64_t local = x->teams[t].devices.start; local < x->teams[t].devices.stop; local++)
            elements += (double)sm_placement_elements(placement, x->devices[local]);
        total += elements;
        elements /= sm_pool_threads(x->teams[t].cpu.pool);
        slowest = elements > slowest ? elements : slowest;
    }
    return slowest <= 1.25 * total / sm_pool_threads(x->cpu.pool);
}

sm_team *sm_team_of(const sm_executable *x, int device)
{
    const int64_t local = sm_local_index(x->map, device);
    return &x->teams[((local + 1) * x->team_count - 1) / x->device_count];
}

void sm_need_scratch(sm_executable *x, const sm_task *task, int64_t bytes)
{
    int64_t *most = task->team ? &task->team->scratch_bytes : &x->scratch_bytes;
    *most = sm_max(*most, bytes);
}

/* Runs of instructions */

/* A rough time for one device, which is infinite unless the node only computes. It is the same on
 * all ranks. */
static double time_of(const sm_binder *b, const sm_node *node)
{
    if (node->op == SM_OP_WHILE && sm_attr_present(node, SM_ATTR_TRIP_COUNT)) {
        double trip = CALL_TIME;
        for (int n = 0; trip < BRIEF_TIME && n < node->regions[1]->nodes.count; n++)
            trip += time_of(b, node->regions[1]->nodes.at[n]);
        return trip * (double)sm_max(sm_attr_int(node, SM_ATTR_TRIP_COUNT), 1);
    }
    if (sm_op_is_control(node->op) || sm_node_is_exchange(node) || node->cluster ||
        sm_op_describe(node->op)->routed)
        return INFINITY;
    if (!sm_node_runs(b->executable->plan, node))
        return 0;
    const sm_load load = sm_node_load(b->temporary, b->executable->plan, node);
    return CALL_TIME + load.flops / FLOPS_PER_NANOSECOND + load.bytes / BYTES_PER_NANOSECOND;
}

/* Finds where each team's tasks start, if every task has a team. */
static bool divide_tasks(const sm_binder *b, sm_instruction *instruction)
{
    const sm_executable *x = b->executable;
    int *starts = SM_NEW(b->arena, int, x->team_count + 1);
    for (int i = 0; i < instruction->tasks.count; i++) {
        if (!instruction->tasks.at[i].team)
            return false;
        starts[instruction->tasks.at[i].team - x->teams + 1]++;
    }
    for (int t = 0; t < x->team_count; t++)
        starts[t + 1] += starts[t];
    instruction->team_tasks = starts;
    return true;
}

static bool are_in_teams(sm_instruction *const *instructions, int count, bool but_for_exchanges)
{
    for (int i = 0; i < count; i++)
        if (!instructions[i]->in_teams && !(but_for_exchanges && instructions[i]->phase))
            return false;
    return true;
}

static void mark_loop(const sm_binder *b, sm_instruction *loop, bool is_nested)
{
    const sm_bound_region *body = &loop->regions[1];
    loop->is_brief = is_nested && time_of(b, loop->node) < BRIEF_TIME;
    if (!b->executable->team_count)
        return;
    if (loop->trip_sweep)
        loop->trip_sweep->in_teams =
            are_in_teams(body->instructions.at, body->instructions.count, true);
    loop->body_in_teams = !loop->trip_sweep && !body->active &&
                          sm_attr_present(loop->node, SM_ATTR_TRIP_COUNT) &&
                          are_in_teams(body->instructions.at, body->instructions.count, false);
    loop->in_teams = loop->body_in_teams && loop->is_brief;
}

static bool is_slight(const sm_binder *b, sm_instruction *const *instructions, int count)
{
    double time = 0;
    for (int i = 0; time < HANDOVER_TIME && i < count; i++)
        time += time_of(b, instructions[i]->node) * (b->executable->device_count - 1);
    return time < HANDOVER_TIME;
}

/* A run holds whole sweeps only. */
static void find_runs(const sm_binder *b, const sm_bound_region *region)
{
    sm_instruction **first = NULL, **end = region->instructions.at + region->instructions.count;
    for (sm_instruction **at = region->instructions.at; at < end;) {
        const int count = (*at)->sweep ? (*at)->sweep->instruction_count : 1;
        const bool joins = are_in_teams(at, count, false);
        if ((*at)->sweep)
            (*at)->sweep->in_teams = joins;
        first = !joins ? NULL : first ? first : at;
        if (first)
            (*first)->team_run += count;
        at += count;
    }
    for (sm_instruction **at = region->instructions.at; at < end; at++)
        (*at)->run_is_slight = (*at)->team_run && is_slight(b, at, (*at)->team_run);
}

static void mark_region(const sm_binder *b, const sm_bound_region *region, bool in_loop)
{
    const bool has_teams = b->executable->team_count > 0;
    for (int i = 0; i < region->instructions.count; i++) {
        sm_instruction *instruction = region->instructions.at[i];
        const sm_node *node = instruction->node;
        for (int r = 0; instruction->regions && r < node->region_count; r++)
            mark_region(b, &instruction->regions[r], in_loop || node->op == SM_OP_WHILE);
        if (instruction->regions && node->op == SM_OP_WHILE)
            mark_loop(b, instruction, in_loop);
        else if (has_teams && !instruction->regions && !instruction->procedure &&
                 !instruction->phase && !node->cluster && !instruction->routed)
            instruction->in_teams = divide_tasks(b, instruction);
    }
    if (has_teams && region->instructions.count)
        find_runs(b, region);
}

void sm_bind_teams(const sm_binder *b, const sm_bound_region *body)
{
    sm_executable *x = b->executable;
    mark_region(b, body, false);
    int64_t end = 0;
    for (int t = 0; t < x->team_count; t++) {
        x->teams[t].scratch_offset = end;
        end += sm_scratch_pitch(x->teams[t].scratch_bytes);
    }
    x->scratch_bytes = sm_max(x->scratch_bytes, end);
}

/* Runs the instructions. Only host code allocates or fails.
 *
 * In a manual region, devices may disagree about a branch or a loop. Running them one after another
 * would deadlock, so all go through every region that any of them needs, and the others sit out. */
#include "exec/run/run.h"

#include <string.h>

#include "base/clock.h"
#include "base/scalar.h"
#include "exec/run/cluster.h"
#include "exec/run/prefetch.h"
#include "exec/run/procedure.h"
#include "exec/run/routed/routed.h"
#include "exec/run/sweep.h"
#include "exec/run/teams.h"

static sm_status run_region(sm_executable *x, const sm_bound_region *region, sm_error *err);

static void run_tasks(const sm_executable *x, const sm_instruction *instruction)
{
    if (instruction->in_teams) {
        sm_run_one_in_teams(x, instruction);
        return;
    }
    for (int i = 0; i < instruction->tasks.count; i++) {
        const sm_task *task = &instruction->tasks.at[i];
        if (sm_mask_includes(instruction->mask, task->device))
            task->kernel.run(task->kernel.state, &task->call, sm_task_scratch(x, task));
    }
}

static sm_status run_host(sm_executable *x, const sm_instruction *instruction, sm_error *err)
{
    sm_status status = SM_OK;
    for (int i = 0; status == SM_OK && i < instruction->tasks.count; i++)
        if (sm_mask_includes(instruction->mask, instruction->tasks.at[i].device))
            status = sm_run_cluster(x, &instruction->tasks.at[i], err);
    return sm_world_agree(x->world, status, err);
}

static void agree(const sm_executable *x, const sm_predicate *predicate)
{
    int count = sm_axis_size(predicate->value->placement->manual);
    for (int i = 0; i < count; i++) {
        const sm_view *view = predicate->views[i];
        predicate->agreed[i] = view ? sm_scalar_index(view->type, view->data) : INT64_MIN;
    }
    if (!predicate->is_local || x->observe)
        sm_world_max(x->world, predicate->agreed, count);
}

/* The region that a device is to run next: for a loop, 1 is the body and 0 the way out. */
static int64_t choice(const sm_instruction *instruction, int device)
{
    const sm_predicate *predicate = &instruction->predicate;
    int64_t value = predicate->agreed[sm_axis_coord(predicate->value->placement->manual, device)];
    return value >= 0 && value < instruction->node->region_count
               ? value
               : instruction->node->region_count - 1;
}

/* Makes `region` active for the devices of `outer` that chose it, or for all of them if `chosen` is
 * negative. Gives whether there are any. */
static bool activate(const sm_executable *x, const sm_instruction *instruction,
                     const sm_bound_region *region, const sm_bound_region *outer, int chosen)
{
    if (!region->active)
        return chosen < 0 || choice(instruction, 0) == chosen;
    for (int g = 0; g < region->masks.count; g++)
        memset(region->masks.at[g]->included, 0,
               (size_t)region->masks.at[g]->axis->size * sizeof(bool));
    bool any = false;
    for (int d = 0; d < x->plan->device_count; d++) {
        bool active = (!outer->active || outer->active[d]) &&
                      (chosen < 0 || choice(instruction, d) == chosen);
        for (int g = 0; active && g < region->masks.count; g++)
            region->masks.at[g]->included[region->masks.at[g]->axis->coord[d]] = true;
        region->active[d] = active;
        any |= active;
    }
    return any;
}

/* Whether a sweep can do the trips from here on. Ranks may differ in that. */
static bool can_sweep(const sm_executable *x, const sm_instruction *loop, int64_t trips)
{
    const sm_sweep *sweep = loop->trip_sweep;
    if (!sweep || x->observe || trips % 2 != 0 ||
        sweep->trips > sm_attr_int(loop->node, SM_ATTR_TRIP_COUNT) - trips)
        return false;
    int64_t multiple = x->interrupt ? x->polls[loop->node->id].multiple : 0;
    return !multiple || trips % multiple + sweep->trips <= multiple;
}

/* The ranks agree on the time that has passed, and so on the trips until they next ask. Trips in
 * which ranks wait for each other can suddenly take far longer, so those get short intervals. */
static sm_status ask_interrupt(sm_executable *x, const sm_instruction *loop, sm_error *err)
{
    enum { PAUSE_NANOSECONDS = 25000000, LONGEST_INTERVAL = 4096, LONGEST_WITH_WAITS = 16 };
    enum { SINCE_ASKED, SINCE_START, SWEEP_TRIPS, WAITS };
    sm_loop_poll *poll = &x->polls[loop->node->id];
    int64_t now = sm_nanoseconds(), sent = sm_world_bytes_sent(x->world);
    bool shares_condition =
        sm_world_size(x->world) > 1 && !sm_attr_present(loop->node, SM_ATTR_TRIP_COUNT);
    int64_t agreed[] = {now - poll->asked_at, now - x->loop_start,
                        loop->trip_sweep ? loop->trip_sweep->trips : 1,
                        shares_condition || sent != poll->bytes_sent};
    sm_world_max(x->world, agreed, SM_COUNT(agreed));
    int64_t fitting = poll->interval * PAUSE_NANOSECONDS / sm_max(agreed[SINCE_ASKED], 1);
    int64_t most =
        sm_min(2 * poll->interval, agreed[WAITS] ? LONGEST_WITH_WAITS : LONGEST_INTERVAL);
    int64_t interval = sm_max(sm_min(fitting, most), 1);
    *poll = (sm_loop_poll){interval, interval, agreed[SWEEP_TRIPS], now, sent};
    return x->interrupt(x->interrupt_context, agreed[SINCE_START], err);
}

static bool is_time_to_ask(const sm_loop_poll *poll, int64_t trips)
{
    return poll->trips_left <= 0 && (poll->multiple <= 1 || trips % poll->multiple == 0);
}

static sm_status loop_goes_on(sm_executable *x, const sm_instruction *instruction, int64_t trips,
                              bool *again, sm_error *err)
{
    const sm_bound_region *condition = &instruction->regions[0], *body = &instruction->regions[1];
    if (sm_attr_present(instruction->node, SM_ATTR_TRIP_COUNT)) {
        *again = trips < sm_attr_int(instruction->node, SM_ATTR_TRIP_COUNT);
        return SM_OK;
    }
    *again = false;
    if (instruction->predicate.is_local && trips > 0)
        return SM_OK;
    activate(x, instruction, condition, body, -1);
    SM_TRY(run_region(x, condition, err));
    agree(x, &instruction->predicate);
    *again = activate(x, instruction, body, condition, 1) || instruction->predicate.is_local;
    return SM_OK;
}

/* An observer or a follower must see each instruction end. */
static bool is_watched(const sm_executable *x)
{
    return x->observe || x->follow;
}

/* How many trips the teams can do from here on, before the ranks next ask the interrupt. */
static int64_t trips_for_teams(const sm_executable *x, const sm_instruction *loop, int64_t trips,
                               const sm_loop_poll *poll)
{
    if (!loop->body_in_teams || is_watched(x))
        return 0;
    const int64_t left = sm_attr_int(loop->node, SM_ATTR_TRIP_COUNT) - trips;
    return poll ? sm_min(left, sm_max(poll->trips_left, 1)) : left;
}

static sm_status run_trips(sm_executable *x, const sm_instruction *instruction, sm_error *err)
{
    uint64_t outer = x->progress.trips;
    const bool asks = x->interrupt && !instruction->is_brief;
    sm_loop_poll unused = {0}, *poll = asks ? &x->polls[instruction->node->id] : &unused;
    for (int64_t trips = 0, done;; trips += done, poll->trips_left -= done) {
        if (asks && is_time_to_ask(poll, trips))
            SM_TRY(ask_interrupt(x, instruction, err));
        if (can_sweep(x, instruction, trips)) {
            sm_run_sweep(x, instruction->trip_sweep, trips);
            done = instruction->trip_sweep->trips;
            continue;
        }
        done = trips_for_teams(x, instruction, trips, asks ? poll : NULL);
        if (done > 0) {
            sm_run_trips_in_teams(x, instruction, (sm_span){trips, trips + done});
            continue;
        }
        x->progress.trips = x->observe ? sm_hash(outer, &trips, sizeof trips) : 0;
        bool again;
        SM_TRY(loop_goes_on(x, instruction, trips, &again, err));
        if (!again)
            return SM_OK;
        sm_move_cursors(x, instruction, &x->all, trips);
        SM_TRY(run_region(x, &instruction->regions[1], err));
        sm_swap_states(x, instruction, &x->all);
        done = 1;
    }
}

static sm_status run_while(sm_executable *x, const sm_instruction *instruction,
                           const sm_bound_region *outer, sm_error *err)
{
    activate(x, instruction, &instruction->regions[1], outer, -1);
    uint64_t outer_trips = x->progress.trips;
    int64_t outer_start = x->loop_start;
    if (x->interrupt && !outer_start)
        x->loop_start = sm_nanoseconds();
    sm_status status = run_trips(x, instruction, err);
    x->loop_start = outer_start;
    x->progress.trips = outer_trips;
    sm_finish_prefetches(x, instruction);
    sm_restore_states(x, instruction, &x->all);
    return status;
}

static sm_status run_conditional(sm_executable *x, const sm_instruction *instruction,
                                 const sm_bound_region *outer, sm_error *err)
{
    agree(x, &instruction->predicate);
    for (int r = 0; r < instruction->node->region_count; r++)
        if (activate(x, instruction, &instruction->regions[r], outer, r))
            SM_TRY(run_region(x, &instruction->regions[r], err));
    return SM_OK;
}

static sm_status run_instruction(sm_executable *x, const sm_instruction *instruction,
                                 const sm_bound_region *region, sm_error *err)
{
    switch (instruction->node->op) {
    case SM_OP_WHILE:
        return run_while(x, instruction, region, err);
    case SM_OP_CONDITIONAL:
        return run_conditional(x, instruction, region, err);
    case SM_OP_HOST:
        return run_host(x, instruction, err);
    default:
        if (instruction->routed)
            sm_run_routed(instruction->routed);
        else if (instruction->phase == SM_AT_ONCE)
            run_tasks(x, instruction);
        else
            sm_run_exchange(x, instruction);
        return SM_OK;
    }
}

/* An observer must see each result whole, so it gets the same tasks in the program's order. */
static sm_status run_region(sm_executable *x, const sm_bound_region *region, sm_error *err)
{
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_instruction *instruction = region->instructions.at[i];
        if (instruction->procedure) {
            SM_TRY(x->observe ? run_region(x, &instruction->procedure->plain, err)
                              : sm_run_procedure(x, instruction->procedure, err));
            continue;
        }
        if (instruction->team_run && !is_watched(x)) {
            sm_run_in_teams(x, &region->instructions.at[i]);
            i += instruction->team_run - 1;
            continue;
        }
        if (instruction->sweep && !x->observe) {
            sm_run_sweep(x, instruction->sweep, 0);
            i += instruction->sweep->instruction_count - 1;
            continue;
        }
        SM_TRY(run_instruction(x, instruction, region, err));
        if (instruction->phase == SM_AHEAD)
            continue;
        if (x->follow && !instruction->regions)
            sm_report_instruction(x, instruction, sm_nanoseconds());
        if (x->observe && instruction->phase != SM_START)
            sm_show_results(x, instruction);
    }
    return SM_OK;
}

sm_status sm_run_program(sm_executable *executable, sm_error *err)
{
    return run_region(executable, &executable->body, err);
}

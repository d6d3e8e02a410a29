/* Runs a procedure's functions, and asks the interrupt while they last.
 *
 * Devices run their loops each on its own, so ranks cannot meet at a given trip. They meet by the
 * clock instead: a rank that is still at work joins a meeting after each pause, and one that has
 * finished joins every meeting until all have. */
#include "exec/run/procedure.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "collectives/world/spin.h"

enum { PAUSE_NANOSECONDS = 25000000 };

typedef struct {
    sm_executable *executable;
    const sm_procedure *procedure;
    bool asks;
    pthread_t caller; /* the only thread that may meet the other ranks */
    int64_t start, met_at;
    atomic_int teams_done;
    atomic_bool stopped;
    sm_status status;
    sm_error *err;
} procedure_run;

/* Gives whether any rank is still at work and may go on. */
static bool meet(procedure_run *run, bool is_at_work)
{
    sm_executable *x = run->executable;
    int64_t agreed[] = {is_at_work, sm_nanoseconds() - run->start};
    sm_world_max(x->world, agreed, SM_COUNT(agreed));
    if (agreed[0])
        run->status = x->interrupt(x->interrupt_context, agreed[1], run->err);
    run->met_at = sm_nanoseconds();
    atomic_store(&run->stopped, run->status != SM_OK);
    return agreed[0] && run->status == SM_OK;
}

bool sm_procedure_must_stop(void *context)
{
    procedure_run *run = context;
    if (run->asks && pthread_equal(pthread_self(), run->caller) && !atomic_load(&run->stopped) &&
        sm_nanoseconds() - run->met_at >= PAUSE_NANOSECONDS)
        meet(run, true);
    return atomic_load(&run->stopped);
}

static void run_devices(procedure_run *run, sm_span devices, char *scratch)
{
    typedef void function(const void *const *table, char *scratch, procedure_run *run);
    for (int64_t local = devices.start; local < devices.stop && !atomic_load(&run->stopped);
         local++) {
        const sm_device_procedure *own = &run->procedure->devices[local];
        if (!sm_mask_includes(run->procedure->mask, run->executable->devices[local]))
            continue;
        ((function *)own->function->entry)(own->table, scratch, run);
        for (int i = 0; i < own->swap_count; i++)
            sm_restore_state(own->swaps[i]);
    }
}

/* The caller stays here until all teams are done, since another may be in an endless loop. */
static void run_team(void *context, int64_t index, int thread)
{
    (void)thread;
    procedure_run *run = context;
    const sm_executable *x = run->executable;
    run_devices(run, x->teams[index].devices, x->scratch + x->teams[index].scratch_offset);
    atomic_fetch_add(&run->teams_done, 1);
    const bool waits = run->asks && pthread_equal(pthread_self(), run->caller);
    for (int turn = 0;
         waits && atomic_load(&run->teams_done) < x->team_count && !sm_procedure_must_stop(run);
         turn += turn < INT16_MAX)
        sm_spin(turn);
}

/* The function's time is shared evenly among the instructions. A loop counts as one. */
static void report(const sm_executable *x, const sm_bound_region *plain, int64_t start)
{
    const int64_t elapsed = sm_nanoseconds() - start;
    for (int i = 0; i < plain->instructions.count; i++)
        sm_report_instruction(x, plain->instructions.at[i],
                              start + elapsed * (i + 1) / plain->instructions.count);
}

sm_status sm_run_procedure(sm_executable *x, const sm_procedure *procedure, sm_error *err)
{
    const bool asks = x->interrupt && !procedure->is_brief;
    const int64_t now = asks || x->follow ? sm_nanoseconds() : 0;
    procedure_run run = {.executable = x,
                         .procedure = procedure,
                         .asks = asks,
                         .caller = pthread_self(),
                         .start = x->loop_start ? x->loop_start : now,
                         .met_at = now,
                         .err = err};
    if (procedure->in_teams)
        sm_pool_run(x->leaders, x->team_count, run_team, &run);
    else
        run_devices(&run, (sm_span){0, x->device_count}, x->scratch);
    while (asks && run.status == SM_OK && meet(&run, false))
        continue;
    if (x->follow)
        report(x, &procedure->plain, now);
    return run.status;
}

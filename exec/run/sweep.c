/* Runs a sweep. */
#include "exec/run/sweep.h"

#include <string.h>

#include "base/clock.h"

/* The fusion's share of the time goes to its own instruction, which is the next. */
static void run_fused(const sm_executable *x, const sm_sweep *sweep, const sm_visit *visit)
{
    int64_t share = 0;
    sm_run_fused(visit->fused, x->scratch, x->follow ? &share : NULL);
    sweep->nanoseconds[visit->instruction] -= share;
    sweep->nanoseconds[visit->instruction + 1] += share;
}

static void run_visit(sm_executable *x, const sm_sweep *sweep, const sm_visit *visit)
{
    const sm_task *task = visit->task;
    if (!task)
        sm_run_exchange(x, sweep->instructions[visit->instruction]);
    else if (visit->fused)
        run_fused(x, sweep, visit);
    else if (task->bands)
        sm_bands_run(task->bands, &task->call, visit->bands, x->scratch);
    else
        task->kernel.run(task->kernel.state, &task->call, x->scratch);
}

/* A follower sees the instructions one after another, each with the time of all its visits. */
static void report(const sm_executable *x, const sm_sweep *sweep, int64_t now)
{
    int count = sweep->trips * sweep->instruction_count;
    for (int i = 0; i < count; i++) {
        now += sweep->nanoseconds[i];
        sm_report_instruction(x, sweep->instructions[i % sweep->instruction_count], now);
    }
    memset(sweep->nanoseconds, 0, (size_t)count * sizeof *sweep->nanoseconds);
}

void sm_run_sweep(sm_executable *x, const sm_sweep *sweep, int64_t first_trip)
{
    int64_t start = x->follow ? sm_nanoseconds() : 0, latest = start;
    bool swapped = false;
    for (const sm_visit *v = sweep->visits.at; v < sweep->visits.at + sweep->visits.count; v++) {
        if (swapped != (v->trip % 2 == 1)) {
            sm_swap_states(sweep->loop);
            swapped = !swapped;
        }
        if (sweep->loop)
            sm_move_cursors(sweep->loop, first_trip + v->trip);
        run_visit(x, sweep, v);
        if (x->follow) {
            int64_t now = sm_nanoseconds();
            sweep->nanoseconds[v->trip * sweep->instruction_count + v->instruction] += now - latest;
            latest = now;
        }
    }
    if (swapped)
        sm_swap_states(sweep->loop);
    if (x->follow)
        report(x, sweep, start);
}

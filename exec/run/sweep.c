/* Runs a sweep. */
#include "exec/run/sweep.h"

#include <string.h>

#include "base/clock.h"

/* Consecutive visits of a sweep: either all exchanges, or none. */
typedef struct {
    const sm_executable *executable;
    const sm_sweep *sweep;
    int64_t first_trip;
    const sm_visit *start, *stop;
} visit_run;

/* The fusion's share of the time goes to its own instruction, which is the next. */
static void run_fused(const sm_sweep *sweep, const sm_visit *visit, char *scratch, bool timed)
{
    int64_t share = 0;
    sm_run_fused(visit->fused, scratch, timed ? &share : NULL);
    if (!timed)
        return;
    sweep->nanoseconds[visit->instruction] -= share;
    sweep->nanoseconds[visit->instruction + 1] += share;
}

static void run_task(const sm_executable *x, const sm_sweep *sweep, const sm_visit *visit,
                     bool timed)
{
    const sm_task *task = visit->task;
    char *scratch = sm_task_scratch(x, task);
    if (visit->fused)
        run_fused(sweep, visit, scratch, timed);
    else if (task->bands)
        sm_bands_run(task->bands, &task->call, visit->bands, scratch);
    else
        task->kernel.run(task->kernel.state, &task->call, scratch);
}

/* Puts the team's states and cursors where a trip needs them. `*current` is the trip for which they
 * were placed last, or -1. */
static void enter_trip(const visit_run *r, const sm_team *team, int trip, int *current)
{
    const sm_instruction *loop = r->sweep->loop;
    if (!loop || trip == *current)
        return;
    if ((trip % 2 == 1) != (*current % 2 == 1))
        sm_swap_states(r->executable, loop, team);
    if (trip >= 0)
        sm_move_cursors(r->executable, loop, team, r->first_trip + trip);
    *current = trip;
}

static void add_time(const sm_sweep *sweep, const sm_visit *visit, int64_t *latest)
{
    const int64_t now = sm_nanoseconds();
    sweep->nanoseconds[visit->trip * sweep->instruction_count + visit->instruction] +=
        now - *latest;
    *latest = now;
}

/* A follower is told the times of the first team. */
static void run_tasks(const visit_run *r, const sm_team *team)
{
    const sm_executable *x = r->executable;
    const bool timed = x->follow && team->devices.start == 0;
    int64_t latest = timed ? sm_nanoseconds() : 0;
    int trip = -1;
    for (const sm_visit *v = r->start; v < r->stop; v++) {
        if (team != &x->all && team != v->task->team)
            continue;
        enter_trip(r, team, v->trip, &trip);
        run_task(x, r->sweep, v, timed);
        if (timed)
            add_time(r->sweep, v, &latest);
    }
    enter_trip(r, team, -1, &trip);
}

static void run_exchanges(sm_executable *x, const visit_run *r)
{
    int64_t latest = x->follow ? sm_nanoseconds() : 0;
    int trip = -1;
    for (const sm_visit *v = r->start; v < r->stop; v++) {
        enter_trip(r, &x->all, v->trip, &trip);
        sm_run_exchange(x, r->sweep->instructions[v->instruction]);
        if (x->follow)
            add_time(r->sweep, v, &latest);
    }
    enter_trip(r, &x->all, -1, &trip);
}

static void run_team(void *context, int64_t team, int thread)
{
    (void)thread;
    const visit_run *r = context;
    run_tasks(r, &r->executable->teams[team]);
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
    const int64_t start = x->follow ? sm_nanoseconds() : 0;
    visit_run r = {x, sweep, first_trip, NULL, sweep->visits.at};
    for (int left = sweep->visits.count; left > 0;) {
        for (r.start = r.stop; left > 0 && !r.stop->task == !r.start->task; left--)
            r.stop++;
        if (!r.start->task)
            run_exchanges(x, &r);
        else if (sweep->in_teams)
            sm_pool_run(x->leaders, x->team_count, run_team, &r);
        else
            run_tasks(&r, &x->all);
    }
    if (x->follow)
        report(x, sweep, start);
}

void sm_run_sweep_in_team(const sm_executable *x, const sm_sweep *sweep, const sm_team *team)
{
    if (sweep->visits.count)
        run_tasks(
            &(visit_run){x, sweep, 0, sweep->visits.at, sweep->visits.at + sweep->visits.count},
            team);
}

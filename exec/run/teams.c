/* Runs instructions on each team's own devices. */
#include "exec/run/teams.h"

#include "exec/run/sweep.h"

typedef struct {
    const sm_executable *executable;
    sm_instruction *const *instructions;
    int count;
    const sm_instruction *single; /* an instruction, or the loop of `trips` */
    sm_span trips;
} team_job;

static void run_tasks(const sm_executable *x, const sm_instruction *instruction, int team)
{
    char *scratch = x->scratch + x->teams[team].scratch_offset;
    for (int i = instruction->team_tasks[team]; i < instruction->team_tasks[team + 1]; i++) {
        const sm_task *task = &instruction->tasks.at[i];
        if (sm_mask_includes(instruction->mask, task->device))
            task->kernel.run(task->kernel.state, &task->call, scratch);
    }
}

static void run_instructions(const sm_executable *x, sm_instruction *const *instructions, int count,
                             int team);

static void run_trips(const sm_executable *x, const sm_instruction *loop, sm_span trips, int team)
{
    const sm_bound_region *body = &loop->regions[1];
    for (int64_t trip = trips.start; trip < trips.stop; trip++) {
        sm_move_cursors(x, loop, &x->teams[team], trip);
        run_instructions(x, body->instructions.at, body->instructions.count, team);
        sm_swap_states(x, loop, &x->teams[team]);
    }
}

static void run_instructions(const sm_executable *x, sm_instruction *const *instructions, int count,
                             int team)
{
    for (int i = 0; i < count; i++) {
        const sm_instruction *instruction = instructions[i];
        if (instruction->sweep) {
            sm_run_sweep_in_team(x, instruction->sweep, &x->teams[team]);
            i += instruction->sweep->instruction_count - 1;
        } else if (instruction->regions) {
            const int64_t trips = sm_attr_int(instruction->node, SM_ATTR_TRIP_COUNT);
            run_trips(x, instruction, (sm_span){0, trips}, team);
            sm_restore_states(x, instruction, &x->teams[team]);
        } else {
            run_tasks(x, instruction, team);
        }
    }
}

static void do_instructions(void *context, int64_t team, int thread)
{
    (void)thread;
    const team_job *job = context;
    run_instructions(job->executable, job->instructions, job->count, (int)team);
}

static void do_tasks(void *context, int64_t team, int thread)
{
    (void)thread;
    const team_job *job = context;
    run_tasks(job->executable, job->single, (int)team);
}

static void do_trips(void *context, int64_t team, int thread)
{
    (void)thread;
    const team_job *job = context;
    run_trips(job->executable, job->single, job->trips, (int)team);
}

void sm_run_in_teams(const sm_executable *x, sm_instruction *const *instructions)
{
    team_job job = {x, instructions, instructions[0]->team_run, NULL, {0}};
    sm_pool_run(instructions[0]->run_is_slight ? NULL : x->leaders, x->team_count, do_instructions,
                &job);
}

void sm_run_one_in_teams(const sm_executable *x, const sm_instruction *instruction)
{
    team_job job = {.executable = x, .single = instruction};
    sm_pool_run(x->leaders, x->team_count, do_tasks, &job);
}

void sm_run_trips_in_teams(const sm_executable *x, const sm_instruction *loop, sm_span trips)
{
    team_job job = {.executable = x, .single = loop, .trips = trips};
    sm_pool_run(x->leaders, x->team_count, do_trips, &job);
}

/* Temporaries overlap, so one thread does all of a device's. */
static void commit_device(void *context, int64_t local, int thread)
{
    (void)thread;
    const sm_executable *x = ((const team_job *)context)->executable;
    const sm_memory_plan *memory = x->plan->memory;
    for (int i = 0; i < memory->buffers.count; i++) {
        const sm_planned_buffer *buffer = memory->buffers.at[i];
        const sm_slot *slot = sm_slot_at(&x->slots, buffer, (int)local);
        if (buffer->allocation < 0 && !buffer->cursor_bytes)
            sm_commit_memory(slot->data, slot->used_bytes);
    }
}

void sm_commit_temporaries(const sm_executable *x)
{
    sm_pool_run(x->leaders, x->device_count, commit_device, &(team_job){.executable = x});
}

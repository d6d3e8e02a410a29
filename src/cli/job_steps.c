/* The stages that run the program and measure it. */
#include "cli/job.h"

#include <sys/resource.h>

#include "base/clock.h"

/* A tile that a run overwrites, and what it held before. */
typedef struct {
    sm_view tile, original;
} refill;

typedef struct {
    sm_job *job;
    SM_LIST(refill) refills;
} stepper;

static sm_status prepare(void *context, sm_error *err)
{
    (void)err;
    stepper *s = context;
    sm_job *job = s->job;
    int repeat = job->request->repeat;
    job->stats = (sm_stats){.ranks = job->map.ranks,
                            .devices = job->map.devices,
                            .threads = sm_pool_threads(job->cpu.pool),
                            .isa = sm_isa_name(job->cpu.isa),
                            .step_nanoseconds = SM_NEW(job->arena, int64_t, repeat),
                            .step_count = repeat};
    for (int input = 0; repeat > 1 && input < job->program->inputs.count; input++) {
        if (!sm_executable_consumes(job->executable, input))
            continue;
        sm_tiles tiles = sm_job_tiles(job->arena, job, SM_INPUT_SIDE, input);
        sm_tiles originals = sm_tiles_like(job->arena, tiles);
        for (int i = 0; i < tiles.count; i++) {
            sm_view_copy(&originals.at[i], &tiles.at[i]);
            SM_PUSH(job->arena, s->refills, (refill){tiles.at[i], originals.at[i]});
        }
    }
    return SM_OK;
}

static sm_status timed_step(sm_job *job, int step, sm_error *err)
{
    sm_world_barrier(job->world);
    sm_job_begin_recording(job, step);
    int64_t start = sm_nanoseconds();
    SM_TRY(sm_executable_run(job->executable, err));
    sm_world_barrier(job->world);
    job->stats.step_nanoseconds[step] = sm_nanoseconds() - start;
    return SM_OK;
}

sm_status sm_job_run_steps(sm_job *job, sm_error *err)
{
    stepper s = {.job = job};
    SM_TRY(sm_world_agree(job->world, sm_arena_protect(job->arena, prepare, &s, err), err));
    sm_stats *stats = &job->stats;
    SM_TRY(timed_step(job, 0, err));
    stats->bytes_sent = sm_executable_bytes_sent(job->executable);
    for (int step = 1; step < stats->step_count; step++) {
        for (int i = 0; i < s.refills.count; i++)
            sm_view_copy(&s.refills.at[i].tile, &s.refills.at[i].original);
        SM_TRY(timed_step(job, step, err));
    }
    sm_world_max(job->world, stats->step_nanoseconds, stats->step_count);
    sm_world_max(job->world, &stats->bytes_sent, 1);
    return SM_OK;
}

sm_status sm_job_write_stats(sm_job *job, sm_error *err)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    job->stats.max_rss_bytes = (int64_t)usage.ru_maxrss * 1024;
    sm_world_max(job->world, &job->stats.max_rss_bytes, 1);
    if (!job->speaks || !job->request->stats)
        return SM_OK;
    sm_destination *file;
    SM_TRY(sm_destination_open(job->arena, job->request->stats, &file, err));
    SM_TRY(sm_stats_report_json(file->stream, &job->stats, err));
    return sm_destination_close(file, err);
}

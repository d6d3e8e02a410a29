/* The order of the stages, and those that are one call into src/job. */
#include "cli/run/stages.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "cli/run/agreement.h"
#include "cli/run/prepare.h"
#include "cli/run/search.h"
#include "cli/run/stepping.h"
#include "cli/run/summary.h"
#include "cli/signals.h"
#include "exec/runtime/memory_check.h"
#include "job/checks/expect.h"
#include "job/checks/verify.h"
#include "job/files/outputs.h"
#include "job/replicas.h"
#include "job/steps/carries.h"

typedef sm_status stage(sm_run *run, sm_error *err);

static sm_status find_cpu(sm_run *run, sm_error *err)
{
    return sm_launch_find_cpu(&run->launch, err);
}

static sm_status plan(sm_run *run, sm_error *err)
{
    sm_job *job = run->job;
    sm_world_label(job->world, "planning");
    const sm_planning *planning = &run->request.planning;
    int ranks = sm_world_size(job->world);
    SM_TRY(
        sm_planning_plan(job->arena, planning, job->program, job->plugins, ranks, &job->plan, err));
    if (sm_device_map_create(job->plan->device_count, ranks, &job->map, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "%s", planning->program);
    return SM_OK;
}

static sm_status check_planned_results(sm_run *run, sm_error *err)
{
    SM_TRY(sm_replicas_check(run->job->arena, run->job->plan, err));
    if (run->request.expect)
        SM_TRY(sm_expected_check_shapes(run->job, &run->expected_match, err));
    return sm_carries_check(run->job, err);
}

static sm_status check_memory(sm_run *run, sm_error *err)
{
    const sm_job *job = run->job;
    int64_t extra_bytes = sm_steps_extra_bytes(job, &run->steps);
    if (sm_memory_check(job->arena, job->world, job->map, job->plan,
                        sm_pool_threads(job->runtime->cpu.pool), extra_bytes, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "%s", run->request.planning.program);
    return SM_OK;
}

static sm_status bind(sm_run *run, sm_error *err)
{
    return sm_job_bind(run->job, err);
}

/* A checkpoint's tensors override the given ones. Unlike a SavedModel's, they have their own
 * CRC. */
static sm_status read_inputs(sm_run *run, sm_error *err)
{
    const sm_graph *program = run->job->program;
    for (int i = 0; run->checkpoint.resumed.step && i < program->inputs.count; i++)
        if (program->inputs.at[i].fed_by && program->inputs.at[i].stored->has_own_crc)
            run->inputs.match.tensors[i] = program->inputs.at[i].stored;
    SM_TRY(sm_inputs_read(run->job, &run->inputs, &run->first_rounded, err));
    sm_world_max(run->job->world, &run->replaces_state, 1);
    if (run->replaces_state)
        run->at_start = sm_count_nonfinite(run->job->arena, run->job);
    if (!run->request.checkpoint)
        return SM_OK;
    return sm_job_checkpoint_begin(run->job, &run->checkpoint, run->inputs.match.tensors, err);
}

static sm_status check_results(sm_run *run, sm_error *err)
{
    const sm_request *request = &run->request;
    if (request->verify)
        SM_TRY(sm_job_verify(run->job, &run->inputs, request->tolerance, err));
    if (request->until && !run->outcome.until_is_met)
        sm_job_warn(run->job, "%s was still false after step %d, the last", request->until,
                    run->outcome.step);
    if (!request->expect)
        return SM_OK;
    return sm_expected_check(run->job, &run->expected_match, request->tolerance, &run->worst_error,
                             err);
}

static sm_status write_outputs_to(sm_run *run, const char *path, sm_error *err)
{
    SM_TRY(sm_outputs_write(run->job, path, run->request.part_bytes, err));
    run->outputs_are_written = true;
    return SM_OK;
}

/* For a path that the user did not give, which has not been checked before the steps. */
static sm_status divert_outputs(sm_run *run, const char *path, sm_error *err)
{
    const sm_job *job = run->job;
    SM_TRY(sm_world_agree(job->world, sm_outputs_check(job, path, (sm_source_files){0}, err), err));
    return write_outputs_to(run, path, err);
}

/* A job that resumes from the last step has no step left that would give the results again. */
static sm_status rescue_outputs(sm_run *run, sm_error *err)
{
    return divert_outputs(run, sm_run_rescue_path(run, run->outcome.step), err);
}

/* A state that has turned non-finite goes beside the file that it came from. */
static sm_status write_outputs(sm_run *run, sm_error *err)
{
    sm_job *job = run->job;
    const char *path = run->request.outputs;
    const sm_nonfinite *allowed = run->request.checkpoint ? run->checkpoint.allowed : run->at_start;
    sm_error divergence;
    if (!run->replaces_state ||
        sm_check_finite(job->arena, job, allowed, run->outcome.step, &divergence) == SM_OK)
        return path ? write_outputs_to(run, path, err) : SM_OK;
    const char *beside = sm_format(job->arena, "%.*snonfinite-%s", (int)(basename(path) - path),
                                   path, basename(path));
    SM_TRY(divert_outputs(run, beside, err));
    return sm_fail(err, SM_FAILED, (sm_loc){.file = path},
                   "%s, so this stays as it was; the results are in %s", divergence.text, beside);
}

static sm_status save(sm_run *run, sm_error *err)
{
    if (!run->request.checkpoint)
        return SM_OK;
    run->checkpoint.notes.finished = run->outcome.until_is_met ? "until" : NULL;
    SM_TRY(sm_job_checkpoint_save(run->job, &run->checkpoint, run->outcome.step, err));
    return sm_job_checkpoint_check(&run->checkpoint, run->outcome.step, err);
}

/* Saves the checkpoint before the outputs if a signal has come, since a kill may follow, or if the
 * outputs go down a pipe, which may block for ever. */
static sm_status save_if_urgent(sm_run *run, sm_error *err)
{
    const char *path = run->request.outputs;
    struct stat facts;
    int64_t is_urgent = sm_noted_signal() || sm_is_standard_output(path) ||
                        (path && stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode));
    sm_world_max(run->job->world, &is_urgent, 1);
    return is_urgent ? save(run, err) : SM_OK;
}

static sm_status write_stats(sm_run *run, sm_error *err)
{
    sm_stats *stats = &run->outcome.stats;
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    stats->max_rss_bytes = (int64_t)usage.ru_maxrss * 1024;
    sm_world_max(run->job->world, &stats->max_rss_bytes, 1);
    if (!sm_job_is_first(run->job) || !run->request.stats)
        return SM_OK;
    sm_destination *file;
    SM_TRY(sm_destination_open(run->job->arena, run->request.stats, &file, err));
    SM_TRY(sm_stats_report_json(file->stream, stats, err));
    return sm_destination_close(file, err);
}

static sm_status write_trace(sm_run *run, sm_error *err)
{
    const char *path = run->request.trace;
    return path ? sm_recorder_write_trace(run->steps.recorder, path, err) : SM_OK;
}

/* All that can refuse the user's input comes before any warning, so its message stands alone. */
static stage *const stages_up_to_steps[] = {
    sm_run_compare_requests,
    find_cpu,
    sm_run_open_inputs,
    sm_run_read_program,
    sm_run_choose_results,
    sm_run_lock_checkpoint,
    sm_run_match_tensors,
    sm_run_check_destinations,
    sm_run_search,
    plan,
    sm_run_compare_plans,
    check_planned_results,
    check_memory,
    bind,
    read_inputs,
    sm_run_warn,
    sm_run_take_steps,
};

typedef struct {
    sm_run *run;
    stage *function;
    sm_status status; /* of the first stage that failed */
    sm_error *err;
} stage_runner;

static sm_status call_stage(void *context, sm_error *err)
{
    const stage_runner *r = context;
    return r->function(r->run, err);
}

/* Performs a stage even after an earlier one has failed, and gives whether this one succeeded. */
static bool attempt(stage_runner *r, stage *function)
{
    sm_error later;
    r->function = function;
    sm_status status =
        sm_launch_stage(&r->run->launch, call_stage, r, r->status == SM_OK ? r->err : &later);
    r->status = r->status == SM_OK ? status : r->status;
    return status == SM_OK;
}

/* Tries to write every file, even if an earlier one fails. The checkpoint follows the outputs, so
 * that a job which is killed before it has written them still has a step to take when it
 * resumes. */
static void write_files(stage_runner *r)
{
    attempt(r, save_if_urgent);
    bool is_right = attempt(r, check_results);
    const sm_run *run = r->run;
    bool needs_rescue = is_right && !attempt(r, write_outputs) && !run->outputs_are_written;
    attempt(r, save);
    bool is_rescued = needs_rescue && run->request.checkpoint && attempt(r, rescue_outputs);
    if (is_right)
        attempt(r, write_stats);
    attempt(r, write_trace);
    if (is_rescued)
        sm_error_set(r->err, r->status, SM_NOWHERE, "%s; the results are in %s", r->err->text,
                     sm_run_rescue_path(run, run->outcome.step));
    if (r->status != SM_OK && run->checkpoint.saved_step == run->outcome.step)
        sm_error_set(r->err, r->status, SM_NOWHERE, "%s; the state after step %d is saved in %s",
                     r->err->text, run->outcome.step, run->checkpoint.path);
}

sm_status sm_run_perform(sm_arena *arena, sm_run *run, sm_error *err)
{
    const sm_request *request = &run->request;
    run->job = &run->launch.job;
    run->checkpoint.path = request->checkpoint;
    run->checkpoint.resume = request->resume;
    run->checkpoint.allow_other_program = request->allow_other_program;
    run->steps =
        (sm_step_options){.last = request->steps ? request->steps : 1,
                          .repeat = request->repeat,
                          .loop_seconds = run->launch.timeout > 0 ? run->launch.timeout : 0,
                          .checkpoint = request->checkpoint ? &run->checkpoint : NULL,
                          .checkpoint_every = request->checkpoint_every};
    run->launch.checkpoint = run->steps.checkpoint;
    SM_TRY(sm_launch_start(arena, &run->launch, err));
    stage_runner r = {.run = run, .err = err};
    for (int i = 0; r.status == SM_OK && i < SM_COUNT(stages_up_to_steps); i++)
        attempt(&r, stages_up_to_steps[i]);
    if (r.status == SM_OK)
        write_files(&r);
    attempt(&r, sm_run_end_steps);
    if (r.status == SM_OK)
        attempt(&r, sm_run_print_summary);
    return sm_launch_finish(&run->launch, r.status, err);
}

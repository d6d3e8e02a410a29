/* shardmill run: its options, and the order of its stages. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/job.h"

static sm_status try_destinations(sm_job *job, sm_error *err)
{
    if (!job->speaks)
        return SM_OK;
    SM_TRY(sm_destination_try(job->arena, job->request->outputs, err));
    SM_TRY(sm_destination_try(job->arena, job->request->trace, err));
    return sm_destination_try(job->arena, job->request->stats, err);
}

static sm_status warn(sm_job *job, sm_error *err)
{
    (void)err;
    if (!job->speaks)
        return SM_OK;
    sm_planning_warn(job->plan);
    if (job->inputs.note)
        sm_console_warning(job->inputs.note);
    if (job->expected.note)
        sm_console_warning(job->expected.note);
    return SM_OK;
}

static sm_stage *const stages[] = {
    /* All that can refuse the user's input comes before any warning, so its message stands alone.
     */
    sm_job_find_cpu,
    sm_job_open_inputs,
    sm_job_read_program,
    sm_job_open_tensors,
    try_destinations,
    sm_job_plan,
    sm_job_compare_plans,
    sm_job_bind,
    sm_job_read_inputs,
    sm_job_verify_inputs,
    sm_job_prepare_profile,
    warn,
    /* The outputs take their name only when nothing else can fail. */
    sm_job_run_steps,
    sm_job_write_trace,
    sm_job_verify,
    sm_job_check_results,
    sm_job_write_outputs,
    sm_job_write_stats,
    sm_job_commit_outputs,
    sm_job_print_results,
    sm_job_print_profile,
    NULL,
};

bool sm_request_takes_stdout(const sm_request *request)
{
    return sm_is_standard_output(request->outputs) || sm_is_standard_output(request->stats) ||
           sm_is_standard_output(request->trace);
}

static sm_status check_request(const sm_request *request, sm_error *err)
{
    SM_TRY(sm_destinations_differ("--outputs", request->outputs, "--stats", request->stats, err));
    SM_TRY(sm_destinations_differ("--outputs", request->outputs, "--trace", request->trace, err));
    SM_TRY(sm_destinations_differ("--stats", request->stats, "--trace", request->trace, err));
    if (request->tolerance >= 0 && !request->expect && !request->verify)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "--tolerance needs --expect or --verify");
    return SM_OK;
}

sm_status sm_command_run(int argc, char **argv, sm_arena *arena, sm_error *err)
{
    enum { MOST_REPEATS = 100000000 };
    sm_request request = {.tolerance = -1, .repeat = 1};
    const sm_option options[] = {
        {"--inputs", "FILE", ".npz, .safetensors or NAME=FILE.npy; may be repeated",
         .list = &request.inputs},
        {"--outputs", "FILE", "write the results as an .npz file, instead of summarising them",
         .path = &request.outputs},
        {"--expect", "FILE", "fail unless the results match these", .path = &request.expect},
        {"--verify", NULL, "fail unless an unsharded run agrees; names the first op that differs",
         .flag = &request.verify},
        {"--tolerance", "X", "the relative error that these two allow (default: by type)",
         .real = &request.tolerance},
        sm_devices_option(&request.planning),
        sm_spec_option(&request.planning),
        sm_plugin_option(&request.planning),
        sm_fetch_option(&request.planning),
        sm_signature_option(&request.planning),
        sm_no_overlap_option(&request.planning),
        {"--repeat", "K", "run K times from the same inputs, for timing", .count = &request.repeat,
         .most = MOST_REPEATS},
        {"--stats", "FILE", "write times, traffic and memory as JSON; - is standard output",
         .path = &request.stats},
        {"--profile", NULL, "print the time, arithmetic, bytes and imbalance of each op",
         .flag = &request.profile},
        {"--trace", "FILE", "write the last run's timeline, for ui.perfetto.dev",
         .path = &request.trace},
        sm_threads_option(&request),
        sm_isa_option(&request),
    };
    const sm_usage usage = {"run", "PROGRAM",
                            "Runs a program. Under mpirun the ranks share its devices; alone, one "
                            "process has them all.",
                            options, .option_count = SM_COUNT(options)};
    SM_TRY(sm_options_parse(arena, &usage, argc, argv, &request.planning.program, err));
    if (!request.planning.program)
        return SM_OK;
    SM_TRY(check_request(&request, err));
    return sm_job_perform(arena, &request, stages, err);
}

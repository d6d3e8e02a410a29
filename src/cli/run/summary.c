/* Prints the outputs, the time of a step, and the profile. */
#include "cli/run/summary.h"

#include "cli/console.h"
#include "report/run/values.h"
#include "report/search.h"
#include "report/table.h"

static void print_digests(const sm_job *job)
{
    int count = job->program->outputs.count;
    sm_digest *mine = SM_NEW(job->arena, sm_digest, count);
    for (int output = 0; output < count; output++) {
        sm_tiles tiles = sm_job_tiles(job->arena, job, SM_OUTPUT_SIDE, output);
        const sm_shape shape = sm_job_shape(job, SM_OUTPUT_SIDE, output);
        for (int i = 0; i < tiles.count; i++) {
            sm_arena *scratch = sm_arena_child(job->arena);
            const sm_view tile = sm_view_unpacked(scratch, &tiles.at[i]);
            sm_digest_add(&mine[output], &shape, &tile);
            sm_arena_destroy(scratch);
        }
    }
    sm_digest *all = sm_job_gather(job->arena, job, mine, count * sizeof *all);
    if (!sm_job_is_first(job))
        return;
    for (int64_t i = count; i < (int64_t)count * job->map.ranks; i++)
        sm_digest_merge(&all[i % count], &all[i]);

    sm_table table = {.arena = job->arena, .alignment = "rlll"};
    for (int output = 0; output < count; output++) {
        const char *name = job->program->outputs.at[output].name;
        const sm_shape shape = sm_job_shape(job, SM_OUTPUT_SIDE, output);
        sm_table_add(&table, "%d", output);
        sm_table_add(&table, "%s", name ? name : "");
        sm_table_add(&table, "%s", sm_shape_text(&shape).text);
        sm_table_add(&table, "%s", sm_digest_text(job->arena, &all[output], &shape));
    }
    puts(count ? "Outputs" : "Outputs: none");
    sm_table_print(stdout, &table);
}

static void print_results(const sm_run *run)
{
    const sm_request *request = &run->request;
    if (sm_is_standard_output(request->stats) || sm_is_standard_output(request->trace))
        return;
    if (!request->outputs)
        print_digests(run->job);
    if (!sm_job_is_first(run->job) || sm_is_standard_output(request->outputs))
        return;
    sm_search_report_text(stdout, run->job->program);
    sm_stats_report_text(run->job->arena, stdout, &run->outcome.stats);
    if (run->outcome.until_is_met)
        printf("Ended by --until after step %d\n", run->outcome.step);
    if (request->verify)
        puts("The outputs match those of an unsharded run");
    if (request->expect)
        printf("The outputs match %s: the largest relative error is %.2g\n", request->expect,
               run->worst_error);
}

sm_status sm_run_print_summary(sm_run *run, sm_error *err)
{
    (void)err;
    int64_t is_stuck = sm_console_is_stuck(stdout);
    sm_world_max(run->job->world, &is_stuck, 1);
    if (is_stuck)
        return SM_OK;
    print_results(run);
    if (!run->request.profile)
        return SM_OK;
    const sm_profile profile = sm_recorder_profile(run->steps.recorder);
    if (sm_job_is_first(run->job))
        sm_profile_print(run->job->arena, sm_request_takes_stdout(&run->request) ? stderr : stdout,
                         &profile);
    return SM_OK;
}

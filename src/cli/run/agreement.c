/* Compares the ranks' options, plans and files. */
#include "cli/run/agreement.h"

#include "base/text/strbuf.h"
#include "exec/runtime/agreement.h"
#include "job/files/outputs.h"

static sm_fact fact_of_number(sm_arena *arena, const char *option, int number)
{
    return sm_fact_of_text(option, number ? sm_format(arena, "%d", number) : "none");
}

static sm_fact fact_of_presence(const char *option, bool given)
{
    return sm_fact_of_text(option, given ? "given" : "absent");
}

/* A file may have another path on each host. */
static sm_fact fact_of_file(const char *option, const char *path)
{
    return sm_is_standard_output(path) ? sm_fact_of_text(option, "standard output")
                                       : fact_of_presence(option, path);
}

static sm_fact fact_of_words(sm_arena *arena, const char *option, sm_words words)
{
    sm_strbuf text = {.arena = arena};
    for (int i = 0; i < words.count; i++)
        sm_strbuf_print(&text, "%s%s", i ? " " : "", words.at[i]);
    return sm_fact_of_text(option, words.count ? text.data : "none");
}

/* The options here decide which collective calls a rank makes, or what it computes. */
sm_status sm_run_compare_requests(sm_run *run, sm_error *err)
{
    const sm_job *job = run->job;
    sm_world_label(job->world, "the start of the job");
    const sm_request *request = &run->request;
    sm_arena *arena = job->arena;
    SM_TRY(sm_agreement_versions(arena, job->world, err));
    const sm_fact facts[] = {
        fact_of_number(arena, "--steps", request->steps),
        fact_of_number(arena, "--repeat", request->repeat),
        fact_of_words(arena, "--carry", request->planning.carries),
        fact_of_words(arena, "--log", request->logs),
        sm_fact_of_text("--until", request->until ? request->until : "none"),
        fact_of_file("--checkpoint", request->checkpoint),
        fact_of_number(arena, "--checkpoint-every", request->checkpoint_every),
        fact_of_presence("--resume", request->resume),
        {"--outputs", request->outputs ? sm_output_kind(request->outputs) : SM_FILE_UNKNOWN,
         request->outputs ? request->outputs : "none"},
        sm_fact_of_text("--part-size", sm_format(arena, "%.17g", request->part_bytes)),
        fact_of_presence("--expect", request->expect),
        sm_fact_of_text("--tolerance", sm_format(arena, "%g", request->tolerance)),
        fact_of_presence("--no-overlap", request->planning.no_overlap),
        fact_of_presence("--auto", request->planning.search),
        fact_of_presence("--no-auto", request->planning.no_search),
        fact_of_presence("--ignore-annotations", request->planning.ignore_annotations),
        fact_of_presence("--verify", request->verify),
        fact_of_presence("--profile", request->profile),
        fact_of_file("--stats", request->stats),
        fact_of_file("--trace", request->trace),
    };
    return sm_agreement_check(arena, job->world, facts, SM_COUNT(facts), err);
}

/* The program fixes its inputs' shapes, but not whether a file has a stack of them, nor how
 * high. */
static sm_status compare_inputs(const sm_run *run, sm_error *err)
{
    const sm_job *job = run->job;
    int count = job->program->inputs.count;
    sm_fact *facts = SM_NEW(job->arena, sm_fact, count);
    for (int i = 0; i < count; i++) {
        sm_shape shape = run->inputs.match.tensors[i]->shape;
        shape.type = job->program->body->parameters.at[i]->shape.type;
        const char *role = sm_port_text(job->arena, job->program, SM_INPUT_SIDE, i);
        facts[i] = sm_fact_of_text(sm_format(job->arena, "shape for %s", role),
                                   sm_format(job->arena, "%s", sm_shape_text(&shape).text));
    }
    return sm_agreement_check(job->arena, job->world, facts, count, err);
}

sm_status sm_run_compare_plans(sm_run *run, sm_error *err)
{
    const sm_job *job = run->job;
    const sm_fact plan = {"plan", job->plan->hash, NULL};
    if (sm_agreement_check(job->arena, job->world, &plan, 1, err) != SM_OK)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = run->request.planning.program},
                       "%s; all ranks need the same program, spec and --devices", err->text);
    SM_TRY(sm_job_checkpoint_compare(job, &run->checkpoint, err));
    return compare_inputs(run, err);
}

/* shardmill plan: partitions a program and reports on it, with neither MPI nor data. */
#include <malloc.h>
#include <math.h>

#include "base/text/strbuf.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/meshes.h"
#include "job/files/destination.h"
#include "job/ports.h"
#include "job/search.h"
#include "partition/handover/handover.h"
#include "report/json_output.h"
#include "report/plan/report.h"
#include "report/units.h"

/* An absent text is NULL, and an absent limit is negative. */
typedef struct {
    sm_planning planning;
    const char *machine, *json, *html, *why, *mesh, *written_spec, *stablehlo;
    sm_handover_options handover;
    bool sweep;
    double remedy_trials;
    double max_memory, max_bytes, max_seconds;
} request;

static bool takes_standard_output(const request *r)
{
    return sm_is_standard_output(r->json) || sm_is_standard_output(r->html) ||
           sm_is_standard_output(r->written_spec) || sm_is_standard_output(r->stablehlo);
}

static sm_status check_request(sm_arena *arena, const request *r, sm_error *err)
{
    const sm_file_option files[] = {{"--json", r->json},
                                    {"--html", r->html},
                                    {"--write-spec", r->written_spec},
                                    {"--stablehlo", r->stablehlo}};
    SM_TRY(sm_destinations_differ(arena, files, SM_COUNT(files), err));
    SM_TRY(sm_planning_check(&r->planning, err));
    if (r->sweep && (r->planning.search || r->planning.ignore_annotations || r->written_spec))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "--sweep ranks meshes for the shardings that are given; leave it out to "
                       "search or to write a spec");
    if (r->sweep && r->stablehlo)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "--stablehlo writes one plan; pick it with --mesh in place of --sweep");
    if (r->handover.space_to_depth && !r->stablehlo)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "--space-to-depth changes only what --stablehlo writes; give both");
    if (r->why && takes_standard_output(r))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "--why prints to standard output, so give the report a file");
    bool limited = r->max_bytes >= 0 || r->max_seconds >= 0;
    if (r->sweep && (r->html || r->why || r->planning.dump || limited))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "--html, --why, --dump, --max-bytes and --max-seconds are about one plan; "
                       "pick it with --mesh in place of --sweep");
    return SM_OK;
}

static sm_status check_destinations(sm_arena *arena, const request *r, sm_error *err)
{
    sm_source_files sources = sm_planning_sources(arena, &r->planning);
    SM_TRY(sm_check_destination(arena, r->json, SM_FILE_PLAN, sources, err));
    SM_TRY(sm_check_destination(arena, r->written_spec, SM_FILE_SPEC, sources, err));
    SM_TRY(sm_check_destination(arena, r->stablehlo, SM_FILE_HANDOVER, sources, err));
    return sm_check_destination(arena, r->html, SM_FILE_PAGE, sources, err);
}

static void check_limit(sm_strbuf *excess, const char *what, double value, const char *option,
                        double limit, sm_quantity (*text)(double))
{
    if (limit >= 0 && value > limit)
        sm_strbuf_print(excess, "%s%s %s, which is %s over %s", excess->size ? "; " : "", what,
                        text(value).text, text(value - limit).text, option);
}

static sm_status check_budgets(const request *r, const sm_analysis *analysis, sm_error *err)
{
    const sm_plan_summary *summary = &analysis->plan->summary;
    sm_strbuf excess = {.arena = analysis->arena};
    check_limit(&excess, "a device holds", (double)summary->peak_bytes, "--max-memory",
                r->max_memory, sm_bytes_text);
    check_limit(&excess, "a device sends", (double)summary->bytes_sent, "--max-bytes", r->max_bytes,
                sm_bytes_text);
    check_limit(&excess, "a step takes", analysis->cost.step_seconds, "--max-seconds",
                r->max_seconds, sm_seconds_text);
    if (!excess.size)
        return SM_OK;
    fflush(stdout); /* so that the verdict follows the report in a log */
    return sm_fail(err, SM_FAILED, (sm_loc){.file = r->planning.program}, "%s", excess.data);
}

static sm_status report(const request *r, const sm_analysis *analysis, sm_error *err)
{
    sm_destination *file;
    if (r->why)
        SM_TRY(sm_why_report(analysis->arena, stdout, analysis->plan, r->why, err));
    if (r->json) {
        SM_TRY(sm_destination_open(analysis->arena, r->json, &file, err));
        SM_TRY(sm_json_print(file->stream, sm_plan_report_json(analysis), err));
        SM_TRY(sm_destination_close(file, err));
    }
    if (r->html) {
        SM_TRY(sm_destination_open(analysis->arena, r->html, &file, err));
        SM_TRY(sm_plan_report_html(file->stream, analysis, err));
        SM_TRY(sm_destination_close(file, err));
    }
    sm_planning_warn(analysis->plan);
    if (!r->why && !takes_standard_output(r))
        sm_plan_report_text(stdout, analysis);
    return check_budgets(r, analysis, err);
}

static sm_status write_spec(sm_arena *arena, const request *r, const sm_graph *program,
                            sm_error *err)
{
    const char *text;
    sm_destination *file;
    SM_TRY(sm_spec_in_force(arena, &r->planning, program, &text, err));
    SM_TRY(sm_destination_open(arena, r->written_spec, &file, err));
    fputs(text, file->stream);
    return sm_destination_close(file, err);
}

static sm_status hand_over(sm_arena *arena, const request *r, const sm_plan *plan, sm_error *err)
{
    sm_bytes text;
    sm_destination *file;
    SM_TRY(sm_hand_over(arena, plan, r->handover, &text, err));
    SM_TRY(sm_destination_open(arena, r->stablehlo, &file, err));
    fwrite(text.data, 1, text.size, file->stream);
    return sm_destination_close(file, err);
}

static sm_status report_sweep(sm_arena *arena, const request *r, const sm_mesh_sweep *sweep,
                              sm_error *err)
{
    if (r->json) {
        sm_destination *file;
        SM_TRY(sm_destination_open(arena, r->json, &file, err));
        SM_TRY(sm_mesh_sweep_report_json(arena, file->stream, sweep, err));
        SM_TRY(sm_destination_close(file, err));
    }
    if (!sm_is_standard_output(r->json))
        sm_mesh_sweep_report_text(arena, stdout, sweep);
    if (r->max_memory < 0 || sweep->trials.at[0].fits)
        return SM_OK;
    fflush(stdout);
    return sm_fail(err, SM_FAILED, (sm_loc){.file = r->planning.program},
                   "every mesh needs more than --max-memory");
}

/* Keeps malloc from returning memory to the system. Each planning pass frees what the next
 * allocates again, and fresh pages would cost a tenth of the time. */
static void keep_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

static sm_status perform(sm_arena *arena, const request *r, sm_error *err)
{
    keep_freed_memory();
    sm_machine machine;
    sm_graph *program;
    sm_plugins plugins = {0};
    SM_TRY(check_request(arena, r, err));
    SM_TRY(check_destinations(arena, r, err));
    SM_TRY(sm_machine_load(arena, r->machine, &machine, err));
    SM_TRY(sm_planning_load_plugins(arena, &r->planning, &plugins, err));
    sm_planning step = r->planning;
    step.carries_variables = step.carries.count > 0;
    SM_TRY(sm_planning_read(arena, &step, (sm_tensors){0}, &program, err));
    if (r->planning.carries.count)
        SM_TRY(sm_ports_carry_beside_variables(arena, program, r->planning.carries, err));
    if (r->sweep) {
        sm_mesh_sweep sweep;
        if (r->max_memory >= 0) /* a machine of 0 bytes would be one of unknown size */
            machine.memory_bytes = r->max_memory < 1 ? 1 : r->max_memory;
        SM_TRY(sm_mesh_sweep_meshes(arena, &r->planning, program, &plugins, &machine, r->mesh,
                                    &sweep, err));
        return report_sweep(arena, r, &sweep, err);
    }
    if (r->mesh)
        SM_TRY(sm_apply_mesh_option(program, r->mesh, err));
    step.max_memory = r->max_memory;
    SM_TRY(sm_search_if_wanted(&step, program, &plugins, 1, &machine, err));
    sm_plan *plan;
    SM_TRY(sm_planning_plan(arena, &r->planning, program, &plugins, 1, &plan, err));
    if (r->stablehlo)
        SM_TRY(hand_over(arena, r, plan, err));
    if (r->written_spec)
        SM_TRY(write_spec(arena, r, program, err));
    sm_analysis analysis = sm_analyse(arena, plan, &machine);
    const sm_plan_options options = sm_planning_options(&r->planning, &plugins, 1);
    int trials = r->remedy_trials >= 0 ? (int)fmin(r->remedy_trials, 1e6)
                                       : sm_usual_remedy_trials(program, plan->device_count);
    sm_plan_remedies(&analysis, program, &options, r->max_memory,
                     r->why && !r->json && !r->html ? 0 : trials);
    return report(r, &analysis, err);
}

sm_status sm_command_plan(int argc, char **argv, sm_arena *arena, sm_error *err)
{
    request r = {.machine = SM_DEFAULT_MACHINE,
                 .remedy_trials = -1,
                 .max_memory = -1,
                 .max_bytes = -1,
                 .max_seconds = -1};
    const sm_option options[] = {
        sm_devices_option(&r.planning),
        sm_spec_option(&r.planning),
        sm_auto_option(&r.planning),
        sm_no_auto_option(&r.planning),
        sm_ignore_annotations_option(&r.planning),
        {"--write-spec", "FILE", "write the shardings as a spec", .path = &r.written_spec},
        sm_plugin_option(&r.planning),
        sm_fetch_option(&r.planning),
        sm_signature_option(&r.planning),
        sm_entry_option(&r.planning),
        sm_no_overlap_option(&r.planning),
        sm_carry_option(&r.planning),
        {"--shape", "NAME=2,3", "of an input that the program leaves open; may be repeated",
         .list = &r.planning.shapes},
        {"--machine", "NAME|FILE", "what to model the time on (default: " SM_DEFAULT_MACHINE ")",
         .path = &r.machine},
        {"--json", "FILE", "write the whole report; - is standard output", .path = &r.json},
        {"--html", "FILE", "write it as a page with charts and tile grids", .path = &r.html},
        {"--stablehlo", "FILE", "write the partitioned program, for XLA to run",
         .path = &r.stablehlo},
        {"--space-to-depth", NULL, "there, fold strided stems of few channels for a TPU",
         .flag = &r.handover.space_to_depth},
        {"--why", "NAME", "trace the sharding of an input, output or op to its origin",
         .text = &r.why},
        {"--remedies", "N", "how many changes of sharding to try (default: up to 12, by size)",
         .real = &r.remedy_trials},
        {"--mesh", "AXIS=N,...", "give the mesh's axes other sizes", .text = &r.mesh},
        {"--sweep", NULL, "rank all mesh shapes for the device count", .flag = &r.sweep},
        {"--max-memory", "SIZE",
         "search within this, such as 16GiB, and fail if a device holds more",
         .bytes = &r.max_memory},
        {"--max-bytes", "SIZE", "fail if a device sends more in a step", .bytes = &r.max_bytes},
        {"--max-seconds", "X", "fail if a step takes longer", .real = &r.max_seconds},
        {"--dump", "DIR", "write the graph after each pass, and the generated code",
         .path = &r.planning.dump},
    };
    const char *about =
        sm_format(arena,
                  "Partitions a program, and reports each device's traffic, memory and work.\n"
                  "Machines: %s.",
                  sm_machine_names(arena));
    const sm_usage usage = {"plan", "PROGRAM", about, options, .option_count = SM_COUNT(options)};
    SM_TRY(sm_options_parse(arena, &usage, argc, argv, &r.planning.program, err));
    if (!r.planning.program || !sm_console_is_first_process())
        return SM_OK;
    r.planning.for_handover = r.stablehlo != NULL;
    return perform(arena, &r, err);
}

/* shardmill plan: partitions a program and reports on it, with neither MPI nor data. */
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/destination.h"
#include "cli/planning.h"
#include "report/plan_report.h"

sm_status sm_command_plan(int argc, char **argv, sm_arena *arena, sm_error *err)
{
    sm_planning planning = {0};
    const char *machine_word = SM_DEFAULT_MACHINE, *json = NULL;
    const sm_option options[] = {
        sm_devices_option(&planning),
        sm_spec_option(&planning),
        sm_plugin_option(&planning),
        sm_fetch_option(&planning),
        sm_signature_option(&planning),
        {"--shape", "NAME=2,3", "of an input that a TensorFlow graph leaves open; may be repeated",
         .list = &planning.shapes},
        {"--machine", "NAME|FILE", "what to model the time on (default: " SM_DEFAULT_MACHINE ")",
         .path = &machine_word},
        {"--json", "FILE", "write the whole report; - is standard output", .path = &json},
        {"--dump", "DIR", "write the graph after each pass", .path = &planning.dump},
    };
    const char *about =
        sm_format(arena,
                  "Partitions a program, and reports each device's traffic, memory and work.\n"
                  "Machines: %s.",
                  sm_machine_names(arena));
    const sm_usage usage = {"plan", "PROGRAM", about, options, SM_COUNT(options)};
    SM_TRY(sm_options_parse(arena, &usage, argc, argv, &planning.program, err));
    if (!planning.program || !sm_console_is_first_process())
        return SM_OK;

    sm_machine machine;
    sm_graph *program;
    sm_plan *plan;
    sm_plugins plugins = {0};
    SM_TRY(sm_machine_load(arena, machine_word, &machine, err));
    SM_TRY(sm_planning_load_plugins(arena, &planning, &plugins, err));
    SM_TRY(sm_planning_read(arena, &planning, (sm_tensors){0}, &program, err));
    SM_TRY(sm_planning_plan(arena, &planning, program, &plugins, 1, &plan, err));
    if (json) {
        sm_destination *file;
        SM_TRY(sm_destination_open(arena, json, &file, err));
        SM_TRY(sm_plan_report_json(arena, file->stream, plan, &machine, err));
        SM_TRY(sm_destination_close(file, err));
    }
    sm_planning_warn(plan);
    if (!sm_is_standard_output(json))
        sm_plan_report_text(arena, stdout, plan, &machine);
    return SM_OK;
}

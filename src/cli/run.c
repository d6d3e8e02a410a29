/* shardmill run: its options. */
#include "cli/commands.h"
#include "cli/run/stages.h"
#include "job/files/outputs.h"
#include "job/search.h"

static sm_status check_files(sm_arena *arena, const sm_request *request, sm_error *err)
{
    const sm_file_option files[] = {{"--outputs", request->outputs},
                                    {"--stats", request->stats},
                                    {"--trace", request->trace},
                                    {"--checkpoint", request->checkpoint}};
    return sm_destinations_differ(arena, files, SM_COUNT(files), err);
}

static sm_status check_request(sm_arena *arena, const sm_request *r, sm_error *err)
{
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {r->tolerance >= 0 && !r->expect && !r->verify, "--tolerance needs --expect or --verify"},
        {r->logs.count && !r->steps, "--log needs --steps"},
        {r->verify && r->until, "--verify checks a single run; leave out --until"},
        {r->until && r->repeat > 1, "--until does not go with --repeat"},
        {r->verify && r->steps, "--verify checks a single run; leave out --steps"},
        {(int64_t)r->repeat * r->steps > SM_MAX_STEPS,
         "--repeat times --steps may be 10^8 at most"},
        {r->checkpoint && !r->steps, "--checkpoint needs --steps"},
        {r->checkpoint && r->repeat > 1, "--checkpoint does not go with --repeat"},
        {sm_is_standard_output(r->checkpoint), "--checkpoint needs a file, not standard output"},
        {r->checkpoint_every && !r->checkpoint, "--checkpoint-every needs --checkpoint FILE"},
        {r->resume && !r->checkpoint, "--resume needs --checkpoint FILE"},
        {r->allow_other_program && !r->resume, "--allow-other-program needs --resume"},
        {r->part_bytes >= 0 && !(r->outputs && sm_output_kind(r->outputs) == SM_FILE_INDEX),
         "--part-size needs --outputs NAME.safetensors.index.json"},
    };
    for (int i = 0; i < SM_COUNT(rules); i++)
        if (rules[i].broken)
            return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s", rules[i].rule);
    SM_TRY(sm_planning_check(&r->planning, err));
    return check_files(arena, r, err);
}

sm_status sm_command_run(int argc, char **argv, sm_arena *arena, sm_error *err)
{
    sm_run run = {.request = {.tolerance = -1, .part_bytes = -1, .repeat = 1},
                  .launch.timeout = -1};
    sm_request *request = &run.request;
    const sm_option options[] = {
        {"--inputs", "FILE", ".npz, .safetensors or its index, or NAME=FILE.npy; may be repeated",
         .list = &request->inputs},
        {"--outputs", "FILE",
         "write the results: .npz, .npy, .safetensors or .safetensors.index.json",
         .path = &request->outputs},
        {"--part-size", "SIZE", "the most in each file of that index (default: 5GB)",
         .bytes = &request->part_bytes},
        {"--steps", "N", "take N steps; an input with an extra first dimension gives each a batch",
         .count = &request->steps, .most = SM_MAX_STEPS},
        {"--until", "OUT", "end the steps once that result is true", .path = &request->until},
        sm_carry_option(&request->planning),
        {"--log", "OUT", "print a small result after each step; may be repeated",
         .list = &request->logs},
        {"--checkpoint", "FILE", "save what is carried at the end, and on a signal or a failure",
         .path = &request->checkpoint},
        {"--checkpoint-every", "K", "and after every K steps", .count = &request->checkpoint_every,
         .most = SM_MAX_STEPS},
        {"--resume", NULL, "go on from that checkpoint, if there is one", .flag = &request->resume},
        {"--allow-other-program", NULL, "even if another program wrote it",
         .flag = &request->allow_other_program},
        {"--timeout", "SECONDS",
         "fail if a rank waits that long (default: 1800), or a loop runs that long; 0 is never",
         .real = &run.launch.timeout},
        {"--expect", "FILE", "fail unless the results match these", .path = &request->expect},
        {"--verify", NULL, "fail unless an unsharded run agrees; names the first op that differs",
         .flag = &request->verify},
        {"--tolerance", "X",
         "the relative error of an element that these two allow (default: by type)",
         .real = &request->tolerance},
        sm_devices_option(&request->planning),
        sm_spec_option(&request->planning),
        sm_auto_option(&request->planning),
        sm_no_auto_option(&request->planning),
        sm_ignore_annotations_option(&request->planning),
        {"--machine", "NAME|FILE", "what to search for (default: " SM_DEFAULT_CLUSTER ")",
         .path = &request->machine},
        {"--max-memory", "SIZE", "search within this for each device, such as 16GiB",
         .bytes = &request->planning.max_memory},
        sm_plugin_option(&request->planning),
        sm_fetch_option(&request->planning),
        sm_signature_option(&request->planning),
        sm_entry_option(&request->planning),
        sm_no_overlap_option(&request->planning),
        {"--repeat", "K", "run K times from the same inputs, for timing", .count = &request->repeat,
         .most = SM_MAX_STEPS},
        {"--stats", "FILE", "write times, traffic and memory as JSON; - is standard output",
         .path = &request->stats},
        {"--profile", NULL, "print the time, arithmetic, bytes and imbalance of each op",
         .flag = &request->profile},
        {"--trace", "FILE", "write the last run's timeline, for ui.perfetto.dev",
         .path = &request->trace},
        sm_threads_option(&run.launch),
        sm_isa_option(&run.launch),
    };
    const sm_usage usage = {"run", "PROGRAM",
                            "Runs a program. Under mpirun the ranks share its devices; alone, one "
                            "process has them all.",
                            options, .option_count = SM_COUNT(options)};
    SM_TRY(sm_options_parse(arena, &usage, argc, argv, &request->planning.program, err));
    if (!request->planning.program)
        return SM_OK;
    if (request->until && !request->steps)
        request->steps = SM_MAX_STEPS;
    SM_TRY(check_request(arena, request, err));
    return sm_run_perform(arena, &run, err);
}

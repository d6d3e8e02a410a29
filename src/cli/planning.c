/* From a program's file to its plan. */
#include "cli/planning.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/console.h"
#include "cli/destination.h"
#include "exec/kernel.h"
#include "formats/program.h"
#include "partition/spec.h"

sm_option sm_devices_option(sm_planning *planning)
{
    return (sm_option){"--devices", "N",
                       "logical devices (default: what the program implies, else one a rank)",
                       .count = &planning->devices, .most = SM_MAX_DEVICES};
}

sm_option sm_spec_option(sm_planning *planning)
{
    return (sm_option){"--spec", "FILE", "shardings in JSON, which override the program's own",
                       .path = &planning->spec};
}

sm_option sm_plugin_option(sm_planning *planning)
{
    return (sm_option){"--plugin", "FILE",
                       "a shared library that serves custom calls; may be repeated",
                       .list = &planning->plugins};
}

sm_option sm_fetch_option(sm_planning *planning)
{
    return (sm_option){"--fetch", "NODE:K", "a result of a TensorFlow graph; may be repeated",
                       .list = &planning->fetches};
}

sm_option sm_signature_option(sm_planning *planning)
{
    return (sm_option){"--signature", "NAME", "of a SavedModel (default: serving_default)",
                       .text = &planning->signature};
}

sm_status sm_planning_load_plugins(sm_arena *arena, const sm_planning *planning, sm_plugins *out,
                                   sm_error *err)
{
    for (int i = 0; i < planning->plugins.count; i++)
        SM_TRY(sm_plugins_load(arena, out, planning->plugins.at[i], err));
    return SM_OK;
}

static sm_status add_shape(sm_arena *arena, const char *word, sm_read_options *options,
                           sm_error *err)
{
    const char *equals = strrchr(word, '=');
    if (!equals)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "--shape takes NAME=2,3, not '%s'", word);
    sm_feed feed = {.name = sm_copy_text(arena, word, (size_t)(equals - word))};
    SM_TRY(sm_options_read_shape(arena, equals + 1, &feed.shape, err));
    SM_PUSH(arena, options->feeds, feed);
    return SM_OK;
}

sm_status sm_planning_read(sm_arena *arena, const sm_planning *planning, sm_tensors inputs,
                           sm_graph **out, sm_error *err)
{
    sm_read_options options = {.signature = planning->signature, .evaluate = sm_kernel_evaluate};
    for (int i = 0; i < planning->fetches.count; i++)
        SM_PUSH(arena, options.fetches, planning->fetches.at[i]);
    for (int i = 0; i < planning->shapes.count; i++)
        SM_TRY(add_shape(arena, planning->shapes.at[i], &options, err));
    for (int i = 0; i < inputs.count; i++)
        if (!inputs.at[i].flaw)
            SM_PUSH(arena, options.feeds, (sm_feed){inputs.at[i].name, inputs.at[i].shape, true});
    SM_TRY(sm_program_read(arena, planning->program, &options, out, err));
    if (!planning->spec)
        return SM_OK;
    sm_bytes spec;
    SM_TRY(sm_read_file(arena, planning->spec, &spec, err));
    return sm_spec_apply(*out, planning->spec, spec, err);
}

typedef struct {
    sm_arena *arena;
    const char *folder;
    int passes;
} dumper;

static sm_status dump_pass(void *context, const char *pass, const sm_graph *graph, sm_error *err)
{
    dumper *d = context;
    if (mkdir(d->folder, 0777) != 0 && errno != EEXIST)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = d->folder},
                       "cannot create the folder: %s", strerror(errno));
    const char *path = sm_format(d->arena, "%s/%02d-%s.txt", d->folder, d->passes++, pass);
    sm_destination *file;
    SM_TRY(sm_destination_open(d->arena, path, &file, err));
    sm_plan_print(file->stream, graph);
    return sm_destination_close(file, err);
}

sm_status sm_planning_plan(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                           const sm_plugins *plugins, int ranks, sm_plan **out, sm_error *err)
{
    dumper dumping = {.arena = arena, .folder = planning->dump};
    sm_plan_options options = {.device_count = planning->devices,
                               .default_device_count = ranks,
                               .evaluate = sm_kernel_evaluate,
                               .server_of = sm_server_of,
                               .server_context = plugins,
                               .dump = planning->dump ? dump_pass : NULL,
                               .dump_context = &dumping};
    return sm_plan_create(arena, program, &options, out, err);
}

void sm_planning_warn(const sm_plan *plan)
{
    for (int i = 0; i < plan->graph->warnings.count; i++)
        sm_console_warning(plan->graph->warnings.at[i]);
}

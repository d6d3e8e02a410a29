/* The options, dumps and warnings that `plan` and `run` share. */
#include "cli/planning.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/console.h"
#include "exec/codegen/compiler.h"
#include "exec/executable.h"
#include "exec/runtime/compile_mode.h"
#include "job/files/destination.h"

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

sm_option sm_auto_option(sm_planning *planning)
{
    return (sm_option){"--auto", NULL,
                       "search for the shardings that are not given (default: if none is)",
                       .flag = &planning->search};
}

sm_option sm_no_auto_option(sm_planning *planning)
{
    return (sm_option){"--no-auto", NULL, "only propagate the shardings that are given",
                       .flag = &planning->no_search};
}

sm_option sm_ignore_annotations_option(sm_planning *planning)
{
    return (sm_option){"--ignore-annotations", NULL, "drop the program's own shardings, and search",
                       .flag = &planning->ignore_annotations};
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

sm_option sm_entry_option(sm_planning *planning)
{
    return (sm_option){"--entry", "NAME",
                       "the function or module to read, if StableHLO has several",
                       .text = &planning->entry};
}

sm_option sm_signature_option(sm_planning *planning)
{
    return (sm_option){"--signature", "NAME", "of a SavedModel (default: serving_default)",
                       .text = &planning->signature};
}

sm_option sm_no_overlap_option(sm_planning *planning)
{
    return (sm_option){"--no-overlap", NULL,
                       "finish each collective before computing on, which takes less memory",
                       .flag = &planning->no_overlap};
}

sm_option sm_carry_option(sm_planning *planning)
{
    return (sm_option){"--carry", "OUT=IN",
                       "feed results back: 1:7=0:6 or 'result.w.*=w.*'; may be repeated",
                       .list = &planning->carries};
}

sm_status sm_planning_check(const sm_planning *planning, sm_error *err)
{
    if (planning->search && planning->no_search)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "--auto does not go with --no-auto");
    return SM_OK;
}

sm_source_files sm_planning_sources(sm_arena *arena, const sm_planning *planning)
{
    sm_source_files sources = {0};
    SM_PUSH(arena, sources, (sm_source_file){planning->program, .role = "the program"});
    SM_PUSH(arena, sources, (sm_source_file){planning->spec, .role = "the spec"});
    for (int i = 0; i < planning->plugins.count; i++)
        SM_PUSH(arena, sources, (sm_source_file){planning->plugins.at[i], .role = "a plugin"});
    return sources;
}

typedef struct {
    sm_arena *arena;
    const char *folder;
    sm_source_files sources;
    int passes;
} dumper;

static sm_status open_dump(dumper *d, const char *pass, sm_destination **file, sm_error *err)
{
    if (mkdir(d->folder, 0777) != 0 && errno != EEXIST)
        return sm_fail(err, SM_BAD_INPUT, (sm_loc){.file = d->folder},
                       "cannot create the folder: %s", strerror(errno));
    const char *path = sm_format(d->arena, "%s/%02d-%s.txt", d->folder, d->passes++, pass);
    SM_TRY(sm_check_destination(d->arena, path, SM_FILE_DUMP, d->sources, err));
    return sm_destination_open(d->arena, path, file, err);
}

static sm_status dump_memory(void *context, const sm_plan *plan, sm_error *err)
{
    sm_destination *file = NULL;
    SM_TRY(open_dump(context, "memory", &file, err));
    sm_plan_print_memory(file->stream, plan);
    return sm_destination_close(file, err);
}

static sm_status dump_pass(void *context, const char *pass, const sm_graph *graph, sm_error *err)
{
    sm_destination *file = NULL;
    SM_TRY(open_dump(context, pass, &file, err));
    sm_plan_print(file->stream, graph);
    return sm_destination_close(file, err);
}

/* A program that can be planned but not run still gets its other dumps. */
static sm_status dump_code(dumper *d, const sm_plan *plan, const sm_plugins *plugins, sm_error *err)
{
    enum { MOST_DEVICES = 256 }; /* one process binds them all */
    sm_cpu cpu = sm_cpu_plain(sm_isa_best());
    SM_TRY(sm_compile_mode_from_environment(&cpu.compile, err));
    if (sm_compile_mode_for(&cpu, plan->graph) == SM_COMPILE_NEVER)
        return SM_OK;
    const sm_compiler *compiler = NULL;
    sm_error cause;
    const sm_status status =
        plan->device_count > MOST_DEVICES
            ? sm_fail(&cause, SM_UNSUPPORTED, SM_NOWHERE, "the plan has more than %d devices",
                      MOST_DEVICES)
            : sm_generate_code(d->arena, cpu, plan, plugins, &compiler, &cause);
    sm_destination *file = NULL;
    SM_TRY(open_dump(d, "code", &file, err));
    if (status != SM_OK)
        fprintf(file->stream, "; No code is shown: %s\n", cause.text);
    else if (!sm_compiler_count(compiler))
        fprintf(file->stream, "; No code is generated, since none would pay.\n");
    sm_compiler_print(file->stream, compiler);
    return sm_destination_close(file, err);
}

sm_status sm_planning_plan(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                           const sm_plugins *plugins, int ranks, sm_plan **out, sm_error *err)
{
    dumper dumping = {
        .arena = arena, .folder = planning->dump, .sources = sm_planning_sources(arena, planning)};
    sm_plan_options options = sm_planning_options(planning, plugins, ranks);
    options.dump = planning->dump ? dump_pass : NULL;
    options.dump_memory = planning->dump ? dump_memory : NULL;
    options.verify = planning->dump != NULL;
    options.dump_context = &dumping;
    SM_TRY(sm_plan_create(arena, program, &options, out, err));
    return planning->dump ? dump_code(&dumping, *out, plugins, err) : SM_OK;
}

void sm_planning_warn(const sm_plan *plan)
{
    for (int i = 0; i < plan->graph->warnings.count; i++)
        sm_console_warning(plan->graph->warnings.at[i]);
}

/* The search, as the command and the C API use it. */
#include "job/search.h"

#include <string.h>

#include "base/text/json.h"
#include "base/text/scanner.h"
#include "base/text/strbuf.h"
#include "job/ports.h"
#include "partition/prepare/annotations.h"
#include "partition/prepare/directives.h"
#include "partition/prepare/program.h"
#include "partition/prepare/spec.h"
#include "partition/search/search.h"

sm_status sm_search_is_wanted(const sm_planning *planning, const sm_graph *program, int ranks,
                              bool *out, sm_error *err)
{
    sm_device_count count;
    SM_TRY(sm_count_devices(program, planning->devices, ranks, &count, err));
    bool is_asked = planning->search || planning->ignore_annotations;
    *out = !planning->no_search && count.devices > count.replicas &&
           (is_asked || (count.replicas == 1 && !program->directives && !sm_is_annotated(program)));
    return SM_OK;
}

sm_status sm_search_run(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                        const sm_plugins *plugins, int ranks, const sm_machine *machine,
                        const char **spec, sm_error *err)
{
    const sm_plan_options options = sm_planning_options(planning, plugins, ranks);
    sm_machine limited = *machine;
    if (planning->max_memory > 0)
        limited.memory_bytes = planning->max_memory;
    return sm_search_sharding(arena, program, &options, &limited, spec, err);
}

sm_status sm_search_apply(sm_graph *program, const char *spec, const char *machine, sm_error *err)
{
    SM_TRY(sm_spec_apply(program, "the spec of the search", sm_bytes_of(spec), err));
    sm_directives *directives = SM_COPY(program->arena, program->directives, 1);
    directives->found_spec = sm_format(program->arena, "%s", spec);
    directives->found_for = sm_format(program->arena, "%s", machine);
    program->directives = directives;
    return SM_OK;
}

sm_status sm_search_if_wanted(const sm_planning *planning, sm_graph *program,
                              const sm_plugins *plugins, int ranks, const sm_machine *machine,
                              sm_error *err)
{
    bool is_wanted;
    const char *spec;
    SM_TRY(sm_search_is_wanted(planning, program, ranks, &is_wanted, err));
    if (!is_wanted)
        return SM_OK;
    SM_TRY(sm_search_run(program->arena, planning, program, plugins, ranks, machine, &spec, err));
    return sm_search_apply(program, spec, machine->name, err);
}

/* A sharding as a list of axes, or NULL if such a list cannot say it. */
static json_t *axis_list_of(const sm_sharding *sharding, const sm_mesh *mesh)
{
    bool can_be_said = sharding && sm_is_partition_spec(sharding) && sharding->named->mesh == mesh;
    return can_be_said ? sm_axis_list_json(sharding->named, sharding->rank) : NULL;
}

/* The lists name the axes of the program's own mesh, so the spec needs none. */
static void add_annotations(sm_arena *arena, const sm_graph *program, json_t *spec)
{
    const sm_mesh *mesh = sm_find_mesh(program);
    const char **names = sm_ports_file_names(arena, program);
    json_t *inputs = json_object(), *outputs = json_object();
    for (int i = 0; i < program->inputs.count; i++)
        json_object_set_new(inputs, names[i] ? names[i] : sm_format(arena, "%d", i),
                            axis_list_of(program->inputs.at[i].sharding, mesh));
    for (int i = 0; i < program->outputs.count; i++)
        json_object_set_new(outputs, sm_format(arena, "%d", i),
                            axis_list_of(program->outputs.at[i].sharding, mesh));
    json_object_set_new(spec, "inputs", inputs);
    json_object_set_new(spec, "outputs", outputs);
}

/* An entry of the spec takes one line for each of its own entries. */
static const char *layout_of(sm_arena *arena, json_t *spec)
{
    const char *text = "{", *key, *name;
    json_t *section, *value;
    json_object_foreach(spec, key, section)
    {
        text = sm_format(arena, "%s%s\n  \"%s\": ", text, text[1] ? "," : "", key);
        if (!json_object_size(section) || !strcmp(key, "mesh")) {
            text = sm_format(arena, "%s%s", text, sm_json_text(arena, section).data);
            continue;
        }
        sm_strbuf lines = {.arena = arena};
        json_object_foreach(section, name, value)
        {
            json_t *quoted = json_string(name);
            sm_strbuf_print(&lines, "%s\n    %s: %s", lines.size ? "," : "",
                            sm_json_text(arena, quoted).data, sm_json_text(arena, value).data);
            json_decref(quoted);
        }
        text = sm_format(arena, "%s{%s\n  }", text, lines.data);
    }
    return sm_format(arena, "%s\n}\n", text);
}

sm_status sm_spec_in_force(sm_arena *arena, const sm_planning *planning, const sm_graph *program,
                           const char **text, sm_error *err)
{
    const char *found_spec = program->directives ? program->directives->found_spec : NULL;
    sm_bytes given = sm_bytes_of("{}");
    json_t *spec, *found;
    if (planning->spec && program->directives)
        given = program->directives->text;
    SM_TRY(sm_json_parse(arena, planning->spec, given, &spec, err));
    SM_TRY(sm_json_parse(arena, NULL, sm_bytes_of(found_spec ? found_spec : "{}"), &found, err));
    if (planning->ignore_annotations)
        json_object_set_new(spec, "ignore_annotations", json_true());
    json_object_update(spec, found);
    if (!json_object_size(spec))
        add_annotations(arena, program, spec);
    *text = layout_of(arena, spec);
    return SM_OK;
}

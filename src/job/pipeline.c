/* What the command and the library do alike. */
#include "job/pipeline.h"

#include <string.h>

#include "base/text/scanner.h"
#include "exec/kernels/kernel.h"
#include "formats/program.h"
#include "formats/tensor/match.h"
#include "partition/prepare/annotations.h"
#include "partition/prepare/spec.h"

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
    SM_TRY(sm_shape_from_word(arena, equals + 1, &feed.shape, err));
    SM_PUSH(arena, options->feeds, feed);
    return SM_OK;
}

/* Each tensor gives its shape to the input that sm_tensors_match will pair it with. Of two feeds
 * with one name the first counts, so the names that results only suggest come last. */
static void add_tensor_shapes(sm_arena *arena, sm_tensors inputs, sm_read_options *options)
{
    for (int i = 0; i < inputs.count; i++) {
        const char *name = sm_tensor_input_name(&inputs.at[i]);
        if (name && !inputs.at[i].flaw)
            SM_PUSH(arena, options->feeds, (sm_feed){name, inputs.at[i].shape, true});
    }
    for (int i = 0; i < inputs.count; i++) {
        const sm_tensor *tensor = &inputs.at[i];
        if (tensor->input_name && sm_position_in_name(tensor->name) < 0 && !tensor->flaw)
            SM_PUSH(arena, options->feeds, (sm_feed){tensor->input_name, tensor->shape, true});
    }
}

sm_status sm_planning_read(sm_arena *arena, const sm_planning *planning, sm_tensors inputs,
                           sm_graph **out, sm_error *err)
{
    sm_read_options options = {.signature = planning->signature,
                               .entry = planning->entry,
                               .carries_variables = planning->carries_variables,
                               .evaluate = sm_kernel_evaluate};
    for (int i = 0; i < planning->fetches.count; i++)
        SM_PUSH(arena, options.fetches, planning->fetches.at[i]);
    for (int i = 0; i < planning->shapes.count; i++)
        SM_TRY(add_shape(arena, planning->shapes.at[i], &options, err));
    add_tensor_shapes(arena, inputs, &options);
    SM_TRY(planning->content.data
               ? sm_program_parse(arena, planning->program, planning->content, &options, out, err)
               : sm_program_read(arena, planning->program, &options, out, err));
    return sm_planning_apply_spec(planning, *out, err);
}

sm_status sm_planning_apply_spec(const sm_planning *planning, sm_graph *program, sm_error *err)
{
    if (planning->ignore_annotations)
        sm_drop_annotations(program);
    if (planning->spec) {
        sm_bytes spec;
        SM_TRY(sm_read_file(program->arena, planning->spec, &spec, err));
        SM_TRY(sm_spec_apply(program, planning->spec, spec, err));
    }
    if (planning->spec_text)
        SM_TRY(sm_spec_apply(program, "spec_text", sm_bytes_of(planning->spec_text), err));
    return SM_OK;
}

sm_plan_options sm_planning_options(const sm_planning *planning, const sm_plugins *plugins,
                                    int ranks)
{
    return (sm_plan_options){.device_count = planning->devices,
                             .default_device_count = ranks,
                             .no_overlap = planning->no_overlap,
                             .for_handover = planning->for_handover,
                             .evaluate = sm_kernel_evaluate,
                             .handler_of = sm_call_handler_of,
                             .handler_context = plugins};
}

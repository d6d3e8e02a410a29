/* Makes the buffers of a run. */
#include "exec/arguments.h"

void sm_arguments_release(const sm_arguments *arguments)
{
    for (sm_port_side side = SM_INPUT_SIDE; side <= SM_OUTPUT_SIDE; side++) {
        for (int i = 0; i < arguments->count[side]; i++) {
            sm_buffer_release(arguments->at[side][i]);
            arguments->at[side][i] = NULL;
        }
    }
}

static void release(void *arguments)
{
    sm_arguments_release(arguments);
}

static sm_status make_output(const sm_executable *executable, const sm_arguments *arguments,
                             int output, sm_error *err)
{
    sm_layout *layout = sm_executable_layout(executable, SM_OUTPUT_SIDE, output);
    sm_buffer **out = &arguments->at[SM_OUTPUT_SIDE][output];
    const int donor = sm_executable_donor(executable, output);
    return donor >= 0 ? sm_buffer_reuse(arguments->at[SM_INPUT_SIDE][donor], layout, out, err)
                      : sm_buffer_create_uninitialized(layout, out, err);
}

/* Makes the buffers that need memory of their own, in one block. */
static sm_status make_together(sm_arena *arena, const sm_executable *executable,
                               const sm_arguments *arguments, sm_error *err)
{
    SM_LIST(sm_layout *) layouts = {0};
    SM_LIST(sm_buffer **) places = {0};
    for (sm_port_side side = SM_INPUT_SIDE; side <= SM_OUTPUT_SIDE; side++) {
        for (int i = 0; i < arguments->count[side]; i++) {
            if (side == SM_OUTPUT_SIDE && sm_executable_donor(executable, i) >= 0)
                continue;
            SM_PUSH(arena, layouts, sm_executable_layout(executable, side, i));
            SM_PUSH(arena, places, &arguments->at[side][i]);
        }
    }
    sm_buffer **made = SM_NEW(arena, sm_buffer *, layouts.count);
    SM_TRY(sm_buffers_create(layouts.at, layouts.count, made, err));
    for (int i = 0; i < places.count; i++)
        *places.at[i] = made[i];
    return SM_OK;
}

sm_arguments sm_arguments_empty(sm_arena *arena, const sm_executable *executable)
{
    const sm_graph *graph = sm_executable_plan(executable)->graph;
    const sm_arguments arguments = {{SM_NEW(arena, sm_buffer *, graph->inputs.count),
                                     SM_NEW(arena, sm_buffer *, graph->outputs.count)},
                                    {graph->inputs.count, graph->outputs.count}};
    sm_arena_defer(arena, release, SM_COPY(arena, &arguments, 1));
    return arguments;
}

sm_status sm_arguments_create(sm_arena *arena, const sm_executable *executable, sm_arguments *out,
                              sm_error *err)
{
    *out = sm_arguments_empty(arena, executable);
    SM_TRY(make_together(arena, executable, out, err));
    for (int i = 0; i < out->count[SM_OUTPUT_SIDE]; i++) {
        const sm_buffer *own = out->at[SM_OUTPUT_SIDE][i];
        if (!own)
            SM_TRY(make_output(executable, out, i, err));
        for (int t = 0; own && t < own->layout->tile_count; t++)
            sm_commit_memory(sm_buffer_view(own, t).data, sm_buffer_tile_bytes(own, t));
    }
    return SM_OK;
}

static sm_status check_input(const sm_executable *executable, int input, const sm_layout *have,
                             sm_error *err)
{
    const sm_layout *need = sm_executable_layout(executable, SM_INPUT_SIDE, input);
    if (sm_layout_serves(have, need))
        return SM_OK;
    const char *name = sm_executable_plan(executable)->graph->inputs.at[input].name;
    if (!sm_shape_equal(&have->shape, &need->shape))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "input %d (%s) is %s, but its buffer is %s",
                       input, name, sm_shape_text(&need->shape).text,
                       sm_shape_text(&have->shape).text);
    return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                   "the buffer for input %d (%s) lies otherwise on the devices than the program "
                   "expects; give both tensors one sharding, and both programs one assignment of "
                   "devices to ranks",
                   input, name);
}

static sm_status make_private(sm_buffer **buffer, sm_error *err)
{
    enum { CALLER_AND_ARGUMENTS = 2 };
    if (atomic_load(&(*buffer)->references) <= CALLER_AND_ARGUMENTS)
        return SM_OK;
    sm_buffer *copy;
    SM_TRY(sm_buffer_copy(*buffer, &copy, err));
    sm_buffer_release(*buffer);
    *buffer = copy;
    return SM_OK;
}

sm_status sm_arguments_complete(const sm_executable *executable, const sm_arguments *arguments,
                                sm_error *err)
{
    sm_buffer **inputs = arguments->at[SM_INPUT_SIDE];
    for (int i = 0; i < arguments->count[SM_INPUT_SIDE]; i++)
        SM_TRY(check_input(executable, i, inputs[i]->layout, err));
    for (int i = 0; i < arguments->count[SM_INPUT_SIDE]; i++)
        if (sm_executable_consumes(executable, i))
            SM_TRY(make_private(&inputs[i], err));
    for (int i = 0; i < arguments->count[SM_OUTPUT_SIDE]; i++)
        SM_TRY(make_output(executable, arguments, i, err));
    return SM_OK;
}

bool sm_arguments_tile(const sm_arguments *arguments, sm_port_side side, int port, int device,
                       sm_view *out)
{
    const sm_buffer *buffer = arguments->at[side][port];
    const int index = sm_layout_find(buffer->layout, device);
    if (index < 0)
        return false;
    *out = sm_buffer_view(buffer, index);
    return buffer->layout->tiles[index].held;
}

/* shardmill.h: a session, which is a runtime and an executable with buffers of its own. */
#include "api/session.h"

#include <stdlib.h>
#include <string.h>

#include "api/buffer.h"

/* Tiles */

static bool *written_flags(const sm_api_session *s, int input)
{
    return s->written + (size_t)input * (size_t)s->executable->device_count;
}

typedef struct {
    sm_api_session *session;
    const sm_buffer *buffer;
    int index;
} found_tile;

static sm_status find_tile(const sm_session_t *token, sm_side_t side, int port, int device,
                           found_tile *out, sm_error *err)
{
    SM_TRY(sm_handle_find(token, SM_SESSION_HANDLE, &out->session, err));
    const sm_job *job = out->session->job;
    SM_TRY(sm_api_check_port(job->program, side, port, err));
    out->buffer = job->arguments.at[side == SM_INPUT ? SM_INPUT_SIDE : SM_OUTPUT_SIDE][port];
    return sm_api_find_tile(out->buffer->layout, device, &out->index, err);
}

static sm_status check_outputs_exist(const sm_api_session *s, int output, sm_error *err)
{
    return s->no_outputs ? sm_api_refuse(err, "output %d is not there: %s", output, s->no_outputs)
                         : SM_OK;
}

static sm_status check_written(const sm_api_session *s, int input, int index, sm_error *err)
{
    const sm_job *job = s->job;
    const sm_layout_tile *tile = &job->arguments.at[SM_INPUT_SIDE][input]->layout->tiles[index];
    if (!tile->held || written_flags(s, input)[index])
        return SM_OK;
    const sm_port *port = &job->program->inputs.at[input];
    const char *hint = sm_executable_consumes(job->executable, input)
                           ? "; it is donated, so each run uses it up"
                           : "";
    return sm_api_refuse(err, "input %d (%s) has not been written on device %d%s", input,
                         port->name ? port->name : "", tile->device,
                         port->fed_by ? "; it is carried, and a step that fails uses it up" : hint);
}

static sm_status check_memory(const found_tile *t, const void *elements, size_t bytes,
                              sm_error *err)
{
    const sm_type type = t->buffer->layout->shape.type;
    return sm_api_check_buffer(type, sm_api_tile_bytes(t->buffer, t->index) / sm_type_size(type),
                               elements, bytes, err);
}

static sm_status describe_tile(const sm_session_t *token, sm_side_t side, int index, int device,
                               sm_tile_t *out, sm_error *err)
{
    found_tile t;
    SM_TRY(find_tile(token, side, index, device, &t, err));
    if (side == SM_OUTPUT && !sm_shape_is_static(sm_plan_output_shape(t.session->job->plan, index)))
        SM_TRY(check_outputs_exist(t.session, index, err));
    return sm_api_give_tile(t.buffer, t.index, out, err);
}

sm_status_t sm_session_tile(const sm_session_t *session, sm_side_t side, int index, int device,
                            sm_tile_t *tile)
{
    sm_error err;
    return sm_api_return(describe_tile(session, side, index, device, tile, &err), &err);
}

static sm_status list_devices(const sm_session_t *token, int *first, int *count, sm_error *err)
{
    SM_NEED(first, err);
    SM_NEED(count, err);
    *first = *count = 0;
    const sm_api_session *s;
    SM_TRY(sm_handle_find(token, SM_SESSION_HANDLE, &s, err));
    *first = s->executable->devices[0];
    *count = s->executable->device_count;
    return SM_OK;
}

sm_status_t sm_session_devices(const sm_session_t *session, int *first, int *count)
{
    sm_error err;
    return sm_api_return(list_devices(session, first, count, &err), &err);
}

static sm_status write_tile(const sm_session_t *token, int input, int device, const void *elements,
                            size_t bytes, sm_error *err)
{
    found_tile t;
    SM_TRY(find_tile(token, SM_INPUT, input, device, &t, err));
    sm_api_session *s = t.session;
    const bool is_carried = s->job->program->inputs.at[input].fed_by;
    if (is_carried && s->is_stepping)
        return sm_api_refuse(err, "input %d is carried, so a callback cannot write it", input);
    written_flags(s, input)[t.index] = false;
    if (check_memory(&t, elements, bytes, err) != SM_OK ||
        sm_api_check_narrow(t.buffer->layout->shape.type, elements, bytes, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "the tile of input %d on device %d", input, device);
    sm_api_write_tile(t.buffer, t.index, elements);
    written_flags(s, input)[t.index] = true;
    if ((is_carried || sm_executable_consumes(s->job->executable, input)) && !s->no_outputs)
        s->no_outputs = "a donated input has been written since the last run";
    return SM_OK;
}

sm_status_t sm_session_write(sm_session_t *session, int input, int device, const void *buffer,
                             size_t bytes)
{
    sm_error err;
    return sm_api_return(write_tile(session, input, device, buffer, bytes, &err), &err);
}

static sm_status read_tile(const sm_session_t *token, sm_side_t side, int port, int device,
                           void *elements, size_t bytes, sm_error *err)
{
    found_tile t;
    SM_TRY(find_tile(token, side, port, device, &t, err));
    SM_TRY(side == SM_INPUT ? check_written(t.session, port, t.index, err)
                            : check_outputs_exist(t.session, port, err));
    if (check_memory(&t, elements, bytes, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "the tile of %s %d on device %d",
                             side == SM_INPUT ? "input" : "output", port, device);
    sm_api_read_tile(t.buffer, t.index, elements);
    return SM_OK;
}

sm_status_t sm_session_read(const sm_session_t *session, int output, int device, void *buffer,
                            size_t bytes)
{
    sm_error err;
    return sm_api_return(read_tile(session, SM_OUTPUT, output, device, buffer, bytes, &err), &err);
}

sm_status_t sm_session_read_input(const sm_session_t *session, int input, int device, void *buffer,
                                  size_t bytes)
{
    sm_error err;
    return sm_api_return(read_tile(session, SM_INPUT, input, device, buffer, bytes, &err), &err);
}

/* Running */

sm_status sm_api_check_inputs(const sm_api_session *s, bool only_carried, sm_error *err)
{
    const sm_graph *program = s->job->program;
    for (int input = 0; input < program->inputs.count; input++) {
        const sm_layout *layout = s->job->arguments.at[SM_INPUT_SIDE][input]->layout;
        if (!only_carried || program->inputs.at[input].fed_by)
            for (int i = 0; i < layout->tile_count; i++)
                SM_TRY(check_written(s, input, i, err));
    }
    return SM_OK;
}

static void mark_written(const sm_api_session *s, int input, bool written)
{
    memset(written_flags(s, input), written, (size_t)s->executable->device_count * sizeof(bool));
}

void sm_api_mark_carried(const sm_api_session *s, bool written)
{
    for (int input = 0; input < s->job->program->inputs.count; input++)
        if (s->job->program->inputs.at[input].fed_by)
            mark_written(s, input, written);
}

void sm_api_end_step(sm_api_session *s, bool is_finished)
{
    for (int input = 0; input < s->job->program->inputs.count; input++)
        if (sm_executable_consumes(s->job->executable, input))
            mark_written(s, input, false);
    sm_api_mark_carried(s, is_finished);
    s->no_outputs = is_finished ? NULL : "the last run failed";
    s->has_profile = is_finished && s->recorder;
    s->step += is_finished;
}

sm_status sm_api_find_idle_session(const sm_session_t *token, sm_api_session **out, sm_error *err)
{
    SM_TRY(sm_handle_find(token, SM_SESSION_HANDLE, out, err));
    if ((*out)->is_stepping)
        return sm_api_refuse(err, "a callback between steps can only make local calls");
    return sm_api_check_running((*out)->runtime, err);
}

static sm_status run(const sm_session_t *token, sm_error *err)
{
    sm_api_session *s;
    SM_TRY(sm_api_find_idle_session(token, &s, err));
    s->no_outputs = "the last run failed";
    SM_TRY(sm_world_agree(s->job->world, sm_api_check_inputs(s, false, err), err));
    if (s->recorder)
        sm_recorder_begin_run(s->recorder);
    sm_executable_set_run_number(s->job->executable, s->step);
    const sm_status status = sm_api_execute(s->executable, err);
    if (status == SM_OK)
        sm_copy_tiles(s->carries);
    sm_api_end_step(s, status == SM_OK);
    return status;
}

sm_status_t sm_session_run(sm_session_t *session)
{
    sm_error err;
    return sm_api_return(run(session, &err), &err);
}

/* Making a session */

static sm_status make_buffers(void *context, sm_error *err)
{
    sm_api_session *s = context;
    sm_job *job = s->job = &s->executable->job;
    s->written = SM_NEW(job->arena, bool,
                        (size_t)job->program->inputs.count *(size_t)s->executable->device_count);
    for (int input = 0; input < job->program->inputs.count; input++)
        mark_written(s, input, job->program->inputs.at[input].stored != NULL);
    SM_TRY(sm_carries_check(job, err));
    SM_TRY(sm_arguments_create(job->arena, job->executable, &job->arguments, err));
    s->carries = sm_carries_find_copies(job);
    if (sm_ports_have_carries(job->program))
        sm_carries_warn_of_forgotten(job);
    return SM_OK;
}

/* A session's calls assume that every rank has a device, so fewer devices than ranks are refused,
 * as sm_device_map_create does. */
static sm_status set_up(sm_api_session *s, sm_api_plan *plan, sm_error *err)
{
    sm_device_map map;
    sm_status status =
        sm_device_map_create(plan->plan->device_count, sm_world_size(s->runtime->world), &map, err);
    SM_TRY(sm_api_bind(s->runtime, plan, NULL, true, status, &s->executable, err));
    SM_TRY(sm_api_together(s->executable, make_buffers, s, err));
    s->no_outputs = "nothing has been run";
    return sm_api_restore(s->executable, err);
}

static void close_session(const sm_api_session *s)
{
    free(s->profile_text);
    sm_handle_discard(s->executable);
    sm_api_stop_runtime(s->runtime);
    sm_handle_discard(s->runtime);
}

sm_status_t sm_session_new(const sm_plan_t *plan, MPI_Comm communicator,
                           const sm_session_options_t *options, sm_session_t **session)
{
    sm_error err;
    sm_api_plan *planned = NULL;
    sm_api_runtime *runtime;
    sm_api_session *s = NULL;
    sm_status status = session ? sm_handle_find(plan, SM_PLAN_HANDLE, &planned, &err)
                               : sm_api_refuse(&err, "'session' is NULL");
    if (status == SM_OK)
        status = sm_handle_create(SM_SESSION_HANDLE, sizeof *s, NULL, &s, &err);
    status = sm_api_start_runtime(communicator, options, status, &runtime, &err);
    if (status == SM_OK && s) {
        s->runtime = runtime;
        status = set_up(s, planned, &err);
        if (status != SM_OK)
            close_session(s);
    } else {
        sm_handle_discard(runtime);
    }
    return sm_handle_deliver(s, SM_SESSION_HANDLE, session, status, &err);
}

sm_status_t sm_session_free(sm_session_t *session)
{
    sm_error err;
    const sm_api_session *s;
    if (session && sm_handle_find(session, SM_SESSION_HANDLE, &s, &err) == SM_OK) {
        if (s->is_stepping)
            return sm_api_return(sm_api_refuse(&err, "a callback cannot free its session"), &err);
        close_session(s);
    }
    return sm_handle_free(session, SM_SESSION_HANDLE);
}

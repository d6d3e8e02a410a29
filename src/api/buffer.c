/* shardmill.h: buffers, and running an executable on them. */
#include "api/buffer.h"

#include <stdlib.h>

#include "api/runtime.h"

typedef struct {
    sm_handle handle;
    sm_buffer *buffer; /* NULL once it has been donated */
} buffer_state;

static void release_buffer(void *resource)
{
    sm_buffer_release(((const buffer_state *)resource)->buffer);
}

static sm_status release_with_arena(void *context, sm_error *err)
{
    (void)err;
    buffer_state *state = context;
    sm_arena_defer(state->handle.arena, release_buffer, state);
    return SM_OK;
}

/* A handle that has no buffer yet. */
static sm_status make_handle(buffer_state **out, sm_error *err)
{
    SM_TRY(sm_handle_create(SM_BUFFER_HANDLE, sizeof **out, NULL, out, err));
    return sm_arena_protect((*out)->handle.arena, release_with_arena, *out, err);
}

static sm_status find_buffer(const sm_buffer_t *token, sm_buffer **out, sm_error *err)
{
    const buffer_state *state;
    SM_TRY(sm_handle_find(token, SM_BUFFER_HANDLE, &state, err));
    *out = state->buffer;
    return *out ? SM_OK
                : sm_api_refuse(err, "the buffer has been donated to a run, which used it up");
}

/* Making buffers */

static sm_status make_for_input(const sm_api_executable *x, int input, sm_buffer_t **buffer,
                                buffer_state **made, sm_error *err)
{
    SM_NEED(buffer, err);
    SM_TRY(sm_api_check_port(x->job.program, SM_INPUT, input, err));
    SM_TRY(make_handle(made, err));
    sm_layout *layout = sm_executable_layout(x->job.executable, SM_INPUT_SIDE, input);
    return sm_buffers_create(&layout, 1, &(*made)->buffer, err);
}

sm_status_t sm_buffer_new(const sm_executable_t *executable, int input, sm_buffer_t **buffer)
{
    sm_error err;
    const sm_api_executable *x;
    buffer_state *made = NULL;
    sm_status status = sm_handle_find(executable, SM_EXECUTABLE_HANDLE, &x, &err);
    if (status == SM_OK)
        status = make_for_input(x, input, buffer, &made, &err);
    return sm_handle_deliver(made, SM_BUFFER_HANDLE, buffer, status, &err);
}

static sm_status restore(const sm_executable_t *token, int input, sm_buffer_t **buffer,
                         buffer_state **made, sm_error *err)
{
    sm_api_executable *x;
    SM_TRY(sm_handle_find(token, SM_EXECUTABLE_HANDLE, &x, err));
    SM_TRY(sm_api_check_running(x->runtime, err));
    sm_status status = make_for_input(x, input, buffer, made, err);
    if (status == SM_OK && !x->job.program->inputs.at[input].stored)
        status = sm_api_refuse(err, "input %d is stored in no checkpoint", input);
    SM_TRY(sm_world_agree(x->job.world, status, err));
    SM_TRY(status);
    x->job.arguments.at[SM_INPUT_SIDE][input] = sm_buffer_retain((*made)->buffer);
    status = sm_api_restore(x, err);
    sm_arguments_release(&x->job.arguments);
    return status;
}

sm_status_t sm_buffer_restore(sm_executable_t *executable, int input, sm_buffer_t **buffer)
{
    sm_error err;
    buffer_state *made = NULL;
    sm_status status = restore(executable, input, buffer, &made, &err);
    return sm_handle_deliver(made, SM_BUFFER_HANDLE, buffer, status, &err);
}

static sm_status share(const sm_buffer_t *token, sm_buffer_t **shared, buffer_state **made,
                       sm_error *err)
{
    SM_NEED(shared, err);
    sm_buffer *buffer;
    SM_TRY(find_buffer(token, &buffer, err));
    SM_TRY(make_handle(made, err));
    (*made)->buffer = sm_buffer_retain(buffer);
    return SM_OK;
}

sm_status_t sm_buffer_share(const sm_buffer_t *buffer, sm_buffer_t **shared)
{
    sm_error err;
    buffer_state *made = NULL;
    sm_status status = share(buffer, shared, &made, &err);
    return sm_handle_deliver(made, SM_BUFFER_HANDLE, shared, status, &err);
}

sm_status_t sm_buffer_free(sm_buffer_t *buffer)
{
    return sm_handle_free(buffer, SM_BUFFER_HANDLE);
}

/* Tiles */

sm_status sm_api_find_tile(const sm_layout *layout, int device, int *index, sm_error *err)
{
    *index = sm_layout_find(layout, device);
    if (*index >= 0)
        return SM_OK;
    const int count = layout->tile_count;
    if (count && layout->tiles[count - 1].device - layout->tiles[0].device == count - 1)
        return sm_api_refuse(err, "device %d is not this rank's, which are %d to %d", device,
                             layout->tiles[0].device, layout->tiles[count - 1].device);
    return sm_api_refuse(err, "device %d is not this rank's", device);
}

int64_t sm_api_tile_bytes(const sm_buffer *buffer, int index)
{
    return sm_buffer_tile_bytes(buffer, index) << buffer->layout->packed;
}

void sm_api_write_tile(const sm_buffer *buffer, int index, const void *elements)
{
    const sm_view to = sm_buffer_view(buffer, index),
                  from = sm_view_dense(to.type, &to.box, (void *)elements);
    if (buffer->layout->tiles[index].held)
        sm_view_copy(&to, &from);
}

void sm_api_read_tile(const sm_buffer *buffer, int index, void *elements)
{
    const sm_view from = sm_buffer_view(buffer, index),
                  to = sm_view_dense(from.type, &from.box, elements);
    if (buffer->layout->tiles[index].held)
        sm_view_copy(&to, &from);
}

sm_status sm_api_give_tile(const sm_buffer *buffer, int index, sm_tile_t *out, sm_error *err)
{
    const sm_layout_tile *tile = &buffer->layout->tiles[index];
    const sm_box box = sm_layout_box(buffer->layout, index);
    sm_tile_t answer = {.bytes = (size_t)sm_api_tile_bytes(buffer, index),
                        .rank = box.rank,
                        .primary = tile->primary && tile->instance == 0};
    for (int d = 0; d < box.rank; d++) {
        answer.start[d] = box.span[d].start;
        answer.stop[d] = box.span[d].stop;
    }
    return sm_api_give(out, &answer, sizeof answer, err);
}

sm_status_t sm_buffer_describe(const sm_buffer_t *buffer, sm_tensor_t *tensor)
{
    sm_error err;
    sm_buffer *b;
    sm_status status = find_buffer(buffer, &b, &err);
    if (status == SM_OK) {
        const sm_tensor_t answer = sm_api_tensor(NULL, &b->layout->shape);
        status = sm_api_give(tensor, &answer, sizeof answer, &err);
    }
    return sm_api_return(status, &err);
}

static sm_status describe_tile(const sm_buffer_t *token, int device, sm_tile_t *tile, sm_error *err)
{
    sm_buffer *buffer;
    int index;
    SM_TRY(find_buffer(token, &buffer, err));
    SM_TRY(sm_api_find_tile(buffer->layout, device, &index, err));
    return sm_api_give_tile(buffer, index, tile, err);
}

sm_status_t sm_buffer_tile(const sm_buffer_t *buffer, int device, sm_tile_t *tile)
{
    sm_error err;
    return sm_api_return(describe_tile(buffer, device, tile, &err), &err);
}

/* Where a caller reads and writes a tile in place. */
static char *shown_tile(const sm_buffer *buffer, int index)
{
    return buffer->unpacked ? buffer->unpacked + 2 * buffer->stride * index
                            : sm_buffer_view(buffer, index).data;
}

static sm_status unpack(sm_buffer *buffer, sm_error *err)
{
    const int count = buffer->layout->tile_count;
    buffer->unpacked = aligned_alloc(64, (size_t)(2 * buffer->stride * count));
    if (!buffer->unpacked)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    for (int i = 0; i < count; i++)
        sm_api_read_tile(buffer, i, shown_tile(buffer, i));
    return SM_OK;
}

static sm_status find_data(const sm_buffer_t *token, int device, void **data, sm_error *err)
{
    SM_NEED(data, err);
    *data = NULL;
    sm_buffer *buffer;
    int index;
    SM_TRY(find_buffer(token, &buffer, err));
    SM_TRY(sm_api_find_tile(buffer->layout, device, &index, err));
    if (buffer->layout->packed && !buffer->unpacked)
        SM_TRY(unpack(buffer, err));
    buffer->is_unchecked = true;
    *data = shown_tile(buffer, index);
    return SM_OK;
}

sm_status_t sm_buffer_data(sm_buffer_t *buffer, int device, void **data)
{
    sm_error err;
    return sm_api_return(find_data(buffer, device, data, &err), &err);
}

/* Running */

typedef struct {
    sm_api_executable *executable;
    sm_buffer_t *const *inputs;
    sm_buffer_t **outputs;
    int input_count, output_count;
} run_request;

/* Looks at the spare bits of narrow elements once after the caller has asked for their address.
 * A packed buffer takes its elements from that address before each run. */
static sm_status check_elements(sm_buffer *buffer, sm_error *err)
{
    for (int i = 0; buffer->is_unchecked && i < buffer->layout->tile_count; i++)
        SM_TRY(sm_api_check_narrow(buffer->layout->shape.type, shown_tile(buffer, i),
                                   (size_t)sm_api_tile_bytes(buffer, i), err));
    buffer->is_unchecked = false;
    for (int i = 0; buffer->unpacked && i < buffer->layout->tile_count; i++)
        sm_api_write_tile(buffer, i, shown_tile(buffer, i));
    return SM_OK;
}

/* Does all that can fail on one rank before the run. */
static sm_status prepare_run(const run_request *r, sm_error *err)
{
    const sm_job *job = &r->executable->job;
    const int *counts = job->arguments.count;
    if (r->input_count != counts[SM_INPUT_SIDE] || r->output_count != counts[SM_OUTPUT_SIDE])
        return sm_api_refuse(err, "the program has %d inputs and %d outputs, not %d and %d",
                             counts[SM_INPUT_SIDE], counts[SM_OUTPUT_SIDE], r->input_count,
                             r->output_count);
    if ((r->input_count && !r->inputs) || (r->output_count && !r->outputs))
        return sm_api_refuse(err, "'inputs' or 'outputs' is NULL");
    for (int i = 0; i < r->input_count; i++) {
        sm_buffer *buffer;
        if (find_buffer(r->inputs[i], &buffer, err) != SM_OK ||
            check_elements(buffer, err) != SM_OK)
            return sm_error_wrap(err, SM_NOWHERE, "input %d", i);
        job->arguments.at[SM_INPUT_SIDE][i] = sm_buffer_retain(buffer);
    }
    SM_TRY(sm_arguments_complete(job->executable, &job->arguments, err));
    for (int i = 0; i < r->output_count; i++) {
        buffer_state *made = NULL;
        sm_status status = make_handle(&made, err);
        sm_handle_deliver(made, SM_BUFFER_HANDLE, &r->executable->outputs[i], status, err);
        SM_TRY(status);
    }
    return SM_OK;
}

/* One reduction tells whether any rank has failed, and whether all run the same program. */
static sm_status agree_to_run(const sm_api_executable *x, sm_status status, sm_error *err)
{
    enum { FAILED, GREATEST_HASH, LEAST_HASH };
    const int64_t hash = (int64_t)(x->hash >> 1);
    int64_t agreed[] = {status != SM_OK, hash, -hash};
    sm_world_max(x->job.world, agreed, SM_COUNT(agreed));
    if (agreed[FAILED])
        return sm_world_agree(x->job.world, status, err);
    return agreed[GREATEST_HASH] == -agreed[LEAST_HASH]
               ? SM_OK
               : sm_api_refuse(err, "the ranks are running different executables together");
}

static void use_up_donations(const run_request *r)
{
    for (int i = 0; i < r->input_count; i++) {
        buffer_state *state;
        if (!sm_executable_consumes(r->executable->job.executable, i) ||
            sm_handle_find(r->inputs[i], SM_BUFFER_HANDLE, &state, &(sm_error){0}) != SM_OK)
            continue;
        sm_buffer_release(state->buffer);
        state->buffer = NULL;
    }
}

static void hand_over_outputs(const run_request *r, sm_status status)
{
    sm_api_executable *x = r->executable;
    for (int i = 0; i < x->job.arguments.count[SM_OUTPUT_SIDE]; i++) {
        buffer_state *state;
        if (status == SM_OK &&
            sm_handle_find(x->outputs[i], SM_BUFFER_HANDLE, &state, &(sm_error){0}) == SM_OK) {
            state->buffer = sm_buffer_retain(x->job.arguments.at[SM_OUTPUT_SIDE][i]);
            r->outputs[i] = x->outputs[i];
        } else {
            sm_buffer_free(x->outputs[i]);
        }
        x->outputs[i] = NULL;
    }
    sm_arguments_release(&x->job.arguments);
}

static sm_status run(const sm_executable_t *token, run_request *r, sm_error *err)
{
    SM_TRY(sm_handle_find(token, SM_EXECUTABLE_HANDLE, &r->executable, err));
    sm_api_executable *x = r->executable;
    SM_TRY(sm_api_check_running(x->runtime, err));
    sm_status status = agree_to_run(x, prepare_run(r, err), err);
    if (status == SM_OK) {
        use_up_donations(r);
        status = sm_api_execute(x, err);
    }
    hand_over_outputs(r, status);
    return status;
}

sm_status_t sm_executable_run(sm_executable_t *executable, sm_buffer_t *const *inputs,
                              int input_count, sm_buffer_t **outputs, int output_count)
{
    sm_error err;
    run_request r = {NULL, inputs, outputs, input_count, output_count};
    sm_status status = run(executable, &r, &err);
    if (status != SM_OK)
        sm_handle_note_failure(SM_BUFFER_HANDLE, &err);
    for (int i = 0; status != SM_OK && outputs && i < output_count; i++)
        outputs[i] = NULL;
    return sm_api_return(status, &err);
}

/* Runs an executable on the caller's buffers. The call returns when the run has ended. */
#include <string.h>

#include "exec/runtime/memory_check.h"
#include "job/defaults.h"
#include "pjrt/buffer.h"
#include "pjrt/executable/executable.h"

typedef struct {
    sm_pjrt_executable *x;
    const sm_pjrt_execute_args *args;
    sm_world *world;
} launch;

static size_t tile_index(const sm_pjrt_executable *x, int port, int local)
{
    return (size_t)port * (size_t)x->local_device_count + (size_t)local;
}

static void hold(sm_pjrt_executable *x, sm_port_side side, size_t index, sm_buffer_memory *memory)
{
    x->memories[side][index] = memory;
    x->tiles[side][index] = memory->data;
}

static void release_tiles(const sm_pjrt_executable *x, sm_port_side side, int ports)
{
    for (size_t i = 0; i < tile_index(x, ports, 0); i++) {
        sm_buffer_memory_release(x->memories[side][i]);
        x->memories[side][i] = NULL;
    }
}

/* Arguments */

static sm_status check_call(const launch *l, sm_error *err)
{
    const sm_pjrt_executable *x = l->x;
    const sm_pjrt_execute_args *args = l->args;
    const char *name = x->compiled.plan->graph->name;
    if (atomic_load(&x->is_deleted))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s has been deleted", name);
    if (args->device_count != (size_t)x->local_device_count ||
        args->argument_count != (size_t)x->compiled.port_count[SM_INPUT_SIDE])
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "%s takes %d arguments on each of %d devices, not %zu on %zu", name,
                       x->compiled.port_count[SM_INPUT_SIDE], x->local_device_count,
                       args->argument_count, args->device_count);
    if (args->only_device && args->only_device != x->local_devices[0])
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s is compiled for %s, not for %s", name,
                       x->local_devices[0]->name, args->only_device->name);
    return SM_OK;
}

static sm_status take_argument(const launch *l, int position, int local, sm_error *err)
{
    sm_pjrt_executable *x = l->x;
    const sm_pjrt_port *port = &x->compiled.ports[SM_INPUT_SIDE][position];
    sm_pjrt_buffer *buffer = l->args->arguments[local][position];
    const sm_graph *graph = x->compiled.plan->graph;
    if (!sm_shape_equal(&buffer->shape, &port->tile) ||
        buffer->place->device != x->local_devices[local])
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "argument %d (%s) of %s must be %s on %s, but is %s on %s", position,
                       graph->inputs.at[port->port].name, graph->name,
                       sm_shape_text(&port->tile).text, x->local_devices[local]->name,
                       sm_shape_text(&buffer->shape).text, buffer->place->device->name);
    sm_buffer_memory *memory = sm_pjrt_buffer_retain_memory(buffer);
    if (!memory)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "argument %d (%s) of %s: " SM_PJRT_DELETED,
                       position, graph->inputs.at[port->port].name, graph->name);
    hold(x, SM_INPUT_SIDE, tile_index(x, port->port, local), memory);
    return SM_OK;
}

static bool is_donated(const sm_pjrt_executable *x, int position)
{
    const int port = x->compiled.ports[SM_INPUT_SIDE][position].port;
    return port >= 0 && x->compiled.plan->graph->inputs.at[port].donated;
}

static bool must_be_kept(const sm_pjrt_execute_options *options, int position)
{
    for (size_t i = 0; options && i < options->kept_input_count; i++)
        if (options->kept_inputs[i] == position)
            return true;
    return false;
}

/* A run overwrites a donated argument. If a view or another argument shares its memory, or the
 * caller keeps it after all, the run gets a copy and the buffer stays alive. */
static sm_status protect_donation(const launch *l, int position, int local, sm_error *err)
{
    enum { BUFFER_AND_RUN = 2 };
    const sm_pjrt_port *port = &l->x->compiled.ports[SM_INPUT_SIDE][position];
    const size_t index = tile_index(l->x, port->port, local);
    sm_buffer_memory *memory = l->x->memories[SM_INPUT_SIDE][index], *copy;
    if (atomic_load(&memory->references) <= BUFFER_AND_RUN &&
        !must_be_kept(l->args->options, position))
        return SM_OK;
    const int64_t bytes = sm_pjrt_tile_bytes(&port->tile);
    SM_TRY(sm_buffer_memory_create(bytes, SM_UNINITIALIZED, &copy, err));
    memcpy(copy->data, memory->data, (size_t)bytes);
    hold(l->x, SM_INPUT_SIDE, index, copy);
    sm_buffer_memory_release(memory);
    return SM_OK;
}

static sm_status take_arguments(const launch *l, sm_error *err)
{
    const sm_pjrt_executable *x = l->x;
    const int count = x->compiled.port_count[SM_INPUT_SIDE];
    for (int i = 0; i < count; i++)
        for (int d = 0; x->compiled.ports[SM_INPUT_SIDE][i].port >= 0 && d < x->local_device_count;
             d++)
            SM_TRY(take_argument(l, i, d, err));
    for (int i = 0; i < count; i++)
        for (int d = 0; is_donated(x, i) && d < x->local_device_count; d++)
            SM_TRY(protect_donation(l, i, d, err));
    return SM_OK;
}

static void delete_donated(const launch *l)
{
    const sm_pjrt_executable *x = l->x;
    for (int i = 0; i < x->compiled.port_count[SM_INPUT_SIDE]; i++) {
        const int port = x->compiled.ports[SM_INPUT_SIDE][i].port;
        for (int d = 0; is_donated(x, i) && d < x->local_device_count; d++) {
            sm_pjrt_buffer *buffer = l->args->arguments[d][i];
            if (buffer->memory == x->memories[SM_INPUT_SIDE][tile_index(x, port, d)])
                sm_pjrt_buffer_delete(buffer);
        }
    }
}

/* Results */

static sm_status make_result(const launch *l, int position, int local, sm_error *err)
{
    sm_pjrt_executable *x = l->x;
    const sm_pjrt_port *port = &x->compiled.ports[SM_OUTPUT_SIDE][position];
    const int donor = port->port >= 0 ? sm_output_donor(x->compiled.plan, port->port) : -1;
    sm_buffer_memory *memory;
    if (donor >= 0)
        memory = sm_buffer_memory_retain(x->memories[SM_INPUT_SIDE][tile_index(x, donor, local)]);
    else
        SM_TRY(sm_buffer_memory_create(sm_pjrt_tile_bytes(&port->tile), SM_UNINITIALIZED, &memory,
                                       err));
    sm_pjrt_buffer *buffer = l->args->results[local][position] = sm_pjrt_buffer_create(
        &port->tile, x->local_devices[local]->memories[port->memory_kind], memory);
    if (port->port >= 0)
        hold(x, SM_OUTPUT_SIDE, tile_index(x, port->port, local), memory);
    else
        sm_buffer_memory_release(memory);
    return buffer ? SM_OK : sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
}

static void clear_results(const launch *l, bool destroys)
{
    for (size_t d = 0; d < l->args->device_count; d++) {
        for (int i = 0; i < l->x->compiled.port_count[SM_OUTPUT_SIDE]; i++) {
            if (destroys)
                sm_pjrt_buffer_destroy(l->args->results[d][i]);
            l->args->results[d][i] = NULL;
        }
    }
}

/* Running */

/* All that can fail on one rank alone comes here, before the ranks agree to run. */
static sm_status prepare(const launch *l, sm_error *err)
{
    SM_TRY(check_call(l, err));
    SM_TRY(sm_runtime_refit(l->x->client->runtime, err));
    SM_TRY(take_arguments(l, err));
    for (int i = 0; i < l->x->compiled.port_count[SM_OUTPUT_SIDE]; i++)
        for (int d = 0; d < l->x->local_device_count; d++)
            SM_TRY(make_result(l, i, d, err));
    return SM_OK;
}

static sm_status check_memory(void *context, sm_error *err)
{
    const launch *l = context;
    const sm_pjrt_executable *x = l->x;
    const sm_plan *plan = x->compiled.plan;
    const sm_runtime *runtime = x->client->runtime;
    if ((double)(plan->summary.peak_bytes + plan->summary.offloaded_bytes) * plan->device_count <
        SM_UNCHECKED_BYTES)
        return SM_OK;
    const int64_t there = sm_memory_in_place(runtime, x->map, sm_world_rank(l->world), plan, true);
    const int threads = sm_pool_threads(runtime->cpu.pool);
    if (sm_memory_check(x->arena, l->world, x->map, plan, threads, -there, err) == SM_OK)
        return SM_OK;
    sm_buffer_cache_clear();
    sm_world_barrier(l->world);
    const sm_status status =
        sm_memory_check(x->arena, l->world, x->map, plan, threads, -there, err);
    return status == SM_OK ? SM_OK : SM_NO_MEMORY;
}

static sm_status run(void *context, sm_error *err)
{
    const launch *l = context;
    return sm_execute_on_tiles(l->x->bound, l->x->tiles, err);
}

static sm_status prepare_and_run(launch *l, sm_error *err)
{
    sm_pjrt_executable *x = l->x;
    SM_TRY(sm_pjrt_ranks_agree(&x->client->ranks, x->ranks, &x->intent, prepare(l, err), &l->world,
                               err));
    if (!x->has_run) {
        SM_TRY(sm_call_with_defaults(x->arena, check_memory, l, err));
        SM_TRY(sm_world_agree(l->world, sm_pjrt_executable_bind(x, l->world, err), err));
        x->has_run = true;
    }
    delete_donated(l);
    return sm_call_with_defaults(x->arena, run, l, err);
}

static sm_status run_under_lock(launch *l, sm_error *err)
{
    sm_pjrt_executable *x = l->x;
    const sm_graph *graph = x->compiled.plan->graph;
    sm_pjrt_claim *claim = x->ranks.count > 1 ? &x->client->shared_run : &x->run;
    if (!sm_pjrt_claim_take(&x->client->lock, claim))
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE, "a callback cannot run %s, since %s",
                       graph->name,
                       claim == &x->run ? "that program is waiting for the callback"
                                        : "the other ranks are waiting for the callback");
    const sm_status status = prepare_and_run(l, err);
    release_tiles(x, SM_INPUT_SIDE, graph->inputs.count);
    release_tiles(x, SM_OUTPUT_SIDE, graph->outputs.count);
    sm_pjrt_claim_drop(&x->client->lock, claim);
    return status;
}

static sm_pjrt_error *execute(sm_pjrt_execute_args *args)
{
    sm_error err;
    launch l = {args->executable, args, NULL};
    if (!l.x->local_device_count && !args->device_count)
        return NULL;
    if (!l.x->local_device_count)
        return sm_pjrt_refuse(SM_BAD_INPUT, "this rank has none of the program's devices");
    clear_results(&l, false);
    sm_pjrt_lock_acquire(&l.x->client->lock);
    const sm_status status = run_under_lock(&l, &err);
    sm_pjrt_lock_release(&l.x->client->lock);
    if (status != SM_OK)
        clear_results(&l, true);
    for (size_t d = 0; status == SM_OK && args->done_events && d < args->device_count; d++)
        args->done_events[d] = sm_pjrt_ready_event();
    return sm_pjrt_return(status, &err);
}

const sm_pjrt_row sm_pjrt_execute_rows[] = {SM_PJRT_ROW(LoadedExecutable_Execute, execute), {0}};

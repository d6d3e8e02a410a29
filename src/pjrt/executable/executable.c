/* Makes and destroys executables. */
#include "pjrt/executable/executable.h"

#include <inttypes.h>
#include <stdio.h>

#include "exec/runtime/memory_check.h"
#include "job/defaults.h"

static sm_status find_ranks(sm_pjrt_executable *x, sm_error *err)
{
    const int devices = x->compiled.plan->device_count, size = x->client->ranks.everyone.count;
    sm_pjrt_device *const *assigned = x->compiled.devices;
    int *positions = SM_NEW(x->arena, int, size), *ranks = SM_NEW(x->arena, int, size), count = 0;
    for (int d = 0; d < devices; d++)
        positions[assigned[d]->rank] = 1;
    for (int rank = 0; rank < size; rank++) {
        if (positions[rank]) {
            positions[rank] = count;
            ranks[count++] = rank;
        }
    }
    x->ranks = (sm_subset){ranks, count};
    int *owners = SM_NEW(x->arena, int, devices);
    x->local_devices = SM_NEW(x->arena, sm_pjrt_device *, x->client->local_device_count);
    for (int d = 0; d < devices; d++) {
        owners[d] = positions[assigned[d]->rank];
        if (assigned[d]->local_index >= 0)
            x->local_devices[x->local_device_count++] = assigned[d];
    }
    return sm_device_map_assign(x->arena, devices, count, owners, &x->map, err);
}

/* Ranks compare the plan and not the program, whose text may differ in paths and callbacks' ids. */
static void name_executable(sm_pjrt_executable *x, const sm_pjrt_compile_args *args)
{
    const sm_pjrt_compiled *compiled = &x->compiled;
    x->intent.hash =
        sm_hash(compiled->plan->hash, compiled->assignment.data, compiled->assignment.size) | 1;
    snprintf(x->intent.text, sizeof x->intent.text, "runs the program %s",
             compiled->plan->graph->name);
    snprintf(x->fingerprint, sizeof x->fingerprint, "%016" PRIx64,
             sm_hash(x->intent.hash, args->program->code, args->program->code_size));
}

/* Binding touches the work memory. A program that comes near this rank's share of what is free is
 * therefore bound at its first run, after the ranks have checked that it fits. Until then it can be
 * analysed, however large it is. */
static bool fits_easily(const sm_pjrt_executable *x)
{
    const sm_plan_summary *needs = &x->compiled.plan->summary;
    const double bytes =
        (double)(needs->peak_bytes + needs->offloaded_bytes) * x->local_device_count;
    if (bytes < SM_UNCHECKED_BYTES)
        return true;
    const sm_reserves reserves = sm_reserves_find(x->arena, "");
    const int sharers = x->client->runtime->topology.host_ranks;
    for (int i = 0; i < SM_MAX_RESERVES; i++)
        if (reserves.at[i].id && 2 * bytes * sharers > (double)reserves.at[i].free_bytes)
            return false;
    return true;
}

typedef struct {
    sm_arena *arena;
    const sm_pjrt_compile_args *args;
    sm_pjrt_executable *made;
    bool binds_now;
} creation;

static sm_status create(void *context, sm_error *err)
{
    creation *c = context;
    sm_pjrt_executable *x = c->made = SM_NEW(c->arena, sm_pjrt_executable, 1);
    *x = (sm_pjrt_executable){.arena = c->arena, .client = c->args->client, .references = 1};
    SM_TRY(sm_pjrt_compile(x->arena, c->args, &x->compiled, err));
    SM_TRY(find_ranks(x, err));
    name_executable(x, c->args);
    c->binds_now = x->local_device_count && fits_easily(x);
    x->answers = sm_pjrt_prepare_answers(x->arena, x);
    const sm_graph *graph = x->compiled.plan->graph;
    const int ports[] = {graph->inputs.count, graph->outputs.count};
    for (sm_port_side side = SM_INPUT_SIDE; side <= SM_OUTPUT_SIDE; side++) {
        const size_t tiles = (size_t)ports[side] * (size_t)x->local_device_count;
        x->memories[side] = SM_NEW(x->arena, sm_buffer_memory *, tiles);
        x->tiles[side] = SM_NEW(x->arena, char *, tiles);
    }
    for (int i = 0; x->compiled.devices[0]->local_index >= 0 && i < graph->warnings.count; i++)
        sm_pjrt_warn(graph->warnings.at[i]);
    return SM_OK;
}

typedef struct {
    sm_pjrt_executable *executable;
    sm_world *world;
    sm_arena *arena;
} binding;

static sm_status bind_plan(void *context, sm_error *err)
{
    binding *b = context;
    sm_pjrt_executable *x = b->executable;
    b->arena = sm_arena_child(x->arena);
    return sm_executable_bind_among(b->arena, x->client->runtime, b->world, x->compiled.plan,
                                    x->map, &x->client->plugins, &x->bound, err);
}

sm_status sm_pjrt_executable_bind(sm_pjrt_executable *executable, sm_world *world, sm_error *err)
{
    if (executable->bound)
        return SM_OK;
    binding b = {executable, world, NULL};
    const sm_status status = sm_call_with_defaults(executable->arena, bind_plan, &b, err);
    if (status != SM_OK) {
        executable->bound = NULL;
        sm_arena_destroy(b.arena);
    }
    return status;
}

static void destroy(void *context)
{
    sm_pjrt_executable *x = context;
    *x->link = x->next;
    if (x->next)
        x->next->link = x->link;
    sm_arena_destroy(x->arena);
}

/* A rank may compile a program that it never runs, so this makes no collective call. */
static sm_status load(sm_pjrt_executable *x, bool binds_now, sm_error *err)
{
    sm_pjrt_client *client = x->client;
    sm_pjrt_lock_acquire(&client->lock);
    sm_world *world = binds_now ? sm_pjrt_ranks_world(&client->ranks, x->ranks) : NULL;
    const sm_status status = world ? sm_pjrt_executable_bind(x, world, err) : SM_OK;
    if (status == SM_OK) {
        x->next = client->executables;
        x->link = &client->executables;
        if (x->next)
            x->next->link = &x->next;
        client->executables = x;
    }
    sm_pjrt_lock_release(&client->lock);
    return status;
}

static sm_pjrt_error *compile(sm_pjrt_compile_args *args)
{
    sm_error err;
    creation c = {sm_arena_create(), args, NULL, false};
    if (!c.arena)
        return sm_pjrt_refuse(SM_NO_MEMORY, "out of memory");
    sm_status status = sm_call_with_defaults(c.arena, create, &c, &err);
    if (status == SM_OK)
        status = load(c.made, c.binds_now, &err);
    if (status == SM_OK)
        args->executable = c.made;
    else
        sm_arena_destroy(c.arena);
    return sm_pjrt_return(status, &err);
}

static sm_pjrt_error *retain(sm_pjrt_pointer_args *args)
{
    sm_pjrt_executable *x = args->answer = args->object;
    atomic_fetch_add(&x->references, 1);
    return NULL;
}

/* Python frees objects while it holds its own lock, which a run's callback may be waiting for. So
 * this never waits for the client's. */
static sm_pjrt_error *release(sm_pjrt_object_args *args)
{
    sm_pjrt_executable *x = args->object;
    if (x && atomic_fetch_sub(&x->references, 1) == 1) {
        x->destruction = (sm_pjrt_deferred){destroy, x, NULL};
        sm_pjrt_lock_defer(&x->client->lock, &x->destruction);
    }
    return NULL;
}

static sm_pjrt_error *delete_executable(sm_pjrt_object_args *args)
{
    atomic_store(&((sm_pjrt_executable *)args->object)->is_deleted, true);
    return NULL;
}

static sm_pjrt_error *is_deleted(sm_pjrt_bool_args *args)
{
    args->answer = atomic_load(&((sm_pjrt_executable *)args->object)->is_deleted);
    return NULL;
}

const sm_pjrt_row sm_pjrt_executable_rows[] = {
    SM_PJRT_ROW(Client_Compile, compile),
    SM_PJRT_ROW(LoadedExecutable_GetExecutable, retain),
    SM_PJRT_ROW(LoadedExecutable_Destroy, release),
    SM_PJRT_ROW(Executable_Destroy, release),
    SM_PJRT_ROW(LoadedExecutable_Delete, delete_executable),
    SM_PJRT_ROW(LoadedExecutable_IsDeleted, is_deleted),
    {0},
};

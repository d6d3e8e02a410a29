#include "pjrt/client.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/version.h"
#include "exec/runtime/agreement.h"
#include "job/defaults.h"
#include "pjrt/callbacks.h"

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(sm_pjrt_client *) the_client;

/* Starting */

/* Leaves `*out` as it is if the variable is not set, or is empty. */
static sm_status read_count(const char *variable, int most, int *out, sm_error *err)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return SM_OK;
    char *end;
    const long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s must be a number from 1 to %d, not '%s'",
                       variable, most, text);
    *out = (int)count;
    return SM_OK;
}

/* The libraries that serve users' own custom calls, as --plugin names them for the command. */
static sm_status load_plugins(sm_pjrt_client *c, sm_error *err)
{
    const char *paths = getenv("SHARDMILL_PLUGINS");
    char *rest = sm_format(c->arena, "%s", paths ? paths : "");
    for (const char *path; (path = strsep(&rest, ":"));)
        if (*path && sm_plugins_load(c->arena, &c->plugins, path, err) != SM_OK)
            return sm_error_wrap(err, SM_NOWHERE, "SHARDMILL_PLUGINS");
    return SM_OK;
}

static sm_status make_devices(sm_pjrt_client *c, int each, sm_error *err)
{
    sm_world *world = c->ranks.all;
    const sm_fact fact = {"SHARDMILL_DEVICES", (uint64_t)each, sm_format(c->arena, "%d", each)};
    SM_TRY(sm_agreement_check(c->arena, world, &fact, 1, err));
    const int rank = sm_world_rank(world), size = sm_world_size(world);
    if ((int64_t)each * size > SM_MAX_DEVICES)
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                       "%d ranks with %d devices each are more than the limit of %d devices", size,
                       each, SM_MAX_DEVICES);
    c->device_count = each * size;
    c->devices = SM_NEW(c->arena, sm_pjrt_device *, c->device_count);
    for (int id = 0; id < c->device_count; id++)
        c->devices[id] =
            sm_pjrt_device_create(c->arena, id, id / each, id / each == rank ? id % each : -1);
    c->local_device_count = each;
    c->local_devices = c->devices + (ptrdiff_t)rank * each;
    c->memories = SM_NEW(c->arena, sm_pjrt_memory *, each * SM_PJRT_MEMORY_KINDS);
    for (int i = 0; i < each * SM_PJRT_MEMORY_KINDS; i++)
        c->memories[i] =
            c->local_devices[i / SM_PJRT_MEMORY_KINDS]->memories[i % SM_PJRT_MEMORY_KINDS];
    return SM_OK;
}

void sm_pjrt_client_leave(sm_pjrt_client *client)
{
    if (client->process != getpid() || client->ranks.all == client->ranks.alone)
        return;
    sm_pjrt_lock_acquire(&client->lock);
    if (sm_pjrt_claim_take(&client->lock, &client->shared_run)) {
        sm_pjrt_ranks_leave(&client->ranks);
        sm_pjrt_claim_drop(&client->lock, &client->shared_run);
    }
    sm_pjrt_lock_release(&client->lock);
}

/* MPI_Finalize waits for all ranks, so it is only for a process that ends well. */
static void end_process(int status, void *context)
{
    sm_pjrt_client *client = context;
    if (status == 0)
        sm_pjrt_client_leave(client);
    else if (client->process == getpid())
        sm_pjrt_ranks_abort(&client->ranks, status);
}

static sm_status start(void *arena, sm_error *err)
{
    int devices = 1, threads = 0;
    SM_TRY(read_count("SHARDMILL_DEVICES", SM_MAX_DEVICES, &devices, err));
    SM_TRY(read_count("SHARDMILL_THREADS", SM_MAX_THREADS, &threads, err));
    sm_pjrt_client *c = SM_NEW(arena, sm_pjrt_client, 1);
    c->arena = arena;
    c->process = getpid();
    sm_pjrt_lock_init(&c->lock);
    SM_TRY(sm_pjrt_add_callbacks(c, err));
    SM_TRY(load_plugins(c, err));
    SM_TRY(sm_pjrt_ranks_join(arena, &c->ranks, err));
    sm_status status = make_devices(c, devices, err);
    if (status == SM_OK)
        status = sm_world_agree(
            c->ranks.all, sm_runtime_create(arena, c->ranks.all, NULL, threads, &c->runtime, err),
            err);
    if (status != SM_OK) {
        sm_pjrt_ranks_leave(&c->ranks);
        return status;
    }
    on_exit(end_process, c);
    atomic_store(&the_client, c);
    return SM_OK;
}

static sm_status start_once(sm_error *err)
{
    if (sm_pjrt_client_find())
        return SM_OK;
    sm_arena *arena = sm_arena_create();
    const sm_status status = arena ? sm_call_with_defaults(arena, start, arena, err)
                                   : sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    if (status != SM_OK)
        sm_arena_destroy(arena);
    return status;
}

sm_pjrt_client *sm_pjrt_client_find(void)
{
    return atomic_load(&the_client);
}

static sm_pjrt_error *create_client(sm_pjrt_create_client_args *args)
{
    sm_error err;
    pthread_mutex_lock(&starting);
    const sm_status status = start_once(&err);
    pthread_mutex_unlock(&starting);
    args->client = sm_pjrt_client_find();
    return sm_pjrt_return(status, &err);
}

/* Questions */

static sm_pjrt_error *platform_name(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, "shardmill");
}

static sm_pjrt_error *platform_version(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, "shardmill " SM_VERSION);
}

static sm_pjrt_error *process_index(sm_pjrt_int_args *args)
{
    args->answer = ((const sm_pjrt_client *)args->object)->local_devices[0]->rank;
    return NULL;
}

static sm_pjrt_error *all_devices(sm_pjrt_list_args *args)
{
    const sm_pjrt_client *client = args->object;
    return sm_pjrt_give_list(args, client->devices, client->device_count);
}

static sm_pjrt_error *local_devices(sm_pjrt_list_args *args)
{
    const sm_pjrt_client *client = args->object;
    return sm_pjrt_give_list(args, client->local_devices, client->local_device_count);
}

static sm_pjrt_error *local_memories(sm_pjrt_list_args *args)
{
    const sm_pjrt_client *client = args->object;
    return sm_pjrt_give_list(args, client->memories,
                             client->local_device_count * SM_PJRT_MEMORY_KINDS);
}

static sm_pjrt_error *look_up(sm_pjrt_look_up_args *args, sm_pjrt_device *const *devices, int count)
{
    if (args->id < 0 || args->id >= count)
        return sm_pjrt_refuse(SM_BAD_INPUT, "there is no device %d, only 0 to %d", args->id,
                              count - 1);
    args->device = devices[args->id];
    return NULL;
}

static sm_pjrt_error *look_up_device(sm_pjrt_look_up_args *args)
{
    return look_up(args, args->client->devices, args->client->device_count);
}

static sm_pjrt_error *look_up_local_device(sm_pjrt_look_up_args *args)
{
    return look_up(args, args->client->local_devices, args->client->local_device_count);
}

static sm_pjrt_error *default_assignment(sm_pjrt_default_assignment_args *args)
{
    const int64_t count = (int64_t)args->replicas * args->partitions;
    if (count > args->client->device_count || count > (int64_t)args->count)
        return sm_pjrt_refuse(SM_BAD_INPUT, "%d replicas of %d partitions do not fit %d devices",
                              args->replicas, args->partitions, args->client->device_count);
    for (int i = 0; i < count; i++)
        args->ids[i] = i;
    return NULL;
}

const sm_pjrt_row sm_pjrt_client_rows[] = {
    SM_PJRT_ROW(Client_Create, create_client),
    SM_PJRT_ROW(Client_Destroy, sm_pjrt_succeed),
    SM_PJRT_ROW(Client_PlatformName, platform_name),
    SM_PJRT_ROW(Client_PlatformVersion, platform_version),
    SM_PJRT_ROW(Client_ProcessIndex, process_index),
    SM_PJRT_ROW(Client_Devices, all_devices),
    SM_PJRT_ROW(Client_AddressableDevices, local_devices),
    SM_PJRT_ROW(Client_AddressableMemories, local_memories),
    SM_PJRT_ROW(Client_LookupDevice, look_up_device),
    SM_PJRT_ROW(Client_LookupAddressableDevice, look_up_local_device),
    SM_PJRT_ROW(Client_DefaultDeviceAssignment, default_assignment),
    SM_PJRT_ROW(Client_UpdateGlobalProcessInfo, sm_pjrt_succeed),
    {0},
};

/* Starts MPI, and makes the calls that keep ranks in step. A failure inside MPI ends the job. */
#include "collectives/world/world.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"
#include "collectives/world/adopt.h"
#include "collectives/world/launcher.h"
#include "collectives/world/wiring.h"

/* Only x86's stores are known to pass the caches. */
#ifdef __x86_64__
#define UNCACHED_BYTES (512 << 10)
#else
#define UNCACHED_BYTES INT64_MAX
#endif

static const sm_wiring usual_wiring = {.ring_bytes = 1 << 20,
                                       .uncached_bytes = UNCACHED_BYTES,
                                       .bundle_bytes = 32 << 10,
                                       .message_bytes = 1 << 20};

bool sm_world_has_launcher(void)
{
    return sm_launcher_is_present();
}

static sm_world bare_world(MPI_Comm all)
{
    return (sm_world){.size = 1,
                      .all = all,
                      .host = MPI_COMM_NULL,
                      .host_size = 1,
                      .wiring = usual_wiring,
                      .label = "the other ranks"};
}

static sm_world *keep_world(sm_arena *arena, sm_world model)
{
    model.host_of = SM_NEW(arena, int, model.size);
    model.sends = SM_NEW(arena, MPI_Request, model.size);
    return SM_COPY(arena, &model, 1);
}

sm_world *sm_world_alone(sm_arena *arena)
{
    return keep_world(arena, bare_world(MPI_COMM_NULL));
}

sm_status sm_world_allocate(sm_world *world, sm_arena *arena,
                            sm_status (*allocate)(void *context, sm_error *err), void *context,
                            sm_error *err)
{
    return sm_world_agree(world, sm_arena_protect(arena, allocate, context, err), err);
}

typedef struct {
    sm_arena *arena;
    sm_world bare, *kept;
} adoption;

static sm_status keep_adopted(void *context, sm_error *err)
{
    (void)err;
    adoption *a = context;
    a->kept = keep_world(a->arena, a->bare);
    return SM_OK;
}

static sm_status check_communicator(MPI_Comm ranks, sm_error *err)
{
    int started, finished, joins_two = false;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (!started || finished)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "MPI is not running");
    if (ranks != MPI_COMM_NULL && !SM_SIMULATED)
        MPI_Comm_test_inter(ranks, &joins_two);
    if (ranks == MPI_COMM_NULL || joins_two)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "the communicator is not one group of ranks");
    return SM_OK;
}

static sm_status connect_ranks(sm_world *world, sm_error *err)
{
    int threading;
    MPI_Query_thread(&threading);
    world->any_thread = threading >= MPI_THREAD_SERIALIZED && !SM_SIMULATED;
    if (MPI_Comm_dup(world->all, &world->all) != MPI_SUCCESS)
        return sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot duplicate the communicator");
    MPI_Comm_set_errhandler(world->all, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_split_type(world->all, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &world->host);
    MPI_Comm_rank(world->host, &world->host_rank);
    MPI_Comm_size(world->host, &world->host_size);
    sm_wiring wiring = usual_wiring;
    wiring.group = SM_SIMULATED ? world->rank : 0;
    sm_status status = sm_world_rewire(world, wiring, err);
    if (status != SM_OK)
        sm_world_finish(world);
    return status;
}

sm_status sm_world_adopt(sm_arena *arena, MPI_Comm ranks, sm_status status, sm_world **out,
                         sm_error *err)
{
    SM_TRY(check_communicator(ranks, err));
    adoption a = {arena, bare_world(ranks), NULL};
    MPI_Comm_rank(ranks, &a.bare.rank);
    MPI_Comm_size(ranks, &a.bare.size);
    if (status == SM_OK)
        status = sm_arena_protect(arena, keep_adopted, &a, err);
    SM_TRY(sm_world_agree(&a.bare, status, err));
    assert(a.kept);
    SM_TRY(connect_ranks(a.kept, err));
    *out = a.kept;
    return SM_OK;
}

static sm_status start_mpi(sm_arena *arena, int wanted_threading, sm_world **out, sm_error *err)
{
    sm_launcher_tune_mpi();
    int threading, ranks;
    if (MPI_Init_thread(NULL, NULL, wanted_threading, &threading) != MPI_SUCCESS)
        return sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot start MPI");
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    sm_status status = SM_SIMULATED ? SM_OK : sm_launcher_check_ranks(ranks, err);
    if (status == SM_OK)
        status = sm_world_adopt(arena, MPI_COMM_WORLD, SM_OK, out, err);
    if (status == SM_OK)
        (*out)->owns_mpi = true;
    else
        MPI_Finalize();
    return status;
}

sm_status sm_world_start(sm_arena *arena, sm_world **out, sm_error *err)
{
    return start_mpi(arena, MPI_THREAD_SERIALIZED, out, err);
}

sm_status sm_world_join(sm_arena *arena, sm_world **out, sm_error *err)
{
    int started, threading;
    MPI_Initialized(&started);
    SM_TRY(started ? sm_world_adopt(arena, MPI_COMM_WORLD, SM_OK, out, err)
                   : start_mpi(arena, MPI_THREAD_MULTIPLE, out, err));
    MPI_Query_thread(&threading);
    if (threading == MPI_THREAD_MULTIPLE)
        return SM_OK;
    sm_world_finish(*out);
    return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE, "MPI must run with MPI_THREAD_MULTIPLE, but %s",
                   started ? "it was started without" : "this MPI does not offer it");
}

/* A host that gets no window uses messages, and every rank learns why. */
static void open_window(sm_world *world)
{
    MPI_Comm group;
    MPI_Comm_split(world->host, world->wiring.group, world->rank, &group);
    sm_error cause;
    sm_status status =
        sm_window_open(group, world->rank, world->wiring.ring_bytes, &world->window, &cause);
    MPI_Comm_free(&group);
    *world->warning.text = '\0';
    if (sm_world_agree(world, status, &cause) != SM_OK)
        sm_error_set(&world->warning, SM_FAILED, SM_NOWHERE,
                     "%s, so the ranks of that host exchange messages, which is slower",
                     cause.text);
}

sm_status sm_world_rewire(sm_world *world, sm_wiring wiring, sm_error *err)
{
    world->wiring = wiring;
    if (world->size == 1)
        return SM_OK;
    sm_progress_stop_thread(&world->progress);
    sm_window_close(&world->window);
    open_window(world);
    int host = world->window.count ? world->window.neighbours->rank : world->rank;
    sm_world_gather(world, &host, world->host_of, sizeof host);
    bool needs_thread = world->any_thread && sm_world_has_network(world);
    return sm_world_agree(
        world, needs_thread ? sm_progress_start_thread(&world->progress, err) : SM_OK, err);
}

bool sm_world_is_orphaned(const sm_world *world)
{
    int finished = false;
    if (world->all != MPI_COMM_NULL)
        MPI_Finalized(&finished);
    return finished;
}

void sm_world_finish(sm_world *world)
{
    if (world->all == MPI_COMM_NULL)
        return;
    if (world->watch)
        world->end_watch(world->watch);
    sm_progress_stop_thread(&world->progress);
    sm_window_close(&world->window);
    if (sm_world_is_orphaned(world))
        return;
    MPI_Comm_free(&world->host);
    MPI_Comm_free(&world->all);
    if (world->owns_mpi)
        MPI_Finalize();
}

int sm_world_rank(const sm_world *world)
{
    return world->rank;
}

int sm_world_size(const sm_world *world)
{
    return world->size;
}

bool sm_world_has_network(const sm_world *world)
{
    for (int rank = 0; rank < world->size; rank++)
        if (world->host_of[rank] != 0)
            return true;
    return false;
}

int sm_world_host_of(const sm_world *world, int rank)
{
    return world->host_of[rank];
}

int64_t sm_world_bytes_sent(const sm_world *world)
{
    return world->bytes_sent;
}

const char *sm_world_warning(const sm_world *world)
{
    return *world->warning.text ? world->warning.text : NULL;
}

static void complete(sm_world *world, MPI_Request *request)
{
    sm_progress_complete(&world->progress, world->all, request, world->label);
}

sm_status sm_world_agree(sm_world *world, sm_status status, sm_error *err)
{
    int64_t precedence = status == SM_OK ? 0 : world->size - world->rank;
    sm_world_max(world, &precedence, 1);
    if (precedence == 0)
        return SM_OK;
    err->code = status;
    sm_world_broadcast(world, world->size - (int)precedence, err, sizeof *err);
    return err->code;
}

void sm_world_barrier(sm_world *world)
{
    if (world->size == 1)
        return;
    MPI_Request request;
    sm_progress_lock(&world->progress);
    MPI_Ibarrier(world->all, &request);
    complete(world, &request);
    sm_progress_unlock(&world->progress);
}

void sm_world_broadcast(sm_world *world, int root, void *bytes, size_t size)
{
    if (world->size == 1)
        return;
    int64_t most = world->wiring.message_bytes;
    for (int64_t done = 0; done < (int64_t)size; done += most) {
        MPI_Request request;
        sm_progress_lock(&world->progress);
        MPI_Ibcast((char *)bytes + done, (int)sm_min((int64_t)size - done, most), MPI_BYTE, root,
                   world->all, &request);
        complete(world, &request);
        sm_progress_unlock(&world->progress);
    }
}

void sm_world_gather(sm_world *world, const void *mine, void *all, size_t size)
{
    if (size == 0)
        return;
    memmove((char *)all + world->rank * size, mine, size);
    if (world->size == 1)
        return;
    if ((int64_t)size > world->wiring.message_bytes) {
        for (int root = 0; root < world->size; root++)
            sm_world_broadcast(world, root, (char *)all + root * size, size);
        return;
    }
    MPI_Request request;
    sm_progress_lock(&world->progress);
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)size, MPI_BYTE, world->all, &request);
    complete(world, &request);
    sm_progress_unlock(&world->progress);
}

void sm_world_max(sm_world *world, int64_t *values, int count)
{
    if (world->size == 1 || count == 0)
        return;
    MPI_Request request;
    sm_progress_lock(&world->progress);
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, world->all, &request);
    complete(world, &request);
    sm_progress_unlock(&world->progress);
}

void sm_world_xor(sm_world *world, int root, void *bytes, size_t size)
{
    if (world->size == 1 || size == 0)
        return;
    MPI_Request request;
    sm_progress_lock(&world->progress);
    MPI_Ireduce(world->rank == root ? MPI_IN_PLACE : bytes, world->rank == root ? bytes : NULL,
                (int)size, MPI_BYTE, MPI_BXOR, root, world->all, &request);
    complete(world, &request);
    sm_progress_unlock(&world->progress);
}

void sm_world_gather_on_host(sm_world *world, void *all, int size)
{
    if (world->host_size == 1)
        return;
    MPI_Request request;
    sm_progress_lock(&world->progress);
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, size, MPI_BYTE, world->host, &request);
    complete(world, &request);
    sm_progress_unlock(&world->progress);
}

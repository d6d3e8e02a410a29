/* Starting MPI, and the calls that keep ranks in step. A failure inside MPI ends the job. */
#include "collectives/wiring.h"

#include <stdlib.h>
#include <string.h>

#include "collectives/adopt.h"
#include "collectives/spin.h"
#include "collectives/stream.h"
#include "collectives/topology.h"

static const sm_wiring usual_wiring = {
    .ring_bytes = 1 << 20, .bundle_bytes = 32 << 10, .message_bytes = 1 << 30};

bool sm_world_has_launcher(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK") ||
           getenv("SMPI_GLOBAL_SIZE");
}

static bool job_is_on_one_node(void)
{
    const char *ranks = getenv("OMPI_COMM_WORLD_SIZE");
    const char *ranks_here = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (ranks && ranks_here)
        return strcmp(ranks, ranks_here) == 0;
    return !sm_world_has_launcher();
}

/* Open MPI spends 0.3 s probing for networks and starting a daemon, unless it is told not to. The
 * user's own settings in the environment or on mpirun's command line win. */
static void skip_needless_start_up(void)
{
    sm_topology_skip_plugins();
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    if (job_is_on_one_node()) {
        setenv("OMPI_MCA_pml", "ob1", 0);
        setenv("OMPI_MCA_btl", "self,vader", 0);
    }
}

sm_world *sm_world_alone(sm_arena *arena)
{
    sm_world *world = SM_NEW(arena, sm_world, 1);
    *world =
        (sm_world){.size = 1, .all = MPI_COMM_NULL, .node = MPI_COMM_NULL, .wiring = usual_wiring};
    return world;
}

sm_status sm_world_adopt(sm_arena *arena, MPI_Comm ranks, sm_status status, sm_world **out,
                         sm_error *err)
{
    int started, finished, joins_two;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (!started || finished)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "MPI is not running");
    if (ranks == MPI_COMM_NULL || (MPI_Comm_test_inter(ranks, &joins_two), joins_two))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "the communicator is not one group of ranks");
    sm_world bare = {.all = ranks, .wiring = usual_wiring};
    MPI_Comm_rank(ranks, &bare.rank);
    MPI_Comm_size(ranks, &bare.size);
    SM_TRY(sm_world_agree(&bare, status, err));
    sm_world *world = sm_world_alone(arena);
    if (MPI_Comm_dup(ranks, &world->all) != MPI_SUCCESS)
        return sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot duplicate the communicator");
    MPI_Comm_set_errhandler(world->all, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(world->all, &world->rank);
    MPI_Comm_size(world->all, &world->size);
    MPI_Comm_split_type(world->all, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &world->node);
    sm_world_rewire(arena, world, usual_wiring);
    *out = world;
    return SM_OK;
}

sm_status sm_world_start(sm_arena *arena, sm_world **out, sm_error *err)
{
    skip_needless_start_up();
    int threading;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) != MPI_SUCCESS)
        return sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot start MPI");
    SM_TRY(sm_world_adopt(arena, MPI_COMM_WORLD, SM_OK, out, err));
    (*out)->owns_mpi = true;
    return SM_OK;
}

void sm_world_rewire(sm_arena *arena, sm_world *world, sm_wiring wiring)
{
    world->wiring = wiring;
    if (world->size == 1)
        return;
    sm_window_close(&world->window);
    MPI_Comm group;
    MPI_Comm_split(world->node, wiring.group, world->rank, &group);
    world->window = sm_window_open(arena, group, world->rank, wiring.ring_bytes);
    MPI_Comm_free(&group);
}

void sm_world_finish(sm_world *world)
{
    int finished = world->all == MPI_COMM_NULL;
    if (!finished)
        MPI_Finalized(&finished);
    if (finished)
        return;
    sm_window_close(&world->window);
    MPI_Comm_free(&world->node);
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

void sm_world_poll(sm_world *world, int64_t *idle_turns)
{
    if (sm_streams_advance(world)) {
        *idle_turns = 0;
        return;
    }
    if (*idle_turns >= SM_EAGER_TURNS) {
        int found; /* MPI moves messages only while it is being called */
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world->all, &found, MPI_STATUS_IGNORE);
    }
    sm_spin((*idle_turns)++);
}

/* MPI's own waits would stall the streams, and yield only if mpirun knows that cores are short. */
void sm_world_complete(sm_world *world, MPI_Request *requests, int count)
{
    int64_t idle_turns = 0;
    for (int i = 0; i < count;) {
        int done;
        MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
        if (done)
            i++;
        else
            sm_world_poll(world, &idle_turns);
    }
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
    MPI_Ibarrier(world->all, &request);
    sm_world_complete(world, &request, 1);
}

void sm_world_broadcast(sm_world *world, int root, void *bytes, size_t size)
{
    if (world->size == 1)
        return;
    int64_t most = world->wiring.message_bytes;
    for (int64_t done = 0; done < (int64_t)size; done += most) {
        MPI_Request request;
        MPI_Ibcast((char *)bytes + done, (int)sm_min((int64_t)size - done, most), MPI_BYTE, root,
                   world->all, &request);
        sm_world_complete(world, &request, 1);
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
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)size, MPI_BYTE, world->all, &request);
    sm_world_complete(world, &request, 1);
}

void sm_world_max(sm_world *world, int64_t *values, int count)
{
    if (world->size == 1 || count == 0)
        return;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, world->all, &request);
    sm_world_complete(world, &request, 1);
}

void sm_world_xor(sm_world *world, int root, void *bytes, size_t size)
{
    if (world->size == 1 || size == 0)
        return;
    MPI_Request request;
    MPI_Ireduce(world->rank == root ? MPI_IN_PLACE : bytes, world->rank == root ? bytes : NULL,
                (int)size, MPI_BYTE, MPI_BXOR, root, world->all, &request);
    sm_world_complete(world, &request, 1);
}

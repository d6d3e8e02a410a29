#include "collectives/world/subset.h"

#include <string.h>

#include "collectives/world/adopt.h"
#include "collectives/world/wiring.h"

void sm_subset_gather(sm_world *world, sm_subset subset, const void *mine, void *all, int size)
{
    sm_progress_lock(&world->progress);
    for (int i = 0; i < subset.count; i++)
        if (subset.ranks[i] != world->rank)
            MPI_Isend(mine, size, MPI_BYTE, subset.ranks[i], SM_TAG_SUBSET, world->all,
                      &world->sends[i]);
    for (int i = 0; i < subset.count; i++) {
        char *theirs = (char *)all + (ptrdiff_t)i * size;
        if (subset.ranks[i] == world->rank) {
            memcpy(theirs, mine, (size_t)size);
            continue;
        }
        MPI_Request receive;
        MPI_Irecv(theirs, size, MPI_BYTE, subset.ranks[i], SM_TAG_SUBSET, world->all, &receive);
        sm_progress_complete(&world->progress, world->all, &receive, world->label);
        sm_progress_complete(&world->progress, world->all, &world->sends[i], world->label);
    }
    sm_progress_unlock(&world->progress);
}

sm_status sm_subset_create_world(sm_arena *arena, sm_world *world, sm_subset subset, sm_world **out,
                                 sm_error *err)
{
    MPI_Group all, some;
    MPI_Comm ranks;
    MPI_Comm_group(world->all, &all);
    MPI_Group_incl(all, subset.count, subset.ranks, &some);
    MPI_Comm_create_group(world->all, some, SM_TAG_NEW_WORLD, &ranks);
    const sm_status status = sm_world_adopt(arena, ranks, SM_OK, out, err);
    MPI_Comm_free(&ranks);
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return status;
}

/* Work among some of a world's ranks, of which the others need not know. */
#ifndef SM_COLLECTIVES_WORLD_SUBSET_H
#define SM_COLLECTIVES_WORLD_SUBSET_H

#include "collectives/world/world.h"

/* Ranks of a world in ascending order, the caller's among them. */
typedef struct {
    const int *ranks;
    int count;
} sm_subset;

/* Sends `size` bytes to each rank of the subset, and receives theirs into `all`, in the subset's
 * order. `size` is small, and the same in all calls. The calls of any two ranks pair up in order,
 * even if their subsets differ, so ranks that disagree about the subset still hear of each
 * other. */
void sm_subset_gather(sm_world *world, sm_subset subset, const void *mine, void *all, int size);

/* Makes a world of the subset. It is collective over those ranks alone, and `world` must come from
 * sm_world_join. Finish the new world before that one. */
sm_status sm_subset_create_world(sm_arena *arena, sm_world *world, sm_subset subset, sm_world **out,
                                 sm_error *err);

#endif

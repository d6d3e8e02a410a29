/* The processor under this rank, from hwloc. */
#ifndef SM_COLLECTIVES_WORLD_TOPOLOGY_H
#define SM_COLLECTIVES_WORLD_TOPOLOGY_H

#include "collectives/world/world.h"

typedef struct {
    int cores; /* this rank's share of the cores that it is bound to, and of any quota; at least 1
                */
    int idle_cores; /* the most that mpirun's binding may have left unused on one host, unasked */
    int64_t l1_bytes, l2_bytes, l3_bytes;     /* data caches; 0 where hwloc does not know */
    int64_t l2_share, l3_share, memory_share; /* the bytes that are this rank's to fill */
    int host_ranks, host_position; /* how many ranks its host has, and which of them it is */
    struct sm_core_set *core_set;
} sm_topology;

/* Collective. Ranks on one host that may use the same cores, or have the same CPU quota, divide
 * them. In a world from sm_world_start, this first undoes a binding of the calling thread that
 * leaves cores idle and is known to be only mpirun's default. */
sm_status sm_topology_discover(sm_arena *arena, sm_world *world, sm_topology *out, sm_error *err);

/* Binds the calling thread to the rank's core number `thread`, if the rank has that core to
 * itself. */
void sm_topology_bind_thread(const sm_topology *topology, int thread);

/* Moves the calling thread to the rank's first core, if it is on another and may use that one. Its
 * binding stays as it is. */
void sm_topology_move_to_first_core(const sm_topology *topology);

/* Keeps hwloc, also inside MPI, from loading the plugins that probe displays, GPUs and buses. */
void sm_topology_skip_plugins(void);

#endif

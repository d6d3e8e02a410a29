/* Which rank owns which logical devices. */
#ifndef SM_COLLECTIVES_WORLD_DEVICE_MAP_H
#define SM_COLLECTIVES_WORLD_DEVICE_MAP_H

#include "base/arena.h"
#include "base/shape.h"

typedef struct {
    int devices, ranks;
    const struct sm_device_table *table; /* NULL if each rank owns consecutive devices */
} sm_device_map;

/* Gives each rank consecutive devices, in counts that differ by at most one. Refuses more ranks
 * than devices. */
sm_status sm_device_map_create(int devices, int ranks, sm_device_map *out, sm_error *err);

/* Gives device d to rank owners[d]. A rank may get none. The map lives in `arena`. */
sm_status sm_device_map_assign(sm_arena *arena, int devices, int ranks, const int *owners,
                               sm_device_map *out, sm_error *err);

int sm_rank_of_device(sm_device_map map, int device);

/* A rank's devices are numbered from 0 in ascending order. That number is a device's local
 * index. */
int sm_local_device_count(sm_device_map map, int rank);
int sm_local_device(sm_device_map map, int rank, int index);
int sm_local_index(sm_device_map map, int device);

#endif

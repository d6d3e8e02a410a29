/* A ragged channel carries one parcel from each device to each member of its group. The parcels'
 * sizes and addresses may differ from run to run. It holds nothing but memory in its arena. */
#ifndef SM_COLLECTIVES_CHANNEL_RAGGED_H
#define SM_COLLECTIVES_CHANNEL_RAGGED_H

#include "collectives/world/device_map.h"
#include "collectives/world/world.h"

typedef struct sm_ragged_channel sm_ragged_channel;

typedef struct {
    char *data;
    int64_t bytes;
} sm_parcel;

typedef struct {
    sm_ints devices; /* each device once, group after group */
    int size;        /* of a group */
} sm_device_groups;

/* Local. No parcel will be larger than `most_bytes`. `label` names the channel in the message about
 * a fault. */
sm_ragged_channel *sm_ragged_channel_create(sm_arena *arena, sm_world *world, sm_device_map map,
                                            sm_device_groups groups, int64_t most_bytes,
                                            const char *label);

/* Collective. Both arrays are indexed by local device, and then by the position of the other end in
 * that device's group. The two ends of a parcel must give the same size. */
void sm_ragged_channel_run(sm_ragged_channel *channel, const sm_parcel *out, const sm_parcel *in);

#endif

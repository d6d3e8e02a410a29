/* Which box of a tensor each of this rank's devices holds. A layout is counted, and refers to no
 * plan, so a buffer can outlive the program that made it. */
#ifndef SM_EXEC_RUNTIME_LAYOUT_H
#define SM_EXEC_RUNTIME_LAYOUT_H

#include <stdatomic.h>

#include "collectives/world/device_map.h"
#include "sharding/placement.h"

typedef struct {
    int device;
    int instance; /* which of the tensor's values it is a tile of, where replicas differ */
    bool held;    /* the device has at least one element */
    bool primary; /* set for one holder of each element of each instance, over all ranks */
} sm_layout_tile;

typedef struct {
    atomic_int references;
    sm_shape shape;
    bool packed;        /* its tiles hold two 4-bit elements in a byte */
    int64_t tile_bytes; /* of the largest tile on any rank */
    /* Hashes over all devices, so that every rank gives the same answer to sm_layout_serves. */
    uint64_t boxes_hash, instances_hash;
    int tile_count; /* one for each of the rank's devices, in ascending order */
    sm_layout_tile *tiles;
    sm_span *spans; /* by tile, then dimension */
} sm_layout;

/* These two give one reference, or NULL if there is no memory. The tensor is packed if the
 * placement's last dimension is half as long as the shape's. */
sm_layout *sm_layout_create(const sm_shape *shape, const sm_placement *placement, sm_device_map map,
                            int rank);

/* The layout of a tensor that lies whole on device 0, and nowhere else. */
sm_layout *sm_layout_on_first_device(const sm_shape *shape, sm_device_map map, int rank);

sm_layout *sm_layout_retain(sm_layout *layout);
void sm_layout_release(sm_layout *layout);

/* The position of a device's tile, or -1 if the device is another rank's. */
int sm_layout_find(const sm_layout *layout, int device);

/* An empty box if the device holds nothing, unless the tensor is a scalar. */
sm_box sm_layout_box(const sm_layout *layout, int index);

/* Whether a tensor that lies as `have` can be read by a program that expects `need`. */
bool sm_layout_serves(const sm_layout *have, const sm_layout *need);

#endif

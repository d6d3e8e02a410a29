/* The shardings that a PJRT caller can hold: equal tiles, and one on every device. */
#ifndef SM_PJRT_EXECUTABLE_SHARDINGS_H
#define SM_PJRT_EXECUTABLE_SHARDINGS_H

#include "base/text/file.h"
#include "sharding/placement.h"

/* Gives the closed sharding that keeps the placement's equal splits, and leaves its other
 * dimensions whole. `is_same` tells whether that is the placement itself. */
const sm_sharding *sm_pjrt_even_sharding(sm_arena *arena, const sm_placement *placement,
                                         const sm_shape *shape, int devices, bool *is_same);

/* These two take a sharding that is REPLICATED or TILED. */
sm_shape sm_pjrt_tile_shape(const sm_sharding *sharding, const sm_shape *shape);
sm_bytes sm_pjrt_serialize_sharding(sm_arena *arena, const sm_sharding *sharding);

#endif

/* Prefers an update to be computed where it lands. */
#ifndef SM_PARTITION_LOWER_UPDATE_TILES_H
#define SM_PARTITION_LOWER_UPDATE_TILES_H

#include "partition/lower/propagate.h"

/* Propagation cuts every value into even tiles. But a window at a constant offset, such as the
 * interior of a field, meets the field's tiles unevenly. This gives those uneven tiles to the
 * update of such a window, and to the elementwise work that only leads to it. */
void sm_prefer_update_tiles(const sm_prepared_program *program,
                            const sm_preferred_placements *preferred);

#endif

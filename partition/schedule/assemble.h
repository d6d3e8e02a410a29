/* Rolls and stacks that are copied once, instead of once for each concatenation. */
#ifndef SM_PARTITION_SCHEDULE_ASSEMBLE_H
#define SM_PARTITION_SCHEDULE_ASSEMBLE_H

#include "ir/graph.h"
#include "sharding/placement.h"

/* Puts a conversion that changes nothing behind each concatenation or pad that must be stored and
 * is made of others. That becomes a fusion, so they all stay in patches and it copies each patch
 * straight to its place. `any_size` does so however small the patches are, for tests. */
void sm_assemble_patches(sm_devices *devices, sm_graph *plan, bool any_size);

#endif

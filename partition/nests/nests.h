/* The pass that joins nodes into loop nests. docs/dev/nests.md describes it. */
#ifndef SM_PARTITION_NESTS_NESTS_H
#define SM_PARTITION_NESTS_NESTS_H

#include "ir/graph.h"
#include "sharding/placement.h"

/* Replaces groups of nodes with NESTs, where a fusion could not keep their values out of memory
 * and there is enough work to repay generated code. `any_size` takes all that a nest can compute,
 * for tests. Nodes that have lost their users are left for sm_fuse to drop. */
void sm_form_nests(sm_devices *devices, sm_graph *plan, bool any_size);

#endif

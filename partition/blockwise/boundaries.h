/* The gradient of a manual region is a second region. Scores leave the first and enter the second
 * as the same memory. */
#ifndef SM_PARTITION_BLOCKWISE_BOUNDARIES_H
#define SM_PARTITION_BLOCKWISE_BOUNDARIES_H

#include "ir/graph.h"

/* Makes the users of a large value that left one manual region and entered another use the
 * original, and removes the RELABEL nodes that are then dead. */
void sm_bypass_boundaries(sm_arena *temporary, sm_graph *plan, bool any_size);

#endif

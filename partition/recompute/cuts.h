/* Recomputation in straight-line code, such as unrolled layers and their gradient. */
#ifndef SM_PARTITION_RECOMPUTE_CUTS_H
#define SM_PARTITION_RECOMPUTE_CUTS_H

#include "partition/recompute/repeat.h"

/* Cuts the nodes before the region's peak of memory into stretches. After the peak, a stretch's
 * values are computed again, behind barriers, from those that cross the cuts. Gives whether
 * anything changed. */
bool sm_recompute_between_cuts(sm_arena *temporary, sm_graph *graph, sm_region *region,
                               sm_recompute_level level);

#endif

/* The hand-over: a plan as one StableHLO program for all devices, which XLA runs as it is.
 * docs/dev/handover.md describes the design. */
#ifndef SM_PARTITION_HANDOVER_HANDOVER_H
#define SM_PARTITION_HANDOVER_HANDOVER_H

#include "partition/plan.h"

typedef struct {
    bool space_to_depth; /* see space_to_depth.h */
} sm_handover_options;

/* Writes a plan that was made `for_handover`, or refuses the first op that XLA could not run. */
sm_status sm_hand_over(sm_arena *arena, const sm_plan *plan, sm_handover_options options,
                       sm_bytes *text, sm_error *err);

#endif

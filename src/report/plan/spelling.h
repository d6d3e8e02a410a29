/* Placements and annotations as users write them. */
#ifndef SM_REPORT_PLAN_SPELLING_H
#define SM_REPORT_PLAN_SPELLING_H

#include <jansson.h>

#include "partition/plan.h"
#include "sharding/placement.h"

/* A placement in the axes of the program's mesh, as in P("data", None), or NULL if there is no such
 * mesh or it cannot say that placement. Uneven tiles and partial values get a remark. */
const char *sm_partition_spec_text(const sm_plan *plan, const sm_placement *placement);

/* The same or, failing that, a grid of tiles. */
const char *sm_placement_spelling(const sm_plan *plan, const sm_placement *placement);

/* The placement that a collective leaves, or else the one that it finds. */
const char *sm_collective_side_text(const sm_plan *plan, const sm_collective *collective,
                                    bool is_after);

/* An annotation as a PartitionSpec if it is no more than that, and else as its file has it. */
const char *sm_annotation_spelling(sm_arena *arena, const sm_sharding *sharding);

/* The sharding of a spec that gives this placement's axes, or NULL if none does. */
json_t *sm_placement_as_sharding(const sm_plan *plan, const sm_placement *placement);

#endif

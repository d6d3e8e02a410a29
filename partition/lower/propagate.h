/* Sharding propagation: spreads the annotations to every value, forwards and backwards. */
#ifndef SM_PARTITION_LOWER_PROPAGATE_H
#define SM_PARTITION_LOWER_PROPAGATE_H

#include "partition/lower/cause.h"
#include "partition/prepare/program.h"

/* Which operand's tiling a result takes when it cannot have both. No one answer suits every
 * program, so the planner prices each. */
typedef enum {
    SM_FOLLOW_DATA,   /* the operand that has come through the most work, as activations have */
    SM_FOLLOW_LARGER, /* the operand that costs more to move */
    SM_TIE_BREAK_COUNT
} sm_tie_break;

typedef struct sm_preferred_placements sm_preferred_placements;

/* How conflicts are settled. policies.h says when each choice is tried. */
typedef struct {
    sm_tie_break tie_break;
    /* Flat dimensions that are numbered by blocks, or NULL. */
    const struct sm_flattened *flattened;
    /* The slices and updated forms of an annotated tensor take no tiling from elsewhere, so that a
     * small update cannot split a large cache. */
    bool keeps_annotated;
    /* A loop's state is tiled as the body wants it, before the code around the loop has a say. */
    bool follows_bodies;
    /* If not NULL: batched products that sum a split dimension under these placements split their
     * batch instead. */
    const sm_preferred_placements *batches_first;
} sm_policy;

/* The placement that propagation found for each value. The partitioner may put a value elsewhere if
 * that is cheaper, except for inputs, outputs and the results of CONSTRAIN. */
struct sm_preferred_placements {
    const sm_placement **values;     /* by id */
    const sm_placement **outputs;    /* NULL for one with no annotation */
    const sm_provenance *provenance; /* by id; it lasts as long as the devices */
    sm_policy policy;
    const sm_mesh *mesh; /* in a hand-over, what the ports must lie on; else NULL */
};

sm_preferred_placements sm_propagate(sm_arena *arena, const sm_prepared_program *program,
                                     sm_policy policy);

/* Prefers every value whole, whatever the annotations say. */
sm_preferred_placements sm_prefer_whole(sm_arena *arena, const sm_prepared_program *program);

#endif

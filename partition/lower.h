/* The partitioner: decides how each op's work is divided, and inserts what moves the data. */
#ifndef SM_PARTITION_LOWER_H
#define SM_PARTITION_LOWER_H

#include "partition/propagate.h"

/* In the graph every value has its placement, every operand has exactly the boxes that its op
 * needs, and these ops appear:
 *
 * EXCHANGE  The same tensor in other boxes.
 * SETTLE    The same, from a partial tensor to one that owes nothing.
 * CROP      Boxes that each device has already. If it makes the tensor partial, the devices of the
 *           first term keep the values and the rest have the identity.
 * RELABEL   The same memory as boxes of another tensor: a manual boundary.
 * COPY      Ends each output, loop state and branch result, so that it has memory of its own. */
typedef struct {
    sm_graph *graph;
    double cost; /* of one run, in bytes sent or their equivalent in work */
    double flops;
    bool flops_known;
} sm_lowered;

/* Each op is split in the way that is cheapest for it alone, which now and then makes later ones
 * dearer. With `conform`, results stay as propagation wished them. */
sm_lowered sm_lower(sm_arena *arena, const sm_program *program, const sm_wishes *wishes,
                    bool conform);

#endif

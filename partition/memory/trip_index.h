/* Integers of a counted loop that grow by the same step on every trip, as a scan's indices do. */
#ifndef SM_PARTITION_MEMORY_TRIP_INDEX_H
#define SM_PARTITION_MEMORY_TRIP_INDEX_H

#include "ir/graph.h"

/* On trip t, counted from 0, the value is first + t * step. */
typedef struct {
    int64_t first, step;
} sm_trip_index;

/* Finds that form for a scalar in the body of a plan's loop, which must have a TRIP_COUNT of at
 * least 1. Returns false if the scalar is not known to have it. */
bool sm_find_trip_index(const sm_node *loop, const sm_value *scalar, sm_trip_index *out);

#endif

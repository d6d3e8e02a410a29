/* A scan's first product would wait for its weights on every trip, since nothing comes before it.
 * So they are gathered during the trip before, into a spare buffer. */
#ifndef SM_PARTITION_SCHEDULE_PREFETCH_H
#define SM_PARTITION_SCHEDULE_PREFETCH_H

#include "partition/memory/memory.h"
#include "partition/memory/trip_index.h"
#include "partition/plan.h"

/* An EXCHANGE of a slice that moves along a tensor from outside the loop. Its result's buffer and
 * the spare one last as long as the loop, and trade places when it is waited for. */
typedef struct sm_prefetch {
    const sm_node *slice; /* the DYNAMIC_SLICE that it reads */
    sm_trip_index starts[SM_MAX_RANK];
    sm_planned_buffer *spare;
} sm_prefetch;

/* Chooses the exchanges of more than `small_bytes` to prefetch, in a plan whose order is final. The
 * buffers of a nest of loops take at most `room` more bytes. */
void sm_plan_prefetches(sm_arena *arena, sm_plan *plan, int64_t small_bytes, double room);

/* Whether an exchange in a loop reads a dynamic slice of a tensor from outside, as of weights. */
bool sm_reads_outside_slice(const sm_plan *plan, const sm_node *exchange);

#endif

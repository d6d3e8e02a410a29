/* A gather in a loop that starts during the trip before. See partition/schedule/prefetch.h. */
#ifndef SM_EXEC_RUN_PREFETCH_H
#define SM_EXEC_RUN_PREFETCH_H

#include "exec/run/instructions.h"

/* The slots of one device. The channel reads through `source` and writes through `spare`. */
typedef struct {
    sm_slot source;
    sm_slot *spare, *result;
    sm_view stack;       /* the tensor that is sliced */
    int64_t first, step; /* on trip t, `source` lies first + t * step bytes into it */
} sm_prefetch_ends;

struct sm_bound_prefetch {
    sm_channel *channel;
    int64_t staging_offset; /* of staging that nothing else in the loop uses */
    sm_prefetch_ends *ends; /* by local device */
    int64_t trips;
    int64_t started, awaited; /* counts of the trips of the loop that is under way */
};

/* Does the SM_START, SM_WAIT or SM_AHEAD of a prefetched exchange. */
void sm_run_prefetch(const sm_executable *x, const sm_instruction *instruction,
                     const sm_workers *workers);

/* After a loop, even one that was cut short, ends its exchanges and puts their buffers back. */
void sm_finish_prefetches(const sm_executable *x, const sm_instruction *loop);

#endif

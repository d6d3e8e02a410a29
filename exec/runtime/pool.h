/* The threads of a rank. */
#ifndef SM_EXEC_RUNTIME_POOL_H
#define SM_EXEC_RUNTIME_POOL_H

#include "collectives/world/topology.h"

typedef struct sm_pool sm_pool;

/* Processors prefetch anywhere within a page, so two threads that keep writing to one page take
 * cache lines from each other. This gives the distance to keep between their scratches. */
static inline int64_t sm_scratch_pitch(int64_t bytes)
{
    enum { PAGE_BYTES = 4096 };
    return bytes ? (bytes + 63) / 64 * 64 + PAGE_BYTES : 0;
}

/* `threads` includes the caller. They are bound through `topology` unless it is NULL, and end with
 * the arena. */
sm_status sm_pool_create(sm_arena *arena, int threads, const sm_topology *topology, sm_pool **out,
                         sm_error *err);

/* Here and below, a NULL pool is the calling thread alone. */
int sm_pool_threads(const sm_pool *pool);

/* A pool of some of `pool`'s threads, given by their numbers. Whoever runs tasks on it stands in
 * for the first of them. It must not be used after `pool` has ended. */
sm_pool *sm_pool_select(sm_arena *arena, const sm_pool *pool, const int *threads, int count);

/* Runs tasks 0 to count - 1 in any order and waits for them. Each thread starts with an equal run
 * of the tasks, in the order of the threads, so that it meets the same data from one call to the
 * next. A task may itself run tasks only on a pool whose other threads are in no pool that is at
 * work. */
void sm_pool_run(sm_pool *pool, int64_t count,
                 void (*task)(void *context, int64_t index, int thread), void *context);

#endif

/* A runtime owns what the programs of one rank share: the world, the processor's description, one
 * pool of threads, and the memory that a program needs only while it runs. Its programs run one at
 * a time. */
#ifndef SM_EXEC_RUNTIME_RUNTIME_H
#define SM_EXEC_RUNTIME_RUNTIME_H

#include "exec/runtime/cpu.h"

enum { SM_MAX_THREADS = 1024 };

typedef struct {
    sm_world *world;
    sm_topology topology;
    sm_cpu cpu;
    /* Temporaries, staging and kernels' scratch. It is as large as the largest reservation, keeps
     * nothing between runs, and may move when a reservation is made. */
    char *work_memory;
    int64_t work_bytes;
    struct sm_reservation *reservations;
    bool needs_refit; /* the work memory may be smaller than a reservation */
} sm_runtime;

/* Finds this rank's cores and starts its threads, which end with the arena. A NULL `isa` is the
 * best, and 0 `threads` is one for each core. Collective, but it can fail on some ranks only. */
sm_status sm_runtime_create(sm_arena *arena, sm_world *world, const char *isa, int threads,
                            sm_runtime **out, sm_error *err);

/* A runtime on a processor that the caller describes, with that description's threads. Local. */
sm_runtime *sm_runtime_on_cpu(sm_arena *arena, sm_world *world, sm_cpu cpu);

/* Keeps the work memory at `bytes` or more until `arena` is destroyed, which must happen before the
 * runtime's is. Local. */
sm_status sm_runtime_reserve(sm_runtime *runtime, sm_arena *arena, int64_t bytes, sm_error *err);

/* The work memory of a run that is suspended in host code. */
typedef struct {
    char *start;
    int64_t bytes;
} sm_work_memory;

/* Takes the work memory away, so that other programs can be bound and run while host code waits. */
sm_work_memory sm_runtime_suspend(sm_runtime *runtime);

/* Puts that memory back, in place of any that other programs have used meanwhile. */
void sm_runtime_resume(sm_runtime *runtime, sm_work_memory memory);

/* After either of those calls, makes the work memory fit all reservations again. It must come
 * before the next run begins. */
sm_status sm_runtime_refit(sm_runtime *runtime, sm_error *err);

#endif

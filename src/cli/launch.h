/* What `run` and `calibrate` share: their ranks, processors and stages. */
#ifndef SM_CLI_LAUNCH_H
#define SM_CLI_LAUNCH_H

#include "cli/options.h"
#include "job/steps/checkpoint.h"

enum { SM_DEFAULT_TIMEOUT_SECONDS = 1800 };

typedef struct {
    const char *isa; /* or NULL */
    int threads;     /* 0: one for each of the rank's cores */
    double timeout;  /* in seconds; 0 allows any time, and a negative one is the default */

    sm_job job;
    const char *rank_text;
    const sm_job_checkpoint *checkpoint; /* for the message of a job that is given up; or NULL */
} sm_launch;

/* Rows for a command's table of options. */
sm_option sm_threads_option(sm_launch *launch);
sm_option sm_isa_option(sm_launch *launch);

/* Starts MPI if a launcher started this process. Unless that fails, sm_launch_finish must
 * follow. */
sm_status sm_launch_start(sm_arena *arena, sm_launch *launch, sm_error *err);

/* Calls `stage` on all ranks, which then agree on its outcome. So a stage may fail on some ranks
 * only, but not between its own collective calls. */
sm_status sm_launch_stage(sm_launch *launch, sm_status (*stage)(void *context, sm_error *err),
                          void *context, sm_error *err);

/* Prints the error of a failure once, empties its text, and gives `status` back. */
sm_status sm_launch_finish(sm_launch *launch, sm_status status, sm_error *err);

/* A stage calls these: the first makes the runtime, and the second warns of a slow set-up. */
sm_status sm_launch_find_cpu(sm_launch *launch, sm_error *err);
void sm_launch_warn(const sm_launch *launch);

#endif

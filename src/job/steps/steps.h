/* Takes the steps of a job. */
#ifndef SM_JOB_STEPS_STEPS_H
#define SM_JOB_STEPS_STEPS_H

#include "job/checks/profile.h"
#include "job/steps/checkpoint.h"
#include "job/steps/watched.h"
#include "report/run/stats.h"

/* How the caller takes part. Any function may be NULL, on all ranks alike. None is collective. */
typedef struct {
    void *context;
    /* Fills the inputs that change from step to step. Steps count from 1. */
    sm_status (*feed)(void *context, int step, sm_error *err);
    /* Gets the logged results, as sm_watched lays them out. */
    void (*report)(void *context, int step, const int64_t *elements);
    /* Comes after `report`. If it gives true on any rank, the steps end with success. */
    bool (*is_last)(void *context, int step);
    /* Whether the next step must wait, as the reports have piled up. It may wait a tenth of a
     * second itself, and is asked again until it gives false. */
    bool (*is_blocked)(void *context);
    /* A positive code once the job is to stop, on any rank; and that code in words: "by
     * SIGTERM". */
    int (*stop_request)(void *context);
    const char *(*stop_text)(void *context, int code);
} sm_step_hooks;

typedef struct {
    int done;   /* steps before the first that is taken */
    int last;   /* step, counted from the job's first start */
    int repeat; /* how often to take all the steps, each time from the same inputs; at least 1 */
    sm_port_list logged;
    int until;           /* 1 + an output of one element that ends the steps unless it is 0; or 0 */
    double loop_seconds; /* after which a loop within a step fails; 0 allows any time */
    sm_job_checkpoint *checkpoint; /* that has begun, or NULL */
    int checkpoint_every;          /* or 0 */
    sm_recorder *recorder;         /* or NULL */
    bool feeds_once;  /* `feed` cannot repeat a step, so a snapshot comes before each that needs one
                       */
    bool skips_stats; /* which take memory for each step */
    sm_step_hooks hooks;
} sm_step_options;

typedef struct {
    int step; /* the last that was finished */
    bool until_is_met;
    bool is_in_mid_step; /* the next one has begun, and may have overwritten inputs */
    sm_stats stats;      /* but for the memory */
} sm_step_outcome;

/* The memory that the steps take on this rank beyond the plan's. The job need not be bound yet. */
int64_t sm_steps_extra_bytes(const sm_job *job, const sm_step_options *options);

/* The inputs are filled. After a success, the last state is the caller's to save. After a failure,
 * it has been saved if that was possible, and the message says what is lost. Collective. */
sm_status sm_steps_run(sm_job *job, const sm_step_options *options, sm_step_outcome *out,
                       sm_error *err);

#endif

/* Hands a job's state from one step to the next, and keeps it safe from a step that is cut
 * short. */
#ifndef SM_JOB_STEPS_CARRIES_H
#define SM_JOB_STEPS_CARRIES_H

#include "job/job.h"

typedef struct {
    sm_view to, from;
} sm_tile_copy;

typedef SM_LIST(sm_tile_copy) sm_tile_copies;

void sm_copy_tiles(sm_tile_copies copies);
void sm_copy_tiles_back(sm_tile_copies copies);

/* Appends copies from this rank's tiles of an input to new memory. */
void sm_add_backups(const sm_job *job, int input, sm_tile_copies *copies);

/* Refuses a plan whose results cannot all be carried. */
sm_status sm_carries_check(const sm_job *job, sm_error *err);

/* Warns of a result that is named like an input but is not carried. */
void sm_carries_warn_of_forgotten(const sm_job *job);

/* Lists the copies that must follow each step, for the carried results that the plan could not
 * compute in place in their inputs. */
sm_tile_copies sm_carries_find_copies(const sm_job *job);

/* A step may be cut short in a loop or in host code. By then it may have updated some carried
 * inputs in place, so those are copied beforehand, if they are not too large. It is alike on all
 * ranks. */
typedef struct {
    bool *copied;   /* by input */
    int64_t bytes;  /* at most, on a rank */
    bool is_needed; /* some input is at risk. If no bytes are copied, it is too large. */
    bool is_whole;  /* it has all of the state, so it stays of use after later steps */
    bool is_small;  /* so it costs nothing to take before every step */
} sm_snapshot_plan;

/* The job is planned, and need not be bound. */
sm_snapshot_plan sm_plan_snapshot(const sm_job *job);

#endif

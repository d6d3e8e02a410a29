/* One `shardmill run`, as a rank sees it. */
#ifndef SM_CLI_RUN_RUN_H
#define SM_CLI_RUN_RUN_H

#include "cli/launch.h"
#include "cli/planning.h"
#include "job/files/destination.h"
#include "job/files/inputs.h"
#include "job/steps/steps.h"

enum { SM_MAX_STEPS = 100000000 };

/* What the user asked for. An absent text is NULL. */
typedef struct {
    sm_planning planning;
    sm_words inputs, logs;
    const char *outputs, *checkpoint, *stats, *trace, *expect, *until, *machine;
    double tolerance;  /* negative: each type's usual one */
    double part_bytes; /* negative: the default */
    bool verify, profile, resume, allow_other_program;
    int repeat;
    int steps, checkpoint_every; /* or 0 */
} sm_request;

typedef struct {
    sm_request request;
    sm_launch launch;
    sm_job *job; /* the launch's */
    sm_plugins plugins;
    sm_inputs inputs, expected;
    sm_tensor_match expected_match;
    sm_job_checkpoint checkpoint;
    sm_step_options steps;
    int first_rounded;            /* input, or -1 */
    int64_t replaces_state;       /* whether the outputs go to a file that the state came from */
    const sm_nonfinite *at_start; /* in that state, if so */
    struct sm_stepping *stepping;
    sm_step_outcome outcome;
    bool outputs_are_written;
    double worst_error; /* against the expected outputs */
} sm_run;

/* Whether one of the files is standard output, which then carries nothing else. */
static inline bool sm_request_takes_stdout(const sm_request *request)
{
    return sm_is_standard_output(request->outputs) || sm_is_standard_output(request->stats) ||
           sm_is_standard_output(request->trace);
}

#endif

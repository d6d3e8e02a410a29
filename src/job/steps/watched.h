/* The small results that all ranks see after each step: those of a log, and one that ends the
 * job. */
#ifndef SM_JOB_STEPS_WATCHED_H
#define SM_JOB_STEPS_WATCHED_H

#include "job/job.h"
#include "job/ports.h"

enum { SM_MAX_WATCHED_ELEMENTS = 4096 }; /* of one result */

/* Their elements lie end to end in row-major order, each in the first bytes of an int64_t. */
typedef struct {
    sm_port_list outputs;
    sm_shape *shapes;
    sm_tiles *tiles; /* for each, this rank's primary tiles */
    int element_count;
} sm_watched;

/* Whether an output has a fixed size within the limit, and is not complex. */
bool sm_can_watch(const sm_graph *program, int output);

sm_watched sm_watched_start(const sm_job *job, sm_port_list outputs);

/* Fills in this rank's elements, so that the maximum over the ranks gives all of them. */
void sm_watched_collect(const sm_watched *watched, int64_t *elements);

#endif

/* Spreads a scan's trips over the coordinates of an axis, which are its stages. If the trips are
 * independent, all stages run at once. Otherwise they are a pipeline: in each tick a stage takes
 * one microbatch through its own trips, and passes the carries on to the next stage. */
#ifndef SM_PARTITION_SCANS_STAGES_H
#define SM_PARTITION_SCANS_STAGES_H

#include "partition/scans/copier.h"
#include "partition/scans/scan.h"

/* A value of the scan for all microbatches. Slice m of `all` along `dim` has the elements of
 * microbatch m. That dimension is either put in front of the value's own, or is the middle one of
 * three that one of the value's own is cut into. */
typedef struct {
    sm_value *all;
    int dim; /* -1 if the microbatches share the value */
} sm_batched;

typedef struct {
    sm_batched initial; /* not for a counter or a sum */
    /* The result is the sum of the microbatches' results. This is for a stack that is not read. */
    bool is_summed;
} sm_staged_state;

typedef struct sm_staging sm_staging;
struct sm_staging {
    const sm_prepared_program *program;
    const sm_scan_loop *scan;
    const sm_axis *axis;
    int64_t microbatches;
    const sm_shrinking *shrinking; /* from the scan's values to a microbatch's, or NULL */
    sm_staged_state *states;       /* one for each of the loop's */
    sm_copier copier;              /* set by sm_start_staging */
    sm_batched *inputs; /* for each of the copier's inputs that is not a slice or state */
    sm_batched *stacks; /* for each of the scan's reads that is not of a state */
};

/* Sets the copier, and makes room for the states, inputs and stacks, which the caller then
 * fills. */
void sm_start_staging(sm_staging *staging);

/* Whether one of the copier's inputs is for the caller to fill. */
bool sm_is_staging_input(const sm_staging *staging, const sm_value *input);

/* Gives the loop's results. Each has the form of its initial value. */
sm_value **sm_emit_stages(const sm_emitter *e, sm_staging *staging);

#endif

/* What stages.c, phases.c and own_trips.c share while they emit one scan's stages. */
#ifndef SM_PARTITION_SCANS_STAGER_H
#define SM_PARTITION_SCANS_STAGER_H

#include "partition/scans/loops.h"
#include "partition/scans/stages.h"

/* A part of the scan's body that has its own loop over a stage's trips. */
typedef struct {
    sm_copier copier;
    bool *updates; /* by entry */
} sm_body_phase;

/* Keeps a value of the prompt phase until the deferred phase reads it. It has a row for each of
 * the stage's trips in each of the last few microbatches. */
typedef struct {
    sm_value *value;
    sm_shape shape;
    int entry;
} sm_stash;

typedef struct {
    sm_staging *staging;
    const sm_scan_loop *scan;
    sm_arena *arena;
    int stages;
    int64_t longest; /* the most trips of a stage */
    /* The stage's own coordinate, how many stages come before it, and its trips if they differ. */
    sm_value *stage, *place, *own_trips;
    /* A stage's state is a list with an entry for each of the loop's states but the counters, and
     * then one for each stash. */
    int *entry_of, entries;
    sm_value **local_stacks; /* by read */
    /* The next stage waits only for the prompt phase. The deferred one may be NULL. */
    sm_body_phase *prompt, *deferred;
    SM_LIST(sm_stash) stashes;
} sm_stager;

/* The microbatches that a stash holds. */
static inline int64_t sm_stash_length(const sm_stager *s)
{
    return sm_min(s->stages, s->staging->microbatches);
}

/* stages.c */

/* A copier of the scan's body that is given its slices, and wants nothing yet. */
sm_copier sm_start_trip_copier(const sm_staging *staging);

/* phases.c */

/* Sets the phases, and adds the stashes and their entries. */
void sm_choose_phases(sm_stager *s);

/* The entries of a stage's state that a phase updates. */
sm_values sm_updated_entries(const sm_stager *s, const sm_body_phase *phase,
                             sm_value *const *state);

/* A copy of `state` in which those entries are `updates`. */
sm_value **sm_with_updates(const sm_stager *s, const sm_body_phase *phase, sm_value *const *state,
                           sm_value *const *updates);

/* own_trips.c */

/* Takes a microbatch through one phase of a stage's trips, and gives the state after them. */
sm_value **sm_emit_own_trips(const sm_stager *s, const sm_emitter *e, sm_body_phase *phase,
                             sm_value **state, sm_value *microbatch);

/* The dimension of a batched stack that is dimension `dim` of the scan's own. */
int sm_sliced_dim(sm_batched stack, const sm_value *original, int dim);

/* Reads a part of `from` in the shape that `original` has in a microbatch. */
sm_value *sm_read_part(const sm_stager *s, const sm_emitter *e, sm_value *from, sm_tensor_part part,
                       const sm_value *original);

/* Adds a term to a total that may have a wider type. */
sm_value *sm_add_term(const sm_emitter *e, sm_value *total, sm_value *term);

#endif

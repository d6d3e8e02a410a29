/* Recognises a scan: a counted loop whose trips go through the slices of some tensors in turn. */
#ifndef SM_PARTITION_SCANS_SCAN_H
#define SM_PARTITION_SCANS_SCAN_H

#include "partition/lower/propagate.h"
#include "partition/memory/trip_index.h"

typedef enum {
    SM_COUNTER_STATE, /* it grows by a constant */
    SM_STACK_STATE,   /* each trip replaces its own slice, which it may read first */
    SM_TOTAL_STATE,   /* each trip adds a term, and nothing else reads it */
    SM_CARRY_STATE    /* any other, which makes each trip wait for the one before */
} sm_state_role;

typedef struct {
    sm_state_role role;
    sm_trip_index index;   /* of a counter */
    const sm_node *update; /* a stack's DYNAMIC_UPDATE, or a total's ADD */
    sm_value *next;        /* a stack's new slice, a total's term, or a carry's next value */
    int dim;               /* along which a stack is sliced */
    bool is_read;          /* a stack */
} sm_scan_state;

/* A trip's own slice of a tensor from outside the loop, or of a stack. */
typedef struct {
    const sm_node *slice;
    int dim;
} sm_scan_read;

typedef struct {
    const sm_node *loop;
    int64_t trips;
    bool reversed;         /* the first trip takes the last slices */
    sm_scan_state *states; /* one for each of the loop's */
    SM_LIST(sm_scan_read) reads;
} sm_scan_loop;

static inline const sm_region *sm_scan_body(const sm_scan_loop *scan)
{
    return scan->loop->regions[1];
}

/* Whether the value is a parameter of the scan's body. */
static inline bool sm_is_scan_state(const sm_scan_loop *scan, const sm_value *value)
{
    return !value->node && value->region == sm_scan_body(scan);
}

/* Also fails if the loop has effects, host code or manual regions of its own. */
bool sm_find_scan(const sm_prepared_program *program, const sm_node *loop, sm_scan_loop *out);

bool sm_scan_has_carry(const sm_scan_loop *scan);

/* Makes a total an ordinary carry. */
void sm_carry_total(const sm_scan_loop *scan, int state);

/* The axis over which the largest of the scan's tensors is split along its slices, if the trips can
 * move along that; else NULL. */
const sm_axis *sm_scan_axis(const sm_prepared_program *program,
                            const sm_preferred_placements *preferred, const sm_scan_loop *scan);

/* Whether a value is defined in the region, or in one that it holds. */
bool sm_is_defined_within(const sm_value *value, const sm_region *region);

#endif

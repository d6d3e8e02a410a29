/* A stack is a state of a counted loop in which each trip replaces one slice and touches nothing
 * else, as a scan stacks its results. The slice can then be computed where it belongs. */
#ifndef SM_PARTITION_MEMORY_STACKS_H
#define SM_PARTITION_MEMORY_STACKS_H

#include "partition/memory/trip_index.h"
#include "partition/uses.h"

typedef struct sm_stack {
    const sm_node *update; /* the DYNAMIC_UPDATE of the state */
    const sm_node *slice;  /* a DYNAMIC_SLICE of what the update replaces, or NULL */
    sm_trip_index starts[SM_MAX_RANK];
    bool is_overwritten; /* nothing of the state's initial value is read, or left at the end */
} sm_stack;

/* Finds the starts of a dynamic slice or update in a counted loop, if no trip needs them
 * clamped. */
bool sm_find_trip_starts(const sm_node *loop, const sm_node *node, sm_trip_index *starts);

/* Whether instances may take different branches or trips, here or further out. Those that sit out
 * still take part in exchanges, which must not write to their states. */
bool sm_may_diverge(const sm_node *control);

/* Whether the loop's state with that index is a stack. */
bool sm_find_stack(const sm_uses *uses, const sm_node *loop, int index, sm_stack *out);

/* Whether each device's tile of a dynamic slice or update is one run of its tile of the whole
 * tensor, wherever it starts. */
bool sm_slice_is_contiguous(const sm_value *whole, const sm_value *slice);

/* Where a scan reads a tensor that nothing else needs, changes each slice and stacks the results,
 * makes the stack start as that tensor, so that a cache is updated where it lies. */
void sm_merge_stacks(sm_graph *plan);

#endif

/* Where each value of a plan lies in a device's memory. All devices use one layout, sized for the
 * largest tiles. */
#ifndef SM_PARTITION_MEMORY_MEMORY_H
#define SM_PARTITION_MEMORY_MEMORY_H

#include "partition/memory/storage.h"

/* A buffer holds one value, or a series of values that each overwrite the previous one in place. */
typedef struct {
    int id;
    int64_t bytes, offset;
    bool offloaded;
    int first, last; /* the positions in the schedule at which it is in use */
    int allocation;  /* the allocation that it lies in, or -1 if it lies among the temporaries */
    /* A cursor has no `bytes` of its own. A run points it at this many bytes of another buffer: a
     * dynamic slice, or the slice of a stack that the current trip replaces. */
    int64_t cursor_bytes;
} sm_planned_buffer;

/* A stack whose slice has a cursor, which the loop moves before each trip. */
typedef struct {
    const struct sm_stack *stack;
    sm_planned_buffer *cursor;
} sm_planned_stack;

/* The memory of an input or an output, which the caller gives to a run. It has a range of offsets
 * but may lie at any address, so no buffer reaches across its ends. Temporaries may use it while it
 * holds neither the input nor the output. */
typedef struct {
    int64_t bytes, offset;
    bool offloaded;
    int input, output; /* or -1. With both, the output takes over a donated input. */
} sm_allocation;

/* A loop's state i starts and ends in the buffer of operand i. If the body leaves its result i in
 * another, the two swap after each trip, so that state is never copied. */
typedef struct sm_memory_plan {
    const sm_storage *storage;     /* by value id */
    sm_planned_buffer **buffer_of; /* by value id; NULL for one with no memory of its own */
    SM_LIST(sm_planned_buffer *) buffers;
    sm_planned_stack *stacks; /* by the value id of a body's parameter; zeros if it is none */
    /* By node id: the node need not run. It would fill a stack that is then overwritten, or update
     * one with a slice that was computed in place. */
    bool *is_needless;
    int *positions; /* by node id */
    int position_count;
    SM_LIST(sm_allocation) allocations; /* by offset, the offloaded ones last */
    /* The offsets that follow the allocations, widened to multiples of 64. */
    sm_span temporaries, offloaded_temporaries;
    int64_t bytes;
    int64_t offloaded_bytes; /* host memory, whose offsets start again from 0 */
} sm_memory_plan;

/* Assigns a buffer to each value of a scheduled plan. sm_place_memory sets the offsets and totals
 * later. */
sm_memory_plan *sm_assign_buffers(sm_arena *arena, const sm_graph *plan, const sm_uses *uses,
                                  const sm_storage *storage);

/* Creates an allocation for each input and output, and records its number in their buffers. The
 * allocations that are in use throughout come first, and then the others, largest first. Their
 * offsets are left at 0. */
void sm_assign_allocations(sm_arena *arena, const sm_graph *plan, sm_memory_plan *memory);

/* Makes the allocations, and gives every buffer an offset. */
void sm_place_memory(sm_arena *arena, const sm_graph *plan, sm_memory_plan *memory);

/* Gives the buffers offsets in one block at which no two overlap while both are in use, and returns
 * the block's size. */
int64_t sm_place_buffers(sm_arena *arena, sm_planned_buffer *const *buffers, int count);

#endif

/* Where a bound program's values lie. Inputs and outputs are in buffers that each run is given, and
 * temporaries in the runtime's work memory, so every view that a program keeps follows a slot. */
#ifndef SM_EXEC_RUN_SLOTS_H
#define SM_EXEC_RUN_SLOTS_H

#include "partition/memory/memory.h"

/* A planned buffer on one device. */
typedef struct sm_slot {
    char *data;
    SM_LIST(char **) pointers; /* into it; they are moved along when it moves */
    int64_t used_bytes;        /* by this device's tiles, which may be less than the plan allows */
    struct sm_slot *next;      /* in the same block */
} sm_slot;

/* Memory whose slots move together: one device's part of an allocation, or all temporaries. */
typedef struct {
    char *data;
    sm_slot *first;
} sm_slot_block;

typedef struct {
    int device_count, buffer_count;
    sm_slot *slots; /* by local device, then planned buffer, so that teams write far apart */
    sm_slot_block *allocations; /* by allocation, then local device */
    sm_slot_block temporaries;
    int64_t temporary_bytes;
} sm_slots;

/* Until their blocks are moved to real memory, the slots have addresses that only tell which of
 * them overlap. Binding compares those, and must not follow them. A cursor is in no block, and
 * overlaps nothing. */
sm_status sm_slots_create(sm_arena *arena, const sm_memory_plan *memory, int device_count,
                          sm_slots *out, sm_error *err);

static inline sm_slot *sm_slot_at(const sm_slots *slots, const sm_planned_buffer *buffer, int local)
{
    return &slots->slots[(int64_t)local * slots->buffer_count + buffer->id];
}

void sm_slot_move(sm_slot *slot, char *data);
void sm_slot_block_move(sm_slot_block *block, char *data);

#endif

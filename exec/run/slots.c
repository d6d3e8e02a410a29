/* Lays out the slots, and moves them. */
#include "exec/run/slots.h"

#include <inttypes.h>

#include "exec/runtime/pool.h"

/* No process has memory from this address on, so constants never seem to overlap a slot. */
#define UNMAPPED_ADDRESS ((uintptr_t)1 << 60)

static void add_slot(sm_slot_block *block, sm_slot *slot, int64_t offset)
{
    *slot = (sm_slot){.data = block->data + offset, .next = block->first};
    block->first = slot;
}

/* The offset of a planned buffer within its allocation, or within a device's temporaries. */
static int64_t offset_in_block(const sm_memory_plan *memory, const sm_planned_buffer *buffer)
{
    if (buffer->allocation >= 0)
        return buffer->offset - memory->allocations.at[buffer->allocation].offset;
    const sm_span own = memory->temporaries, offloaded = memory->offloaded_temporaries;
    return buffer->offloaded ? sm_span_length(own) + buffer->offset - offloaded.start
                             : buffer->offset - own.start;
}

sm_status sm_slots_create(sm_arena *arena, const sm_memory_plan *memory, int device_count,
                          sm_slots *out, sm_error *err)
{
    const int64_t each = memory->bytes + memory->offloaded_bytes;
    if ((double)each * device_count >= (double)UNMAPPED_ADDRESS)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE,
                       "this rank needs %d x %" PRId64
                       " bytes for its devices, which the system will not give; use more hosts",
                       device_count, each);
    const int64_t stride = sm_scratch_pitch(sm_span_length(memory->temporaries) +
                                            sm_span_length(memory->offloaded_temporaries));
    const size_t devices = (size_t)device_count,
                 regions = devices * (size_t)memory->allocations.count;
    char *address = (char *)UNMAPPED_ADDRESS; /* NOLINT(performance-no-int-to-ptr) */
    *out = (sm_slots){device_count,
                      memory->buffers.count,
                      SM_NEW(arena, sm_slot, devices * (size_t)memory->buffers.count),
                      SM_NEW(arena, sm_slot_block, regions),
                      {address, NULL},
                      stride * device_count};
    address += out->temporary_bytes;
    for (size_t i = 0; i < regions; i++) {
        out->allocations[i].data = address;
        address += sm_round_up(memory->allocations.at[i / devices].bytes, 64);
    }
    for (int i = 0; i < memory->buffers.count; i++) {
        const sm_planned_buffer *buffer = memory->buffers.at[i];
        const int64_t offset = offset_in_block(memory, buffer);
        for (int d = 0; d < device_count; d++) {
            sm_slot *slot = sm_slot_at(out, buffer, d);
            if (buffer->cursor_bytes) {
                slot->data = address;
                address += sm_round_up(buffer->cursor_bytes, 64);
            } else if (buffer->allocation < 0) {
                add_slot(&out->temporaries, slot, d * stride + offset);
            } else {
                add_slot(&out->allocations[devices * (size_t)buffer->allocation + (size_t)d], slot,
                         offset);
            }
        }
    }
    return SM_OK;
}

void sm_slot_move(sm_slot *slot, char *data)
{
    for (int i = 0; i < slot->pointers.count; i++)
        *slot->pointers.at[i] = data + (*slot->pointers.at[i] - slot->data);
    slot->data = data;
}

void sm_slot_block_move(sm_slot_block *block, char *data)
{
    if (block->data == data)
        return;
    for (sm_slot *slot = block->first; slot; slot = slot->next)
        sm_slot_move(slot, data + (slot->data - block->data));
    block->data = data;
}

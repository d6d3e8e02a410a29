/* A PJRT buffer is one device's tile of an array. Its elements never change, except that a run
 * takes over the memory of a donated one. All calls are safe between threads, and none waits for a
 * run. */
#ifndef SM_PJRT_BUFFER_H
#define SM_PJRT_BUFFER_H

#include "base/shape.h"
#include "exec/runtime/buffer_memory.h"
#include "pjrt/device.h"

struct sm_pjrt_buffer {
    sm_shape shape;
    sm_pjrt_memory *place;
    /* buffer.c guards these. The buffer holds a reference until it is deleted, and one for each
     * view that the caller has of its memory. */
    sm_buffer_memory *memory;
    int views;
    bool is_deleted, is_destroyed;
};

/* The memory that a tile takes. One that sm_can_pack accepts has two elements in each byte. */
int64_t sm_pjrt_tile_bytes(const sm_shape *shape);

/* Makes a buffer with a reference of its own to `memory`. NULL if there is no memory for it. */
sm_pjrt_buffer *sm_pjrt_buffer_create(const sm_shape *shape, sm_pjrt_memory *place,
                                      sm_buffer_memory *memory);

/* Gives a reference to the buffer's memory, or NULL if the buffer has been deleted. */
sm_buffer_memory *sm_pjrt_buffer_retain_memory(sm_pjrt_buffer *buffer);

void sm_pjrt_buffer_delete(sm_pjrt_buffer *buffer);
void sm_pjrt_buffer_destroy(sm_pjrt_buffer *buffer); /* it may be NULL */

#define SM_PJRT_DELETED "the buffer has been deleted or donated"

#endif

/* A buffer is this rank's tiles of one tensor. It is counted and belongs to no program, so any
 * number of programs can read it. All calls are local, and counting is safe between threads. */
#ifndef SM_EXEC_RUNTIME_BUFFER_H
#define SM_EXEC_RUNTIME_BUFFER_H

#include "base/view.h"
#include "exec/runtime/buffer_memory.h"
#include "exec/runtime/layout.h"

typedef struct {
    atomic_int references;
    sm_layout *layout;
    char *data;     /* of the first tile; every tile is 64-byte aligned */
    int64_t stride; /* from one tile to the next, which is room for the largest */
    sm_buffer_memory *memory;
    bool is_unchecked; /* a user may have written bytes that are no elements of its type */
    /* Unless NULL, the tiles of a packed buffer with a byte for each element, twice `stride` apart.
     * A user has their addresses, and they are freed with the buffer. */
    char *unpacked;
} sm_buffer;

/* Makes a zeroed buffer, with one reference, for each layout. They lie in one block, so that small
 * ones can share huge pages, and the block is freed with the last of them. */
sm_status sm_buffers_create(sm_layout *const *layouts, int count, sm_buffer **out, sm_error *err);

/* Makes a buffer for a caller that writes all of its tiles. */
sm_status sm_buffer_create_uninitialized(sm_layout *layout, sm_buffer **out, sm_error *err);

/* Makes a buffer of another layout in the memory of `donor`, whose tiles are at least as large. */
sm_status sm_buffer_reuse(const sm_buffer *donor, sm_layout *layout, sm_buffer **out,
                          sm_error *err);

sm_status sm_buffer_copy(const sm_buffer *source, sm_buffer **out, sm_error *err);

sm_buffer *sm_buffer_retain(sm_buffer *buffer);
void sm_buffer_release(sm_buffer *buffer); /* it may be NULL */

/* The dense view of the tile at a position in the layout. */
sm_view sm_buffer_view(const sm_buffer *buffer, int index);

/* The bytes that the tile takes, which are 0 if the device holds nothing. */
int64_t sm_buffer_tile_bytes(const sm_buffer *buffer, int index);

/* Has the system back memory with pages now, and not in the middle of the first run. It writes
 * zeros here and there, so the memory must hold nothing yet. */
void sm_commit_memory(char *start, int64_t bytes);

#endif

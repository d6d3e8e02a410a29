/* What the calls on buffers and on sessions share. */
#ifndef SM_API_BUFFER_H
#define SM_API_BUFFER_H

#include "api/handle.h"
#include "exec/runtime/buffer.h"

/* Gives the position of a device's tile, or refuses a device that is not this rank's. */
sm_status sm_api_find_tile(const sm_layout *layout, int device, int *index, sm_error *err);

sm_status sm_api_give_tile(const sm_buffer *buffer, int index, sm_tile_t *out, sm_error *err);

/* Callers see a whole byte for each 4-bit element, even of a packed buffer. */
int64_t sm_api_tile_bytes(const sm_buffer *buffer, int index);
void sm_api_write_tile(const sm_buffer *buffer, int index, const void *elements);
void sm_api_read_tile(const sm_buffer *buffer, int index, void *elements);

#endif

/* Cuts counted memory into the tiles of layouts. */
#include "exec/runtime/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/limits.h"

enum { PAGE_BYTES = 4096 };

static int64_t stride_of(const sm_layout *layout)
{
    return sm_round_up(layout->tile_bytes, 64);
}

static sm_status make_buffer(sm_buffer_memory *memory, char *data, int64_t stride,
                             sm_layout *layout, sm_buffer **out, sm_error *err)
{
    sm_buffer *buffer = *out = malloc(sizeof *buffer);
    if (!buffer)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    sm_buffer_memory_retain(memory);
    *buffer = (sm_buffer){1, sm_layout_retain(layout), data, stride, memory, false, NULL};
    return SM_OK;
}

static int64_t total_bytes(sm_layout *const *layouts, int count)
{
    int64_t total = 0, bytes;
    for (int i = 0; i < count; i++)
        total = sm_checked_mul(layouts[i]->tile_count, stride_of(layouts[i]), &bytes)
                    ? sm_min(total + sm_min(bytes, SM_MAX_PLAN_BYTES), SM_MAX_PLAN_BYTES)
                    : SM_MAX_PLAN_BYTES;
    return total;
}

static sm_status make_buffers(sm_layout *const *layouts, int count, sm_memory_content content,
                              sm_buffer **out, sm_error *err)
{
    sm_buffer_memory *memory;
    SM_TRY(sm_buffer_memory_create(total_bytes(layouts, count), content, &memory, err));
    char *data = memory->data;
    int made = 0;
    while (made < count && make_buffer(memory, data, stride_of(layouts[made]), layouts[made],
                                       &out[made], err) == SM_OK)
        data += total_bytes(&layouts[made++], 1);
    sm_buffer_memory_release(memory);
    for (int i = 0; made < count && i < made; i++) {
        sm_buffer_release(out[i]);
        out[i] = NULL;
    }
    return made < count ? SM_NO_MEMORY : SM_OK;
}

sm_status sm_buffers_create(sm_layout *const *layouts, int count, sm_buffer **out, sm_error *err)
{
    return make_buffers(layouts, count, SM_ZEROED, out, err);
}

sm_status sm_buffer_create_uninitialized(sm_layout *layout, sm_buffer **out, sm_error *err)
{
    return make_buffers(&layout, 1, SM_UNINITIALIZED, out, err);
}

sm_status sm_buffer_reuse(const sm_buffer *donor, sm_layout *layout, sm_buffer **out, sm_error *err)
{
    return make_buffer(donor->memory, donor->data, donor->stride, layout, out, err);
}

sm_status sm_buffer_copy(const sm_buffer *source, sm_buffer **out, sm_error *err)
{
    SM_TRY(sm_buffer_create_uninitialized(source->layout, out, err));
    for (int i = 0; i < source->layout->tile_count; i++)
        memcpy((*out)->data + i * (*out)->stride, source->data + i * source->stride,
               (size_t)sm_buffer_tile_bytes(source, i));
    return SM_OK;
}

sm_buffer *sm_buffer_retain(sm_buffer *buffer)
{
    atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void sm_buffer_release(sm_buffer *buffer)
{
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) != 1)
        return;
    sm_layout_release(buffer->layout);
    sm_buffer_memory_release(buffer->memory);
    free(buffer->unpacked);
    free(buffer);
}

sm_view sm_buffer_view(const sm_buffer *buffer, int index)
{
    const sm_box box = sm_layout_box(buffer->layout, index);
    sm_view view =
        sm_view_dense(buffer->layout->shape.type, &box, buffer->data + index * buffer->stride);
    view.packed = buffer->layout->packed;
    return view;
}

int64_t sm_buffer_tile_bytes(const sm_buffer *buffer, int index)
{
    const sm_layout *layout = buffer->layout;
    const sm_box box = sm_layout_box(layout, index);
    const int64_t bytes =
        sm_box_elements(&box) * sm_type_size(layout->shape.type) >> layout->packed;
    return layout->tiles[index].held ? bytes : 0;
}

void sm_commit_memory(char *start, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += PAGE_BYTES)
        start[at] = 0;
}

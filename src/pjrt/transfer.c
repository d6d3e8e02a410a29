/* Copies between buffers and the caller's memory, and from one buffer to another. */
#include <string.h>

#include "base/view.h"
#include "partition/prepare/quantised/packing.h"
#include "pjrt/buffer.h"
#include "pjrt/elements.h"

static sm_view dense_view(const sm_shape *shape, const void *data)
{
    const sm_box box = sm_box_whole(shape);
    return sm_view_dense(shape->type, &box, (void *)data);
}

static sm_view stored_view(const sm_shape *shape, const sm_buffer_memory *memory)
{
    sm_view view = dense_view(shape, memory->data);
    view.packed = sm_can_pack(shape);
    return view;
}

/* Gives the view the strides of a layout, which may be NULL for row-major ones. */
static sm_status apply_layout(const sm_pjrt_layout *layout, sm_view *view, sm_error *err)
{
    if (!layout)
        return SM_OK;
    const int rank = view->box.rank;
    bool fits =
        !layout->has_strides && !layout->tiled.tile_count && layout->tiled.rank == (size_t)rank;
    uint32_t seen = 0;
    for (int64_t i = 0, stride = 1; fits && i < rank; i++) {
        const int64_t d = layout->tiled.minor_to_major[i];
        fits = d >= 0 && d < rank && !(seen >> d & 1);
        if (fits) {
            seen |= 1U << d;
            view->stride[d] = stride;
            stride *= view->box.span[d].stop;
        }
    }
    return fits ? SM_OK
                : sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                          "a layout must be an order of the array's dimensions, with no tiles");
}

/* A field of a packed record may lie at any address, and then goes element by element. */
static void copy_from_host(const sm_view *to, const sm_pjrt_from_host_args *args)
{
    const int64_t size = sm_type_size(to->type);
    if (!args->stride_count && !to->packed) {
        memcpy(to->data, args->data, (size_t)(sm_box_elements(&to->box) * size));
        return;
    }
    sm_view from = sm_view_dense(to->type, &to->box, (void *)args->data);
    bool is_aligned = (uintptr_t)from.data % (uintptr_t)size == 0;
    for (size_t d = 0; d < args->stride_count; d++) {
        from.stride[d] = args->byte_strides[d] / size;
        is_aligned &= args->byte_strides[d] % size == 0;
    }
    if (is_aligned) {
        sm_view_copy(to, &from);
        return;
    }
    int64_t index[SM_MAX_RANK];
    char *next = to->data;
    for (bool more = sm_box_first(&to->box, index); more; more = sm_box_next(&to->box, index)) {
        int64_t offset = 0;
        for (int d = 0; d < from.box.rank; d++)
            offset += index[d] * args->byte_strides[d];
        memcpy(next, from.data + offset, (size_t)size);
        next += size;
    }
}

/* Makes a buffer whose memory the caller fills. */
static sm_status allocate(const sm_shape *shape, sm_pjrt_memory *place, sm_pjrt_buffer **out,
                          sm_error *err)
{
    if (!place)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "a buffer can be put only on a device of this rank");
    sm_buffer_memory *memory;
    SM_TRY(sm_buffer_memory_create(sm_pjrt_tile_bytes(shape), SM_UNINITIALIZED, &memory, err));
    *out = sm_pjrt_buffer_create(shape, place, memory);
    sm_buffer_memory_release(memory);
    return *out ? SM_OK : sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
}

static sm_pjrt_memory *own_memory(const sm_pjrt_device *device)
{
    return device ? device->memories[SM_PJRT_DEVICE_MEMORY] : NULL;
}

static sm_status import_array(sm_pjrt_from_host_args *args, sm_error *err)
{
    sm_shape shape;
    SM_TRY(sm_pjrt_read_shape(args->type, args->dims, args->rank, &shape, err));
    sm_view wanted = dense_view(&shape, NULL);
    const int64_t count = sm_shape_elements(&shape);
    SM_TRY(apply_layout(count ? args->layout : NULL, &wanted, err));
    if (!sm_view_is_dense(&wanted))
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE, "shardmill keeps every array row-major");
    if (args->stride_count && args->stride_count != args->rank)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s cannot have %zu strides",
                       sm_shape_text(&shape).text, args->stride_count);
    SM_TRY(allocate(&shape, args->memory ? args->memory : own_memory(args->device), &args->buffer,
                    err));
    const sm_view to = stored_view(&shape, args->buffer->memory);
    if (count)
        copy_from_host(&to, args);
    if (!to.packed)
        sm_pjrt_import_elements(shape.type, to.data, count);
    args->done_event = sm_pjrt_ready_event();
    return SM_OK;
}

static sm_pjrt_error *from_host(sm_pjrt_from_host_args *args)
{
    sm_error err;
    return sm_pjrt_return(import_array(args, &err), &err);
}

static sm_status export_array(sm_pjrt_to_host_args *args, sm_error *err)
{
    const sm_shape *shape = &args->buffer->shape;
    const size_t size = (size_t)sm_shape_bytes(shape);
    if (!args->data) {
        args->size = size;
        return SM_OK;
    }
    if (args->size < size)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "%s does not fit in %zu bytes",
                       sm_shape_text(shape).text, args->size);
    sm_view to = dense_view(shape, args->data);
    SM_TRY(apply_layout(size ? args->layout : NULL, &to, err));
    sm_buffer_memory *memory = sm_pjrt_buffer_retain_memory(args->buffer);
    if (!memory)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, SM_PJRT_DELETED);
    const sm_view from = stored_view(shape, memory);
    sm_view_copy(&to, &from);
    sm_buffer_memory_release(memory);
    sm_pjrt_export_elements(shape->type, to.data, sm_shape_elements(shape));
    args->done_event = sm_pjrt_ready_event();
    return SM_OK;
}

static sm_pjrt_error *to_host(sm_pjrt_to_host_args *args)
{
    sm_error err;
    return sm_pjrt_return(export_array(args, &err), &err);
}

static sm_pjrt_error *copy_buffer(sm_pjrt_copy_args *args, sm_pjrt_memory *place)
{
    sm_error err;
    const sm_shape *shape = &args->buffer->shape;
    sm_buffer_memory *source = sm_pjrt_buffer_retain_memory(args->buffer);
    if (!source)
        return sm_pjrt_refuse(SM_BAD_INPUT, SM_PJRT_DELETED);
    const sm_status status = allocate(shape, place, &args->copy, &err);
    if (status == SM_OK)
        memcpy(args->copy->memory->data, source->data, (size_t)sm_pjrt_tile_bytes(shape));
    sm_buffer_memory_release(source);
    return sm_pjrt_return(status, &err);
}

static sm_pjrt_error *copy_to_device(sm_pjrt_copy_args *args)
{
    return copy_buffer(args, own_memory(args->destination));
}

static sm_pjrt_error *copy_to_memory(sm_pjrt_copy_args *args)
{
    return copy_buffer(args, args->destination);
}

const sm_pjrt_row sm_pjrt_transfer_rows[] = {
    SM_PJRT_ROW(Client_BufferFromHostBuffer, from_host),
    SM_PJRT_ROW(Buffer_ToHostBuffer, to_host),
    SM_PJRT_ROW(Buffer_CopyToDevice, copy_to_device),
    SM_PJRT_ROW(Buffer_CopyToMemory, copy_to_memory),
    {0},
};

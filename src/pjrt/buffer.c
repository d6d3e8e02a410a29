#include "pjrt/buffer.h"

#include <pthread.h>
#include <stdlib.h>

#include "partition/prepare/quantised/packing.h"
#include "pjrt/elements.h"

/* Its holder only counts, so one lock serves all buffers. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

int64_t sm_pjrt_tile_bytes(const sm_shape *shape)
{
    return sm_shape_bytes(shape) >> sm_can_pack(shape);
}

/* Lifetime */

sm_pjrt_buffer *sm_pjrt_buffer_create(const sm_shape *shape, sm_pjrt_memory *place,
                                      sm_buffer_memory *memory)
{
    sm_pjrt_buffer *buffer = malloc(sizeof *buffer);
    if (buffer)
        *buffer = (sm_pjrt_buffer){*shape, place, sm_buffer_memory_retain(memory), 0, false, false};
    return buffer;
}

static sm_buffer_memory *retain_memory(sm_pjrt_buffer *buffer, int new_views)
{
    pthread_mutex_lock(&counting);
    sm_buffer_memory *memory = buffer->is_deleted ? NULL : sm_buffer_memory_retain(buffer->memory);
    buffer->views += memory ? new_views : 0;
    pthread_mutex_unlock(&counting);
    return memory;
}

sm_buffer_memory *sm_pjrt_buffer_retain_memory(sm_pjrt_buffer *buffer)
{
    return retain_memory(buffer, 0);
}

/* The struct stays while there are views, since their end is reported through it. */
static void end_use(sm_pjrt_buffer *buffer, bool destroys)
{
    pthread_mutex_lock(&counting);
    sm_buffer_memory *memory = buffer->is_deleted ? NULL : buffer->memory;
    buffer->is_deleted = true;
    buffer->is_destroyed = destroys;
    const bool is_unused = destroys && !buffer->views;
    pthread_mutex_unlock(&counting);
    sm_buffer_memory_release(memory);
    if (is_unused)
        free(buffer);
}

void sm_pjrt_buffer_delete(sm_pjrt_buffer *buffer)
{
    end_use(buffer, false);
}

void sm_pjrt_buffer_destroy(sm_pjrt_buffer *buffer)
{
    if (buffer)
        end_use(buffer, true);
}

static sm_pjrt_error *delete_buffer(sm_pjrt_object_args *args)
{
    sm_pjrt_buffer_delete(args->object);
    return NULL;
}

static sm_pjrt_error *destroy_buffer(sm_pjrt_object_args *args)
{
    sm_pjrt_buffer_destroy(args->object);
    return NULL;
}

static sm_pjrt_error *is_deleted(sm_pjrt_bool_args *args)
{
    pthread_mutex_lock(&counting);
    args->answer = ((const sm_pjrt_buffer *)args->object)->is_deleted;
    pthread_mutex_unlock(&counting);
    return NULL;
}

/* Views */

static sm_pjrt_error *begin_view(sm_pjrt_object_args *args)
{
    return retain_memory(args->object, 1) ? NULL : sm_pjrt_refuse(SM_BAD_INPUT, SM_PJRT_DELETED);
}

static sm_pjrt_error *end_view(sm_pjrt_object_args *args)
{
    sm_pjrt_buffer *buffer = args->object;
    pthread_mutex_lock(&counting);
    sm_buffer_memory *memory = buffer->views ? buffer->memory : NULL;
    const bool is_unused = memory && --buffer->views == 0 && buffer->is_destroyed;
    pthread_mutex_unlock(&counting);
    sm_buffer_memory_release(memory);
    if (is_unused)
        free(buffer);
    return memory ? NULL : sm_pjrt_refuse(SM_BAD_INPUT, "the buffer has no external reference");
}

static sm_pjrt_error *address(sm_pjrt_pointer_args *args)
{
    const sm_pjrt_buffer *buffer = args->object;
    pthread_mutex_lock(&counting);
    args->answer = buffer->is_deleted && !buffer->views ? NULL : buffer->memory->data;
    pthread_mutex_unlock(&counting);
    return args->answer ? NULL : sm_pjrt_refuse(SM_BAD_INPUT, SM_PJRT_DELETED);
}

/* Questions */

static const sm_pjrt_buffer *buffer_of(const void *object)
{
    return object;
}

static sm_pjrt_error *element_type(sm_pjrt_int_args *args)
{
    args->answer = sm_pjrt_type_number(buffer_of(args->object)->shape.type);
    return NULL;
}

static sm_pjrt_error *dimensions(sm_pjrt_list_args *args)
{
    const sm_shape *shape = &buffer_of(args->object)->shape;
    return sm_pjrt_give_list(args, shape->dim, shape->rank);
}

static sm_pjrt_error *dynamic_dimensions(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_list(args, NULL, 0);
}

static sm_pjrt_error *size_in_bytes(sm_pjrt_size_args *args)
{
    args->answer = (size_t)sm_pjrt_tile_bytes(&buffer_of(args->object)->shape);
    return NULL;
}

static sm_pjrt_error *buffer_device(sm_pjrt_pointer_args *args)
{
    args->answer = buffer_of(args->object)->place->device;
    return NULL;
}

static sm_pjrt_error *buffer_place(sm_pjrt_pointer_args *args)
{
    args->answer = buffer_of(args->object)->place;
    return NULL;
}

/* The narrow types do not all lie as a caller would take them to, so it must not view their
 * memory. */
static sm_pjrt_error *can_be_viewed(sm_pjrt_bool_args *args)
{
    const sm_type type = buffer_of(args->object)->shape.type;
    args->answer = type == SM_PRED || sm_type_bits(type) >= 8;
    return NULL;
}

static sm_pjrt_error *ready_event(sm_pjrt_pointer_args *args)
{
    args->answer = sm_pjrt_ready_event();
    return NULL;
}

const sm_pjrt_row sm_pjrt_buffer_rows[] = {
    SM_PJRT_ROW(Buffer_Destroy, destroy_buffer),
    SM_PJRT_ROW(Buffer_Delete, delete_buffer),
    SM_PJRT_ROW(Buffer_IsDeleted, is_deleted),
    SM_PJRT_ROW(Buffer_IncreaseExternalReferenceCount, begin_view),
    SM_PJRT_ROW(Buffer_DecreaseExternalReferenceCount, end_view),
    SM_PJRT_ROW(Buffer_OpaqueDeviceMemoryDataPointer, address),
    SM_PJRT_ROW(Buffer_UnsafePointer, address),
    SM_PJRT_ROW(Buffer_ElementType, element_type),
    SM_PJRT_ROW(Buffer_Dimensions, dimensions),
    SM_PJRT_ROW(Buffer_UnpaddedDimensions, dimensions),
    SM_PJRT_ROW(Buffer_DynamicDimensionIndices, dynamic_dimensions),
    SM_PJRT_ROW(Buffer_OnDeviceSizeInBytes, size_in_bytes),
    SM_PJRT_ROW(Buffer_Device, buffer_device),
    SM_PJRT_ROW(Buffer_Memory, buffer_place),
    SM_PJRT_ROW(Buffer_IsOnCpu, can_be_viewed),
    SM_PJRT_ROW(Buffer_ReadyEvent, ready_event),
    {0},
};

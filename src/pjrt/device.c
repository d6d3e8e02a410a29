#include "pjrt/device.h"

#include <string.h>

static const char *const kind_names[] = {"device", "pinned_host", "unpinned_host"};

const char *sm_pjrt_memory_kind_name(sm_pjrt_memory_kind kind)
{
    return kind_names[kind];
}

sm_status sm_pjrt_memory_kind_from_name(const char *name, sm_pjrt_memory_kind *out, sm_error *err)
{
    for (*out = 0; *out < SM_PJRT_MEMORY_KINDS; ++*out)
        if (!strcmp(name, kind_names[*out]))
            return SM_OK;
    return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                   "the kinds of memory are device, pinned_host and unpinned_host, not '%s'", name);
}

sm_pjrt_device *sm_pjrt_device_create(sm_arena *arena, int id, int rank, int local_index)
{
    sm_pjrt_device *device = SM_NEW(arena, sm_pjrt_device, 1);
    *device = (sm_pjrt_device){.id = id,
                               .rank = rank,
                               .local_index = local_index,
                               .name = sm_format(arena, "shardmill:%d", id),
                               .text = sm_format(arena, "ShardmillDevice(id=%d)", id)};
    for (sm_pjrt_memory_kind k = 0; local_index >= 0 && k < SM_PJRT_MEMORY_KINDS; k++) {
        const sm_pjrt_memory memory = {NULL, device, k,
                                       sm_format(arena, "%s:%s", device->name, kind_names[k])};
        device->memories[k] = SM_COPY(arena, &memory, 1);
    }
    return device;
}

/* Devices */

static const sm_pjrt_device *device_of(const void *object)
{
    return object;
}

static sm_pjrt_error *description(sm_pjrt_pointer_args *args)
{
    args->answer = args->object;
    return NULL;
}

static sm_pjrt_error *device_id(sm_pjrt_int_args *args)
{
    args->answer = device_of(args->object)->id;
    return NULL;
}

static sm_pjrt_error *device_rank(sm_pjrt_int_args *args)
{
    args->answer = device_of(args->object)->rank;
    return NULL;
}

static sm_pjrt_error *local_index(sm_pjrt_int_args *args)
{
    args->answer = device_of(args->object)->local_index;
    return NULL;
}

static sm_pjrt_error *is_local(sm_pjrt_bool_args *args)
{
    args->answer = device_of(args->object)->local_index >= 0;
    return NULL;
}

static sm_pjrt_error *description_attributes(sm_pjrt_count_first_args *args)
{
    args->count = 0;
    args->items = NULL;
    return NULL;
}

static sm_pjrt_error *device_attributes(sm_pjrt_owned_list_args *args)
{
    return sm_pjrt_lend_list(args, NULL, 0);
}

static sm_pjrt_error *device_kind(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, "shardmill");
}

static sm_pjrt_error *device_name(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, device_of(args->object)->name);
}

static sm_pjrt_error *device_text(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, device_of(args->object)->text);
}

static sm_pjrt_error *device_memories(sm_pjrt_list_args *args)
{
    const sm_pjrt_device *device = args->object;
    return sm_pjrt_give_list(args, device->memories,
                             device->local_index >= 0 ? SM_PJRT_MEMORY_KINDS : 0);
}

static sm_pjrt_error *default_memory(sm_pjrt_pointer_args *args)
{
    const sm_pjrt_device *device = args->object;
    args->answer = device->memories[SM_PJRT_DEVICE_MEMORY];
    return args->answer
               ? NULL
               : sm_pjrt_refuse(SM_BAD_INPUT, "%s belongs to rank %d", device->name, device->rank);
}

/* Memories */

static const sm_pjrt_memory *memory_of(const void *object)
{
    return object;
}

static sm_pjrt_error *memory_id(sm_pjrt_int_args *args)
{
    const sm_pjrt_memory *memory = args->object;
    args->answer = memory->device->id * SM_PJRT_MEMORY_KINDS + (int)memory->kind;
    return NULL;
}

static sm_pjrt_error *memory_kind(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, kind_names[memory_of(args->object)->kind]);
}

static sm_pjrt_error *memory_kind_id(sm_pjrt_int_args *args)
{
    args->answer = (int)memory_of(args->object)->kind;
    return NULL;
}

static sm_pjrt_error *memory_text(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, memory_of(args->object)->text);
}

static sm_pjrt_error *memory_devices(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_list(args, &memory_of(args->object)->device, 1);
}

const sm_pjrt_row sm_pjrt_device_rows[] = {
    SM_PJRT_ROW(DeviceDescription_Id, device_id),
    SM_PJRT_ROW(DeviceDescription_ProcessIndex, device_rank),
    SM_PJRT_ROW(DeviceDescription_Attributes, description_attributes),
    SM_PJRT_ROW(DeviceDescription_Kind, device_kind),
    SM_PJRT_ROW(DeviceDescription_DebugString, device_name),
    SM_PJRT_ROW(DeviceDescription_ToString, device_text),
    SM_PJRT_ROW(Device_GetDescription, description),
    SM_PJRT_ROW(Device_GetAttributes, device_attributes),
    SM_PJRT_ROW(Device_IsAddressable, is_local),
    SM_PJRT_ROW(Device_LocalHardwareId, local_index),
    SM_PJRT_ROW(Device_AddressableMemories, device_memories),
    SM_PJRT_ROW(Device_DefaultMemory, default_memory),
    SM_PJRT_ROW(Memory_Id, memory_id),
    SM_PJRT_ROW(Memory_Kind, memory_kind),
    SM_PJRT_ROW(Memory_Kind_Id, memory_kind_id),
    SM_PJRT_ROW(Memory_DebugString, memory_text),
    SM_PJRT_ROW(Memory_ToString, memory_text),
    SM_PJRT_ROW(Memory_AddressableByDevices, memory_devices),
    {0},
};

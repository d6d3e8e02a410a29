/* The devices of all ranks, and the kinds of memory of this rank's. */
#ifndef SM_PJRT_DEVICE_H
#define SM_PJRT_DEVICE_H

#include "base/arena.h"
#include "pjrt/calls.h"

/* All three are the host's memory. They differ in how plans count them. */
typedef enum {
    SM_PJRT_DEVICE_MEMORY,
    SM_PJRT_PINNED_HOST,
    SM_PJRT_UNPINNED_HOST,
    SM_PJRT_MEMORY_KINDS
} sm_pjrt_memory_kind;

struct sm_pjrt_memory {
    const void *methods; /* NULL, so that the caller uses the table's functions */
    sm_pjrt_device *device;
    sm_pjrt_memory_kind kind;
    const char *text;
};

struct sm_pjrt_device {
    int id, rank;
    int local_index; /* -1 for another rank's device */
    const char *name, *text;
    sm_pjrt_memory *memories[SM_PJRT_MEMORY_KINDS]; /* NULL for another rank's device */
};

sm_pjrt_device *sm_pjrt_device_create(sm_arena *arena, int id, int rank, int local_index);

const char *sm_pjrt_memory_kind_name(sm_pjrt_memory_kind kind);
sm_status sm_pjrt_memory_kind_from_name(const char *name, sm_pjrt_memory_kind *out, sm_error *err);

#endif

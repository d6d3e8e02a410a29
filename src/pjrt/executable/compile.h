/* From a caller's program and options to a plan whose inputs and outputs the caller can hold. */
#ifndef SM_PJRT_EXECUTABLE_COMPILE_H
#define SM_PJRT_EXECUTABLE_COMPILE_H

#include "pjrt/client.h"

/* An argument or result, as the caller sees it. */
typedef struct {
    int port;      /* of the plan, or -1 for a token */
    sm_shape tile; /* pred[0] for a token */
    sm_pjrt_memory_kind memory_kind;
    sm_bytes sharding; /* a serialized OpSharding */
} sm_pjrt_port;

typedef struct {
    const sm_plan *plan;
    sm_pjrt_port *ports[2]; /* by sm_port_side */
    int port_count[2];
    sm_pjrt_device **devices; /* by the plan's number for each */
    sm_bytes assignment;      /* the same, as a serialized DeviceAssignmentProto */
} sm_pjrt_compiled;

/* Local, and needs no lock. The result lives in the arena. */
sm_status sm_pjrt_compile(sm_arena *arena, const sm_pjrt_compile_args *args, sm_pjrt_compiled *out,
                          sm_error *err);

#endif

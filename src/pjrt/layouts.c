/* PJRT's extension for layouts. Every array is row-major, so a layout is only a rank. */
#include "pjrt/layouts.h"

#include <string.h>

#include "pjrt/buffer.h"
#include "pjrt/elements.h"
#include "pjrt/executable/executable.h"
#include "pjrt/host_extension.h"

/* XLA's text for each layout, which also serves as its handle. */
static const char *const texts[] = {"{}",
                                    "{0}",
                                    "{1,0}",
                                    "{2,1,0}",
                                    "{3,2,1,0}",
                                    "{4,3,2,1,0}",
                                    "{5,4,3,2,1,0}",
                                    "{6,5,4,3,2,1,0}",
                                    "{7,6,5,4,3,2,1,0}",
                                    "{8,7,6,5,4,3,2,1,0}",
                                    "{9,8,7,6,5,4,3,2,1,0}",
                                    "{10,9,8,7,6,5,4,3,2,1,0}",
                                    "{11,10,9,8,7,6,5,4,3,2,1,0}",
                                    "{12,11,10,9,8,7,6,5,4,3,2,1,0}",
                                    "{13,12,11,10,9,8,7,6,5,4,3,2,1,0}",
                                    "{14,13,12,11,10,9,8,7,6,5,4,3,2,1,0}",
                                    "{15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0}"};
_Static_assert(SM_COUNT(texts) == SM_MAX_RANK + 1, "each rank has a layout");

void *sm_pjrt_layout_of(const sm_shape *shape)
{
    return (void *)texts[shape->rank];
}

static sm_pjrt_error *serialize(sm_pjrt_owned_list_args *args)
{
    return sm_pjrt_lend_list(args, args->object, strlen(args->object));
}

static sm_pjrt_error *default_layout(sm_pjrt_default_layout_args *args)
{
    sm_shape shape;
    sm_error err;
    const sm_status status = sm_pjrt_read_shape(args->type, args->dims, args->rank, &shape, &err);
    args->layout = status == SM_OK ? sm_pjrt_layout_of(&shape) : NULL;
    return sm_pjrt_return(status, &err);
}

static sm_pjrt_error *buffer_layout(sm_pjrt_pointer_args *args)
{
    args->answer = sm_pjrt_layout_of(&((const sm_pjrt_buffer *)args->object)->shape);
    return NULL;
}

const sm_pjrt_layouts_extension sm_pjrt_layouts = {
    .base = {sizeof sm_pjrt_layouts, SM_PJRT_LAYOUTS_EXTENSION, &sm_pjrt_host.base},
    .destroy = sm_pjrt_succeed,
    .serialize = serialize,
    .client_default = default_layout,
    .of_buffer = buffer_layout,
    .topology_default = default_layout,
    .of_outputs = sm_pjrt_output_layouts,
    .of_parameters = sm_pjrt_parameter_layouts};

/* The order of an array's elements in memory, as PJRT's callers ask for it. */
#ifndef SM_PJRT_LAYOUTS_H
#define SM_PJRT_LAYOUTS_H

#include "base/shape.h"
#include "pjrt/abi.h"

/* A handle that needs no freeing. */
void *sm_pjrt_layout_of(const sm_shape *shape);

extern const sm_pjrt_layouts_extension sm_pjrt_layouts;

#endif

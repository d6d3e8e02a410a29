/* One piece of an exchange. */
#ifndef SM_SHARDING_ROUTE_H
#define SM_SHARDING_ROUTE_H

#include "base/shape.h"

/* Device `to` gets a box, never empty, from device `from`, which may be itself. */
typedef struct {
    int from, to;
    /* 1 for a plain copy. In a reduction, this many routes in a row share `to` and `box`, and are
     * combined in their order. */
    int terms;
    sm_box box;
} sm_route;

#endif

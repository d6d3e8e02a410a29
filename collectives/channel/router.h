/* Makes a channel from routes between devices, by choosing the ranks that relay and combine. */
#ifndef SM_COLLECTIVES_CHANNEL_ROUTER_H
#define SM_COLLECTIVES_CHANNEL_ROUTER_H

#include "collectives/channel/channel.h"
#include "collectives/channel/fold.h"
#include "collectives/world/device_map.h"
#include "collectives/world/world.h"
#include "sharding/route.h"

typedef struct sm_router sm_router;

/* One tensor's part in a channel. Its routes with the same `from` and box carry the same data. */
typedef struct {
    sm_type type;
    const sm_combiner *combiner; /* if any route is a term */
    int phase;                   /* it may read the targets of earlier phases */
} sm_channel_tensor;

/* All calls here are local. The channel lives in `arena`. */
sm_router *sm_router_create(sm_arena *arena, sm_world *world, sm_device_map map);

/* Starts the routes of another tensor. */
void sm_router_begin(sm_router *router, sm_channel_tensor tensor);

/* Every rank adds every route, in one order, but may leave out copies within a rank. `source` and
 * `target` have the route's box, and are NULL where this rank does not own that end. Of a
 * reduction's targets, the last is used. The caller keeps the views, and may change their `data`
 * between runs. No target overlaps a source of its phase. */
void sm_router_add(sm_router *router, const sm_route *route, const sm_view *source,
                   const sm_view *target);

/* Adds a copy that goes straight from one end to the other, in round `round` of the phase. Its
 * source may be the target of a hop in an earlier round. Only a tensor's last phase may have
 * hops. */
void sm_router_add_hop(sm_router *router, int round, const sm_route *route, const sm_view *source,
                       const sm_view *target);

/* Makes a view in the channel's staging that routes may have as their target, and a part of one. */
const sm_view *sm_router_stage(sm_router *router, const sm_box *box);
const sm_view *sm_router_crop_staged(sm_router *router, const sm_view *staged, const sm_box *box);

/* Adds a copy within this rank that comes after the routes of the phase, and may read their
 * targets. */
void sm_router_copy_after(sm_router *router, const sm_view *to, const sm_view *from);

/* Ends the router. `label` names the channel in the message about a fault. */
sm_channel *sm_router_finish(sm_router *router, const char *label);

#endif

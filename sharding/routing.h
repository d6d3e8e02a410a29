/* Variants of the list of routes in sharding/exchange.h, for binding an exchange to ranks. */
#ifndef SM_SHARDING_ROUTING_H
#define SM_SHARDING_ROUTING_H

#include "sharding/exchange.h"

/* A box of one device's instance of a tensor, which that device is to receive. */
typedef struct {
    int device;
    sm_box box;
} sm_need;

/* As sm_exchange_routes, but for these needs in place of the boxes of `to`. No box in `needs` may
 * be empty. */
void sm_exchange_routes_for(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                            const sm_need *needs, int count,
                            void (*visit)(void *context, const sm_route *route), void *context);

/* Visits one hop of a relayed piece. `depth` counts the devices that the piece has passed through.
 * If it is not 0, the route starts at the last of them, which forwards what it has received. */
typedef void sm_hop_visitor(void *context, const sm_route *route, int depth);

/* If devices that forward pieces would spread the sending, gives `visit` their routes. Otherwise
 * returns false. Unless the exchange is a ring collective, sm_exchange_traffic prices these. */
bool sm_exchange_relayed_routes(sm_devices *devices, const sm_placement *from,
                                const sm_placement *to, sm_hop_visitor *visit, void *context);

#endif

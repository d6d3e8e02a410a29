/* The one way that data moves: each device gets the box that it needs from those that have it.
 * Resharding, halos, shifts and reductions differ only in their two placements.
 *
 * `from` is exact, and both placements have the same manual axis. If `from` is partial and `to` is
 * not, the exchange settles the value. Otherwise both are partial alike, or neither is. */
#ifndef SM_SHARDING_EXCHANGE_H
#define SM_SHARDING_EXCHANGE_H

#include "sharding/placement.h"
#include "sharding/route.h"

typedef enum {
    SM_PATTERN_LOCAL,
    SM_PATTERN_ALL_GATHER,
    SM_PATTERN_ALL_TO_ALL,
    SM_PATTERN_BROADCAST,
    SM_PATTERN_PERMUTE,
    SM_PATTERN_HALO,
    SM_PATTERN_POINT_TO_POINT,
    SM_PATTERN_ALL_REDUCE,
    SM_PATTERN_REDUCE_SCATTER,
    SM_PATTERN_REDUCE
} sm_pattern;

const char *sm_pattern_name(sm_pattern pattern);

/* What an exchange costs, between logical devices. Regular patterns count by the ring model. In
 * the rest, a piece that several devices need is a broadcast along a chain of them. */
typedef struct {
    sm_pattern pattern;
    int group_size;
    const int64_t *bytes; /* that each device sends */
    int64_t most_bytes;
} sm_traffic;

const sm_traffic *sm_exchange_traffic(sm_devices *devices, const sm_placement *from,
                                      const sm_placement *to, sm_type type);

/* Estimates the most_bytes of an exchange in time linear in the devices, for comparing
 * candidates. */
double sm_exchange_estimate(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                            sm_type type);

/* The most elements that any device needs and does not have. */
int64_t sm_exchange_most_missing(sm_devices *devices, const sm_placement *from,
                                 const sm_placement *to);

/* How many tiles of `from` a device's box of `to` meets. */
int64_t sm_exchange_pieces(const sm_placement *from, const sm_placement *to, int device);

/* Gives `visit` every route, in an order that depends only on the placements. Where several devices
 * hold a tile, its sends are spread over them. */
void sm_exchange_routes(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                        void (*visit)(void *context, const sm_route *route), void *context);

#endif

/* An exchange or reduction, bound to this rank: copies between its own devices, and messages to and
 * from the others. */
#ifndef SM_COLLECTIVES_CHANNEL_H
#define SM_COLLECTIVES_CHANNEL_H

#include "base/view.h"
#include "collectives/device_map.h"
#include "collectives/world.h"
#include "sharding/route.h"

typedef struct sm_channel sm_channel;

/* Writes terms[0] (+) terms[1] (+) ... to `target`. All have one box, and any strides. It may
 * be called on one part of a reduction's box after another. */
typedef struct {
    void (*apply)(void *context, const sm_view *target, const sm_view *terms, int count);
    void *context;
} sm_combiner;

/* A route with its two ends in memory. The caller keeps these, and may change `data` between runs,
 * but not the strides. Both views have the route's box. */
typedef struct {
    sm_route route;
    sm_view source; /* used if this rank owns route.from */
    sm_view target; /* used if it owns route.to; in a reduction, that of the first term */
    /* If not 0, plain copies with the same number, `from` and box have the same source view, and
     * cross to a rank once however many of its devices need them. */
    int piece;
} sm_transfer;

/* Local. `transfers` are those with an end on this rank, in an order that all ranks share; a rank
 * that only sends a term of a reduction sees that term alone. No target overlaps a source. */
sm_channel *sm_channel_create(sm_arena *arena, sm_world *world, sm_device_map map,
                              const sm_transfer *transfers, int count, sm_combiner combiner);

/* Has `second` run within the start and wait of `first`, after it. */
void sm_channel_append(sm_channel *first, sm_channel *second);

/* The memory that it needs from start to wait, for packing and for terms. */
int64_t sm_channel_staging_bytes(const sm_channel *channel);

/* Ranks start channels in one order. Sources must not change, and targets are not valid, until the
 * wait returns. `staging` is 64-byte aligned. Neither call allocates. */
void sm_channel_start(sm_channel *channel, void *staging);
void sm_channel_wait(sm_channel *channel);

#endif

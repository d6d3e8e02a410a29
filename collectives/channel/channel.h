/* A channel is an exchange that is bound to this rank: copies between its own devices, and pieces
 * to and from other ranks. A router makes it. It holds nothing but memory in its arena, so unless
 * it is pending, a rank may free it at any time. */
#ifndef SM_COLLECTIVES_CHANNEL_CHANNEL_H
#define SM_COLLECTIVES_CHANNEL_CHANNEL_H

#include <stdint.h>

typedef struct sm_channel sm_channel;

/* The memory that a channel needs from start to wait, for packing and for terms. */
int64_t sm_channel_staging_bytes(const sm_channel *channel);

/* Ranks start channels in one order, and may wait for them in any. Until the wait returns, another
 * thread may be at work on the sources, the targets and `staging`, which is 64-byte aligned. */
void sm_channel_start(sm_channel *channel, void *staging);
void sm_channel_wait(sm_channel *channel);

/* Threads that a waiting rank lends to its channels. `run` is as sm_pool_run. */
typedef struct {
    void (*run)(void *pool, int64_t count, void (*task)(void *context, int64_t index, int thread),
                void *context);
    void *pool;
    int threads;
} sm_workers;

/* As sm_channel_wait, but `workers` share the copies and folds within the rank. */
void sm_channel_wait_with(sm_channel *channel, const sm_workers *workers);

#endif

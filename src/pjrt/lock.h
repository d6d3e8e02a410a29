/* The lock under which one thread at a time uses the runtime and the ranks.
 *
 * A run gives the lock up while it waits for a callback, which may run programs itself or wait for
 * a thread that does. What must not be entered twice meanwhile has a claim. */
#ifndef SM_PJRT_LOCK_H
#define SM_PJRT_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Work that needs the lock, from a thread that must not wait for it. */
typedef struct sm_pjrt_deferred {
    void (*run)(void *context);
    void *context;
    struct sm_pjrt_deferred *next;
} sm_pjrt_deferred;

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t unclaimed;
    _Atomic(sm_pjrt_deferred *) deferred;
} sm_pjrt_lock;

typedef struct {
    bool is_taken;
    pthread_t holder;
} sm_pjrt_claim;

void sm_pjrt_lock_init(sm_pjrt_lock *lock);
void sm_pjrt_lock_acquire(sm_pjrt_lock *lock);
void sm_pjrt_lock_release(sm_pjrt_lock *lock);

/* Does the work now if the lock is free, and otherwise when its holder releases it. */
void sm_pjrt_lock_defer(sm_pjrt_lock *lock, sm_pjrt_deferred *work);

/* The caller holds the lock for these. Taking waits for other threads, and gives false if the
 * calling thread has the claim already. */
bool sm_pjrt_claim_take(sm_pjrt_lock *lock, sm_pjrt_claim *claim);
void sm_pjrt_claim_drop(sm_pjrt_lock *lock, sm_pjrt_claim *claim);

#endif

#include "pjrt/lock.h"

void sm_pjrt_lock_init(sm_pjrt_lock *lock)
{
    pthread_mutex_init(&lock->mutex, NULL);
    pthread_cond_init(&lock->unclaimed, NULL);
    atomic_init(&lock->deferred, NULL);
}

void sm_pjrt_lock_acquire(sm_pjrt_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

static void run_deferred(sm_pjrt_lock *lock)
{
    while (atomic_load(&lock->deferred) && pthread_mutex_trylock(&lock->mutex) == 0) {
        sm_pjrt_deferred *work = atomic_exchange(&lock->deferred, NULL);
        for (sm_pjrt_deferred *next; work; work = next) {
            next = work->next;
            work->run(work->context);
        }
        pthread_mutex_unlock(&lock->mutex);
    }
}

void sm_pjrt_lock_release(sm_pjrt_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    run_deferred(lock);
}

void sm_pjrt_lock_defer(sm_pjrt_lock *lock, sm_pjrt_deferred *work)
{
    work->next = atomic_load(&lock->deferred);
    while (!atomic_compare_exchange_weak(&lock->deferred, &work->next, work))
        continue;
    run_deferred(lock);
}

bool sm_pjrt_claim_take(sm_pjrt_lock *lock, sm_pjrt_claim *claim)
{
    if (claim->is_taken && pthread_equal(claim->holder, pthread_self()))
        return false;
    while (claim->is_taken)
        pthread_cond_wait(&lock->unclaimed, &lock->mutex);
    *claim = (sm_pjrt_claim){true, pthread_self()};
    return true;
}

void sm_pjrt_claim_drop(sm_pjrt_lock *lock, sm_pjrt_claim *claim)
{
    claim->is_taken = false;
    pthread_cond_broadcast(&lock->unclaimed);
}

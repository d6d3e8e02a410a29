/* Each thread has a queue of tasks. It takes them from the front, and then takes those of the other
 * threads from the back.
 *
 * A run ends when its tasks are done, not when every thread has looked in, so a thread that has no
 * core holds nobody up. A worker looks at a run only between claiming a task from its own queue and
 * reporting that task as done, so it never sees a run that is over. */
#include "exec/runtime/pool.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/clock.h"
#include "base/shape.h"
#include "collectives/world/spin.h"

/* Waking a thread takes up to 100 microseconds, so only a far longer wait is slept through. */
enum { NANOSECONDS_BEFORE_SLEEP = 2000000 };

/* The first task that is left in its low half, and the end of the tasks in its high half. */
typedef _Atomic uint64_t queue;

typedef struct {
    const sm_pool *pool;
    void (*task)(void *context, int64_t index, int thread);
    void *context;
    int threads;
    bool shares; /* some thread has several tasks, so that others may take them over */
} run_order;

/* What the threads of a run write. It lies on the caller's stack. */
typedef struct {
    _Alignas(SM_CACHE_LINE) queue callers;
    _Alignas(SM_CACHE_LINE) _Atomic int64_t unfinished;
} run_state;

/* What all pools of the same threads share. */
typedef struct {
    const sm_topology *topology; /* NULL if the threads are not bound */
    atomic_bool stopping;
    atomic_int sleeping_callers;
    pthread_mutex_t lock;
    pthread_cond_t offered, finished;
} sleep_state;

/* All that a worker needs to start a task comes to it in one cache line. */
typedef struct {
    _Alignas(SM_CACHE_LINE) queue tasks;
    run_order order;
    run_state *run;
    int thread; /* its number in the run's pool */
    atomic_bool asleep;

    _Alignas(SM_CACHE_LINE) sleep_state *sleep;
    int core;
    pthread_t handle;
} worker;

struct sm_pool {
    int threads;      /* the caller included */
    worker **workers; /* the first is never used */
    sleep_state *sleep;
};

/* Queues */

static uint64_t queue_of(int64_t count, int threads, int thread)
{
    return (uint64_t)(count * thread / threads) | (uint64_t)(count * (thread + 1) / threads) << 32;
}

static bool is_empty(uint64_t tasks)
{
    return (uint32_t)tasks == tasks >> 32;
}

/* Claims the first or the last task of a queue. Gives -1 if there is none. */
static int64_t claim(queue *from, bool first)
{
    uint64_t tasks = atomic_load(from);
    while (!is_empty(tasks))
        if (atomic_compare_exchange_weak(from, &tasks,
                                         first ? tasks + 1 : tasks - ((uint64_t)1 << 32)))
            return first ? (int64_t)(uint32_t)tasks : (int64_t)(tasks >> 32) - 1;
    return -1;
}

static int64_t drain(const run_order *order, queue *from, bool is_own, int thread)
{
    int64_t done = 0;
    for (int64_t index; (index = claim(from, is_own)) >= 0; done++)
        order->task(order->context, index, thread);
    return done;
}

static int64_t drain_others(const run_order *order, run_state *run, int thread)
{
    int64_t done = 0;
    for (int i = 1; i < order->threads; i++) {
        const int other = (thread + i) % order->threads;
        done += drain(order, other ? &order->pool->workers[other]->tasks : &run->callers, false,
                      thread);
    }
    return done;
}

/* Waiting */

typedef struct {
    int turn;
    int64_t since;
} spinner;

/* Passes a moment, and returns false once it is time to sleep instead. */
static bool spin(spinner *s)
{
    sm_spin(s->turn);
    if (s->turn++ < SM_EAGER_TURNS)
        return true;
    s->turn = SM_EAGER_TURNS / 2;
    const int64_t now = sm_nanoseconds();
    s->since = s->since ? s->since : now;
    return now - s->since < NANOSECONDS_BEFORE_SLEEP;
}

static void wake(sleep_state *sleep, pthread_cond_t *condition)
{
    pthread_mutex_lock(&sleep->lock);
    pthread_cond_broadcast(condition);
    pthread_mutex_unlock(&sleep->lock);
}

static bool is_needed(worker *self)
{
    return !is_empty(atomic_load(&self->tasks)) || atomic_load(&self->sleep->stopping);
}

/* A sleeper marks itself and then looks for news, and a waker does the reverse. As all four steps
 * are sequentially consistent, one of the two sees the other. */
static void await_tasks(worker *self)
{
    spinner s = {0};
    do {
        if (is_needed(self))
            return;
    } while (spin(&s));
    pthread_mutex_lock(&self->sleep->lock);
    atomic_store(&self->asleep, true);
    while (!is_needed(self) && atomic_load(&self->asleep))
        pthread_cond_wait(&self->sleep->offered, &self->sleep->lock);
    atomic_store(&self->asleep, false);
    pthread_mutex_unlock(&self->sleep->lock);
}

static void await_end(sleep_state *sleep, run_state *run)
{
    spinner s = {0};
    do {
        if (atomic_load(&run->unfinished) == 0)
            return;
    } while (spin(&s));
    pthread_mutex_lock(&sleep->lock);
    atomic_fetch_add(&sleep->sleeping_callers, 1);
    while (atomic_load(&run->unfinished) > 0)
        pthread_cond_wait(&sleep->finished, &sleep->lock);
    atomic_fetch_sub(&sleep->sleeping_callers, 1);
    pthread_mutex_unlock(&sleep->lock);
}

/* Workers */

static void take_part(worker *self, int64_t first)
{
    const run_order *order = &self->order;
    order->task(order->context, first, self->thread);
    int64_t done = 1;
    if (order->shares) {
        done += drain(order, &self->tasks, true, self->thread);
        done += drain_others(order, self->run, self->thread);
    }
    if (atomic_fetch_sub(&self->run->unfinished, done) == done &&
        atomic_load(&self->sleep->sleeping_callers) > 0)
        wake(self->sleep, &self->sleep->finished);
}

static void *work(void *argument)
{
    worker *self = argument;
    if (self->sleep->topology)
        sm_topology_bind_thread(self->sleep->topology, self->core);
    while (!atomic_load(&self->sleep->stopping)) {
        await_tasks(self);
        const int64_t first = claim(&self->tasks, true);
        if (first >= 0)
            take_part(self, first);
    }
    return NULL;
}

static void stop(void *resource)
{
    const sm_pool *pool = resource;
    atomic_store(&pool->sleep->stopping, true);
    wake(pool->sleep, &pool->sleep->offered);
    for (int i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i]->handle, NULL);
    pthread_mutex_destroy(&pool->sleep->lock);
    pthread_cond_destroy(&pool->sleep->offered);
    pthread_cond_destroy(&pool->sleep->finished);
}

/* Pools */

static worker *aligned_workers(sm_arena *arena, int count)
{
    char *memory = sm_alloc(arena, (size_t)count + 1, sizeof(worker));
    return (worker *)(memory + -(uintptr_t)memory % SM_CACHE_LINE);
}

sm_status sm_pool_create(sm_arena *arena, int threads, const sm_topology *topology, sm_pool **out,
                         sm_error *err)
{
    assert(threads >= 1);
    sm_pool *pool = SM_NEW(arena, sm_pool, 1);
    *pool = (sm_pool){1, SM_NEW(arena, worker *, threads), SM_NEW(arena, sleep_state, 1)};
    worker *workers = aligned_workers(arena, threads);
    /* With fewer threads than cores, other jobs may be using the rest, and only the operating
     * system knows which. The caller is never bound: the threads that it starts would inherit its
     * one core. It is only moved to core 0, which no worker takes. */
    if (topology && threads == topology->cores)
        pool->sleep->topology = SM_COPY(arena, topology, 1);
    pthread_mutex_init(&pool->sleep->lock, NULL);
    pthread_cond_init(&pool->sleep->offered, NULL);
    pthread_cond_init(&pool->sleep->finished, NULL);
    sm_arena_defer(arena, stop, pool);

    for (; pool->threads < threads; pool->threads++) {
        worker *next = pool->workers[pool->threads] = &workers[pool->threads];
        next->sleep = pool->sleep;
        next->core = pool->threads;
        int failure = pthread_create(&next->handle, NULL, work, next);
        if (failure)
            return sm_fail(err, SM_FAILED, SM_NOWHERE, "cannot start thread %d of %d: %s",
                           pool->threads + 1, threads, strerror(failure));
    }
    *out = pool;
    return SM_OK;
}

int sm_pool_threads(const sm_pool *pool)
{
    return pool ? pool->threads : 1;
}

sm_pool *sm_pool_select(sm_arena *arena, const sm_pool *pool, const int *threads, int count)
{
    if (count == 1)
        return NULL;
    sm_pool part = {count, SM_NEW(arena, worker *, count), pool->sleep};
    for (int i = 1; i < count; i++)
        part.workers[i] = pool->workers[threads[i]];
    return SM_COPY(arena, &part, 1);
}

/* While the workers slept, the caller may have been put on one of their cores, and the system can
 * take tens of milliseconds to part two threads that spin. A worker that calls is bound, and stays.
 */
static void wake_workers(sleep_state *sleep)
{
    if (sleep->topology)
        sm_topology_move_to_first_core(sleep->topology);
    wake(sleep, &sleep->offered);
}

/* The queues are filled with plain stores, so that their cache lines travel at the same time. */
static void offer(const run_order *order, run_state *run, int64_t count)
{
    worker *const *workers = order->pool->workers;
    for (int t = 1; t < order->threads; t++) {
        workers[t]->order = *order;
        workers[t]->run = run;
        workers[t]->thread = t;
        atomic_store_explicit(&workers[t]->tasks, queue_of(count, order->threads, t),
                              memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);
    bool any_asleep = false;
    for (int t = 1; t < order->threads; t++)
        any_asleep |=
            atomic_load(&workers[t]->asleep) && atomic_exchange(&workers[t]->asleep, false);
    if (any_asleep)
        wake_workers(order->pool->sleep);
}

void sm_pool_run(sm_pool *pool, int64_t count,
                 void (*task)(void *context, int64_t index, int thread), void *context)
{
    if (count <= 1 || sm_pool_threads(pool) == 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    assert(count <= INT32_MAX);
    const int threads = (int)sm_min(count, pool->threads);
    const run_order order = {pool, task, context, threads, count > threads};
    run_state run = {queue_of(count, threads, 0), count};
    offer(&order, &run, count);
    int64_t done = drain(&order, &run.callers, true, 0);
    done += drain_others(&order, &run, 0);
    if (atomic_fetch_sub(&run.unfinished, done) > done)
        await_end(pool->sleep, &run);
}

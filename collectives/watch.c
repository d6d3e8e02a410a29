/* Both kinds of fault are found by synchronous sends, which end when the other rank takes them.
 *
 * The first rank of each node pings that of the next, where either thread takes the ping. So a cut
 * in the network is noticed on both sides of it. A rank whose wait times out calls the roll, which
 * only ranks that are waiting too will take. The rest are those that everyone is waiting for. */
#include "collectives/watch.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "collectives/spin.h"
#include "collectives/wiring.h"

/* In milliseconds */
enum {
    LOOK_TIME = 50,
    LONGEST_TICK = 1000, /* a job that was suspended as a whole has not timed out */
    PING_TIME = 1000,
    SILENCE_TIME = 15000,
    ROLL_CALL_TIME = 2000,
    DEFERENCE_TIME = 10000 /* that is left to another rank for its report */
};

enum { MOST_NAMED = 8 };

typedef struct {
    char text[64];
} host_name;

typedef struct sm_watch {
    int64_t timeout;
    sm_fault_handler *handler;
    void *context;
    host_name *hosts; /* by rank */

    int64_t clock, now; /* at the last look; `now` leaves out the time for which it was suspended */
    uint64_t moves;
    int64_t moved_at, waiting_since;

    int pinged; /* a rank, or -1 */
    MPI_Request ping;
    int64_t pinged_at;

    MPI_Request *calls; /* by rank */
    bool calling;
    int64_t called_at, deferred_until;
} watch;

static int64_t milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int next_node(const sm_world *world)
{
    for (int i = 1; world->node_of[world->rank] == world->rank && i < world->size; i++) {
        int rank = (world->rank + i) % world->size;
        if (world->node_of[rank] == rank)
            return rank;
    }
    return -1;
}

void sm_world_watch(sm_arena *arena, sm_world *world, double timeout, sm_fault_handler *handler,
                    void *context)
{
    if (world->size == 1 || SM_SIMULATED)
        return;
    watch *w = SM_NEW(arena, watch, 1);
    *w = (watch){.timeout = timeout > 0 && timeout < 1e15 ? (int64_t)(timeout * 1000) + 1 : 0,
                 .handler = handler,
                 .context = context,
                 .hosts = SM_NEW(arena, host_name, world->size),
                 .clock = milliseconds(),
                 .pinged = world->any_thread ? next_node(world) : -1,
                 .ping = MPI_REQUEST_NULL,
                 .calls = SM_NEW(arena, MPI_Request, world->size)};
    for (int rank = 0; rank < world->size; rank++)
        w->calls[rank] = MPI_REQUEST_NULL;
    host_name name = {{0}};
    gethostname(name.text, sizeof name.text - 1);
    sm_world_gather(world, &name, w->hosts, sizeof name);
    sm_world_enter(world);
    world->watch = w;
    sm_world_leave(world);
}

void sm_world_label(sm_world *world, const char *label)
{
    world->label = label;
}

/* Takes a message with that tag, and gives its sender or -1. */
static int take(const sm_world *world, int tag)
{
    int found;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, world->all, &found, &status);
    if (!found)
        return -1;
    MPI_Recv(NULL, 0, MPI_BYTE, status.MPI_SOURCE, tag, world->all, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
}

static bool was_taken(MPI_Request *request)
{
    int done;
    MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done;
}

/* A ping may be queued behind much data, so a link is alive as long as anything moves. */
static void ping(sm_world *world, const sm_wait *wait)
{
    watch *w = world->watch;
    if (was_taken(&w->ping)) {
        if (w->now - w->pinged_at < PING_TIME)
            return;
        MPI_Issend(NULL, 0, MPI_BYTE, w->pinged, SM_TAG_PING, world->all, &w->ping);
        w->pinged_at = w->now;
    } else if (w->now - sm_max(w->pinged_at, w->moved_at) >= SILENCE_TIME) {
        sm_error report;
        sm_error_set(
            &report, SM_FAILED, SM_NOWHERE,
            "rank %d on %s has not answered %s for %d s%s%s; its host or the link is down, "
            "or it is stopped",
            w->pinged, w->hosts[w->pinged].text, w->hosts[world->rank].text, SILENCE_TIME / 1000,
            wait ? ", during " : "", wait ? wait->label : "");
        w->handler(w->context, report.text);
    }
}

static void report_missing(sm_world *world, const sm_wait *wait)
{
    watch *w = world->watch;
    char names[MOST_NAMED * (sizeof(host_name) + 24) + 32] = "none, all ranks are waiting";
    int missing = 0, length = 0;
    for (int rank = 0; rank < world->size; rank++)
        if (!was_taken(&w->calls[rank]) && missing++ < MOST_NAMED)
            length += snprintf(names + length, sizeof names - (size_t)length, "%srank %d on %s",
                               length ? ", " : "", rank, w->hosts[rank].text);
    if (missing > MOST_NAMED)
        snprintf(names + length, sizeof names - (size_t)length, " and %d more",
                 missing - MOST_NAMED);
    sm_error report;
    sm_error_set(&report, SM_FAILED, SM_NOWHERE, "waited %g s for %s; missing: %s",
                 (double)(w->timeout - 1) / 1000, wait->label, names);
    w->handler(w->context, report.text);
}

/* The first rank to call reports, or of several that call at once, the lowest. */
static void call_roll(sm_world *world, const sm_wait *wait)
{
    watch *w = world->watch;
    for (int caller; (caller = take(world, SM_TAG_ROLL_CALL)) >= 0;)
        if (!w->calling || caller < world->rank)
            w->deferred_until = w->now + DEFERENCE_TIME;
    if (w->now < w->deferred_until)
        return;
    if (w->calling && w->now - w->called_at >= ROLL_CALL_TIME)
        report_missing(world, wait);
    if (w->calling || w->now - w->waiting_since < w->timeout)
        return;
    for (int rank = 0; rank < world->size; rank++)
        if (rank != world->rank)
            MPI_Issend(NULL, 0, MPI_BYTE, rank, SM_TAG_ROLL_CALL, world->all, &w->calls[rank]);
    w->calling = true;
    w->called_at = w->now;
    /* The job ends whatever comes now, so this wait must not. */
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        sm_watch_look(world, &(sm_wait){wait->label, INT64_MAX});
    }
}

void sm_watch_look(sm_world *world, const sm_wait *wait)
{
    watch *w = world->watch;
    int64_t clock = milliseconds(), passed = clock - w->clock;
    if (wait && wait->idle_turns == SM_EAGER_TURNS)
        w->waiting_since = w->now + sm_min(passed, LONGEST_TICK);
    if (passed < LOOK_TIME)
        return;
    w->clock = clock;
    w->now += sm_min(passed, LONGEST_TICK);
    if (w->moves != world->moves)
        w->moved_at = w->now;
    w->moves = world->moves;

    while (take(world, SM_TAG_PING) >= 0)
        continue;
    if (w->pinged >= 0)
        ping(world, wait);
    if (wait && w->timeout)
        call_roll(world, wait);
}

/* No ping may be left for MPI_Finalize, so each rank has its last one taken before the barrier. */
void sm_watch_end(sm_world *world)
{
    watch *w = world->watch;
    if (!w)
        return;
    sm_world_barrier(world);
    sm_world_enter(world);
    w->pinged = -1;
    sm_world_complete(world, &w->ping);
    sm_world_leave(world);
    sm_world_barrier(world);
}

void sm_world_abort(sm_world *world, int exit_code)
{
    MPI_Abort(world->all, exit_code);
    _exit(exit_code);
}

/* Lost hosts and stalled ranks are both found by synchronous sends, which end only when the other
 * rank receives them.
 *
 * Rank 0 and the first rank of each other host ping each other, and either thread receives a ping.
 * So a cut in the network is noticed on both sides of it. A rank that has waited long sends to all
 * others, and only ranks that are waiting too receive that: the rest are the ones that are awaited.
 * This is an inquiry if it leads to a warning, and a roll call if it leads to the end of the job.
 *
 * Rank 0 owns the unfinished files and usually runs beside the launcher, so it is asked to end the
 * job. Another rank does so only if it cannot reach rank 0. */
#include "collectives/world/watch.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/clock.h"
#include "collectives/world/launcher.h"
#include "collectives/world/spin.h"
#include "collectives/world/wiring.h"

/* In milliseconds */
enum {
    LOOK_TIME = 50,
    LONGEST_TICK = 1000, /* a job that was suspended as a whole has not timed out */
    PING_TIME = 1000,
    DRAINING_TIME = 100, /* on a busy host polls are slow, and a long look would lose clock time */
    SILENCE_TIME = 15000,
    ANSWER_TIME = 2000,     /* for the roll call, and for rank 0 to take a report */
    DEFERENCE_TIME = 10000, /* that is left to another rank for its report */
    STAGGER_TIME = 200,     /* by which higher ranks inquire later, so that few do it at once */
    LONGEST_PAUSE = 600000  /* between two warnings */
};

enum {
    MAX_NAMED = 8,
    DRAINING_POLLS = 256 /* an answer may lie behind data, of which each poll reads only a little */
};

typedef struct {
    char text[64];
} host_name;

typedef struct {
    int rank;
    MPI_Request request;
    int64_t sent_at;
} call;

typedef SM_LIST(call) calls;

typedef struct {
    sm_delay_handler *handler; /* or NULL */
    void *context;
    calls inquiries;
    int64_t patience;           /* how long a wait may last without a warning */
    int64_t pause, quiet_until; /* after the last warning of any rank */
    int64_t asked_at;           /* when this rank's open inquiry began, or 0 */
} delays;

typedef struct sm_watch {
    sm_world *world;
    double timeout; /* in seconds */
    sm_fault_handler *handler;
    void *context;
    host_name *hosts; /* by rank */

    int64_t clock, now; /* at the last look; `now` leaves out the time for which it was suspended */
    uint64_t moves;
    int64_t moved_at, waiting_since;

    calls pings, roll;
    delays delays;
    int64_t silence; /* how long a ping may stay unanswered */
    bool ending;     /* no more pings are sent */
    int64_t deferred_until;
} watch;

static int64_t milliseconds(void)
{
    return sm_nanoseconds() / 1000000;
}

/* Later hosts allow a longer silence. If rank 0's host is lost, the next one then reports first,
 * which spares the user the others' reports. */
static void choose_pings(sm_arena *arena, const sm_world *world, watch *w)
{
    int hosts_before = 0;
    for (int rank = 0; world->any_thread && rank < world->size; rank++) {
        if (world->host_of[rank] != rank)
            continue;
        if (rank > 0 && (world->rank == 0 || world->rank == rank))
            SM_PUSH(arena, w->pings, (call){world->rank ? 0 : rank, MPI_REQUEST_NULL, 0});
        hosts_before += rank < world->rank;
    }
    w->silence = SILENCE_TIME + sm_min(hosts_before, 2) * ANSWER_TIME;
}

/* Calls and answers */

static void send_call(const sm_world *world, call *c, int tag, const char *text)
{
    MPI_Issend(text, text ? (int)strlen(text) + 1 : 0, MPI_BYTE, c->rank, tag, world->all,
               &c->request);
    c->sent_at = world->watch->now;
}

static bool was_taken(call *c)
{
    int done;
    MPI_Test(&c->request, &done, MPI_STATUS_IGNORE);
    return done;
}

static bool is_overdue(const watch *w, const call *c, int64_t allowed)
{
    return c->request != MPI_REQUEST_NULL && w->now - c->sent_at >= allowed;
}

/* Receives a call with that tag, if there is one. Returns its sender, or -1. */
static int take(const sm_world *world, int tag, char *text, int room)
{
    int found;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, world->all, &found, &status);
    if (!found)
        return -1;
    MPI_Recv(text, room, MPI_BYTE, status.MPI_SOURCE, tag, world->all, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
}

static void keep_in_touch(const sm_world *world)
{
    watch *w = world->watch;
    while (take(world, SM_TAG_PING, NULL, 0) >= 0)
        continue;
    sm_error report;
    if (take(world, SM_TAG_REPORT, report.text, sizeof report.text) >= 0)
        w->handler(w->context, report.text);

    int polls = DRAINING_POLLS;
    const int64_t end = milliseconds() + DRAINING_TIME;
    for (call *ping = w->pings.at; ping < w->pings.at + w->pings.count; ping++) {
        while (!was_taken(ping) && is_overdue(w, ping, PING_TIME) && polls-- > 0 &&
               milliseconds() < end)
            continue;
        if (ping->request == MPI_REQUEST_NULL && w->now - ping->sent_at >= PING_TIME && !w->ending)
            send_call(world, ping, SM_TAG_PING, NULL);
    }
}

/* Advances the watch's clock. Returns whether it is time for another look. */
static bool tick(const sm_world *world)
{
    watch *w = world->watch;
    int64_t clock = milliseconds();
    if (clock - w->clock < LOOK_TIME)
        return false;
    w->now += sm_min(clock - w->clock, LONGEST_TICK);
    w->clock = clock;
    if (w->moves != world->progress.moves)
        w->moved_at = w->now;
    w->moves = world->progress.moves;
    return true;
}

/* Of ranks that call the roll at once, the lowest reports. */
static void answer_roll_calls(const sm_world *world, bool calling)
{
    for (int caller; (caller = take(world, SM_TAG_ROLL_CALL, NULL, 0)) >= 0;)
        if (!calling || caller < world->rank)
            world->watch->deferred_until = world->watch->now + DEFERENCE_TIME;
}

/* Faults */

/* Lets time pass while answering calls. The job is ending, so channels no longer advance. */
static void linger(const sm_world *world, int64_t time)
{
    watch *w = world->watch;
    for (int64_t end = w->now + time; w->now < sm_max(end, w->deferred_until);) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        tick(world);
        keep_in_touch(world);
        answer_roll_calls(world, true);
    }
}

static void report(const sm_world *world, const char *text)
{
    call asking = {.rank = 0};
    if (world->rank != 0) {
        send_call(world, &asking, SM_TAG_REPORT, text);
        linger(world, ANSWER_TIME);
        if (was_taken(&asking))
            linger(world, DEFERENCE_TIME);
    }
    world->watch->handler(world->watch->context, text);
}

typedef struct {
    char text[MAX_NAMED * (sizeof(host_name) + 24) + 32];
} rank_list;

/* Names the ranks that have left a call unanswered for some time. */
static rank_list list_missing(const watch *w, calls asked)
{
    rank_list list = {"none, all ranks are waiting"};
    int missing = 0, length = 0;
    for (call *c = asked.at; c < asked.at + asked.count; c++)
        if (!was_taken(c) && is_overdue(w, c, ANSWER_TIME) && missing++ < MAX_NAMED)
            length +=
                snprintf(list.text + length, sizeof list.text - (size_t)length, "%srank %d (%s)",
                         length ? ", " : "", c->rank, w->hosts[c->rank].text);
    if (missing > MAX_NAMED)
        snprintf(list.text + length, sizeof list.text - (size_t)length, " and %d more",
                 missing - MAX_NAMED);
    return list;
}

static bool has_overdue_ping(const watch *w, int64_t allowed)
{
    for (int i = 0; i < w->pings.count; i++)
        if (is_overdue(w, &w->pings.at[i], allowed))
            return true;
    return false;
}

static void report_silence(const sm_world *world, const sm_wait *wait)
{
    const watch *w = world->watch;
    sm_error fault;
    sm_error_set(&fault, SM_FAILED, SM_NOWHERE,
                 "%s has had no answer from %s for %d s%s%s; a link or a host is down, or the rank "
                 "is stopped",
                 w->hosts[world->rank].text, list_missing(w, w->pings).text,
                 (int)(w->silence / 1000), wait ? ", while waiting for " : "",
                 wait ? wait->label : "");
    w->handler(w->context, fault.text);
}

static void call_roll(const sm_world *world, const sm_wait *wait)
{
    const watch *w = world->watch;
    for (int i = 0; i < w->roll.count; i++)
        send_call(world, &w->roll.at[i], SM_TAG_ROLL_CALL, NULL);
    linger(world, ANSWER_TIME);
    sm_error fault;
    sm_error_set(&fault, SM_FAILED, SM_NOWHERE, "waited %g s for %s; missing: %s", w->timeout,
                 wait->label, list_missing(w, w->roll).text);
    report(world, fault.text);
}

/* Delays */

static void keep_quiet(watch *w)
{
    delays *d = &w->delays;
    d->asked_at = 0;
    if (w->now < d->quiet_until - d->pause / 2) /* several ranks have inquired at once */
        return;
    d->pause = sm_min(sm_max(2 * d->pause, d->patience), LONGEST_PAUSE);
    d->quiet_until = w->now + d->pause;
}

/* An earlier inquiry that a rank has not received yet counts for this one too. */
static void inquire(const sm_world *world)
{
    delays *d = &world->watch->delays;
    for (call *c = d->inquiries.at; c < d->inquiries.at + d->inquiries.count; c++)
        if (was_taken(c))
            send_call(world, c, SM_TAG_INQUIRY, NULL);
    d->asked_at = world->watch->now;
}

/* Of ranks that inquire at once, the lowest warns. */
static void watch_delays(const sm_world *world, const sm_wait *wait)
{
    watch *w = world->watch;
    delays *d = &w->delays;
    if (d->asked_at < w->waiting_since) /* the wait that it was about is over */
        d->asked_at = 0;
    for (int caller; (caller = take(world, SM_TAG_INQUIRY, NULL, 0)) >= 0;)
        if (!d->asked_at || caller < world->rank)
            keep_quiet(w);
    int64_t stagger = STAGGER_TIME * (int64_t)(31 - __builtin_clz((unsigned)world->rank + 1));
    int64_t due = sm_max(w->waiting_since + d->patience, d->quiet_until) + stagger;
    if (!d->asked_at && d->handler && w->now >= due && !w->ending)
        inquire(world);
    if (!d->asked_at || w->now - d->asked_at < ANSWER_TIME)
        return;
    sm_error warning;
    sm_error_set(&warning, SM_FAILED, SM_NOWHERE, "still waiting after %d s for %s; missing: %s",
                 (int)((w->now - w->waiting_since) / 1000), wait->label,
                 list_missing(w, d->inquiries).text);
    keep_quiet(w);
    d->handler(d->context, warning.text);
}

/* The watch as a whole */

static void look(void *context, const sm_wait *wait)
{
    watch *w = context;
    const sm_world *world = w->world;
    bool is_due = tick(world);
    if (wait && wait->idle_turns == SM_EAGER_TURNS)
        w->waiting_since = w->now + LOOK_TIME; /* `now` lags by less than that */
    if (!is_due)
        return;
    keep_in_touch(world);
    /* A ping may be queued behind much data, so links count as alive while anything moves. */
    if (w->now - w->moved_at >= w->silence && has_overdue_ping(w, w->silence))
        report_silence(world, wait);
    if (!wait)
        return;
    answer_roll_calls(world, false);
    watch_delays(world, wait);
    if (w->timeout > 0 && (double)(w->now - w->waiting_since) >= 1000 * w->timeout &&
        w->now >= w->deferred_until)
        call_roll(world, wait);
}

static void complete_calls(sm_world *world, calls sent)
{
    for (int i = 0; i < sent.count; i++)
        sm_progress_complete(&world->progress, world->all, &sent.at[i].request, world->label);
}

/* No call may be left for MPI_Finalize, so each rank has its last ones received before the second
 * barrier. */
static void end_watch(watch *w)
{
    sm_world *world = w->world;
    sm_world_label(world, "the end of the job");
    sm_world_barrier(world);
    sm_progress_lock(&world->progress);
    w->ending = true;
    complete_calls(world, w->pings);
    complete_calls(world, w->delays.inquiries);
    sm_progress_unlock(&world->progress);
    sm_world_barrier(world);
}

void sm_world_watch(sm_arena *arena, sm_world *world, double timeout, sm_fault_handler *handler,
                    void *context)
{
    if (world->size == 1 || SM_SIMULATED)
        return;
    watch *w = SM_NEW(arena, watch, 1);
    *w = (watch){.world = world,
                 .timeout = timeout,
                 .handler = handler,
                 .context = context,
                 .hosts = SM_NEW(arena, host_name, world->size),
                 .clock = milliseconds()};
    choose_pings(arena, world, w);
    for (int rank = 0; rank < world->size; rank++)
        if (rank != world->rank)
            SM_PUSH(arena, w->roll, (call){rank, MPI_REQUEST_NULL, 0});
    w->delays.inquiries =
        (calls){SM_COPY(arena, w->roll.at, w->roll.count), w->roll.count, w->roll.count};
    host_name name = {{0}};
    gethostname(name.text, sizeof name.text - 1);
    sm_world_gather(world, &name, w->hosts, sizeof name);
    sm_progress_lock(&world->progress);
    world->watch = w;
    world->end_watch = end_watch;
    world->progress.on_idle = look;
    world->progress.idle_context = w;
    sm_progress_unlock(&world->progress);
}

void sm_world_report_delays(sm_world *world, double seconds, sm_delay_handler *handler,
                            void *context)
{
    if (!world->watch)
        return;
    delays *d = &world->watch->delays;
    d->handler = handler;
    d->context = context;
    d->patience = (int64_t)(1000 * seconds);
}

void sm_world_label(sm_world *world, const char *label)
{
    world->label = label;
}

void sm_world_abort(sm_world *world, int exit_code)
{
    const watch *w = world->watch;
    bool may_be_cut =
        w && world->host_size < world->size && (world->rank != 0 || has_overdue_ping(w, PING_TIME));
    if (may_be_cut && sm_launcher_stop())
        _exit(exit_code);
    sm_world_abort_connected(world, exit_code);
}

void sm_world_abort_connected(sm_world *world, int exit_code)
{
    MPI_Abort(world->all, exit_code);
    _exit(exit_code);
}

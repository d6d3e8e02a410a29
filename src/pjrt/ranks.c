#include "pjrt/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collectives/world/topology.h"
#include "collectives/world/watch.h"
#include "exec/runtime/agreement.h"
#include "pjrt/calls.h"

/* Joining */

static void report_delay(void *context, const char *message)
{
    (void)context;
    sm_pjrt_warn(message);
}

static void report_fault(void *world, const char *message)
{
    fprintf(stderr, "shardmill: error: %s\n", message);
    sm_world_abort(world, 1);
}

/* A process that a rank starts, such as a data loader's worker, inherits the launcher's variables
 * but is no rank. It finds its parent's mark among them. */
static bool claim_rank(sm_arena *arena)
{
    const char *mark = getenv("SHARDMILL_RANK_PID"), *own = sm_format(arena, "%d", (int)getpid());
    if (!sm_world_has_launcher() || (mark && strcmp(mark, own) != 0))
        return false;
    setenv("SHARDMILL_RANK_PID", own, 1);
    return true;
}

sm_status sm_pjrt_ranks_join(sm_arena *arena, sm_pjrt_ranks *out, sm_error *err)
{
    sm_topology_skip_plugins();
    *out = (sm_pjrt_ranks){.arena = arena, .alone = sm_world_alone(arena)};
    out->all = out->alone;
    if (claim_rank(arena))
        SM_TRY(sm_world_join(arena, &out->all, err));
    const int size = sm_world_size(out->all);
    int *numbers = SM_NEW(arena, int, size);
    for (int rank = 0; rank < size; rank++)
        numbers[rank] = rank;
    out->everyone = (sm_subset){numbers, size};
    out->intents = SM_NEW(arena, sm_pjrt_intent, size);
    out->awaited = SM_NEW(arena, int, size);
    SM_TRY(sm_agreement_versions(arena, out->all, err));
    /* A script may keep a rank busy for any time, so only a lost host is a fault. */
    sm_world_watch(arena, out->all, 0, report_fault, out->all);
    sm_world_report_delays(out->all, SM_DELAY_SECONDS, report_delay, NULL);
    if (sm_world_warning(out->all) && sm_world_rank(out->all) == 0)
        sm_pjrt_warn(sm_world_warning(out->all));
    return SM_OK;
}

/* Agreeing */

sm_world *sm_pjrt_ranks_world(const sm_pjrt_ranks *ranks, sm_subset subset)
{
    if (subset.count == 1)
        return ranks->alone;
    if (ranks->has_left)
        return NULL;
    if (subset.count == ranks->everyone.count)
        return ranks->all;
    for (int i = 0; i < ranks->subsets.count; i++) {
        const sm_subset known = ranks->subsets.at[i].subset;
        if (known.count == subset.count &&
            !memcmp(known.ranks, subset.ranks, (size_t)known.count * sizeof *known.ranks))
            return ranks->subsets.at[i].world;
    }
    return NULL;
}

typedef struct {
    sm_pjrt_ranks *ranks;
    sm_pjrt_subset_world made;
} addition;

static sm_status record_world(void *context, sm_error *err)
{
    (void)err;
    addition *a = context;
    sm_subset *subset = &a->made.subset;
    subset->ranks = SM_COPY(a->ranks->arena, subset->ranks, subset->count);
    SM_PUSH(a->ranks->arena, a->ranks->subsets, a->made);
    return SM_OK;
}

static sm_status add_world(sm_pjrt_ranks *ranks, sm_subset subset, sm_world **out, sm_error *err)
{
    SM_TRY(sm_subset_create_world(ranks->arena, ranks->all, subset, out, err));
    addition a = {ranks, {subset, *out}};
    if (sm_arena_protect(ranks->arena, record_world, &a, err) != SM_OK)
        report_fault(ranks->all, err->text); /* the others would use a world that this rank lacks */
    return SM_OK;
}

static sm_status compare_intents(sm_pjrt_ranks *ranks, sm_subset subset, const sm_pjrt_intent *mine,
                                 sm_error *err)
{
    sm_subset_gather(ranks->all, subset, mine, ranks->intents, sizeof *mine);
    for (int i = 0; i < subset.count; i++) {
        const sm_pjrt_intent *theirs = &ranks->intents[i];
        if (theirs->hash != mine->hash)
            return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                           "rank %d %s, but rank %d %s%s; ranks that share a program's devices "
                           "must run the same programs in the same order",
                           sm_world_rank(ranks->all), mine->text, subset.ranks[i], theirs->text,
                           strcmp(mine->text, theirs->text)
                               ? ""
                               : " with other ops, shapes, shardings or constants");
    }
    return SM_OK;
}

sm_status sm_pjrt_ranks_agree(sm_pjrt_ranks *ranks, sm_subset subset, const sm_pjrt_intent *intent,
                              sm_status status, sm_world **world, sm_error *err)
{
    *world = sm_pjrt_ranks_world(ranks, subset);
    if (subset.count == 1)
        return status;
    if (ranks->has_left)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "rank %d %s, but it has left the other ranks, since its script has ended",
                       sm_world_rank(ranks->all), intent->text);
    sm_pjrt_intent mine = *intent;
    mine.has_failed = status != SM_OK;
    sm_world_label(ranks->all, "the other ranks to start the next program");
    const sm_status agreed = compare_intents(ranks, subset, &mine, err);
    sm_world_label(ranks->all, "the other ranks");
    SM_TRY(agreed);
    bool any_failed = false;
    for (int i = 0; i < subset.count; i++)
        any_failed |= ranks->intents[i].has_failed;
    if (status != SM_OK)
        sm_error_wrap(err, SM_NOWHERE, "rank %d", sm_world_rank(ranks->all));
    if (!*world)
        SM_TRY(add_world(ranks, subset, world, err));
    return any_failed ? sm_world_agree(*world, status, err) : SM_OK;
}

/* Leaving */

/* The ranks that have answered in kind are asked no more. Any other has been told of the mismatch,
 * and usually ends the job, but its script may also catch the error and go on. */
static void await_the_others(sm_pjrt_ranks *ranks)
{
    static const sm_pjrt_intent ending = {.text = "has reached the end of its script"};
    const int self = sm_world_rank(ranks->all);
    sm_world_label(ranks->all, "the other ranks to end their scripts");
    for (sm_subset rest = ranks->everyone; rest.count > 1;) {
        sm_subset_gather(ranks->all, rest, &ending, ranks->intents, sizeof ending);
        int count = 0;
        for (int i = 0; i < rest.count; i++)
            if (rest.ranks[i] == self || ranks->intents[i].hash != ending.hash)
                ranks->awaited[count++] = rest.ranks[i];
        rest = (sm_subset){ranks->awaited, count};
    }
}

void sm_pjrt_ranks_leave(sm_pjrt_ranks *ranks)
{
    if (ranks->has_left)
        return;
    await_the_others(ranks);
    ranks->has_left = true;
    for (int i = 0; i < ranks->subsets.count; i++)
        sm_world_finish(ranks->subsets.at[i].world);
    sm_world_finish(ranks->all);
}

void sm_pjrt_ranks_abort(const sm_pjrt_ranks *ranks, int exit_code)
{
    if (ranks->everyone.count > 1 && !ranks->has_left)
        sm_world_abort_connected(ranks->all, exit_code);
}

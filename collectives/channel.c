/* Sorts the transfers of an exchange by carrier: a copy within this rank, a stream to a rank that
 * shares its window, or messages to any other. */
#include "collectives/channel.h"

#include <assert.h>
#include <string.h>

#include "base/map.h"
#include "collectives/messages.h"
#include "collectives/stream.h"
#include "collectives/wiring.h"

typedef struct {
    const sm_view *to, *from;
} view_pair;

typedef SM_LIST(view_pair) view_pairs;

/* Where a term from another rank waits for the rest. */
typedef struct {
    sm_view view;
    int64_t offset;
} staged_term;

typedef SM_LIST(const sm_fold *) fold_list;

/* Local work that is done in one go. */
typedef struct {
    view_pairs copies;
    fold_list folds;
} local_work;

struct sm_channel {
    sm_world *world;
    sm_stream *stream;
    sm_messages *messages;
    local_work early;   /* needs nothing from other ranks */
    local_work late;    /* needs what they send */
    view_pairs repeats; /* sources that are not sent, each with the equal one that is */
    SM_LIST(staged_term *) staged;
    int64_t staging_bytes;
    char *staging;
    sm_channel *next;
};

typedef struct {
    sm_arena *arena, *scratch;
    sm_channel *channel;
    sm_device_map map;
    int rank;
    sm_combiner combiner;
    sm_view *operands;
    sm_cargo_list near, far;
    int *place;     /* by rank: 1 + its index in `near` or `far`, or 0 */
    sm_map carried; /* the first transfer of each piece that crosses ranks */
} sorter;

static bool is_near(const sorter *sort, int rank)
{
    return sm_window_find(&sort->channel->world->window, rank) != NULL;
}

static sm_cargo *cargo_with(sorter *sort, int peer)
{
    sm_cargo_list *list = is_near(sort, peer) ? &sort->near : &sort->far;
    if (sort->place[peer] == 0) {
        SM_PUSH(sort->scratch, *list, (sm_cargo){.peer = peer});
        sort->place[peer] = list->count;
    }
    return &list->at[sort->place[peer] - 1];
}

static void add_outgoing(sorter *sort, int peer, const sm_view *view)
{
    sm_cargo *cargo = cargo_with(sort, peer);
    SM_PUSH(sort->arena, cargo->out, (sm_piece){.view = view});
}

static void add_incoming(sorter *sort, int peer, sm_piece piece)
{
    sm_cargo *cargo = cargo_with(sort, peer);
    SM_PUSH(sort->arena, cargo->in, piece);
}

/* An earlier copy that brings the same piece to the same rank, or NULL. */
static const sm_transfer *earlier_copy(sorter *sort, const sm_transfer *transfer, int receiver)
{
    if (transfer->piece == 0)
        return NULL;
    const sm_route *route = &transfer->route;
    struct {
        int64_t piece, from, receiver;
        sm_span span[SM_MAX_RANK];
    } key = {.piece = transfer->piece, .from = route->from, .receiver = receiver};
    size_t unused = (SM_MAX_RANK - route->box.rank) * sizeof(sm_span);
    memcpy(key.span, route->box.span, sizeof key.span - unused);
    void **first = sm_map_slot(&sort->carried, &key, sizeof key - unused);
    if (*first)
        return *first;
    *first = (void *)transfer;
    return NULL;
}

static void add_copy(sorter *sort, const sm_transfer *transfer)
{
    sm_channel *channel = sort->channel;
    int sender = sm_rank_of_device(sort->map, transfer->route.from);
    int receiver = sm_rank_of_device(sort->map, transfer->route.to);
    assert(sender == sort->rank || receiver == sort->rank);
    if (sender == receiver) {
        SM_PUSH(sort->arena, channel->early.copies,
                (view_pair){&transfer->target, &transfer->source});
        return;
    }
    const sm_transfer *first = earlier_copy(sort, transfer, receiver);
    if (sender == sort->rank && first)
        SM_PUSH(sort->arena, channel->repeats, (view_pair){&transfer->source, &first->source});
    else if (sender == sort->rank)
        add_outgoing(sort, receiver, &transfer->source);
    else if (first)
        SM_PUSH(sort->arena, channel->late.copies, (view_pair){&transfer->target, &first->target});
    else
        add_incoming(sort, sender, (sm_piece){.view = &transfer->target});
}

static const sm_view *stage_term(sorter *sort, const sm_view *target)
{
    staged_term *term = SM_NEW(sort->arena, staged_term, 1);
    term->view = sm_view_dense(target->type, &target->box, NULL);
    term->offset = sm_staging_take(&sort->channel->staging_bytes, sm_piece_bytes(target));
    SM_PUSH(sort->arena, sort->channel->staged, term);
    return &term->view;
}

static bool is_last_from_its_rank(const sm_fold *fold, int term)
{
    for (int i = term + 1; i < fold->count; i++)
        if (fold->senders[i] == fold->senders[term])
            return false;
    return true;
}

/* If all terms are on this node, the fold runs chunk by chunk as they stream in. A ring shows one
 * piece at a time, so a rank's earlier terms are staged and only its last is read in place. */
static void add_fold(sorter *sort, const sm_transfer *terms)
{
    int count = terms->route.terms;
    sm_fold *fold = SM_NEW(sort->arena, sm_fold, 1);
    *fold = (sm_fold){.target = &terms->target,
                      .count = count,
                      .terms = SM_NEW(sort->arena, const sm_view *, count),
                      .senders = SM_NEW(sort->arena, int, count),
                      .combiner = sort->combiner,
                      .operands = sort->operands};
    bool all_local = true, all_near = true;
    for (int i = 0; i < count; i++) {
        assert(terms[i].route.to == terms->route.to);
        int sender = fold->senders[i] = sm_rank_of_device(sort->map, terms[i].route.from);
        all_local &= sender == sort->rank;
        all_near &= is_near(sort, sender);
    }
    for (int i = 0; i < count; i++) {
        if (fold->senders[i] == sort->rank) {
            fold->terms[i] = &terms[i].source;
        } else if (all_near && is_last_from_its_rank(fold, i)) {
            add_incoming(sort, fold->senders[i], (sm_piece){fold->target, fold});
        } else {
            fold->terms[i] = stage_term(sort, fold->target);
            add_incoming(sort, fold->senders[i], (sm_piece){.view = fold->terms[i]});
        }
    }
    if (all_local)
        SM_PUSH(sort->arena, sort->channel->early.folds, fold);
    else if (!all_near)
        SM_PUSH(sort->arena, sort->channel->late.folds, fold);
}

/* Adds the first of `transfers`, or all the terms that it leads. Gives how many that is. */
static int add_next(sorter *sort, const sm_transfer *transfers)
{
    int receiver = sm_rank_of_device(sort->map, transfers->route.to);
    if (transfers->route.terms == 1) {
        add_copy(sort, transfers);
    } else if (receiver != sort->rank) {
        add_outgoing(sort, receiver, &transfers->source);
    } else {
        add_fold(sort, transfers);
        return transfers->route.terms;
    }
    return 1;
}

sm_channel *sm_channel_create(sm_arena *arena, sm_world *world, sm_device_map map,
                              const sm_transfer *transfers, int count, sm_combiner combiner)
{
    assert(map.ranks == world->size);
    int64_t most_terms = 0;
    for (int i = 0; i < count; i++)
        most_terms = sm_max(most_terms, transfers[i].route.terms);

    sm_channel *channel = SM_NEW(arena, sm_channel, 1);
    channel->world = world;
    sm_arena *scratch = sm_arena_child(arena);
    sorter sort = {.arena = arena,
                   .scratch = scratch,
                   .channel = channel,
                   .map = map,
                   .rank = world->rank,
                   .combiner = combiner,
                   .operands = SM_NEW(arena, sm_view, most_terms),
                   .place = SM_NEW(scratch, int, world->size),
                   .carried = {.arena = scratch}};
    for (int i = 0; i < count;)
        i += add_next(&sort, &transfers[i]);
    channel->stream = sm_stream_create(arena, world, sort.near);
    channel->messages = sm_messages_create(arena, world, sort.far, &channel->staging_bytes);
    sm_arena_destroy(scratch);
    return channel;
}

void sm_channel_append(sm_channel *first, sm_channel *second)
{
    first->next = second;
    first->staging_bytes = sm_max(first->staging_bytes, second->staging_bytes);
}

int64_t sm_channel_staging_bytes(const sm_channel *channel)
{
    return channel->staging_bytes;
}

void sm_channel_start(sm_channel *channel, void *staging)
{
    for (int i = 0; i < channel->repeats.count; i++)
        assert(channel->repeats.at[i].to->data == channel->repeats.at[i].from->data);
    channel->staging = staging;
    for (int i = 0; i < channel->staged.count; i++)
        channel->staged.at[i]->view.data = channel->staging + channel->staged.at[i]->offset;
    sm_messages_start(channel->messages, staging);
    sm_stream_start(channel->stream);
}

static void run_fold(const sm_fold *fold)
{
    for (int i = 0; i < fold->count; i++)
        fold->operands[i] = *fold->terms[i];
    fold->combiner.apply(fold->combiner.context, fold->target, fold->operands, fold->count);
}

/* Looks at the streams between pieces, so that peers do not wait for all of this. */
static void run_local(sm_world *world, const local_work *work)
{
    for (int i = 0; i < work->copies.count; i++) {
        sm_view_copy(work->copies.at[i].to, work->copies.at[i].from);
        sm_streams_advance(world);
    }
    for (int i = 0; i < work->folds.count; i++) {
        run_fold(work->folds.at[i]);
        sm_streams_advance(world);
    }
}

void sm_channel_wait(sm_channel *channel)
{
    run_local(channel->world, &channel->early);
    sm_messages_wait(channel->messages, channel->staging);
    sm_stream_wait(channel->stream);
    run_local(channel->world, &channel->late);
    if (channel->next) {
        sm_channel_start(channel->next, channel->staging);
        sm_channel_wait(channel->next);
    }
}

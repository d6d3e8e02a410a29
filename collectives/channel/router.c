/* Routes are gathered into deliveries: one value, for the devices of one host that need it. If it
 * comes from elsewhere, one rank there fetches it and passes it on. A value that is a reduction is
 * fetched as subtrees, each combined by a rank that holds some of it.
 *
 * Every choice depends only on the value and the receivers on one host. So each rank works through
 * the deliveries that touch its host, in the order that all share, and keeps its own moves. */
#include "collectives/channel/router.h"

#include <assert.h>

#include "base/map.h"
#include "collectives/channel/builder.h"
#include "collectives/world/wiring.h"

enum {
    /* A fold of at most SMALL_BYTES takes more rounds rather than more than MAX_PARTS messages. */
    SMALL_BYTES = 64 << 10,
    MAX_PARTS = 8,
    ROUNDS_PER_PHASE = 64 /* more than a tree over all ints has levels */
};

typedef struct {
    int device, rank;
    const sm_view *view; /* NULL on other ranks */
} endpoint;

typedef SM_LIST(endpoint) endpoints;

/* A box of one device, which is a tree with one leaf, or the reduction of several. */
typedef struct {
    sm_channel_tensor tensor;
    sm_box box;
    endpoint *leaves;
    int count;
} value;

typedef struct {
    const value *value;
    endpoints receivers;
} delivery;

/* A subtree's result on a rank. */
typedef struct {
    sm_span leaves;
    int rank;
    int ready;           /* the first round of its phase that may read it */
    const sm_view *view; /* NULL on other ranks, and if it is combined only as it is sent */
} holding;

struct sm_router {
    sm_arena *arena, *temporary;
    sm_world *world;
    sm_device_map map;
    sm_channel_builder *builder;
    sm_channel_tensor tensor;
    endpoints terms;       /* of the reduction that is being added */
    SM_LIST(int64_t) key;  /* a buffer for the key of a value */
    sm_map values;         /* of the current tensor */
    sm_map found, partial; /* deliveries by value and host; holdings by value, subtree and rank */
    SM_LIST(delivery *) deliveries;
    bool crosses_network;
};

sm_router *sm_router_create(sm_arena *arena, sm_world *world, sm_device_map map)
{
    assert(map.ranks == world->size);
    sm_arena *temporary = sm_arena_child(arena);
    sm_router router = {.arena = arena,
                        .temporary = temporary,
                        .world = world,
                        .map = map,
                        .builder = sm_channel_builder_create(arena, temporary, world),
                        .found = {.arena = temporary},
                        .partial = {.arena = temporary}};
    return SM_COPY(temporary, &router, 1);
}

/* Gathering routes */

void sm_router_begin(sm_router *router, sm_channel_tensor tensor)
{
    router->tensor = tensor;
    router->values = (sm_map){.arena = router->temporary};
}

static int host_of(const sm_router *r, int rank)
{
    return r->world->host_of[rank];
}

/* A copy is relayed only on the receiver's host, but terms are combined on their senders' too. */
static bool concerns_this_rank(const sm_router *r, int receiver)
{
    int rank = r->world->rank;
    if (host_of(r, receiver) == host_of(r, rank))
        return true;
    if (r->terms.count == 1)
        return r->terms.at->rank == rank;
    for (int i = 0; i < r->terms.count; i++)
        if (host_of(r, r->terms.at[i].rank) == host_of(r, rank))
            return true;
    return false;
}

static const value *value_of_terms(sm_router *r, const sm_box *box)
{
    r->key.count = 0;
    SM_PUSH(r->temporary, r->key, box->rank);
    for (int d = 0; d < box->rank; d++) {
        SM_PUSH(r->temporary, r->key, box->span[d].start);
        SM_PUSH(r->temporary, r->key, box->span[d].stop);
    }
    for (int i = 0; i < r->terms.count; i++)
        SM_PUSH(r->temporary, r->key, r->terms.at[i].device);
    void **slot = sm_map_slot(&r->values, r->key.at, (size_t)r->key.count * sizeof *r->key.at);
    if (!*slot) {
        value v = {r->tensor, *box, SM_COPY(r->temporary, r->terms.at, r->terms.count),
                   r->terms.count};
        *slot = SM_COPY(r->temporary, &v, 1);
    }
    return *slot;
}

static void add_receiver(sm_router *r, const value *v, endpoint receiver)
{
    intptr_t key[] = {(intptr_t)v, host_of(r, receiver.rank)};
    void **slot = sm_map_slot(&r->found, key, sizeof key);
    if (!*slot) {
        *slot = SM_COPY(r->temporary, &(delivery){.value = v}, 1);
        SM_PUSH(r->temporary, r->deliveries, *slot);
    }
    delivery *d = *slot;
    SM_PUSH(r->temporary, d->receivers, receiver);
}

void sm_router_add(sm_router *router, const sm_route *route, const sm_view *source,
                   const sm_view *target)
{
    sm_router *r = router;
    endpoint from = {route->from, sm_rank_of_device(r->map, route->from), source};
    SM_PUSH(r->temporary, r->terms, from);
    if (r->terms.count < route->terms)
        return;
    endpoint to = {route->to, sm_rank_of_device(r->map, route->to), target};
    if (route->terms == 1 && from.rank == to.rank) {
        if (to.rank == r->world->rank)
            sm_channel_builder_copy(r->builder, r->tensor.phase * ROUNDS_PER_PHASE, false, target,
                                    source);
    } else if (concerns_this_rank(r, to.rank)) {
        add_receiver(r, value_of_terms(r, &route->box), to);
    }
    r->terms.count = 0;
}

/* Reductions */

static bool is_on_rank(const value *v, sm_span leaves, int rank)
{
    for (int64_t i = leaves.start; i < leaves.stop; i++)
        if (v->leaves[i].rank != rank)
            return false;
    return true;
}

static bool is_on_host_of(const sm_router *r, const value *v, sm_span leaves, int rank)
{
    for (int64_t i = leaves.start; i < leaves.stop; i++)
        if (host_of(r, v->leaves[i].rank) != host_of(r, rank))
            return false;
    return true;
}

/* The parts from which one rank combines a subtree. */
typedef struct {
    const value *value;
    int rank;
    bool within_host; /* all leaves are on that rank's host */
    int64_t widest;   /* subtrees of at most this many leaves are parts wherever they lie */
    SM_LIST(sm_span) parts;
} cutting;

/* Two narrow terms take no more of the network than their wide sum, and less of their host. */
static bool is_worth_combining(const value *v, sm_span leaves)
{
    return sm_span_length(leaves) * sm_type_size(v->tensor.type) >
           sm_type_size(v->tensor.combiner->partial);
}

/* Cuts a subtree into parts. A part is what one other rank holds, or if the network is crossed,
 * what one host holds. */
static void cut(const sm_router *r, cutting *c, sm_span leaves)
{
    const value *v = c->value;
    int first = v->leaves[leaves.start].rank;
    bool whole = sm_span_length(leaves) == 1;
    if (!whole && !is_on_rank(v, leaves, c->rank))
        whole = sm_span_length(leaves) <= c->widest || is_on_rank(v, leaves, first) ||
                (!c->within_host && is_worth_combining(v, leaves) &&
                 is_on_host_of(r, v, leaves, first));
    if (whole) {
        SM_PUSH(r->temporary, c->parts, leaves);
        return;
    }
    int64_t middle = sm_subtree_middle(leaves);
    cut(r, c, (sm_span){leaves.start, middle});
    cut(r, c, (sm_span){middle, leaves.stop});
}

static cutting choose_parts(const sm_router *r, const value *v, sm_span leaves, int rank)
{
    cutting c = {v, rank, is_on_host_of(r, v, leaves, rank), 1, {0}};
    cut(r, &c, leaves);
    int foreign = 0;
    for (int i = 0; i < c.parts.count; i++)
        foreign += !is_on_rank(v, c.parts.at[i], rank);
    if (foreign > MAX_PARTS &&
        sm_box_elements(&v->box) * sm_type_size(v->tensor.type) <= SMALL_BYTES) {
        while (c.widest * MAX_PARTS < sm_span_length(leaves))
            c.widest *= 2;
        c.parts.count = 0;
        cut(r, &c, leaves);
    }
    return c;
}

/* Chooses the rank that combines a part for `asker`. Taking the holder of the leaf that has the
 * same position in the part as the asker's own spreads the work evenly. In an all-reduce, that rank
 * also needs the part itself. */
static int choose_provider(const sm_router *r, const value *v, sm_span part, int asker)
{
    int64_t own = asker;
    for (int i = v->count - 1; i >= 0; i--) {
        if (v->leaves[i].rank != asker)
            continue;
        if (i >= part.start && i < part.stop)
            return asker;
        own = i;
    }
    int counterpart = v->leaves[part.start + own % sm_span_length(part)].rank;
    bool beside = is_on_host_of(r, v, part, asker) && !is_on_rank(v, part, counterpart);
    return beside ? asker : counterpart;
}

static holding provide(sm_router *r, const value *v, sm_span leaves, int rank);

/* Describes a subtree's result by its type and box, without memory. */
static sm_piece outline_of(const sm_router *r, const value *v, sm_span leaves)
{
    sm_type type = sm_span_length(leaves) == 1 ? v->tensor.type : v->tensor.combiner->partial;
    sm_view model = sm_view_dense(type, &v->box, NULL);
    return sm_piece_of(SM_COPY(r->arena, &model, 1));
}

static const sm_fold *fold_of(const sm_router *r, const value *v, sm_piece target,
                              const holding *parts, int count)
{
    sm_fold fold = {target, v->tensor.combiner, SM_NEW(r->arena, sm_fold_term, count), count};
    for (int i = 0; i < count; i++)
        fold.terms[i] = (sm_fold_term){.leaves = parts[i].leaves,
                                       .piece = parts[i].view ? sm_piece_of(parts[i].view)
                                                              : outline_of(r, v, parts[i].leaves),
                                       .sender = parts[i].rank};
    return SM_COPY(r->arena, &fold, 1);
}

/* What one rank of the asker's host holds is combined on its way into the ring, with no staging. */
static holding ask_for(sm_router *r, const value *v, sm_span part, int asker)
{
    int provider = choose_provider(r, v, part, asker);
    if (sm_span_length(part) > 1 && is_on_rank(v, part, provider) &&
        host_of(r, provider) == host_of(r, asker))
        return (holding){.leaves = part, .rank = provider};
    return provide(r, v, part, provider);
}

static void send_part(sm_router *r, const value *v, const holding *part, int round, int asker)
{
    if (part->view) {
        sm_channel_builder_send(r->builder, round, asker, part->view);
        return;
    }
    int count = (int)sm_span_length(part->leaves);
    holding *leaves = SM_NEW(r->temporary, holding, count);
    for (int i = 0; i < count; i++) {
        int64_t leaf = part->leaves.start + i;
        leaves[i] = provide(r, v, (sm_span){leaf, leaf + 1}, part->rank);
    }
    sm_channel_builder_send_fold(r->builder, round, asker,
                                 fold_of(r, v, outline_of(r, v, part->leaves), leaves, count));
}

/* Has a rank combine a subtree into its `target`. Returns the round of the phase in which it
 * does. */
static int combine(sm_router *r, const value *v, sm_span leaves, int rank, const sm_view *target)
{
    cutting c = choose_parts(r, v, leaves, rank);
    holding *parts = SM_NEW(r->temporary, holding, c.parts.count);
    int ready = 0;
    for (int i = 0; i < c.parts.count; i++) {
        parts[i] = ask_for(r, v, c.parts.at[i], rank);
        ready = (int)sm_max(ready, parts[i].ready);
    }
    int round = v->tensor.phase * ROUNDS_PER_PHASE + ready;
    if (rank == r->world->rank)
        sm_channel_builder_fold(r->builder, round,
                                fold_of(r, v, sm_piece_of(target), parts, c.parts.count));
    for (int i = 0; rank != r->world->rank && i < c.parts.count; i++)
        if (parts[i].rank == r->world->rank)
            send_part(r, v, &parts[i], round, rank);
    return ready;
}

/* A rank combines a subtree once, however many ask for it. */
static holding provide(sm_router *r, const value *v, sm_span leaves, int rank)
{
    if (sm_span_length(leaves) == 1)
        return (holding){leaves, v->leaves[leaves.start].rank, 0, v->leaves[leaves.start].view};
    int64_t key[] = {(intptr_t)v, leaves.start, leaves.stop, rank};
    void **slot = sm_map_slot(&r->partial, key, sizeof key);
    if (!*slot) {
        holding made = {.leaves = leaves, .rank = rank};
        if (rank == r->world->rank)
            made.view = sm_channel_builder_stage(r->builder, v->tensor.combiner->partial, &v->box);
        made.ready = combine(r, v, leaves, rank, made.view) + 1;
        *slot = SM_COPY(r->temporary, &made, 1);
    }
    return *(const holding *)*slot;
}

/* Deliveries */

static void move(const sm_router *r, int round, endpoint from, endpoint to)
{
    if (from.rank == r->world->rank)
        sm_channel_builder_send(r->builder, round, to.rank, from.view);
    else if (to.rank == r->world->rank)
        sm_channel_builder_receive(r->builder, round, from.rank, to.view);
}

/* Brings a value to a receiver from where it arises. Returns the round in which it arrives. */
static int fetch(sm_router *r, const value *v, endpoint receiver)
{
    int first = v->tensor.phase * ROUNDS_PER_PHASE;
    if (v->count > 1)
        return first + combine(r, v, (sm_span){0, v->count}, receiver.rank, receiver.view);
    move(r, first, *v->leaves, receiver);
    return first;
}

/* Lists the first receiver on each rank. */
static endpoints leading_receivers(const sm_router *r, const delivery *d)
{
    endpoints leaders = {0};
    for (int i = 0; i < d->receivers.count; i++) {
        int known = leaders.count;
        while (known > 0 && leaders.at[known - 1].rank != d->receivers.at[i].rank)
            known--;
        if (known == 0)
            SM_PUSH(r->temporary, leaders, d->receivers.at[i]);
    }
    return leaders;
}

static void share_within_rank(const sm_router *r, const delivery *d, endpoint leader, int round)
{
    for (int i = 0; leader.rank == r->world->rank && i < d->receivers.count; i++) {
        const endpoint *other = &d->receivers.at[i];
        if (other->rank == leader.rank && other->view != leader.view)
            sm_channel_builder_copy(r->builder, round, true, other->view, leader.view);
    }
}

static void deliver(sm_router *r, const delivery *d)
{
    const value *v = d->value;
    endpoints leaders = leading_receivers(r, d);
    assert(leaders.count > 0);
    if (is_on_host_of(r, v, (sm_span){0, v->count}, leaders.at->rank)) {
        for (int i = 0; i < leaders.count; i++)
            share_within_rank(r, d, leaders.at[i], fetch(r, v, leaders.at[i]));
        return;
    }
    r->crosses_network = true;
    endpoint gateway = leaders.at[v->leaves->rank % leaders.count];
    int round = fetch(r, v, gateway);
    for (int i = 0; i < leaders.count; i++) {
        bool relayed = leaders.at[i].rank != gateway.rank;
        if (relayed)
            move(r, round + 1, gateway, leaders.at[i]);
        share_within_rank(r, d, leaders.at[i], round + relayed);
    }
}

void sm_router_add_hop(sm_router *router, int round, const sm_route *route, const sm_view *source,
                       const sm_view *target)
{
    sm_router *r = router;
    endpoint from = {route->from, sm_rank_of_device(r->map, route->from), source};
    endpoint to = {route->to, sm_rank_of_device(r->map, route->to), target};
    round += r->tensor.phase * ROUNDS_PER_PHASE;
    r->crosses_network |= host_of(r, from.rank) != host_of(r, to.rank);
    if (from.rank != to.rank)
        move(r, round, from, to);
    else if (to.rank == r->world->rank)
        sm_channel_builder_copy(r->builder, round, false, target, source);
}

const sm_view *sm_router_stage(sm_router *router, const sm_box *box)
{
    return sm_channel_builder_stage(router->builder, router->tensor.type, box);
}

const sm_view *sm_router_crop_staged(sm_router *router, const sm_view *staged, const sm_box *box)
{
    return sm_channel_builder_crop(router->builder, staged, box);
}

void sm_router_copy_after(sm_router *router, const sm_view *to, const sm_view *from)
{
    int last_round = (router->tensor.phase + 1) * ROUNDS_PER_PHASE - 1;
    sm_channel_builder_copy(router->builder, last_round, false, to, from);
}

sm_channel *sm_router_finish(sm_router *router, const char *label)
{
    for (int i = 0; i < router->deliveries.count; i++)
        deliver(router, router->deliveries.at[i]);
    sm_channel *channel =
        sm_channel_builder_finish(router->builder, label, router->crosses_network);
    sm_arena_destroy(router->temporary);
    return channel;
}

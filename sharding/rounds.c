/* Packs routes into rounds of permutes, so that few elements are padding. */
#include "sharding/padded.h"

#include <stdlib.h>

typedef struct {
    sm_route route;
    int64_t elements;
    int shift; /* from the sender to the receiver, modulo the devices */
} ranked_route;

typedef struct {
    sm_arena *arena;
    int devices, rank;
    SM_LIST(ranked_route) routes;
    sm_permute_rounds rounds;
} packer;

static void list_route(void *context, const sm_route *route)
{
    packer *p = context;
    const int shift = (route->to - route->from + p->devices) % p->devices;
    SM_PUSH(p->arena, p->routes, (ranked_route){*route, sm_box_elements(&route->box), shift});
}

/* Large pieces come first, so that small ones fill the gaps. Routes of one shift never conflict. */
static int by_rank(const void *left, const void *right)
{
    const ranked_route *a = left, *b = right;
    if (a->elements != b->elements)
        return a->elements > b->elements ? -1 : 1;
    return a->shift != b->shift ? a->shift - b->shift : a->route.to - b->route.to;
}

static sm_permute_round *add_round(packer *p)
{
    SM_PUSH(p->arena, p->rounds,
            (sm_permute_round){.receiving = SM_NEW(p->arena, const sm_route *, p->devices),
                               .is_sending = SM_NEW(p->arena, bool, p->devices)});
    return &p->rounds.at[p->rounds.count - 1];
}

/* The elements that a round's pieces grow by if it takes the box. */
static int64_t growth(const sm_permute_round *round, const sm_box *box)
{
    int64_t before = 1, after = 1;
    for (int d = 0; d < box->rank; d++) {
        before *= round->size[d];
        after *= sm_max(round->size[d], sm_span_length(box->span[d]));
    }
    return after - before;
}

static sm_permute_round *choose_round(packer *p, const ranked_route *ranked)
{
    const sm_route *route = &ranked->route;
    sm_permute_round *best = NULL;
    int64_t least = ranked->elements + 1; /* a round of its own costs as much, and a permute */
    for (int r = 1; least && r < p->rounds.count; r++) {
        sm_permute_round *round = &p->rounds.at[r];
        if (!round->is_sending[route->from] && !round->receiving[route->to] &&
            growth(round, &route->box) < least) {
            least = growth(round, &route->box);
            best = round;
        }
    }
    return best ? best : add_round(p);
}

sm_permute_rounds sm_pack_routes(sm_arena *arena, sm_devices *devices, const sm_placement *from,
                                 const sm_placement *to, int most)
{
    packer p = {.arena = arena, .devices = devices->count, .rank = to->rank};
    sm_exchange_routes(devices, from, to, list_route, &p);
    if (p.routes.count)
        qsort(p.routes.at, (size_t)p.routes.count, sizeof *p.routes.at, by_rank);
    add_round(&p);
    for (int i = 0; i < p.routes.count; i++) {
        const ranked_route *ranked = &p.routes.at[i];
        const sm_route *route = &ranked->route;
        sm_permute_round *round = ranked->shift ? choose_round(&p, ranked) : p.rounds.at;
        if (p.rounds.count > most)
            return (sm_permute_rounds){0};
        round->receiving[route->to] = route;
        round->is_sending[route->from] = true;
        for (int d = 0; d < p.rank; d++)
            round->size[d] = sm_max(round->size[d], sm_span_length(route->box.span[d]));
    }
    return p.rounds;
}

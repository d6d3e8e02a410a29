/* Finds the pattern and the bytes of an exchange between logical devices, without regard to
 * ranks. */
#include "sharding/routing.h"

#include <math.h>
#include <string.h>

#include "sharding/padded.h"

/* Up to this many devices, listing an exchange's routes costs less than a wrong choice would. */
enum { FEW_DEVICES = 32 };

/* Listing more routes would make planning quadratic in the devices. */
enum { MAX_ROUTES_PER_DEVICE = 64 };

const char *sm_pattern_name(sm_pattern pattern)
{
    static const char *const names[] = {
        "local", "all-gather",     "all-to-all", "broadcast",      "collective-permute",
        "halo",  "point-to-point", "all-reduce", "reduce-scatter", "reduce"};
    return names[pattern];
}

static bool settles(const sm_placement *from, const sm_placement *to)
{
    return from->partial && !to->partial;
}

static int64_t shared_elements(const sm_placement *a, const sm_placement *b, int device)
{
    int64_t elements = sm_placement_holds(a, device) && sm_placement_holds(b, device);
    for (int d = 0; d < a->rank; d++)
        elements *= sm_span_length(
            sm_span_intersect(sm_split_span(a->dim[d], device), sm_split_span(b->dim[d], device)));
    return elements;
}

/* The ring collective that the exchange amounts to, if any, with its group's size. */
static sm_pattern ring_pattern(sm_devices *devices, const sm_placement *from,
                               const sm_placement *to, int *group)
{
    if (!to->exact || from->holders != to->holders)
        return SM_PATTERN_POINT_TO_POINT;
    int from_tiles = sm_axis_size(from->tiles), to_tiles = sm_axis_size(to->tiles);
    if (settles(from, to)) {
        const sm_placement *settled = sm_placement_with_partial(devices, from, NULL, SM_NO_MONOID);
        *group = from->partial->size;
        if (settled == to)
            return SM_PATTERN_ALL_REDUCE;
        if (to_tiles == from_tiles && sm_placement_covers(devices, settled, to) &&
            sm_axis_refines(devices, to->tiles, from->tiles))
            return SM_PATTERN_REDUCE_SCATTER;
    } else if (from_tiles > to_tiles && from_tiles % to_tiles == 0 &&
               sm_placement_covers(devices, to, from) &&
               sm_axis_refines(devices, from->tiles, to->tiles)) {
        *group = from_tiles / to_tiles;
        return SM_PATTERN_ALL_GATHER;
    }
    return SM_PATTERN_POINT_TO_POINT;
}

static void count_ring(const sm_devices *devices, const sm_placement *large, int element_size,
                       const sm_traffic *traffic, int64_t *bytes)
{
    int64_t rounds = traffic->pattern == SM_PATTERN_ALL_REDUCE ? 2 : 1;
    for (int d = 0; d < devices->count; d++) {
        int64_t payload = rounds * sm_placement_elements(large, d) * element_size;
        bytes[d] = payload - sm_ceil_div(payload, traffic->group_size);
    }
}

typedef struct {
    const sm_placement *from;
    int element_size;
    int64_t *bytes;
    int *peers;      /* by device: how many others it receives from */
    sm_map last_hop; /* piece -> the device that got it last; has no arena if no piece is needed
                        twice */
    bool relayed;
    sm_hop_visitor *visit; /* or NULL */
    void *context;
} tally;

typedef struct {
    int device, depth; /* as for sm_hop_visitor */
} sender;

/* Chooses who sends a route: its holder, or a less busy device that has just got the same piece. */
static sender choose_sender(tally *t, const sm_route *route)
{
    sm_span key[SM_MAX_RANK + 1] = {{sm_axis_coord(t->from->tiles, route->from), 0}};
    memcpy(key + 1, route->box.span, (size_t)route->box.rank * sizeof *key);
    void **slot = sm_map_slot(&t->last_hop, key, (size_t)(route->box.rank + 1) * sizeof *key);
    sender chosen = {route->from, 0};
    if (!*slot)
        *slot = SM_COPY(t->last_hop.arena, &chosen, 1);
    sender *relay = *slot;
    if (t->bytes[relay->device] < t->bytes[route->from])
        chosen = *relay;
    t->relayed |= chosen.depth > 0;
    *relay = (sender){route->to, chosen.depth + 1};
    return chosen;
}

static void count_route(void *context, const sm_route *route)
{
    tally *t = context;
    sender chosen = {route->from, 0};
    if (route->from != route->to) {
        if (t->last_hop.arena)
            chosen = choose_sender(t, route);
        t->bytes[chosen.device] += sm_box_elements(&route->box) * t->element_size;
    }
    if (t->visit)
        t->visit(t->context, &(sm_route){chosen.device, route->to, 1, route->box}, chosen.depth);
}

static sm_pattern irregular_pattern(const sm_placement *from, const sm_placement *to, int peers,
                                    bool relayed)
{
    if (!peers)
        return SM_PATTERN_LOCAL;
    if (settles(from, to))
        return SM_PATTERN_REDUCE;
    if (peers == 1 && relayed)
        return SM_PATTERN_BROADCAST;
    if (!to->exact && to->largest > from->largest)
        return SM_PATTERN_HALO;
    if (peers == 1)
        return SM_PATTERN_PERMUTE;
    bool regroups = to->exact && sm_axis_size(from->tiles) == sm_axis_size(to->tiles);
    return regroups ? SM_PATTERN_ALL_TO_ALL : SM_PATTERN_POINT_TO_POINT;
}

/* Counts each device's pieces and the bytes of its own tile that others lack, without listing the
 * routes, of which there can be one for each pair of devices. Returns the number of routes. */
static int64_t count_in_bulk(const sm_devices *devices, const sm_placement *to, tally *t)
{
    const sm_placement *from = t->from;
    int terms = settles(from, to) ? from->partial->size : 1;
    int64_t routes = 0;
    for (int d = 0; d < devices->count; d++) {
        int64_t kept = shared_elements(from, to, d);
        t->bytes[d] = (sm_placement_elements(from, d) - kept) * t->element_size;
        t->peers[d] = (int)(sm_exchange_pieces(from, to, d) * terms - (kept > 0));
        routes += t->peers[d];
    }
    return routes;
}

/* Approximates an exchange with very many pieces, as if holders and relays shared the sending
 * evenly. */
static void spread_evenly(const sm_devices *devices, const sm_placement *to, tally *t)
{
    double terms = settles(t->from, to) ? t->from->partial->size : 1, missing = 0;
    for (int d = 0; d < devices->count; d++)
        missing +=
            (double)sm_placement_elements(to, d) * terms - (double)shared_elements(t->from, to, d);
    int64_t each = (int64_t)fmin(ceil(missing / devices->count) * t->element_size, 0x1p62);
    for (int d = 0; d < devices->count; d++)
        t->bytes[d] = each;
}

static tally count_bytes(sm_arena *temporary, sm_devices *devices, const sm_placement *to, tally t)
{
    const sm_placement *from = t.from;
    t.peers = SM_NEW(temporary, int, devices->count);
    bool pieces_repeat = !to->exact || sm_axis_size(to->tiles) < devices->count;
    if (pieces_repeat && !settles(from, to))
        t.last_hop.arena = temporary;
    /* Where no tile has copies, each element has one sender and one receiver, so the bulk count is
     * exact. */
    bool has_copies = pieces_repeat || sm_axis_size(from->tiles) < devices->count;
    int64_t routes = count_in_bulk(devices, to, &t);
    if (has_copies && routes > MAX_ROUTES_PER_DEVICE * (int64_t)devices->count) {
        spread_evenly(devices, to, &t);
    } else if (has_copies) {
        devices->routes_counted += routes;
        memset(t.bytes, 0, (size_t)devices->count * sizeof *t.bytes);
        sm_exchange_routes(devices, from, to, count_route, &t);
    }
    return t;
}

bool sm_exchange_relayed_routes(sm_devices *devices, const sm_placement *from,
                                const sm_placement *to, sm_hop_visitor *visit, void *context)
{
    sm_arena *temporary = sm_arena_child(devices->arena);
    tally t = {
        .from = from, .element_size = 1, .bytes = SM_NEW(temporary, int64_t, devices->count)};
    bool relayed = count_bytes(temporary, devices, to, t).relayed;
    t.visit = visit;
    t.context = context;
    if (relayed)
        count_bytes(temporary, devices, to, t);
    sm_arena_destroy(temporary);
    return relayed;
}

static void count_routes(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                         int element_size, sm_traffic *traffic, int64_t *bytes)
{
    sm_arena *temporary = sm_arena_child(devices->arena);
    tally t = count_bytes(temporary, devices, to,
                          (tally){.from = from, .element_size = element_size, .bytes = bytes});
    int peers = 0, receivers = 0;
    for (int d = 0; d < devices->count; d++) {
        peers = t.peers[d] > peers ? t.peers[d] : peers;
        receivers += t.peers[d] > 0;
    }
    traffic->pattern = irregular_pattern(from, to, peers, t.relayed);
    traffic->group_size = peers + 1;
    if (traffic->pattern == SM_PATTERN_BROADCAST)
        traffic->group_size = (int)sm_ceil_div(receivers, sm_axis_size(to->tiles)) + 1;
    sm_arena_destroy(temporary);
}

static void count_padded(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                         int element_size, int64_t *bytes)
{
    const double elements = sm_padded_exchange_of(devices, from, to)->elements;
    for (int d = 0; d < devices->count; d++)
        bytes[d] = (int64_t)fmin(round(elements * element_size), 0x1p62);
}

const sm_traffic *sm_exchange_traffic(sm_devices *devices, const sm_placement *from,
                                      const sm_placement *to, sm_type type)
{
    int element_size = sm_type_size(type);
    void **slot = sm_devices_memo(devices, "traffic", from, to, element_size);
    if (*slot)
        return *slot;
    sm_traffic *traffic = *slot = SM_NEW(devices->arena, sm_traffic, 1);
    int64_t *bytes = SM_NEW(devices->arena, int64_t, devices->count);
    traffic->pattern = ring_pattern(devices, from, to, &traffic->group_size);
    if (traffic->pattern == SM_PATTERN_POINT_TO_POINT)
        count_routes(devices, from, to, element_size, traffic, bytes);
    else
        count_ring(devices, settles(from, to) ? from : to, element_size, traffic, bytes);
    if (devices->pads_tiles)
        count_padded(devices, from, to, element_size, bytes);
    traffic->bytes = bytes;
    for (int d = 0; d < devices->count; d++)
        traffic->most_bytes = sm_max(traffic->most_bytes, bytes[d]);
    return traffic;
}

int64_t sm_exchange_most_missing(sm_devices *devices, const sm_placement *from,
                                 const sm_placement *to)
{
    void **slot = sm_devices_memo(devices, "missing", from, to, 0);
    if (!*slot) {
        int64_t most = 0;
        for (int d = 0; d < devices->count; d++)
            most = sm_max(most, sm_placement_elements(to, d) - shared_elements(from, to, d));
        *slot = SM_COPY(devices->arena, &most, 1);
    }
    return *(const int64_t *)*slot;
}

double sm_exchange_estimate(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                            sm_type type)
{
    int group;
    if (devices->count <= FEW_DEVICES ||
        ring_pattern(devices, from, to, &group) != SM_PATTERN_POINT_TO_POINT)
        return (double)sm_exchange_traffic(devices, from, to, type)->most_bytes;
    double elements = (double)sm_exchange_most_missing(devices, from, to);
    if (settles(from, to))
        elements += (double)to->largest * (from->partial->size - 1);
    return elements * sm_type_size(type);
}

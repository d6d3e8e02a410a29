/* Turns an exchange's routes into a channel. */
#include "collectives/channel/router.h"
#include "exec/bind/binder.h"
#include "exec/bind/combiner.h"
#include "exec/bind/needs.h"
#include "exec/bind/ring_gather.h"

enum {
    /* An all-reduce goes in one phase if the tile is tiny, or if a device then sends little. */
    TINY_TILE_BYTES = 2 << 10,
    LITTLE_BYTES = 32 << 10,
    CROWDED_DEVICES = 32, /* on each rank */
    /* Smaller shares are gathered in stages, from at most MAX_PEERS devices in each. */
    SMALL_SHARE_BYTES = 16 << 10,
    MAX_PEERS = 8,
    MAX_STAGES = 32,
    /* From this size on, devices pass pieces on as the plan prices it. Below it, the added rounds
     * would cost more than the sender saves. */
    RELAYED_BYTES = 64 << 10,
    RING_BYTES = 512 << 10,
    /* A relayed piece goes in chunks, so that all the hops of its chain work at once. */
    CHUNK_BYTES = 256 << 10,
    MAX_CHUNKS = 16
};

typedef struct {
    const sm_binder *binder;
    const sm_value *source, *target;
    const sm_axis *tiles; /* of the source, in a ring collective; else NULL */
    int receiver, copy;   /* the last route's `to`, and its position among its tile's holders */
    bool patched;         /* the target is left in patches */
    int64_t *received;    /* if so: the bytes of its buffer that are taken, by device */
    sm_merged_needs needs;
    const sm_view **staged; /* by need: where it is received, if that is not its device's tile */
} phase_binding;

static sm_patch part_of(const phase_binding *w, const sm_value *value, int device,
                        const sm_box *box)
{
    return sm_patch_crop(sm_patches_of(w->binder, value, device)->at, box);
}

/* Adds a patch to the target. What a device has already is read where it is, and what it receives
 * lies end to end in its buffer. */
static sm_patch add_patch(phase_binding *w, const sm_route *route, const sm_patch *source)
{
    const sm_binder *b = w->binder;
    sm_patch patch = *source;
    if (route->from != route->to) {
        int64_t *received = &w->received[sm_local_index(b->executable->map, route->to)];
        patch.slot = sm_slot_of(b->executable, w->target, route->to);
        patch.view =
            sm_view_dense(w->source->shape.type, &route->box, patch.slot->data + *received);
        *received += sm_box_elements(&route->box) * sm_type_size(w->source->shape.type);
    }
    SM_PUSH(b->temporary, *sm_patches_of(b, w->target, route->to), patch);
    return patch;
}

/* A ring collective stays within its groups, even if others hold the same tiles: those are likely
 * to be on other hosts. */
static int sender_of(phase_binding *w, const sm_route *route)
{
    const sm_axis *tiles = w->tiles;
    if (!tiles || tiles->coord[route->to] < 0)
        return route->from;
    if (w->receiver != route->to) {
        const int32_t *holders = &tiles->members[tiles->first[tiles->coord[route->to]]];
        w->receiver = route->to;
        for (w->copy = 0; holders[w->copy] != route->to;)
            w->copy++;
    }
    const int32_t *first = &tiles->first[tiles->coord[route->from]];
    return tiles->members[first[0] + w->copy % (first[1] - first[0])];
}

static const sm_view *keep(const sm_binder *b, const sm_patch *patch)
{
    sm_view *view = SM_NEW(b->arena, sm_view, 1);
    sm_keep_view(b, view, patch);
    return view;
}

/* A route's source and target, where this rank owns them. */
typedef struct {
    bool sends, receives;
    sm_patch source, target;
} route_ends;

/* What a device has received of the target so far. */
static sm_patch received_part(const phase_binding *w, int device, const sm_box *box)
{
    const sm_patches *patches = sm_patches_of(w->binder, w->target, device);
    const sm_patch *patch = &patches->at[patches->count - 1];
    for (;; patch--) {
        sm_box shared = sm_box_intersect(&patch->view.box, box);
        if (sm_box_elements(&shared) == sm_box_elements(box))
            return sm_patch_crop(patch, box);
    }
}

static route_ends find_ends(phase_binding *w, const sm_route *route, bool relayed)
{
    const sm_executable *x = w->binder->executable;
    route_ends ends = {.sends = sm_owns_device(x, route->from),
                       .receives = sm_owns_device(x, route->to)};
    if (ends.sends)
        ends.source = relayed ? received_part(w, route->from, &route->box)
                              : part_of(w, w->source, route->from, &route->box);
    if (ends.receives)
        ends.target = w->patched ? add_patch(w, route, &ends.source)
                                 : part_of(w, w->target, route->to, &route->box);
    return ends;
}

static bool is_in_place(const phase_binding *w, const sm_route *route, const route_ends *ends)
{
    return ends->sends && route->from == route->to && route->terms == 1 &&
           (w->patched || ends->source.view.data == ends->target.view.data);
}

static void add_route(void *context, const sm_route *planned)
{
    phase_binding *w = context;
    const sm_binder *b = w->binder;
    sm_router *router = b->executable->router;
    sm_route route = *planned;
    route.from = sender_of(w, planned);
    bool sends = sm_owns_device(b->executable, route.from);
    const sm_view *staged = w->staged ? w->staged[w->needs.need_of[route.to]] : NULL;
    if (staged) {
        sm_patch source = sends ? part_of(w, w->source, route.from, &route.box) : (sm_patch){0};
        sm_router_add(router, &route, sends ? keep(b, &source) : NULL,
                      sm_router_crop_staged(router, staged, &route.box));
    } else if (sends || sm_owns_device(b->executable, route.to)) {
        route_ends ends = find_ends(w, &route, false);
        if (!is_in_place(w, &route, &ends))
            sm_router_add(router, &route, ends.sends ? keep(b, &ends.source) : NULL,
                          ends.receives ? keep(b, &ends.target) : NULL);
    } else {
        sm_router_add(router, &route, NULL, NULL);
    }
}

/* Binds a phase in which devices of one rank receive together. */
static void add_merged_routes(phase_binding *w, const sm_placement *from, const sm_placement *to)
{
    const sm_binder *b = w->binder;
    const sm_executable *x = b->executable;
    w->staged = SM_NEW(b->temporary, const sm_view *, w->needs.count);
    for (int i = 0; i < w->needs.count; i++) {
        const sm_need *need = &w->needs.at[i];
        if (sm_owns_device(x, need->device) &&
            sm_box_elements(&need->box) > sm_placement_elements(to, need->device))
            w->staged[i] = sm_router_stage(x->router, &need->box);
    }
    sm_exchange_routes_for(x->plan->devices, from, to, w->needs.at, w->needs.count, add_route, w);
    for (int device = 0; device < x->map.devices; device++) {
        int i = w->needs.need_of[device];
        if (i < 0 || !sm_owns_device(x, device) ||
            (!w->staged[i] && w->needs.at[i].device == device))
            continue;
        sm_box box = sm_placement_box(to, device);
        sm_patch target = part_of(w, w->target, device, &box);
        if (w->staged[i]) {
            sm_router_copy_after(x->router, keep(b, &target),
                                 sm_router_crop_staged(x->router, w->staged[i], &box));
        } else {
            sm_patch first = part_of(w, w->target, w->needs.at[i].device, &box);
            sm_router_copy_after(x->router, keep(b, &target), keep(b, &first));
        }
    }
}

static const sm_view *keep_part(const sm_binder *b, const sm_patch *patch, const sm_box *box)
{
    sm_patch part = sm_patch_crop(patch, box);
    return keep(b, &part);
}

/* Chunk number i goes i rounds after the first. All hops of a piece cut it alike. */
static void add_chunks(phase_binding *w, const sm_route *route, int depth, int64_t chunks)
{
    const sm_binder *b = w->binder;
    route_ends ends = find_ends(w, route, depth > 0);
    if (is_in_place(w, route, &ends))
        return;
    int dim = 0;
    for (int d = 1; d < route->box.rank && sm_span_length(route->box.span[dim]) < chunks; d++)
        dim = sm_span_length(route->box.span[d]) > sm_span_length(route->box.span[dim]) ? d : dim;
    sm_span all = route->box.span[dim];
    int64_t length = sm_ceil_div(sm_span_length(all), chunks);
    for (int i = 0; i == 0 || (chunks > 1 && i * length < sm_span_length(all)); i++) {
        sm_route chunk = *route;
        if (chunks > 1)
            chunk.box.span[dim] =
                (sm_span){all.start + i * length, sm_min(all.start + (i + 1) * length, all.stop)};
        sm_router_add_hop(b->executable->router, depth + i, &chunk,
                          ends.sends ? keep_part(b, &ends.source, &chunk.box) : NULL,
                          ends.receives ? keep_part(b, &ends.target, &chunk.box) : NULL);
    }
}

static void add_chain_hop(void *context, const sm_route *route, int depth)
{
    phase_binding *w = context;
    int64_t bytes = sm_box_elements(&route->box) * sm_type_size(w->source->shape.type);
    add_chunks(w, route, depth, sm_clamp(bytes / CHUNK_BYTES, 1, MAX_CHUNKS));
}

/* In a ring, every device has a piece to send in every round, so pieces go whole. */
static void add_ring_hop(void *context, const sm_route *route, int depth)
{
    add_chunks(context, route, depth, 1);
}

static bool is_ring(const sm_traffic *traffic)
{
    return traffic && (traffic->pattern == SM_PATTERN_ALL_REDUCE ||
                       traffic->pattern == SM_PATTERN_REDUCE_SCATTER ||
                       traffic->pattern == SM_PATTERN_ALL_GATHER);
}

/* A gather in which one tile has most of the data, as when a row is taken from a split tensor,
 * would load that tile's holder with a copy for each device. */
static bool is_like_broadcast(const sm_traffic *traffic, const sm_placement *from,
                              const sm_placement *to)
{
    return traffic->pattern == SM_PATTERN_BROADCAST ||
           (traffic->pattern == SM_PATTERN_ALL_GATHER && from->largest > to->largest / 4 * 3);
}

/* Binds a phase with devices that pass pieces on, if it needs them to load the ranks as the plan
 * says. Where ranks have several devices, a router's own sharing of pieces usually sends less. */
static bool add_hops(phase_binding *w, const sm_traffic *traffic, const sm_placement *from,
                     const sm_placement *to)
{
    const sm_executable *x = w->binder->executable;
    bool one_each = x->map.devices <= x->map.ranks;
    if (!traffic || x->map.ranks <= 2 || (from->partial && !to->partial))
        return false;
    if (is_ring(traffic) && !is_like_broadcast(traffic, from, to))
        return one_each && to == w->target->placement && sm_world_has_network(x->world) &&
               sm_placement_bytes(to, w->target->shape.type) >= RING_BYTES &&
               sm_ring_gather_routes(w->binder->temporary, x->world, x->map, from, to, add_ring_hop,
                                     w);
    return (one_each || is_like_broadcast(traffic, from, to)) &&
           traffic->most_bytes >= RELAYED_BYTES &&
           sm_exchange_relayed_routes(x->plan->devices, from, to, add_chain_hop, w);
}

/* The first phase reads the operand, and each later one what those before left in the result. */
static void add_phase(const sm_binder *b, const sm_instruction *instruction, int phase,
                      const sm_placement *from, const sm_placement *to)
{
    sm_executable *x = b->executable;
    const sm_value *target = instruction->node->results[0];
    phase_binding w = {.binder = b,
                       .source = phase == 0 ? instruction->node->operands[0] : target,
                       .target = target,
                       .tiles = is_ring(instruction->traffic) ? from->tiles : NULL,
                       .receiver = -1,
                       .patched = x->plan->memory->storage[target->id].kind == SM_PATCHES,
                       .received = SM_NEW(b->temporary, int64_t, x->device_count)};
    sm_channel_tensor tensor = {.type = w.source->shape.type, .phase = phase};
    if (from->partial && !to->partial)
        tensor.combiner = sm_combiner_for(b->arena, x->cpu.isa, w.source);
    sm_router_begin(x->router, tensor);
    if (add_hops(&w, instruction->traffic, from, to))
        return;
    sm_arena *temporary = sm_arena_child(b->temporary);
    if (instruction->traffic && !w.patched)
        w.needs = sm_merge_needs(temporary, x->map, from, to, tensor.type);
    if (w.needs.count)
        add_merged_routes(&w, from, to);
    else
        sm_exchange_routes(x->plan->devices, from, to, add_route, &w);
    sm_arena_destroy(temporary);
}

/* The dimension along which a group cuts a tile into shares: the first that is long enough to cut
 * evenly, which keeps each share in one piece of memory, or else the longest. */
static int dimension_to_share(const sm_placement *total, int group)
{
    int best = 0;
    for (int d = 1; d < total->rank; d++) {
        int64_t length = total->dim[best]->longest;
        bool even = length % group == 0 || length >= 8 * (int64_t)group;
        if (!even && total->dim[d]->longest > length)
            best = d;
    }
    return best;
}

/* Takes from `*group` the factor over which the last stage of its gathering goes. That stage moves
 * the most, so it gets the minor factor, whose devices are nearest to each other. */
static const sm_axis *take_last_stage(sm_devices *devices, const sm_axis **group, bool staged)
{
    const sm_axis *all = *group;
    for (int peers = MAX_PEERS; staged && all->size > MAX_PEERS && peers > 1; peers--) {
        if (all->size % peers == 0) {
            *group = sm_axis_major(devices, all, all->size / peers);
            return sm_axis_minor(devices, all, all->size / peers);
        }
    }
    *group = NULL;
    return all;
}

/* Binds an all-reduce as a reduce-scatter and an all-gather. */
static void add_large_all_reduce(const sm_binder *b, const sm_instruction *instruction,
                                 int64_t bytes)
{
    sm_devices *devices = b->executable->plan->devices;
    const sm_placement *from = instruction->node->operands[0]->placement;
    const sm_placement *shares[MAX_STAGES] = {instruction->node->results[0]->placement};
    const sm_axis *group = from->partial;
    int dim = dimension_to_share(shares[0], group->size), stages = 0;
    bool staged = bytes / group->size < SMALL_SHARE_BYTES;
    for (; group; stages++) {
        const sm_split *finer = sm_split_subdivide(devices, shares[stages]->dim[dim],
                                                   take_last_stage(devices, &group, staged));
        shares[stages + 1] = sm_placement_with_dim(devices, shares[stages], dim, finer);
    }
    add_phase(b, instruction, 0, from, shares[stages]);
    for (int i = stages; i > 0; i--)
        add_phase(b, instruction, 1 + stages - i, shares[i], shares[i - 1]);
}

/* Two devices send each other a whole tile either way. And if ranks are few but have many devices,
 * small shares would cost more in routes than the ranks' whole sums do in bytes. */
static bool is_worth_two_phases(sm_device_map map, int group, int64_t bytes)
{
    bool is_crowded = map.devices / map.ranks >= sm_max(map.ranks, CROWDED_DEVICES);
    return group > 2 && bytes > TINY_TILE_BYTES && bytes > LITTLE_BYTES / (group - 1) &&
           !(is_crowded && bytes / group < TINY_TILE_BYTES);
}

static void add_exchange(const sm_binder *b, const sm_instruction *instruction)
{
    const sm_value *result = instruction->node->results[0];
    const sm_placement *from = instruction->node->operands[0]->placement, *to = result->placement;
    int64_t bytes = sm_placement_bytes(to, result->shape.type);
    if (instruction->traffic && instruction->traffic->pattern == SM_PATTERN_ALL_REDUCE &&
        is_worth_two_phases(b->executable->map, from->partial->size, bytes))
        add_large_all_reduce(b, instruction, bytes);
    else
        add_phase(b, instruction, 0, from, to);
}

static const char *label_of(const sm_binder *b, const sm_instruction *instruction)
{
    const char *kind =
        instruction->traffic ? sm_pattern_name(instruction->traffic->pattern) : "host transfer";
    return sm_format(b->arena, "the %s for %s", kind,
                     sm_origin_text(instruction->node->origin).text);
}

void sm_bind_exchange(const sm_binder *b, sm_instruction *instruction)
{
    sm_executable *x = b->executable;
    const sm_node *node = instruction->node;
    if (!node->cluster)
        instruction->traffic =
            sm_exchange_traffic(x->plan->devices, node->operands[0]->placement,
                                node->results[0]->placement, node->results[0]->shape.type);
    if (!x->router)
        x->router = sm_router_create(b->arena, x->world, x->map);
    add_exchange(b, instruction);
    if (x->plan->pending[node->id].joins_next)
        return;
    instruction->channel = sm_router_finish(x->router, label_of(b, instruction));
    x->router = NULL;
}

/* Turns an exchange's routes into channels. */
#include "exec/binder.h"
#include "exec/kernels/loop.h"

/* Below this, a second round of messages costs more than sending every term to every device. */
enum { SMALL_REDUCTION_BYTES = 32 * 1024 };

typedef struct {
    sm_isa isa;
    sm_monoid monoid;
    sm_type type; /* as which the elements are combined */
} reduction;

typedef struct {
    sm_route route;
    sm_patch source, target;
} wire;

typedef struct {
    const sm_binder *binder;
    const sm_value *source, *target;
    bool patched;      /* the target is left in patches */
    int64_t *received; /* if so: the bytes of its buffer that are taken, by device */
    SM_LIST(wire) wires;
} wiring;

static void combine(void *context, const sm_view *target, const sm_view *terms, int count)
{
    const reduction *r = context;
    if (r->type == target->type) {
        sm_combine_views(r->isa, r->monoid, target, terms, count);
        return;
    }
    sm_view result = *target;
    result.type = r->type;
    for (int i = 1; i < count; i++) {
        sm_view pair[] = {i == 1 ? terms[0] : result, terms[i]};
        pair[0].type = pair[1].type = r->type;
        sm_combine_views(r->isa, r->monoid, &result, pair, 2);
    }
}

/* All terms of a look-up but one are -0, which as an integer is the least. So taking the greatest
 * keeps every bit of the one that was found, even of a NaN. */
static reduction reduction_for(const sm_binder *b, const sm_value *partial)
{
    sm_type type = partial->shape.type;
    reduction r = {b->executable->cpu.isa, partial->placement->owed, type};
    bool looked_up = partial->node && (partial->node->op == SM_OP_GATHER ||
                                       partial->node->op == SM_OP_DYNAMIC_SLICE);
    if (looked_up && (type == SM_F16 || type == SM_BF16 || type == SM_F32 || type == SM_F64)) {
        r.monoid = SM_MAX;
        r.type = type == SM_F64 ? SM_S64 : type == SM_F32 ? SM_S32 : SM_S16;
    }
    return r;
}

static sm_patch part_of(const wiring *w, const sm_value *value, int device, const sm_box *box)
{
    if (!sm_owns_device(w->binder->executable, device))
        return (sm_patch){sm_view_dense(value->shape.type, box, NULL), NULL};
    return sm_patch_crop(sm_patches_of(w->binder, value, device)->at, box);
}

/* What a device has already is read where it is, and what it receives lies end to end. */
static sm_patch add_patch(wiring *w, const sm_route *route, const sm_patch *source)
{
    const sm_binder *b = w->binder;
    sm_patch patch = *source;
    if (route->from != route->to) {
        int64_t *received = &w->received[route->to - b->executable->first_device];
        patch.slot = sm_slot_of(b->executable, w->target, route->to);
        patch.view = sm_view_dense(source->view.type, &route->box, patch.slot->data + *received);
        *received += sm_box_elements(&route->box) * sm_type_size(source->view.type);
    }
    SM_PUSH(b->temporary, *sm_patches_of(b, w->target, route->to), patch);
    return patch;
}

static void add_route(void *context, const sm_route *route)
{
    wiring *w = context;
    const sm_executable *x = w->binder->executable;
    bool receives = sm_owns_device(x, route->to);
    if (!receives && !sm_owns_device(x, route->from))
        return;
    wire added = {*route, part_of(w, w->source, route->from, &route->box), {{0}, NULL}};
    added.target = w->patched && receives ? add_patch(w, route, &added.source)
                                          : part_of(w, w->target, route->to, &route->box);
    bool in_place = route->from == route->to && route->terms == 1 &&
                    (w->patched || added.source.view.data == added.target.view.data);
    if (!in_place)
        SM_PUSH(w->binder->temporary, w->wires, added);
}

static void add_channel(const sm_binder *b, sm_step *step, const sm_value *source,
                        const sm_placement *from, const sm_placement *to)
{
    sm_executable *x = b->executable;
    const sm_value *target = step->node->results[0];
    wiring w = {.binder = b,
                .source = source,
                .target = target,
                .patched = x->plan->memory->storage[target->id].kind == SM_PATCHES,
                .received = SM_NEW(b->temporary, int64_t, x->device_count)};
    sm_exchange_routes(x->plan->devices, from, to, add_route, &w);

    sm_transfer *transfers = SM_NEW(b->arena, sm_transfer, w.wires.count);
    for (int i = 0; i < w.wires.count; i++) {
        transfers[i] = (sm_transfer){.route = w.wires.at[i].route, .piece = 1};
        sm_keep_view(b, &transfers[i].source, &w.wires.at[i].source);
        sm_keep_view(b, &transfers[i].target, &w.wires.at[i].target);
    }
    reduction r = reduction_for(b, source);
    sm_channel *channel = sm_channel_create(b->arena, x->world, x->map, transfers, w.wires.count,
                                            (sm_combiner){combine, SM_COPY(b->arena, &r, 1)});
    if (step->channel)
        sm_channel_append(step->channel, channel);
    else
        step->channel = channel;
}

/* The shares in which a group settles a tile: cut along its first dimension that is long enough to
 * cut evenly, which keeps each share in one piece of memory, or else along its longest. */
static const sm_placement *shares(sm_devices *devices, const sm_placement *total,
                                  const sm_axis *group)
{
    int best = 0;
    for (int d = 1; d < total->rank; d++) {
        int64_t length = total->dim[best]->longest;
        bool even = length % group->size == 0 || length >= 8 * (int64_t)group->size;
        if (!even && total->dim[d]->longest > length)
            best = d;
    }
    return sm_placement_with_dim(devices, total, best,
                                 sm_split_subdivide(devices, total->dim[best], group));
}

void sm_bind_exchange(const sm_binder *b, sm_step *step)
{
    sm_devices *devices = b->executable->plan->devices;
    const sm_value *operand = step->node->operands[0], *result = step->node->results[0];
    const sm_placement *from = operand->placement, *to = result->placement;
    if (!step->node->cluster)
        step->traffic = sm_exchange_traffic(devices, from, to, result->shape.type);
    bool in_two = step->traffic && step->traffic->pattern == SM_PATTERN_ALL_REDUCE && to->rank &&
                  to->largest * sm_type_size(result->shape.type) * (from->partial->size - 1) >
                      SMALL_REDUCTION_BYTES;
    if (!in_two) {
        add_channel(b, step, operand, from, to);
        return;
    }
    const sm_placement *scattered = shares(devices, to, from->partial);
    add_channel(b, step, operand, from, scattered);
    add_channel(b, step, result, scattered, to);
}

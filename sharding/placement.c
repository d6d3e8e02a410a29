/* Creates, derives and prints placements. */
#include "sharding/placement.h"

#include <stddef.h>

static void derive_facts(sm_devices *devices, sm_placement *p)
{
    const sm_axis *axes[SM_MAX_RANK + 3] = {p->manual, p->partial, p->holders};
    p->exact = true;
    p->tiles = NULL;
    p->largest = 1;
    for (int d = 0; d < p->rank; d++) {
        axes[3 + d] = p->dim[d]->axis;
        p->exact &= p->dim[d]->exact;
        p->largest *= p->dim[d]->longest;
    }
    for (int i = 0; p->exact && i < p->rank + 3; i++) {
        p->exact = sm_axes_independent(devices, p->tiles, axes[i]);
        p->tiles = p->exact ? sm_axis_product(devices, p->tiles, axes[i]) : NULL;
    }
}

const sm_placement *sm_placement_intern(sm_devices *devices, const sm_placement *model)
{
    size_t key_size = offsetof(sm_placement, dim) + (size_t)model->rank * sizeof(sm_split *);
    void **slot = sm_devices_slot(devices, SM_PLACEMENT_TABLE, model, key_size);
    if (!*slot) {
        *slot = SM_COPY(devices->arena, model, 1);
        derive_facts(devices, *slot);
    }
    return *slot;
}

const sm_placement *sm_placement_whole(sm_devices *devices, const sm_shape *shape,
                                       const sm_axis *manual)
{
    sm_placement p = {.manual = manual, .rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        p.dim[d] = sm_split_even(devices, NULL, shape->dim[d]);
    return sm_placement_intern(devices, &p);
}

const sm_placement *sm_placement_with_dim(sm_devices *devices, const sm_placement *placement,
                                          int dim, const sm_split *split)
{
    sm_placement p = *placement;
    p.dim[dim] = split;
    return sm_placement_intern(devices, &p);
}

const sm_placement *sm_placement_with_manual(sm_devices *devices, const sm_placement *placement,
                                             const sm_axis *manual)
{
    if (placement->manual == manual)
        return placement;
    sm_placement p = *placement;
    p.manual = manual;
    return sm_placement_intern(devices, &p);
}

const sm_placement *sm_placement_with_partial(sm_devices *devices, const sm_placement *placement,
                                              const sm_axis *partial, sm_monoid reduction)
{
    if (!partial && !placement->partial)
        return placement;
    sm_placement p = *placement;
    p.partial = partial;
    p.reduction = partial ? reduction : SM_NO_MONOID;
    return sm_placement_intern(devices, &p);
}

const sm_placement *sm_placement_avoiding(sm_devices *devices, const sm_placement *placement,
                                          const sm_axis *taken)
{
    sm_placement p = *placement;
    taken = sm_axis_join(devices, taken, p.manual);
    if (!sm_axes_independent(devices, taken, p.partial)) {
        p.partial = NULL;
        p.reduction = SM_NO_MONOID;
    }
    taken = sm_axis_product(devices, taken, p.partial);
    if (!sm_axes_independent(devices, taken, p.holders))
        p.holders = NULL;
    taken = sm_axis_product(devices, taken, p.holders);
    for (int d = 0; d < p.rank; d++) {
        const sm_axis *part = sm_axis_free_part(devices, p.dim[d]->axis, taken);
        if (part != p.dim[d]->axis)
            p.dim[d] = sm_split_even(devices, part, p.dim[d]->extent);
        taken = sm_axis_product(devices, taken, part);
    }
    return sm_placement_intern(devices, &p);
}

/* The axis along one dimension of a TILED annotation's grid, whose later dimensions hold `inner`
 * devices. */
static const sm_axis *grid_axis(sm_devices *devices, const sm_sharding *sharding, int64_t size,
                                int64_t inner)
{
    if (size == 1)
        return NULL;
    void **slot = sm_devices_memo(devices, "grid", sharding->devices.at, NULL, size << 32 | inner);
    if (!*slot) {
        int partitions = sharding->devices.count;
        for (int i = 0; i < devices->count; i++) {
            int64_t device = i - i % partitions + sharding->devices.at[i % partitions];
            devices->scratch[device] = (int32_t)(i % partitions / inner % size);
        }
        *slot = (void *)sm_axis_from(devices, devices->scratch);
    }
    return *slot;
}

static void resolve_tiled(sm_devices *devices, const sm_sharding *sharding, sm_placement *p)
{
    int64_t inner = sharding->replicated;
    p->partial = grid_axis(devices, sharding, sharding->unreduced, inner);
    inner *= sharding->unreduced;
    p->manual = sm_axis_join(devices, grid_axis(devices, sharding, sharding->manual, inner), NULL);
    inner *= sharding->manual;
    for (int d = sharding->rank - 1; d >= 0; d--) {
        const sm_axis *axis = grid_axis(devices, sharding, sharding->tiles[d], inner);
        p->dim[d] = sm_split_even(devices, axis, p->dim[d]->extent);
        inner *= sharding->tiles[d];
    }
}

/* Each device's number within its replica or, given `only`, the set of those with that number. */
static const sm_axis *partition_axis(sm_devices *devices, int partitions, const int64_t *only)
{
    for (int d = 0; d < devices->count; d++)
        devices->scratch[d] = only ? -(d % partitions != *only) : d % partitions;
    return sm_axis_from(devices, devices->scratch);
}

const sm_placement *sm_placement_resolve(sm_devices *devices, const sm_sharding *sharding,
                                         const sm_shape *shape, int partitions)
{
    sm_placement p = *sm_placement_whole(devices, shape, NULL);
    if (sharding->kind == SM_SHARDING_TILED)
        resolve_tiled(devices, sharding, &p);
    else if (sharding->kind == SM_SHARDING_MAXIMAL)
        p.holders = partition_axis(devices, partitions, sharding->devices.at);
    else if (sharding->kind == SM_SHARDING_MANUAL)
        p.manual = partition_axis(devices, partitions, NULL);
    else if (sharding->kind == SM_SHARDING_UNREDUCED)
        p.partial = partition_axis(devices, partitions, NULL);
    if (p.partial)
        p.reduction = sharding->reduction ? sharding->reduction : SM_SUM;
    return sm_placement_intern(devices, &p);
}

sm_box sm_placement_box(const sm_placement *placement, int device)
{
    sm_box box = {.rank = placement->rank};
    for (int d = 0; d < box.rank; d++)
        box.span[d] = sm_split_span(placement->dim[d], device);
    return box;
}

int64_t sm_placement_elements(const sm_placement *placement, int device)
{
    int64_t elements = sm_placement_holds(placement, device);
    for (int d = 0; d < placement->rank; d++)
        elements *= sm_span_length(sm_split_span(placement->dim[d], device));
    return elements;
}

bool sm_placement_covers(sm_devices *devices, const sm_placement *have, const sm_placement *need)
{
    if (have->partial != need->partial || have->reduction != need->reduction ||
        (have->holders && have->holders != need->holders))
        return false;
    for (int d = 0; d < have->rank; d++)
        if (!sm_split_covers(devices, have->dim[d], need->dim[d]))
            return false;
    return true;
}

static const char *grid_text(sm_arena *arena, const sm_placement *p)
{
    const char *text = "";
    bool tiled = false;
    for (int d = 0; d < p->rank; d++) {
        text = sm_format(arena, "%s%s%d", text, d ? "," : "", sm_axis_size(p->dim[d]->axis));
        tiled |= p->dim[d]->axis != NULL;
    }
    if (p->holders)
        return sm_format(arena, "on device %d", p->holders->members[0]);
    if (!tiled)
        return p->partial || p->manual ? "whole" : "replicated";
    int copies = p->exact ? p->tiles->first[1] : 1;
    return sm_format(arena, copies > 1 ? "[%s] x%d copies" : "[%s]", text, copies);
}

const char *sm_placement_text(sm_arena *arena, const sm_placement *placement)
{
    const char *text = grid_text(arena, placement);
    if (!placement->exact)
        text = sm_format(arena, "%s in windows", text);
    if (placement->partial)
        text = sm_format(arena, "%s, a partial %s over %d", text,
                         sm_monoid_name(placement->reduction), placement->partial->size);
    if (placement->manual)
        text = sm_format(arena, "%s, in %d instances", text, placement->manual->size);
    return text;
}

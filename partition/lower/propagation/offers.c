/* Refines tilings, and notes where each refinement came from. */
#include "partition/lower/propagation/propagator.h"

static void update(sm_propagator *p, sm_value_tiling *s, const sm_placement *placement)
{
    if (s->placement == placement)
        return;
    s->placement = placement;
    for (int i = 0; i < s->links.count; i++) {
        sm_tiling_link *l = s->links.at[i];
        l->done = SM_PASSING;
        if (l->passing && !l->queued)
            SM_PUSH(p->arena, p->queue, l);
        l->queued = l->passing;
    }
}

/* The source's latest cause that has devices in common with `axis`, or else its annotation. */
static const sm_cause *cause_to_follow(const sm_propagator *p, const sm_value_tiling *source,
                                       const sm_axis *axis)
{
    const sm_cause *cause = source->causes;
    while (cause && cause->next &&
           !(cause->axis && !sm_axes_independent(p->devices, cause->axis, axis)))
        cause = cause->next;
    return cause;
}

static void note_cause(const sm_propagator *p, sm_value_tiling *s, int d, const sm_axis *axis)
{
    const sm_cause *from = p->source ? cause_to_follow(p, p->source, axis) : NULL;
    const sm_cause *annotation = s->causes;
    while (annotation && annotation->axis)
        annotation = annotation->next;
    const sm_site *site = from ? from->site : annotation ? annotation->site : NULL;
    sm_cause cause = {s->causes, from, site, s->origin, axis, d};
    s->causes = SM_COPY(p->devices->arena, &cause, 1);
}

void sm_merge_dim(sm_propagator *p, sm_value_tiling *s, int d, const sm_split *split)
{
    const sm_placement *now = s->placement;
    if (split == now->dim[d] || !split->axis)
        return;
    void **merged = sm_devices_memo(p->devices, "merge", now, split, d);
    if (!*merged) {
        const sm_split *whole = sm_split_even(p->devices, NULL, split->extent);
        const sm_axis *taken = sm_placement_with_dim(p->devices, now, d, whole)->tiles;
        split = sm_split_merge(p->devices, now->dim[d], split, taken);
        *merged = (void *)sm_placement_with_dim(p->devices, now, d, split);
    }
    const sm_placement *next = *merged;
    if (next != now)
        note_cause(p, s, d, next->dim[d]->axis);
    update(p, s, next);
}

void sm_offer_dim(sm_propagator *p, sm_value_tiling *s, int d, const sm_split *split)
{
    if (!(s->closed >> d & 1) && split->extent > 1 &&
        (!s->kept_with || s->kept_with == p->source->kept_with))
        sm_merge_dim(p, s, d, split);
}

void sm_merge_holders(sm_propagator *p, sm_value_tiling *s, const sm_axis *holders)
{
    const sm_axis *manual = s->placement->manual;
    if (!holders || s->placement->tiles != manual ||
        !sm_axes_independent(p->devices, manual, holders))
        return;
    sm_placement held = *s->placement;
    held.holders = holders;
    update(p, s, sm_placement_intern(p->devices, &held));
}

void sm_offer_holders(sm_propagator *p, sm_value_tiling *s, const sm_axis *holders)
{
    if (!(s->closed & SM_HOLDERS_BIT))
        sm_merge_holders(p, s, holders);
}

void sm_offer_tiling(sm_propagator *p, const sm_value_tiling *source, sm_value_tiling *s,
                     const sm_placement *placement)
{
    p->source = source;
    for (int d = 0; d < placement->rank; d++)
        sm_offer_dim(p, s, d, placement->dim[d]);
    sm_offer_holders(p, s, placement->holders);
}

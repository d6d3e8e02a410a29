/* Finds the collectives that can carry an exchange between padded tiles, and picks the cheapest. */
#include "sharding/padded.h"

#include <limits.h>
#include <math.h>

/* So many collectives count as much as sending their bytes again. */
enum { COLLECTIVES_WORTH_THE_BYTES = 64 };

/* Listing more routes for each candidate would make planning quadratic in the devices. */
enum { MOST_ROUTES = 1 << 14 };

typedef struct {
    sm_devices *devices;
    const sm_placement *from, *to;
    bool settles;
    sm_padded_exchange best;
} chooser;

static double price(double elements, double collectives)
{
    return elements * (1 + collectives / COLLECTIVES_WORTH_THE_BYTES);
}

static bool could_win(const chooser *c, double elements, double collectives)
{
    return price(elements, collectives) < price(c->best.elements, c->best.collectives);
}

static void consider(chooser *c, const sm_padded_exchange *candidate)
{
    if (could_win(c, candidate->elements, candidate->collectives))
        c->best = *candidate;
}

/* Gives each coordinate of `fine` its place among the `parts` blocks of its span of `coarse`. Empty
 * spans take the places that are left. Returns false if some span is not where a block starts. */
static bool place_blocks(sm_arena *arena, const sm_split *fine, const sm_split *coarse, int parts,
                         int32_t *place)
{
    int32_t *filled = SM_NEW(arena, int32_t, sm_axis_size(coarse->axis));
    for (int i = 0; i < fine->filled; i++) {
        const int c = fine->order[i],
                  outer = sm_axis_coord(coarse->axis, sm_axis_first_member(fine->axis, c));
        place[c] = filled[outer]++;
        if (place[c] >= parts ||
            fine->spans[c].start != coarse->spans[outer].start + place[c] * fine->longest)
            return false;
    }
    for (int c = 0; c < fine->axis->size; c++) {
        const int outer = sm_axis_coord(coarse->axis, sm_axis_first_member(fine->axis, c));
        if (!sm_span_length(fine->spans[c]) && (place[c] = filled[outer]++) >= parts)
            return false;
    }
    return true;
}

/* If `fine` cuts each span of `coarse` into blocks of one padded size, gives the axis of each
 * device's block. Otherwise gives NULL. */
static const sm_axis *block_axis(sm_devices *devices, const sm_split *fine, const sm_split *coarse)
{
    const int size = sm_axis_size(fine->axis), parts = size / sm_axis_size(coarse->axis);
    if (parts < 2 || parts * sm_axis_size(coarse->axis) != size || !fine->exact || !coarse->exact ||
        !sm_axis_refines(devices, fine->axis, coarse->axis) ||
        !sm_split_covers(devices, coarse, fine))
        return NULL;
    sm_arena *temporary = sm_arena_child(devices->arena);
    int32_t *place = SM_NEW(temporary, int32_t, size);
    const bool is_regular = place_blocks(temporary, fine, coarse, parts, place);
    for (int d = 0; is_regular && d < devices->count; d++)
        devices->scratch[d] = place[fine->axis->coord[d]];
    sm_arena_destroy(temporary);
    return is_regular ? sm_axis_from(devices, devices->scratch) : NULL;
}

/* How the devices relate in a collective on blocks. */
typedef struct {
    const sm_axis *shared;   /* the members of a group agree on it */
    const sm_axis *position; /* in the group */
    double block;            /* its elements */
    int rank;                /* with a dimension for each of the grids' */
} block_layout;

static bool extend(sm_devices *devices, const sm_axis **product, const sm_axis *minor)
{
    if (!sm_axes_independent(devices, *product, minor))
        return false;
    *product = sm_axis_product(devices, *product, minor);
    return true;
}

static bool lay_out_dimension(const chooser *c, int d, block_layout *layout,
                              sm_padded_exchange *out)
{
    sm_devices *devices = c->devices;
    const sm_split *from = c->from->dim[d], *to = c->to->dim[d];
    const sm_axis *joined = c->settles ? NULL : block_axis(devices, from, to);
    const sm_axis *cut = block_axis(devices, to, from);
    if (!joined && !sm_split_covers(devices, from, to))
        return false;
    out->joined[d] = sm_axis_size(joined);
    out->cut[d] = sm_axis_size(cut);
    layout->block *= (double)(joined ? from : to)->longest;
    layout->rank += 1 + (joined || cut);
    layout->shared = sm_axis_join(devices, layout->shared, joined ? NULL : from->axis);
    layout->shared = sm_axis_join(devices, layout->shared, cut ? NULL : to->axis);
    return extend(devices, &layout->position, joined) && extend(devices, &out->wanted, cut);
}

static void try_blocks(chooser *c)
{
    sm_devices *devices = c->devices;
    block_layout layout = {.shared = sm_axis_join(devices, c->from->manual, c->to->partial),
                           .position = c->settles ? c->from->partial : NULL,
                           .block = 1};
    sm_padded_exchange form = {.collectives = 1};
    for (int d = 0; d < c->to->rank; d++)
        if (!lay_out_dimension(c, d, &layout, &form))
            return;
    if (c->from->holders || c->to->holders || !layout.position || layout.rank >= SM_MAX_RANK)
        return;
    const int size = form.group_size = layout.position->size;
    form.elements = layout.block * (size - 1);
    form.members =
        sm_axis_groups(devices, layout.position, sm_axis_join(devices, layout.shared, form.wanted));
    if (form.members.count) {
        form.kind = c->settles ? SM_PADDED_ALL_REDUCE : SM_PADDED_ALL_GATHER;
        form.elements *= c->settles ? 2.0 / size : 1;
    } else {
        form.kind = c->settles ? SM_PADDED_REDUCE_SCATTER : SM_PADDED_ALL_TO_ALL;
        form.members = sm_axis_groups(devices, layout.position, layout.shared);
    }
    if (form.members.count)
        consider(c, &form);
}

/* The axis that tells devices apart if they need different elements. */
static const sm_axis *need_axis(sm_devices *devices, const sm_placement *need)
{
    const sm_axis *axis = sm_axis_join(devices, need->manual, need->partial);
    for (int d = 0; d < need->rank; d++)
        axis = sm_axis_join(devices, axis, need->dim[d]->axis);
    return axis;
}

/* Marks the first holder of each tile in each group. Returns false if some group lacks a part of
 * its box. */
static bool find_sources(const chooser *c, sm_padded_exchange *form)
{
    sm_arena *temporary = sm_arena_child(c->devices->arena);
    int *last_group = SM_NEW(temporary, int, sm_axis_size(c->from->tiles)); /* counted from 1 */
    int32_t *is_source = SM_NEW(temporary, int32_t, c->devices->count);
    bool is_complete = true;
    for (int first = 0; is_complete && first < form->members.count; first += form->group_size) {
        const sm_box box = sm_placement_box(c->to, (int)form->members.at[first]);
        int64_t missing = sm_box_elements(&box);
        for (int i = first; i < first + form->group_size; i++) {
            const int device = (int)form->members.at[i],
                      tile = sm_axis_coord(c->from->tiles, device);
            if (tile < 0 || last_group[tile] == first + 1)
                continue;
            const sm_box held = sm_placement_box(c->from, device),
                         part = sm_box_intersect(&held, &box);
            last_group[tile] = first + 1;
            is_source[device] = 1;
            missing -= sm_box_elements(&part);
        }
        is_complete = !missing;
    }
    form->source = sm_axis_from(c->devices, is_source);
    sm_arena_destroy(temporary);
    return is_complete;
}

static void try_broadcast(chooser *c, const sm_axis *need, const sm_axis *copies)
{
    sm_padded_exchange form = {
        SM_PADDED_BROADCAST, 2 * (double)c->to->largest * (copies->size - 1) / copies->size, 1,
        sm_axis_groups(c->devices, copies, need), .group_size = copies->size};
    if (form.members.count && could_win(c, form.elements, 1) && find_sources(c, &form))
        consider(c, &form);
}

static void try_via(chooser *c, const sm_padded_exchange *first, const sm_placement *via,
                    const sm_padded_exchange *second)
{
    consider(c, &(sm_padded_exchange){SM_PADDED_TWO_STEPS, first->elements + second->elements,
                                      first->collectives + second->collectives, .via = via});
}

static chooser start(sm_devices *devices, const sm_placement *from, const sm_placement *to)
{
    return (chooser){devices, from, to, from->partial && !to->partial, {.elements = INFINITY}};
}

/* The exchange as one collective on blocks. Its elements are infinite if there is none. */
static sm_padded_exchange in_blocks(sm_devices *devices, const sm_placement *from,
                                    const sm_placement *to)
{
    chooser c = start(devices, from, to);
    try_blocks(&c);
    return c.best;
}

static int64_t most_pieces(const sm_devices *devices, const sm_placement *from,
                           const sm_placement *to)
{
    int64_t pieces = 0;
    for (int d = 0; d < devices->count; d++)
        pieces = sm_max(pieces, sm_exchange_pieces(from, to, d));
    return pieces;
}

static int64_t most_listed_pieces(const sm_devices *devices)
{
    return sm_max(MOST_ROUTES / devices->count, 4);
}

static bool is_quick_to_price(sm_devices *devices, const sm_placement *from, const sm_placement *to)
{
    return most_pieces(devices, from, to) <= most_listed_pieces(devices) ||
           !isinf(in_blocks(devices, from, to).elements);
}

/* Tries to have the devices along `axis` fetch a share of their common box, and then gather it. */
static void try_sharing(chooser *c, const sm_axis *axis)
{
    axis = sm_axis_free_part(c->devices, axis, c->to->tiles);
    for (int d = 0; axis && d < c->to->rank; d++) {
        const sm_placement *via = sm_placement_with_dim(
            c->devices, c->to, d, sm_split_subdivide(c->devices, c->to->dim[d], axis));
        const sm_padded_exchange gather = in_blocks(c->devices, via, c->to);
        if (via != c->from && could_win(c, gather.elements, 1) &&
            is_quick_to_price(c->devices, c->from, via))
            try_via(c, sm_padded_exchange_of(c->devices, c->from, via), via, &gather);
    }
}

/* Tries an all-to-all that moves the axis of one dimension to another. What is left to do is often
 * one permute, where the direct way would take a round for each member. */
static void try_moving_axis(chooser *c, int source, int target)
{
    const sm_split *split = c->from->dim[source];
    if (sm_axis_size(c->to->dim[source]->axis) >= sm_axis_size(split->axis) ||
        sm_axis_size(c->to->dim[target]->axis) <= sm_axis_size(c->from->dim[target]->axis))
        return;
    sm_placement moved = *c->from;
    moved.dim[source] = sm_split_even(c->devices, NULL, split->extent);
    moved.dim[target] = sm_split_subdivide(c->devices, moved.dim[target], split->axis);
    const sm_placement *via = sm_placement_intern(c->devices, &moved);
    const sm_padded_exchange first = in_blocks(c->devices, c->from, via);
    if (via != c->to && could_win(c, first.elements, 1) && most_pieces(c->devices, via, c->to) <= 2)
        try_via(c, &first, via, sm_padded_exchange_of(c->devices, via, c->to));
}

static void try_settling_at(chooser *c, const sm_placement *via)
{
    const sm_padded_exchange settle = in_blocks(c->devices, c->from, via);
    if (via != c->to && could_win(c, settle.elements, 1) &&
        (isinf(c->best.elements) || is_quick_to_price(c->devices, via, c->to)))
        try_via(c, &settle, via, sm_padded_exchange_of(c->devices, via, c->to));
}

/* What permutes cost at least: each piece needs a round of its receiver's, and one of a
 * holder's. */
static sm_padded_exchange least_for_permutes(const chooser *c)
{
    double holders = 0, pieces = 0, needed = 0;
    for (int d = 0; d < c->devices->count; d++) {
        holders += sm_placement_elements(c->from, d) > 0;
        pieces += (double)sm_exchange_pieces(c->from, c->to, d);
        needed += (double)sm_placement_elements(c->to, d);
    }
    const double missing = (double)sm_exchange_most_missing(c->devices, c->from, c->to);
    const double rounds =
        fmax((double)most_pieces(c->devices, c->from, c->to), pieces / holders) - 1;
    return (sm_padded_exchange){SM_PADDED_PERMUTES,
                                fmax(missing, needed / holders - (double)c->from->largest),
                                .collectives = (int)fmin(fmax(rounds, 1), SM_MAX_DEVICES)};
}

static void try_permutes(chooser *c)
{
    const sm_padded_exchange least = least_for_permutes(c);
    if (!could_win(c, least.elements, least.collectives))
        return;
    if (least.collectives > most_listed_pieces(c->devices)) {
        consider(c, &least);
        return;
    }
    const double most_rounds = (price(c->best.elements, c->best.collectives) / least.elements - 1) *
                               COLLECTIVES_WORTH_THE_BYTES;
    sm_arena *temporary = sm_arena_child(c->devices->arena);
    const sm_permute_rounds rounds =
        sm_pack_routes(temporary, c->devices, c->from, c->to, (int)fmin(most_rounds + 2, INT_MAX));
    sm_padded_exchange form = {SM_PADDED_PERMUTES, .collectives = rounds.count - 1};
    for (int r = 1; r < rounds.count; r++) {
        double elements = 1;
        for (int d = 0; d < c->to->rank; d++)
            elements *= (double)rounds.at[r].size[d];
        form.elements += elements;
    }
    sm_arena_destroy(temporary);
    if (rounds.count)
        consider(c, &form);
}

/* Whether the best form so far is a ring collective with no padding, which none can beat. */
static bool settles_without_waste(const chooser *c)
{
    bool is_even = !isinf(c->best.elements) && c->to->exact;
    for (int d = 0; d < c->to->rank; d++)
        is_even &=
            c->to->dim[d]->longest * sm_axis_size(c->to->dim[d]->axis) == c->to->dim[d]->extent;
    return is_even &&
           (c->best.kind == SM_PADDED_ALL_REDUCE || c->best.wanted->size >= c->best.group_size);
}

/* Permutes come last, since with them the copies of a sum may add its terms in different orders. */
static void choose_settlement(chooser *c)
{
    sm_devices *devices = c->devices;
    const sm_placement *in_place = sm_placement_with_partial(devices, c->from, NULL, SM_NO_MONOID);
    try_settling_at(c, in_place);
    for (int d = 0; d < in_place->rank; d++)
        try_settling_at(c, sm_placement_with_dim(
                               devices, in_place, d,
                               sm_split_subdivide(devices, in_place->dim[d], c->from->partial)));
    if (isinf(c->best.elements))
        try_permutes(c);
}

static void choose_movement(chooser *c)
{
    const sm_axis *need = need_axis(c->devices, c->to);
    const sm_axis *copies = c->to->holders ? NULL : sm_axis_copies(c->devices, need);
    if (copies)
        try_broadcast(c, need, copies);
    for (int d = 0; copies && c->to->exact && d <= c->from->rank; d++)
        try_sharing(c, d < c->from->rank ? c->from->dim[d]->axis : copies);
    for (int d = 0; most_pieces(c->devices, c->from, c->to) > 2 && d < c->to->rank; d++)
        for (int target = 0; target < c->to->rank; target++)
            try_moving_axis(c, d, target);
    try_permutes(c);
}

const sm_padded_exchange *sm_padded_exchange_of(sm_devices *devices, const sm_placement *from,
                                                const sm_placement *to)
{
    static const sm_padded_exchange crop = {.kind = SM_PADDED_CROP};
    void **slot = sm_devices_memo(devices, "padded exchange", from, to, 0);
    if (*slot)
        return *slot;
    chooser c = start(devices, from, to);
    const double missing = (double)sm_exchange_most_missing(devices, from, to);
    if (!to->largest || (!c.settles && missing == 0))
        return &crop;
    try_blocks(&c);
    if (c.settles && !settles_without_waste(&c))
        choose_settlement(&c);
    if (!c.settles && could_win(&c, missing, 1))
        choose_movement(&c);
    return *slot = SM_COPY(devices->arena, &c.best, 1);
}

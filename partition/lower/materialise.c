/* Gets a tensor into the boxes that an op needs, from the cheapest source. */
#include "partition/lower/lowering.h"

#include <math.h>

#include "sharding/exchange.h"

/* The price of starting an exchange. It only breaks ties, in favour of fewer exchanges. */
static const double latency_price = 0.25;

typedef struct {
    enum { CROP, MAKE_PARTIAL, MATERIALISE, EXCHANGE } kind;
    const sm_placement *from; /* CROP, EXCHANGE */
    double price;
} source;

static double step_price(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                         sm_type type)
{
    if (sm_placement_covers(devices, from, to))
        return 0;
    return sm_exchange_estimate(devices, from, to, type) + latency_price;
}

typedef struct {
    const sm_placement *first; /* where the value is settled */
    double price;
} settlement;

static void try_settling_at(sm_devices *devices, const sm_placement *from, const sm_placement *at,
                            const sm_placement *to, sm_type type, settlement *best)
{
    double price = step_price(devices, from, at, type) + step_price(devices, at, to, type);
    if (price < best->price)
        *best = (settlement){at, price};
}

/* Tries a reduce-scatter onto `base`, cut further over the part of the partial axis that is
 * free. */
static void try_scattering(sm_devices *devices, const sm_placement *from, const sm_placement *base,
                           const sm_placement *to, sm_type type, settlement *best)
{
    const sm_axis *axis =
        base->exact ? sm_axis_free_part(devices, from->partial, base->tiles) : NULL;
    for (int d = 0; axis && d < base->rank; d++) {
        const sm_split *finer = sm_split_subdivide(devices, base->dim[d], axis);
        try_settling_at(devices, from, sm_placement_with_dim(devices, base, d, finer), to, type,
                        best);
    }
}

static const settlement *best_settlement(sm_devices *devices, const sm_placement *from,
                                         const sm_placement *to, sm_type type)
{
    void **slot = sm_devices_memo(devices, "settlement", from, to, sm_type_size(type));
    if (!*slot) {
        const sm_placement *in_place = sm_placement_with_partial(devices, from, NULL, SM_NO_MONOID);
        settlement best = {to, step_price(devices, from, to, type)};
        if (to != in_place) {
            try_settling_at(devices, from, in_place, to, type, &best);
            try_scattering(devices, from, in_place, to, type, &best);
            try_scattering(devices, from, to, to, type, &best);
        }
        *slot = SM_COPY(devices->arena, &best, 1);
    }
    return *slot;
}

double sm_move_price(sm_devices *devices, const sm_placement *from, const sm_placement *to,
                     sm_type type)
{
    if (from->partial && !to->partial)
        return best_settlement(devices, from, to, type)->price;
    if (from->partial == to->partial && from->reduction == to->reduction)
        return step_price(devices, from, to, type);
    return INFINITY;
}

static double deferred_price(const sm_lowering *l, const sm_lowered_region *at,
                             const sm_lowered_value *tensor, const sm_placement *need)
{
    if (need->partial && !tensor->home->partial)
        return INFINITY;
    double price = 0;
    for (int i = 0; i < tensor->deferred->operand_count; i++) {
        const sm_placement *operand_need = sm_deferred_need(l, tensor, need, i);
        if (!operand_need)
            return INFINITY;
        price += sm_materialise_price(l, at, sm_lowered_of(l, tensor->deferred->operands[i]),
                                      operand_need);
    }
    return price;
}

static void consider(source *best, source other)
{
    if (other.price < best->price)
        *best = other;
}

/* The index of the next copy to try. Each slice of a tensor can add a copy, so trying all would
 * take quadratic time. The earliest and the latest are the likeliest to help. */
static int next_copy(const sm_lowered_value *tensor, int i)
{
    enum { EARLIEST = 8, LATEST = 24 };
    return i + 1 == EARLIEST ? (int)sm_max(EARLIEST, tensor->copies.count - LATEST) : i + 1;
}

static source best_source(const sm_lowering *l, const sm_lowered_region *at,
                          const sm_lowered_value *tensor, const sm_placement *need)
{
    sm_type type = tensor->shape.type;
    source best = {.price = INFINITY};
    for (int i = 0; i < tensor->copies.count; i = next_copy(tensor, i)) {
        const sm_placement *have = tensor->copies.at[i].value->placement;
        if (sm_copy_is_usable(l, at, tensor, &tensor->copies.at[i]) &&
            sm_placement_covers(l->devices, have, need))
            return (source){CROP, have, 0};
    }
    if (tensor->deferred)
        consider(&best, (source){MATERIALISE, NULL, deferred_price(l, at, tensor, need)});
    for (int i = 0; best.price > 0 && i < tensor->copies.count; i = next_copy(tensor, i)) {
        const sm_placement *have = tensor->copies.at[i].value->placement;
        if (have->exact && sm_copy_is_usable(l, at, tensor, &tensor->copies.at[i]))
            consider(&best, (source){EXCHANGE, have,
                                     at->frequency * sm_move_price(l->devices, have, need, type)});
    }
    /* A reshape or strided slice is exact only in its home placement. Elsewhere, what it needs of
     * its operand has gaps or is not a box. */
    bool exact_at_home = tensor->deferred && (tensor->deferred->op == SM_OP_RESHAPE ||
                                              tensor->deferred->op == SM_OP_SLICE);
    if (best.price > 0 && exact_at_home && need != tensor->home) {
        double move = at->frequency * sm_move_price(l->devices, tensor->home, need, type);
        if (move < best.price)
            consider(&best, (source){EXCHANGE, tensor->home,
                                     move + deferred_price(l, at, tensor, tensor->home)});
    }
    if (best.price > 0 && need->partial) {
        const sm_placement *total = sm_placement_with_partial(l->devices, need, NULL, SM_NO_MONOID);
        consider(&best, (source){MAKE_PARTIAL, total, best_source(l, at, tensor, total).price});
    }
    return best;
}

double sm_materialise_price(const sm_lowering *l, const sm_lowered_region *at,
                            const sm_lowered_value *tensor, const sm_placement *need)
{
    if (tensor->anywhere)
        return 0;
    need = sm_placement_with_manual(l->devices, need, tensor->home->manual);
    return best_source(l, sm_materialise_region(l, at, tensor, need), tensor, need).price;
}

static sm_value *materialise(sm_lowering *l, const sm_lowered_value *tensor,
                             const sm_placement *need)
{
    const sm_node *deferred = tensor->deferred;
    sm_value **operands = SM_NEW(l->arena, sm_value *, deferred->operand_count);
    for (int i = 0; i < deferred->operand_count; i++)
        operands[i] = sm_materialise(l, sm_lowered_of(l, deferred->operands[i]),
                                     sm_deferred_need(l, tensor, need, i));
    sm_value *value = sm_emit_like(l, deferred, operands, deferred->operand_count)->results[0];
    value->placement = need;
    if (sm_op_describe(deferred->op)->elementwise)
        sm_count_flops(l, (double)need->largest);
    return value;
}

/* Where to settle a partial tensor for `need`. Users that each want a window of it, as a stencil's
 * do, would settle it again and again. So all that is preferred is settled as soon as their
 * windows add up to most of it. */
static const sm_placement *settling_place(const sm_lowering *l, const sm_lowered_value *tensor,
                                          const sm_placement *from, const sm_placement *need)
{
    const sm_placement *nearest =
        best_settlement(l->devices, from, need, tensor->shape.type)->first;
    if (!tensor->stands_for || tensor->one_user)
        return nearest;
    const sm_placement *preferred = sm_placement_with_manual(
        l->devices, l->preferred->values[tensor->stands_for - 1], from->manual);
    int64_t settled = nearest->largest;
    for (int i = 0; i < tensor->copies.count; i = next_copy(tensor, i))
        if (!tensor->copies.at[i].value->placement->partial)
            settled += tensor->copies.at[i].value->placement->largest;
    return 4 * settled > 3 * preferred->largest && preferred->exact &&
                   sm_placement_covers(l->devices, preferred, need)
               ? preferred
               : nearest;
}

static sm_value *exchange(sm_lowering *l, sm_lowered_value *tensor, const sm_placement *from,
                          const sm_placement *need)
{
    sm_type type = tensor->shape.type;
    sm_value *value = sm_use_copy(l, tensor, from);
    if (!value) {
        value = materialise(l, tensor, from);
        sm_add_copy(l, tensor, value, false);
    }
    if (from->partial && !need->partial) {
        const sm_placement *settled = settling_place(l, tensor, from, need);
        l->scope->cost += l->scope->frequency * step_price(l->devices, from, settled, type);
        value = sm_emit_plain(l, SM_OP_SETTLE, value, &tensor->shape, settled);
        if (settled == need)
            return value;
        sm_add_copy(l, tensor, value, false);
        from = settled;
    }
    l->scope->cost += l->scope->frequency * step_price(l->devices, from, need, type);
    sm_op op = sm_placement_covers(l->devices, from, need) ? SM_OP_CROP : SM_OP_EXCHANGE;
    return sm_emit_plain(l, op, value, &tensor->shape, need);
}

/* Whether arithmetic that needs no traffic has been done for so many windows that doing it once for
 * all of the tensor is less work, or for very many that overlap. In a chain of such ops, the
 * windows would multiply with each. */
static bool is_repeated_too_often(const sm_lowering *l, const sm_lowered_value *tensor)
{
    enum { FEW_WINDOWS = 8, MOST_WINDOWS = 128 };
    if (!tensor->anywhere || tensor->copies.count < FEW_WINDOWS ||
        !sm_op_describe(tensor->deferred->op)->elementwise)
        return false;
    int64_t computed = 0;
    for (int i = 0; i < tensor->copies.count && i < MOST_WINDOWS; i++)
        computed += tensor->copies.at[i].value->placement->largest;
    const int64_t all = sm_shape_elements(&tensor->shape);
    return computed >= all || (tensor->copies.count >= MOST_WINDOWS &&
                               computed / FEW_WINDOWS >= all / l->devices->count);
}

sm_value *sm_materialise(sm_lowering *l, sm_lowered_value *tensor, const sm_placement *need)
{
    need = sm_placement_with_manual(l->devices, need, tensor->home->manual);
    sm_value *value = sm_use_copy(l, tensor, need);
    if (value)
        return value;
    sm_lowered_region *user = l->scope;
    l->scope = sm_materialise_region(l, user, tensor, need);
    source best = best_source(l, l->scope, tensor, need);
    if (best.kind == MATERIALISE && is_repeated_too_often(l, tensor)) {
        const sm_placement *whole = sm_placement_whole(l->devices, &tensor->shape, need->manual);
        best = whole == need ? best : (source){CROP, whole, 0};
    }
    if (best.kind == MATERIALISE)
        value = materialise(l, tensor, need);
    else if (best.kind == EXCHANGE)
        value = exchange(l, tensor, best.from, need);
    else
        value = sm_emit_plain(l, SM_OP_CROP, sm_materialise(l, tensor, best.from), &tensor->shape,
                              need);
    sm_add_copy(l, tensor, value, l->scope != user);
    l->scope = user;
    return value;
}

/* Divides an op's work among the devices. Candidates come from the operands' placements and from
 * where the result is wanted. Each is priced, and the best is then improved one axis at a time. */
#include "partition/lower/lowering.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { MAX_SOURCES = 5, MAX_COMBINED = 3, IMPROVING_ROUNDS = 3, FREE_TABLE_BYTES = 16 << 20 };

/* Prices are in bytes sent. A cluster's link moves a byte in the time of some hundred flops. */
static const double flop_price = 1.0 / 256;
static const double held_byte_price = 1.0 / 128;
static const double made_byte_price = 0.25;
static const double tie_breaker = 0.125;

typedef struct {
    const sm_dim_rule *dims;
    const sm_placement *placement;
    sm_work alone;
} source;

typedef struct {
    const sm_lowering *l;
    const sm_node *node;
    const sm_rule *rule;
    const sm_axis *manual;
    sm_work whole;
    source sources[MAX_SOURCES];
    int source_count;
    sm_work best;
    double best_price, best_traffic;
} chooser;

double sm_work_price(double flops)
{
    return flops * flop_price;
}

static const sm_axis *manual_of(const sm_lowering *l, const sm_node *node)
{
    return node->result_count ? l->program->manual[node->results[0]->id] : NULL;
}

/* The boxes, made partial over the same axes as the work's results. */
static const sm_placement *partial_like_results(const sm_lowering *l, const sm_rule *rule,
                                                const sm_work *work, const sm_placement *boxes)
{
    const sm_axis *reduced = sm_work_axis(l->devices, rule, work, SM_REDUCED);
    return sm_placement_with_partial(l->devices, boxes,
                                     sm_axis_join(l->devices, reduced, work->partial),
                                     work->partial ? work->reduction : rule->reduction);
}

const sm_placement *sm_operand_need(const sm_lowering *l, const sm_node *node, const sm_work *work,
                                    int i)
{
    const sm_rule *rule = l->program->rules[node->id];
    const sm_value *operand = node->operands[i];
    const sm_placement *boxes = sm_rule_boxes(l->devices, rule->operands[i], &operand->shape,
                                              l->program->manual[operand->id], work);
    if (i == 0 && rule->first_is_addend)
        return partial_like_results(l, rule, work, boxes);
    if (work->partial && sm_passes_partial(node, i, work->reduction))
        return sm_placement_with_partial(l->devices, boxes, work->partial, work->reduction);
    return boxes;
}

const sm_placement *sm_result_placement(const sm_lowering *l, const sm_node *node,
                                        const sm_work *work, int i)
{
    const sm_rule *rule = l->program->rules[node->id];
    return partial_like_results(l, rule, work,
                                sm_rule_boxes(l->devices, rule->results[i],
                                              &node->results[i]->shape, manual_of(l, node), work));
}

/* The placement that a use is certain to require of its value, or NULL. */
static const sm_placement *demanded(const sm_lowering *l, const sm_use *use)
{
    const sm_node *owner = use->region->owner;
    if (use->node)
        return use->node->op == SM_OP_CONSTRAIN ? l->preferred->values[use->node->results[0]->id]
                                                : NULL;
    if (!owner)
        return l->preferred->outputs[use->index];
    bool is_predicate = owner->op == SM_OP_WHILE && use->region == owner->regions[0];
    return is_predicate ? NULL : l->preferred->values[owner->results[use->index]->id];
}

const sm_placement *sm_expected_placement(const sm_lowering *l, const sm_value *value)
{
    const sm_placement *preferred = l->preferred->values[value->id];
    const sm_uses *uses = &l->program->uses[value->id];
    const sm_placement *fixed = uses->count == 1 ? demanded(l, uses->at) : NULL;
    return fixed ? sm_placement_with_manual(l->devices, fixed, preferred->manual) : preferred;
}

/* How many users, this one and later ones, would be served by fetching an operand. */
static int users_served(const chooser *c, const sm_value *operand, const sm_placement *need)
{
    enum { LOOK_AHEAD = 16 };
    const sm_uses *uses = &c->l->program->uses[operand->id];
    int served = 1;
    for (int u = uses->count - 1; u >= 0 && u >= uses->count - LOOK_AHEAD; u--) {
        const sm_node *user = uses->at[u].node;
        if (user == c->node)
            break;
        served += need == (user && sm_op_describe(user->op)->elementwise
                               ? sm_expected_placement(c->l, user->results[0])
                               : demanded(c->l, &uses->at[u]));
    }
    return served;
}

/* The bytes of the candidates that each device gathers for the second stage. */
static double staging_price(const chooser *c, const sm_work *work, const sm_shape *result)
{
    double candidates = sm_type_size(result->type), tiles = 1;
    for (int f = 0; f < c->rule->factor_count; f++) {
        const sm_factor *factor = &c->rule->factors[f];
        bool staged = factor->role == SM_STAGED;
        int64_t longest = work->split[f]->longest;
        candidates *= (double)(staged ? sm_min(factor->candidates, longest) : longest);
        tiles *= staged ? work->split[f]->filled : 1;
    }
    return candidates * fmax(tiles - 1, 0);
}

double sm_computed_table_price(const sm_lowering *l, const sm_node *node, const sm_work *work)
{
    const sm_lowered_value *table =
        node->op == SM_OP_GATHER ? sm_lowered_of(l, node->operands[0]) : NULL;
    if (!table || !table->anywhere || table->is_weight || table->deferred_size < 2)
        return 0;
    const int64_t made = sm_placement_bytes(sm_operand_need(l, node, work, 0), table->shape.type);
    return made_byte_price * (double)sm_max(made - FREE_TABLE_BYTES, 0);
}

static double operands_price(const chooser *c, const sm_work *work, double *held)
{
    const sm_node *node = c->node;
    double price = 0;
    const sm_placement *previous = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_lowered_value *operand = sm_lowered_of(c->l, node->operands[i]);
        if (operand->anywhere)
            continue;
        const sm_placement *need = sm_operand_need(c->l, node, work, i);
        assert(need);
        if (need == previous && node->operands[i] == node->operands[i - 1])
            continue;
        double fetch = sm_materialise_price(c->l, c->l->scope, operand, need);
        if (fetch > 0)
            *held += (double)sm_placement_bytes(need, operand->shape.type);
        price += fetch > 0 ? fetch / users_served(c, node->operands[i], need) : 0;
        previous = need;
    }
    return price / c->l->scope->frequency;
}

static double result_price(const chooser *c, const sm_value *result, const sm_placement *placement,
                           double *held)
{
    sm_type type = result->shape.type;
    const sm_placement *destination = sm_expected_placement(c->l, result);
    bool used = c->l->program->uses[result->id].count;
    double move = used ? sm_move_price(c->l->devices, placement, destination, type) : 0;
    *held += (double)sm_placement_bytes(placement, type);
    if (move > 0 && !placement->partial)
        *held += (double)sm_placement_bytes(destination, type);
    return move / sm_terms_settled_together(c->l, result, placement);
}

static bool try_work(chooser *c, const sm_work *work)
{
    const sm_node *node = c->node;
    double held = 0, traffic = operands_price(c, work, &held);
    traffic += sm_computed_table_price(c->l, node, work);
    for (int i = 0; i < node->result_count && traffic < c->best_price; i++) {
        const sm_value *result = node->results[i];
        const sm_placement *placement = sm_result_placement(c->l, node, work, i);
        traffic +=
            result_price(c, result, placement, &held) + staging_price(c, work, &result->shape);
    }
    double price = traffic + sm_work_price(sm_work_flops(c->rule, work)) + held * held_byte_price;
    if (work->partial)
        price += sm_worth_waiting(c->l, node->results[0], work->reduction) ? -tie_breaker
                                                                           : held + tie_breaker;
    if (!(price < c->best_price))
        return false;
    c->best = *work;
    c->best_price = price;
    c->best_traffic = traffic;
    return true;
}

static bool same_work(const chooser *c, const sm_work *a, const sm_work *b)
{
    return a->holders == b->holders &&
           !memcmp(a->split, b->split, (size_t)c->rule->factor_count * sizeof(sm_split *));
}

static void add_source(chooser *c, const sm_dim_rule *dims, const sm_placement *placement)
{
    if (c->source_count == MAX_SOURCES || !placement->exact)
        return;
    for (const source *s = c->sources; s < c->sources + c->source_count; s++)
        if (s->placement == placement && sm_op_describe(c->node->op)->elementwise)
            return;
    source added = {dims, placement, c->whole};
    sm_work_absorb(c->l->devices, c->rule, c->manual, dims, placement, &added.alone);
    for (int s = 0; s < c->source_count; s++)
        if (same_work(c, &c->sources[s].alone, &added.alone))
            return;
    c->sources[c->source_count++] = added;
}

static void find_sources(chooser *c)
{
    const sm_node *node = c->node;
    for (int i = 0; i < node->result_count; i++)
        add_source(c, c->rule->results[i], sm_expected_placement(c->l, node->results[i]));
    for (int i = 0; i < node->operand_count; i++)
        if (!sm_lowered_of(c->l, node->operands[i])->anywhere)
            add_source(c, c->rule->operands[i], sm_lowered_of(c->l, node->operands[i])->home);
    for (int i = 0; i < node->operand_count; i++) {
        const sm_lowered_value *operand = sm_lowered_of(c->l, node->operands[i]);
        for (int k = operand->copies.count - 1; k >= 0 && !operand->anywhere; k--)
            add_source(c, c->rule->operands[i], operand->copies.at[k].value->placement);
    }
}

/* Tries adding each source's tiling to `base`, and then further sources' tilings to that. */
static void combine_sources(chooser *c, const sm_work *base, int depth)
{
    for (int s = 0; s < c->source_count; s++) {
        sm_work work = *base;
        sm_work_absorb(c->l->devices, c->rule, c->manual, c->sources[s].dims,
                       c->sources[s].placement, &work);
        if (same_work(c, &work, base))
            continue;
        try_work(c, &work);
        if (depth > 1)
            combine_sources(c, &work, depth - 1);
    }
}

/* Tries leaving a partial operand unsettled. An operand with other users would be settled in any
 * case. */
static void try_waiting(chooser *c, int i)
{
    const sm_lowered_value *operand = sm_lowered_of(c->l, c->node->operands[i]);
    const sm_placement *home = operand->home;
    if (!home->partial || !operand->one_user || !sm_passes_partial(c->node, i, home->reduction) ||
        !sm_axes_independent(c->l->devices, c->manual, home->partial))
        return;
    sm_work work = sm_work_whole(c->l->devices, c->rule);
    work.partial = home->partial;
    work.reduction = home->reduction;
    sm_work_absorb(c->l->devices, c->rule, c->manual, c->rule->operands[i], home, &work);
    try_work(c, &work);
}

/* Tries cutting each factor of `base` further over `axis`. */
static bool try_placing(chooser *c, const sm_work *base, const sm_axis *axis)
{
    sm_devices *devices = c->l->devices;
    const sm_axis *taken = sm_work_other_axes(devices, c->rule, base, c->manual, SM_WHOLE);
    axis = sm_axis_free_part(devices, axis, taken);
    bool improved = false;
    for (int f = 0; axis && f < c->rule->factor_count; f++) {
        if (base->split[f]->longest < 2)
            continue;
        sm_work work = *base;
        work.split[f] = sm_split_subdivide(devices, base->split[f], axis);
        improved |= try_work(c, &work);
    }
    return improved;
}

/* Tries dropping an axis, moving it to another factor, or adding one that an operand has. */
static bool improve(chooser *c)
{
    const sm_work base = c->best;
    bool improved = false;
    for (int f = 0; f < c->rule->factor_count; f++) {
        if (!base.split[f]->axis)
            continue;
        sm_work without = base;
        without.split[f] = sm_split_even(c->l->devices, NULL, c->rule->factors[f].size);
        improved |= try_work(c, &without);
        improved |= try_placing(c, &without, base.split[f]->axis);
    }
    for (int i = 0; i < c->node->operand_count && i < MAX_SOURCES; i++) {
        const sm_lowered_value *operand = sm_lowered_of(c->l, c->node->operands[i]);
        for (int d = 0; d < operand->home->rank && !operand->anywhere; d++)
            improved |= try_placing(c, &base, operand->home->dim[d]->axis);
    }
    return improved;
}

sm_work sm_choose_priced_work(const sm_lowering *l, const sm_node *node, double *price)
{
    *price = 0;
    const sm_rule *rule = l->program->rules[node->id];
    sm_work base = sm_work_whole(l->devices, rule);
    if (l->strategy == SM_UNSPLIT)
        return base;
    chooser c = {l, node, rule, manual_of(l, node), base, .best = base, .best_price = INFINITY};
    find_sources(&c);
    if (l->strategy == SM_AS_PREFERRED && c.source_count)
        base = c.sources[0].alone;
    combine_sources(&c, &base, MAX_COMBINED);
    if (c.best_traffic > 0 || c.source_count != 1 || c.best_price == INFINITY)
        try_work(&c, &base);
    for (int i = 0; i < node->operand_count; i++)
        try_waiting(&c, i);
    int rounds = l->strategy == SM_AS_PREFERRED ? 0 : IMPROVING_ROUNDS;
    while (rounds-- > 0 && c.best_traffic > 0 && improve(&c))
        continue;
    *price = c.best_price;
    return c.best;
}

sm_work sm_choose_work(const sm_lowering *l, const sm_node *node)
{
    return sm_choose_priced_work(l, node, &(double){0});
}

/* Walks each region backwards, and grows a group from each node that is in none yet. A group runs
 * where its last node stood. It takes the producers of its operands from the latest to the
 * earliest, so all users of a node have been decided when its turn comes. */
#include "partition/nests/nests.h"

#include <limits.h>
#include <math.h>

#include "partition/nests/convolutions.h"
#include "partition/nests/node.h"
#include "partition/nests/traits.h"
#include "partition/uses.h"

enum {
    FEWEST_ELEMENTS = 1024, /* of the largest member, each time that the nest runs */
    FEWEST_IN_ALL_TRIPS = 1 << 15,
    ASSUMED_TRIPS = 32,       /* of a loop whose length is not known */
    LONGEST_LONE_WINDOW = 16, /* the kernels for gathers, scatters and reducers suit longer ones */
    UNUSED = INT_MAX
};

typedef struct {
    int position, heavy_before; /* in its region */
    bool taken;                 /* a nest has replaced it, or nothing needs it */
    bool explored;              /* it was in a group that was no better than a fusion */
    int offered_in;             /* the latest attempt that considered it */
    const sm_node *barred_from; /* the last node of a group that is better without it */
    sm_node *nest;              /* that stands in its place */
} node_facts;

typedef struct {
    sm_arena *arena;
    sm_graph *plan;
    const sm_uses *uses;
    const sm_nest_traits *traits;
    node_facts *facts; /* by node id */
    int *read_by_nest; /* by value id: 1 + the position of the earliest nest to read it, or 0 */
    sm_nest_group group;
    SM_LIST(sm_node *) candidates;
    int attempt;
} former;

static bool is_view(const sm_node *node)
{
    return sm_op_describe(node->op)->view;
}

static const sm_member *member_of(const former *f, const sm_node *node)
{
    const int number = f->group.numbers[node->id];
    return number ? &f->group.members[number - 1] : NULL;
}

static const node_facts *facts_of_group(const former *f)
{
    return &f->facts[f->group.members[0].node->id];
}

static int first_need(const former *f, const sm_node *node, bool joins);

/* When one use needs its value in memory. A view needs it only when its own users do. */
static int need_of_use(const former *f, const sm_value *value, const sm_use *use, bool joins)
{
    const sm_node *user = sm_user_within(value->region, use);
    if (!user)
        return value->region->nodes.count;
    if (f->facts[user->id].taken)
        return UNUSED;
    const sm_member *member = member_of(f, user);
    const int inside = member && (!joins || sm_needs_memory(user, use->index))
                           ? facts_of_group(f)->position
                           : UNUSED;
    if (member && member->role != SM_MEMBER_REPEATED)
        return inside;
    const bool waits = is_view(user) && user->op != SM_OP_BARRIER;
    return (int)sm_min(inside,
                       waits ? first_need(f, user, member != NULL) : f->facts[user->id].position);
}

/* The first position at which a result of the node must be in memory, if the node `joins` the group
 * and if it does not. */
static int first_need(const former *f, const sm_node *node, bool joins)
{
    int first = UNUSED;
    for (int i = 0; i < node->result_count; i++) {
        const sm_value *value = node->results[i];
        const sm_uses *uses = &f->uses[value->id];
        if (f->read_by_nest[value->id])
            first = (int)sm_min(first, f->read_by_nest[value->id] - 1);
        for (int u = 0; u < uses->count; u++)
            first = (int)sm_min(first, need_of_use(f, value, &uses->at[u], joins));
    }
    return first;
}

static bool feeds_repeated_work(const former *f, const sm_node *node)
{
    const sm_uses *uses = &f->uses[node->results[0]->id];
    for (int u = 0; u < uses->count; u++) {
        const sm_member *user = uses->at[u].node ? member_of(f, uses->at[u].node) : NULL;
        if (user && user->role == SM_MEMBER_REPEATED &&
            (!is_view(user->node) || feeds_repeated_work(f, user->node)))
            return true;
    }
    return false;
}

static bool is_much_larger_than_sources(const former *f, const sm_node *node)
{
    const sm_nest_traits *traits = &f->traits[node->id];
    const sm_value *result = node->results[0];
    return traits->expanded &&
           2 * traits->source_bytes <= sm_placement_bytes(result->placement, result->shape.type);
}

/* Whether to compute the node again in the nest. That starts at a value that is much larger than
 * what it is made from, and goes back to those sources. */
static bool is_quicker_to_repeat(const former *f, const sm_node *node)
{
    return is_much_larger_than_sources(f, node) ||
           ((f->traits[node->id].expanded || sm_is_cheap_on_one_tensor(node)) &&
            feeds_repeated_work(f, node));
}

/* Moving a node past a product or a loop would keep its operands alive meanwhile. */
static bool can_wait(const former *f, const sm_node *node)
{
    return f->facts[node->id].heavy_before == facts_of_group(f)->heavy_before ||
           f->traits[node->id].expanded || sm_is_cheap_on_one_tensor(node);
}

/* Gives false if the node cannot join. */
static bool choose_role(const former *f, const sm_node *node, sm_member_role *role)
{
    const int need = first_need(f, node, true);
    *role = need == UNUSED ? SM_MEMBER_INNER : SM_MEMBER_REPEATED;
    if (is_view(node) || (need != UNUSED && is_quicker_to_repeat(f, node)))
        return true;
    if (need != UNUSED)
        *role = SM_MEMBER_STORED;
    return need > facts_of_group(f)->position && can_wait(f, node);
}

static void add_member(former *f, sm_node *node, sm_member_role role)
{
    f->group.members[f->group.count] = (sm_member){node, role, sm_nest_factors_of(node), {0}};
    f->group.numbers[node->id] = ++f->group.count;
}

static void drop_members(former *f, int kept)
{
    while (f->group.count > kept)
        f->group.numbers[f->group.members[--f->group.count].node->id] = 0;
}

static void offer_producers(former *f, const sm_node *node)
{
    const sm_node *last = f->group.members[0].node;
    const sm_placement *like = last->results[0]->placement;
    for (int i = 0; i < node->operand_count; i++) {
        sm_node *producer = node->operands[i]->node;
        const sm_placement *placement = node->operands[i]->placement;
        if (!producer || producer->parent != node->parent || sm_needs_memory(node, i) ||
            producer->op == SM_OP_SCATTER || !f->traits[producer->id].wanted ||
            f->facts[producer->id].offered_in == f->attempt ||
            f->facts[producer->id].barred_from == last || placement->manual != like->manual ||
            placement->holders != like->holders)
            continue;
        f->facts[producer->id].offered_in = f->attempt;
        SM_PUSH(f->arena, f->candidates, producer);
    }
}

static sm_node *take_latest_candidate(former *f)
{
    sm_node **latest = f->candidates.at;
    for (sm_node **at = latest + 1; at < f->candidates.at + f->candidates.count; at++)
        if (f->facts[(*at)->id].position > f->facts[(*latest)->id].position)
            latest = at;
    sm_node *node = *latest;
    *latest = f->candidates.at[--f->candidates.count];
    return node;
}

/* Bars the latest reduction to have joined, and gives false if there is none. */
static bool bar_reduction(const former *f)
{
    for (int m = f->group.count - 1; m > 0; m--) {
        const sm_member *member = &f->group.members[m];
        if (member->factors.count > member->factors.kept) {
            f->facts[member->node->id].barred_from = f->group.members[0].node;
            return true;
        }
    }
    return false;
}

/* Gives false if the group should be grown again. That is when its reductions need a large value
 * along different loops, so that it would be stored although it is cheap to compute. */
static bool grow(former *f)
{
    f->attempt++;
    f->candidates.count = 0;
    drop_members(f, 1);
    offer_producers(f, f->group.members[0].node);
    while (f->candidates.count && f->group.count < SM_MAX_NEST_MEMBERS) {
        sm_node *node = take_latest_candidate(f);
        sm_member_role role;
        if (!choose_role(f, node, &role))
            continue;
        add_member(f, node, role);
        if (sm_has_loops(f->arena, &f->group)) {
            offer_producers(f, node);
            continue;
        }
        drop_members(f, f->group.count - 1);
        if (!is_view(node) && is_much_larger_than_sources(f, node) &&
            f->uses[node->results[0]->id].count > 1 && bar_reduction(f))
            return false;
    }
    return true;
}

static bool has_member_behind(const former *f, const sm_node *node)
{
    for (int i = 0; i < node->operand_count; i++)
        if (sm_member_behind(&f->group, node, i))
            return true;
    return false;
}

/* A view of a value in memory stays outside, where it costs nothing. */
static void drop_outer_views(former *f)
{
    sm_nest_group *g = &f->group;
    for (int m = g->count - 1; m > 0; m--)
        if (is_view(g->members[m].node) && !has_member_behind(f, g->members[m].node))
            g->numbers[g->members[m].node->id] = 0;
    int count = 0;
    for (int m = 0; m < g->count; m++)
        if (g->numbers[g->members[m].node->id]) {
            g->members[count] = g->members[m];
            g->numbers[g->members[m].node->id] = ++count;
        }
    g->count = count;
}

static bool has_short_windows(const sm_member *member)
{
    const sm_ints window = sm_attr_list(member->node, SM_ATTR_WINDOW_DIMS);
    double elements = 1;
    for (int i = 0; i < window.count; i++)
        elements *= (double)member->factors.split[window.at[i]]->longest;
    return elements <= LONGEST_LONE_WINDOW;
}

/* Whether the member does something that would end a fusion. */
static bool exceeds_fusion(const former *f, const sm_member *member)
{
    const sm_node *node = member->node;
    if (sm_needs_memory(node, 0))
        return f->group.count > 1 || has_short_windows(member);
    if (node->op == SM_OP_REDUCE)
        return member != f->group.members ||
               (sm_region_monoid(node->regions[0]) == SM_NO_MONOID &&
                (f->group.any_size || sm_member_behind(&f->group, node, 0) ||
                 sm_factor_elements(&member->factors, member->factors.kept,
                                    member->factors.count) <= LONGEST_LONE_WINDOW));
    if (node->op == SM_OP_DOT)
        return true;
    if (node->op == SM_OP_CONCATENATE)
        return has_member_behind(f, node);
    return !sm_op_describe(node->op)->elementwise && f->group.count > 1;
}

static double trips_around(const sm_node *node)
{
    double trips = 1;
    for (const sm_node *owner; (owner = node->parent->owner); node = owner)
        if (owner->op == SM_OP_WHILE)
            trips *= sm_attr_present(owner, SM_ATTR_TRIP_COUNT)
                         ? (double)sm_attr_int(owner, SM_ATTR_TRIP_COUNT)
                         : ASSUMED_TRIPS;
    return trips;
}

static bool is_enough_work(const sm_node *node, double elements)
{
    return elements >= FEWEST_ELEMENTS && elements * trips_around(node) >= FEWEST_IN_ALL_TRIPS;
}

static bool is_worthwhile(const former *f)
{
    bool gains = false;
    double elements = 0;
    for (int m = 0; m < f->group.count; m++) {
        const sm_member *member = &f->group.members[m];
        gains |= exceeds_fusion(f, member);
        elements = fmax(elements, sm_factor_elements(&member->factors, 0, member->factors.count));
    }
    return gains && (f->group.any_size || is_enough_work(f->group.members[0].node, elements));
}

static void commit(former *f)
{
    const sm_node *last = f->group.members[0].node;
    sm_node *nest = f->facts[last->id].nest = sm_make_nest(f->arena, f->plan, &f->group);
    for (int m = 0; m < f->group.count; m++)
        f->facts[f->group.members[m].node->id].taken =
            f->group.members[m].role != SM_MEMBER_REPEATED;
    for (int i = 0; i < nest->operand_count; i++)
        if (nest->operands[i]->region == nest->parent)
            f->read_by_nest[nest->operands[i]->id] = f->facts[last->id].position + 1;
}

static bool can_end_group(const former *f, const sm_node *node)
{
    const sm_nest_traits *traits = &f->traits[node->id];
    const node_facts *facts = &f->facts[node->id];
    return traits->wanted && traits->beyond_fusion && !is_view(node) && !facts->taken &&
           !(facts->explored && sm_op_describe(node->op)->elementwise) &&
           first_need(f, node, false) != UNUSED;
}

static void try_group(former *f, sm_node *last)
{
    add_member(f, last, SM_MEMBER_STORED);
    if (sm_has_loops(f->arena, &f->group)) {
        while (!grow(f))
            continue;
        drop_outer_views(f);
        if (is_worthwhile(f) && sm_assign_loops(f->arena, &f->group))
            commit(f);
    }
    for (int m = 0; m < f->group.count; m++)
        f->facts[f->group.members[m].node->id].explored |= !f->facts[last->id].taken;
    drop_members(f, 0);
}

/* Whether a value is a result of a nest that is not yet in the list, or a view of one. */
static bool is_awaited(const former *f, const sm_value *value)
{
    const sm_node *node = value->node;
    return node && node->op != SM_OP_NEST && f->facts[node->id].taken;
}

/* Lists the region's nodes again. The views of a nest's results move behind the nest. */
static void place_nests(former *f, sm_region *region)
{
    const int count = region->nodes.count;
    sm_node **nodes = SM_COPY(f->arena, region->nodes.at, count);
    SM_LIST(sm_node *) waiting = {0};
    region->nodes.count = 0;
    for (int n = 0; n < count; n++) {
        node_facts *facts = &f->facts[nodes[n]->id];
        if (!facts->taken && nodes[n]->operand_count && is_view(nodes[n]) &&
            is_awaited(f, nodes[n]->operands[0])) {
            facts->taken = true;
            SM_PUSH(f->arena, waiting, nodes[n]);
        }
        if (!facts->taken || facts->nest)
            SM_PUSH(f->plan->arena, region->nodes, facts->nest ? facts->nest : nodes[n]);
        if (!facts->nest)
            continue;
        for (int i = 0; i < facts->nest->result_count; i++) {
            facts->nest->results[i]->node = facts->nest;
            facts->nest->results[i]->index = i;
        }
        int left = 0;
        for (int w = 0; w < waiting.count; w++) {
            sm_node *view = waiting.at[w];
            f->facts[view->id].taken = is_awaited(f, view->operands[0]);
            if (f->facts[view->id].taken)
                waiting.at[left++] = view;
            else
                SM_PUSH(f->plan->arena, region->nodes, view);
        }
        waiting.count = left;
    }
}

static void form_in_region(former *f, sm_region *region)
{
    for (int n = 0, heavy = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        f->facts[node->id] = (node_facts){.position = n, .heavy_before = heavy};
        heavy += f->traits[node->id].heavy;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            form_in_region(f, node->regions[r]);
    }
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const sm_node *node = region->nodes.at[n];
        f->facts[node->id].taken =
            !sm_node_has_effect(node) && first_need(f, node, false) == UNUSED;
    }
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        sm_node *node = region->nodes.at[n];
        if (can_end_group(f, node))
            try_group(f, node);
    }
    place_nests(f, region);
}

static bool needs_padded_input(const sm_node *node, bool any_size)
{
    if (node->op != SM_OP_CONVOLUTION || !sm_convolution_pads(node) || !sm_can_nest(node))
        return false;
    const sm_nest_factors factors = sm_nest_factors_of(node);
    return any_size || is_enough_work(node, sm_factor_elements(&factors, 0, factors.count));
}

static void pad_inputs(sm_arena *arena, sm_devices *devices, sm_graph *plan, sm_region *region,
                       bool any_size)
{
    const int count = region->nodes.count;
    sm_node **nodes = SM_COPY(arena, region->nodes.at, count);
    region->nodes.count = 0;
    for (sm_node **node = nodes; node < nodes + count; node++) {
        for (int r = 0; sm_op_is_control((*node)->op) && r < (*node)->region_count; r++)
            pad_inputs(arena, devices, plan, (*node)->regions[r], any_size);
        if (needs_padded_input(*node, any_size))
            sm_split_off_padding(devices, plan, *node);
        SM_PUSH(plan->arena, region->nodes, *node);
    }
}

void sm_form_nests(sm_devices *devices, sm_graph *plan, bool any_size)
{
    sm_arena *arena = sm_arena_child(plan->arena);
    pad_inputs(arena, devices, plan, plan->body, any_size);
    former f = {.arena = arena,
                .plan = plan,
                .uses = sm_find_uses(arena, plan),
                .traits = sm_find_nest_traits(arena, devices, plan, any_size),
                .facts = SM_NEW(arena, node_facts, plan->node_count),
                .read_by_nest = SM_NEW(arena, int, plan->value_count),
                .group = {.members = SM_NEW(arena, sm_member, SM_MAX_NEST_MEMBERS),
                          .numbers = SM_NEW(arena, int, plan->node_count),
                          .any_size = any_size}};
    form_in_region(&f, plan->body);
    sm_arena_destroy(arena);
}

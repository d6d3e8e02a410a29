/* Moves work that is the same on every trip out of its loop.
 *
 * Only ops that have no effect and cannot fail are moved, so a loop of no trips just wastes them. A
 * value stays in the loop if reading it would take longer than computing it, as with a widening
 * cast of weights, or if keeping it would take too much memory. */
#include <math.h>

#include "ir/simplify/simplifier.h"

enum {
    BUDGET_BYTES = 64 << 20, /* that the loops of one nest may keep, over all devices */
    SMALL_BYTES = 32 << 10,  /* a value that stays in the cache is always worth keeping */
    COSTLY_WORK = 16,        /* for each element of a costly op, in cheap ops */
    WORTHY_WORK = 12         /* for each element of a large value that is worth keeping */
};

typedef struct {
    bool invariant;
    bool computes;     /* it, or an invariant that it needs, does more than move elements */
    double read, work; /* the bytes from outside and the cheap ops that it takes */
    bool wanted;       /* by a node that stays in the loop */
    bool hoisted;
} node_facts;

typedef struct {
    node_facts *facts; /* by node id */
    sm_region *region; /* the body or the condition at hand */
    bool runs;         /* the loop is known to make a trip */
} hoister;

static double bytes_of(const sm_value *value)
{
    return (double)sm_shape_bytes(&value->shape);
}

static double result_bytes(const sm_node *node)
{
    double bytes = 0;
    for (int i = 0; i < node->result_count; i++)
        bytes += bytes_of(node->results[i]);
    return bytes;
}

/* The facts of the node that gives a value, if that is a node of the region. */
static node_facts *facts_of(const hoister *h, const sm_value *value)
{
    return value->node && value->region == h->region ? &h->facts[value->node->id] : NULL;
}

/* Annotations, barriers, offloading and collectives say where memory is to be used, so they stay.
 * A custom call may fail, so it must not run unless the loop would have run it. */
static bool may_move(const hoister *h, const sm_node *node)
{
    const sm_op_info *info = sm_op_describe(node->op);
    if (node->has_side_effect || node->origin->on_host || node->boundary || !node->result_count ||
        info->collective || info->host_only || !sm_node_is_static(node))
        return false;
    return !sm_op_is_control(node->op) && node->op != SM_OP_BARRIER &&
           node->op != SM_OP_CONSTRAIN && node->op != SM_OP_RELOCATE &&
           (node->op != SM_OP_CUSTOM_CALL || h->runs);
}

static bool is_free(const sm_node *node)
{
    return node->op == SM_OP_CONSTANT || sm_op_describe(node->op)->view;
}

static bool only_moves(sm_op op)
{
    return op == SM_OP_PAD || op == SM_OP_CONCATENATE || op == SM_OP_DYNAMIC_SLICE ||
           op == SM_OP_REPACK;
}

static double own_work(const sm_node *node)
{
    const sm_op_info *info = sm_op_describe(node->op);
    const bool cheap =
        info->elementwise ? !info->costly : only_moves(node->op) || node->op == SM_OP_IOTA;
    const double elements = (double)sm_shape_elements(&node->results[0]->shape);
    return is_free(node) ? 0 : elements * (cheap ? 1 : COSTLY_WORK);
}

static double outside_bytes(const sm_value *value)
{
    const bool repeats = value->node && value->node->op == SM_OP_BROADCAST;
    return bytes_of(repeats ? value->node->operands[0] : value);
}

static node_facts examine(const hoister *h, const sm_node *node)
{
    if (!may_move(h, node))
        return (node_facts){0};
    node_facts own = {.invariant = true,
                      .computes = !is_free(node) && !only_moves(node->op),
                      .work = own_work(node)};
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *operand = node->operands[i];
        const node_facts *facts = facts_of(h, operand);
        if (operand->region != h->region) {
            own.read += outside_bytes(operand);
        } else if (facts && facts->invariant) {
            own.computes |= facts->computes;
            own.read += facts->read;
            own.work += facts->work;
        } else {
            return (node_facts){0};
        }
    }
    if (node->op == SM_OP_SLICE || node->op == SM_OP_DYNAMIC_SLICE)
        own.read = fmin(own.read, result_bytes(node));
    return own;
}

static bool is_worth_keeping(const sm_node *node, const node_facts *facts, double most_bytes)
{
    const double bytes = result_bytes(node);
    if (is_free(node) || bytes > most_bytes)
        return false;
    return bytes <= SMALL_BYTES || bytes * (facts->computes ? 2 : 1) <= facts->read ||
           facts->work >= WORTHY_WORK * (double)sm_shape_elements(&node->results[0]->shape);
}

static void want(const hoister *h, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (facts_of(h, values[i]))
            facts_of(h, values[i])->wanted = true;
}

static void want_operands(const hoister *h, const sm_node *node)
{
    want(h, node->operands, node->operand_count);
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++) {
        const sm_region *inner = node->regions[r];
        want(h, inner->results.at, inner->results.count);
        for (int n = 0; n < inner->nodes.count; n++)
            want_operands(h, inner->nodes.at[n]);
    }
}

/* Marks the nodes to hoist, for results of at most `most_bytes`. Gives the bytes that are then kept
 * during the loop. */
static double choose(const hoister *h, double most_bytes)
{
    const sm_region *region = h->region;
    for (int n = 0; n < region->nodes.count; n++)
        h->facts[region->nodes.at[n]->id] = examine(h, region->nodes.at[n]);
    want(h, region->results.at, region->results.count);
    double kept = 0;
    for (int n = region->nodes.count - 1; n >= 0; n--) {
        const sm_node *node = region->nodes.at[n];
        node_facts *facts = &h->facts[node->id];
        facts->hoisted |= facts->invariant && is_worth_keeping(node, facts, most_bytes);
        if (!facts->hoisted || (facts->wanted && is_free(node)))
            want_operands(h, node);
        else if (facts->wanted)
            kept += result_bytes(node);
        for (int i = 0; facts->hoisted && i < node->operand_count; i++)
            if (facts_of(h, node->operands[i]))
                facts_of(h, node->operands[i])->hoisted = true;
    }
    return kept;
}

/* Moves the chosen nodes to the end of the region around the loop. */
static void move_out(const hoister *h, sm_arena *arena, sm_region *outer)
{
    sm_region *region = h->region;
    const int count = region->nodes.count;
    region->nodes.count = 0;
    for (int n = 0; n < count; n++) {
        sm_node *node = region->nodes.at[n];
        node->parent = h->facts[node->id].hoisted ? outer : region;
        SM_PUSH(arena, node->parent->nodes, node);
        for (int i = 0; i < node->result_count; i++)
            node->results[i]->region = node->parent;
    }
}

/* Gives the bytes that are kept, which are at most `budget`. The largest values give way first. */
static double hoist_from_loop(sm_graph *graph, node_facts *facts, const sm_node *loop,
                              double budget)
{
    double total = 0;
    for (int r = 0; r < loop->region_count && !loop->origin->on_host; r++) {
        const hoister h = {facts, loop->regions[r], sm_attr_int(loop, SM_ATTR_TRIP_COUNT) > 0};
        double most_bytes = budget - total, kept;
        while ((kept = choose(&h, most_bytes)) > budget - total)
            most_bytes /= 4;
        move_out(&h, graph->arena, loop->parent);
        total += kept;
    }
    return total;
}

/* Inner loops go first, so a value moves out as far as it can. Gives the most bytes that are kept
 * at any time. */
static double hoist_within(sm_graph *graph, sm_arena *arena, node_facts *facts, sm_region *region)
{
    const int count = region->nodes.count;
    sm_node **nodes = SM_COPY(arena, region->nodes.at, count);
    region->nodes.count = 0;
    double most = 0;
    for (int n = 0; n < count; n++) {
        double kept = 0;
        for (int r = 0; sm_op_is_control(nodes[n]->op) && r < nodes[n]->region_count; r++)
            kept = fmax(kept, hoist_within(graph, arena, facts, nodes[n]->regions[r]));
        if (nodes[n]->op == SM_OP_WHILE)
            kept += hoist_from_loop(graph, facts, nodes[n], BUDGET_BYTES - kept);
        most = fmax(most, kept);
        SM_PUSH(graph->arena, region->nodes, nodes[n]);
    }
    return most;
}

void sm_hoist_invariants(sm_graph *graph)
{
    sm_arena *arena = sm_arena_child(graph->arena);
    hoist_within(graph, arena, SM_NEW(arena, node_facts, graph->node_count), graph->body);
    sm_arena_destroy(arena);
}

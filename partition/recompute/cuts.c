/* With cuts of c bytes each and T bytes held at the peak, k cuts leave k c + T / k, which is least
 * for k = sqrt(T / c). All sizes are those of whole tensors, so the cuts suit any sharding. */
#include "partition/recompute/cuts.h"

#include <math.h>

enum { WIDEST_CUT = 4 }; /* times the narrowest. A wider one lies in the middle of a layer */

/* Positions are those of the region's nodes. A view's uses count as its root's. */
typedef struct {
    sm_value *root;
    int position, last_use, last_early_use; /* an early use is at or before the peak */
    bool varies;                            /* it follows from more than constants */
    bool pinned;                            /* a region uses it, and would keep it anyway */
    sm_value *image;                        /* after the peak */
} value_facts;

typedef struct {
    sm_arena *temporary;
    sm_graph *graph;
    sm_region *region;
    sm_recompute_level level;
    sm_node **nodes;
    int count, value_count, peak;
    value_facts *facts; /* by value id */
    int *stretch;       /* by position, up to the peak */
} cutter;

/* NULL for a value that no node of the region gave when the pass began. */
static value_facts *facts_of(const cutter *c, const sm_value *value)
{
    return value->node && value->region == c->region && value->id < c->value_count
               ? &c->facts[value->id]
               : NULL;
}

static value_facts *root_facts_of(const cutter *c, const sm_value *value)
{
    return facts_of(c, value) ? facts_of(c, facts_of(c, value)->root) : NULL;
}

/* Lifetimes */

static bool is_view(const sm_node *node)
{
    return (sm_op_describe(node->op)->view && node->op != SM_OP_BARRIER) ||
           node->op == SM_OP_CONSTRAIN;
}

static void describe_results(const cutter *c, int position)
{
    const sm_node *node = c->nodes[position];
    bool varies = !sm_repeats(node, SM_RECOMPUTE_CHEAP);
    for (int i = 0; i < node->operand_count; i++)
        varies |= !facts_of(c, node->operands[i]) || facts_of(c, node->operands[i])->varies;
    for (int i = 0; i < node->result_count; i++) {
        sm_value *root = node->results[i];
        if (is_view(node) && sm_repeats(node, SM_RECOMPUTE_CHEAP))
            root = facts_of(c, node->operands[0]) ? facts_of(c, node->operands[0])->root
                                                  : node->operands[0];
        c->facts[node->results[i]->id] =
            (value_facts){root, position, position, position, .varies = varies};
    }
}

static void note_uses(const cutter *c, sm_value *const *values, int count, int position, bool pins)
{
    for (int i = 0; i < count; i++) {
        value_facts *root = root_facts_of(c, values[i]);
        if (!root)
            continue;
        root->last_use = position;
        root->last_early_use = position <= c->peak ? position : root->last_early_use;
        root->pinned |= pins;
    }
}

static void note_node(const cutter *c, const sm_node *node, int position)
{
    note_uses(c, node->operands, node->operand_count, position, node->parent != c->region);
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++) {
        const sm_region *inner = node->regions[r];
        for (int n = 0; n < inner->nodes.count; n++)
            note_node(c, inner->nodes.at[n], position);
        note_uses(c, inner->results.at, inner->results.count, position, true);
    }
}

static void find_lifetimes(const cutter *c)
{
    for (int n = 0; n < c->count; n++) {
        note_node(c, c->nodes[n], n);
        describe_results(c, n);
    }
    note_uses(c, c->region->results.at, c->region->results.count, c->count, true);
}

/* Until where a value counts, or its own position if it does not. */
typedef int counted_until(const cutter *c, const value_facts *value);

static int while_live(const cutter *c, const value_facts *value)
{
    (void)c;
    return value->pinned ? value->position : value->last_use;
}

static int while_needed_early(const cutter *c, const value_facts *value)
{
    (void)c;
    return value->last_early_use;
}

static int if_held_at_peak(const cutter *c, const value_facts *value)
{
    return !value->pinned && value->position < c->peak && value->last_use > c->peak
               ? c->count
               : value->position;
}

/* The bytes that count just after each node. */
static double *bytes_after(const cutter *c, counted_until *until)
{
    double *bytes = SM_NEW(c->temporary, double, c->count + 1);
    for (int n = 0; n < c->count; n++) {
        for (int i = 0; i < c->nodes[n]->result_count; i++) {
            const sm_value *value = c->nodes[n]->results[i];
            const value_facts *facts = facts_of(c, value);
            if (facts->root != value || !facts->varies || !sm_shape_is_static(&value->shape))
                continue;
            bytes[n] += (double)sm_shape_bytes(&value->shape);
            bytes[until(c, facts)] -= (double)sm_shape_bytes(&value->shape);
        }
        bytes[n] += n ? bytes[n - 1] : 0;
    }
    return bytes;
}

/* Cuts */

static int find_peak(const cutter *c)
{
    const double *live = bytes_after(c, while_live);
    int peak = 0;
    for (int n = 0; n < c->count; n++)
        peak = live[n] > live[peak] ? n : peak;
    return peak;
}

/* The position with the narrowest cut among those from `*next` on that hold at most `most`. */
static int narrowest_cut(const cutter *c, const double *held, const double *width, int *next,
                         double most)
{
    int best = -1;
    for (; *next < c->peak && held[*next] <= most; ++*next)
        best = best < 0 || width[*next] <= width[best] ? *next : best;
    return best;
}

static void choose_cuts(cutter *c)
{
    const double *held = bytes_after(c, if_held_at_peak),
                 *width = bytes_after(c, while_needed_early);
    const double total = held[c->peak];
    c->stretch = SM_NEW(c->temporary, int, c->peak + 1);
    int next = 0;
    narrowest_cut(c, held, width, &next, total / 4);
    const int middle = narrowest_cut(c, held, width, &next, 3 * total / 4);
    if (middle < 0 || total <= 0)
        return;
    const double narrowest = fmax(width[middle], 1);
    const int cuts = (int)fmin(ceil(sqrt(total / narrowest)), c->peak);
    next = 0;
    narrowest_cut(c, held, width, &next, total / cuts / 2);
    for (int k = 1; k <= cuts; k++) {
        const int cut = narrowest_cut(c, held, width, &next, total * (k + 0.5) / cuts);
        if (cut >= 0 && width[cut] <= WIDEST_CUT * narrowest)
            c->stretch[cut + 1] = 1;
    }
    for (int n = 1; n <= c->peak; n++)
        c->stretch[n] += c->stretch[n - 1];
}

/* Rewriting */

/* The last stretch is needed again at once, so dropping its values would save nothing. */
static bool is_dropped(const cutter *c, const sm_value *value)
{
    const value_facts *root = root_facts_of(c, value);
    return root && root->varies && !root->pinned && root->position < c->peak &&
           c->stretch[root->position] == c->stretch[root->last_early_use] &&
           c->stretch[root->position] < c->stretch[c->peak] &&
           sm_repeats(root->root->node, c->level);
}

/* A barrier keeps the simplifier from sharing the copies with their originals. */
static sm_value *behind_barrier(const cutter *c, sm_value *value, const sm_node *user)
{
    const sm_node model = {.op = SM_OP_BARRIER,
                           .origin = user->origin,
                           .operands = &value,
                           .operand_count = 1,
                           .result_count = 1};
    return sm_region_append(c->graph, c->region, &model, &value->shape)->results[0];
}

static sm_value *image_of(const cutter *c, sm_value *value, const sm_node *user, int depth)
{
    value_facts *facts = &c->facts[value->id];
    const bool is_own = facts_of(c, value);
    if (facts->image || (is_own && !facts->varies))
        return facts->image ? facts->image : value;
    if (!is_own || depth == SM_DEEPEST_REPEAT || (facts->root == value && !is_dropped(c, value)))
        return facts->image = behind_barrier(c, value, user);
    const sm_node *node = value->node;
    sm_value **operands = SM_NEW(c->temporary, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = image_of(c, node->operands[i], node, depth + 1);
    const sm_node *copy =
        sm_emit_again(&(sm_emitter){c->graph, c->region, node->origin}, node, operands);
    for (int i = 0; i < node->result_count; i++)
        c->facts[node->results[i]->id].image = copy->results[i];
    return facts->image;
}

static bool rewrite_late_uses(const cutter *c)
{
    bool changed = false;
    c->region->nodes.count = c->peak + 1;
    for (int n = c->peak + 1; n < c->count; n++) {
        sm_node *node = c->nodes[n];
        for (int i = 0; i < node->operand_count; i++) {
            sm_value *operand = node->operands[i];
            if (!is_dropped(c, operand) || facts_of(c, operand)->position > c->peak)
                continue;
            node->operands[i] = image_of(c, operand, node, 0);
            changed = true;
        }
        SM_PUSH(c->graph->arena, c->region->nodes, node);
    }
    return changed;
}

bool sm_recompute_between_cuts(sm_arena *temporary, sm_graph *graph, sm_region *region,
                               sm_recompute_level level)
{
    if (!region->nodes.count)
        return false;
    cutter c = {.temporary = sm_arena_child(temporary),
                .graph = graph,
                .region = region,
                .level = level,
                .count = region->nodes.count,
                .value_count = graph->value_count};
    c.nodes = SM_COPY(c.temporary, region->nodes.at, c.count);
    c.facts = SM_NEW(c.temporary, value_facts, c.value_count);
    find_lifetimes(&c);
    c.peak = find_peak(&c);
    find_lifetimes(&c); /* now with the early uses */
    choose_cuts(&c);
    const bool changed = rewrite_late_uses(&c);
    sm_arena_destroy(c.temporary);
    return changed;
}

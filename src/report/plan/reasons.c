/* Follows each collective's two placements back to the annotations that they came from, and lists
 * the changes to those that might remove it. */
#include "report/plan/analysis.h"

#include <inttypes.h>

#include "partition/uses.h"
#include "report/labels.h"

typedef struct {
    sm_analysis *analysis;
    const sm_plan *plan;
    const sm_uses *uses;
    sm_map sites;      /* origin -> the latest annotation on an op or output that has it */
    sm_map placements; /* site -> the placement of its value */
} explainer;

static const sm_cause *causes_of(const sm_plan *plan, const sm_value *value)
{
    return value->stands_for ? plan->provenance[value->stands_for - 1].causes : NULL;
}

static bool only_moves(const sm_node *node)
{
    return sm_node_is_exchange(node) || node->op == SM_OP_CROP || node->op == SM_OP_COPY ||
           node->op == SM_OP_RESHAPE || node->op == SM_OP_TRANSPOSE;
}

/* The annotation that is written on the value itself, if any. */
static const sm_site *own_site(const sm_plan *plan, const sm_value *value)
{
    const sm_cause *cause = causes_of(plan, value);
    while (cause && cause->axis)
        cause = cause->next;
    return cause ? cause->site : NULL;
}

static void add_site(sm_sites *sites, const sm_site *site)
{
    for (int i = 0; i < sites->count; i++)
        if (sites->at[i] == site)
            return;
    if (site && sites->count < SM_MAX_SITES)
        sites->at[sites->count++] = site;
}

/* The causes of the nearest value that corresponds to a value of the simplified program. */
static const sm_cause *inherited_causes(const sm_plan *plan, const sm_value *value)
{
    while (!value->stands_for && value->node && value->node->operand_count)
        value = value->node->operands[0];
    return causes_of(plan, value);
}

/* The annotations from which a value took the devices of `axis`. */
static void add_sites_of(const sm_plan *plan, const sm_value *value, const sm_axis *axis,
                         sm_sites *sites)
{
    for (const sm_cause *cause = inherited_causes(plan, value); cause && axis; cause = cause->next)
        if (cause->axis && !sm_axes_independent(plan->devices, cause->axis, axis))
            add_site(sites, cause->site);
}

/* A value is partial because an op summed over a tiled dimension, so the cause lies with that op's
 * operands. */
static void add_sites_of_terms(const sm_plan *plan, const sm_value *value, sm_sites *sites)
{
    const sm_axis *partial = value->placement->partial;
    while (value->node) {
        const sm_node *node = value->node;
        const sm_value *term = NULL;
        for (int i = 0; i < node->operand_count; i++)
            term = node->operands[i]->placement->partial ? node->operands[i] : term;
        if (node->op == SM_OP_WHILE || node->op == SM_OP_CONDITIONAL)
            term = node->regions[node->region_count - 1]->results.at[value->index];
        for (int i = 0; !term && i < node->operand_count; i++)
            add_sites_of(plan, node->operands[i], partial, sites);
        if (!term)
            return;
        value = term;
    }
}

static bool is_chosen(const sm_plan *plan, const sm_value *value)
{
    return value->stands_for && !value->placement->partial &&
           value->placement != plan->provenance[value->stands_for - 1].preferred;
}

/* Follows a tiling that the partitioner chose back to its source, through the operand that is cut
 * the finest. */
static const sm_value *before_choices(const sm_plan *plan, const sm_value *value)
{
    enum { FARTHEST = 64 };
    for (int i = 0;
         i < FARTHEST && is_chosen(plan, value) && value->node && value->node->operand_count; i++) {
        const sm_node *node = value->node;
        value = node->operands[0];
        for (int k = 1; k < node->operand_count; k++)
            if (sm_axis_size(node->operands[k]->placement->tiles) >
                sm_axis_size(value->placement->tiles))
                value = node->operands[k];
    }
    return value;
}

static sm_sites sites_of_source(const sm_plan *plan, const sm_value *source)
{
    sm_sites sites = {0};
    source = before_choices(plan, source);
    if (source->placement->partial)
        add_sites_of_terms(plan, source, &sites);
    else
        add_sites_of(plan, source, source->placement->tiles, &sites);
    if (!sites.count)
        add_site(&sites, own_site(plan, source));
    return sites;
}

/* The first use that does more than move the value. */
static const sm_use *first_real_use(const explainer *e, const sm_value *value)
{
    const sm_use *use = NULL;
    while (e->uses[value->id].count) {
        use = e->uses[value->id].at;
        if (!use->node || !only_moves(use->node))
            break;
        value = use->node->results[0];
    }
    return use;
}

/* The annotation on the very op or output that the data is moved for. */
static const sm_site *demanding_site(const explainer *e, const sm_node *node, const sm_use *use)
{
    const sm_graph *graph = e->plan->graph;
    const sm_site *site = sm_map_get(&e->sites, &node->origin, sizeof(sm_origin *));
    if (site && node->results[0]->placement->exact)
        return site;
    if (!use || use->node || use->region != graph->body || !graph->outputs.at[use->index].sharding)
        return NULL;
    const sm_port *output = &graph->outputs.at[use->index];
    sm_site made = {SM_ON_OUTPUT, use->index, output->origin, output->sharding};
    return SM_COPY(e->analysis->arena, &made, 1);
}

/* The annotations by which the user's other tensors are tiled over the devices that this one was or
 * will be tiled over. */
static sm_sites sites_of_user(const explainer *e, const sm_node *node, const sm_node *user)
{
    enum { MAX_EXAMINED = 64 }; /* since each operand of a wide op may have a collective */
    sm_sites sites = {0};
    const sm_axis *axis = sm_axis_join(e->plan->devices, node->operands[0]->placement->tiles,
                                       node->results[0]->placement->tiles);
    for (int i = 0; i < user->operand_count && i < MAX_EXAMINED; i++)
        if (user->operands[i]->stands_for != node->results[0]->stands_for)
            add_sites_of(e->plan, user->operands[i], axis, &sites);
    for (int i = 0; !sites.count && i < user->result_count && i < MAX_EXAMINED; i++)
        add_sites_of(e->plan, user->results[i], axis, &sites);
    return sites;
}

/* Whether the program asks for the collective explicitly, in a manual region. */
static bool is_explicit(const sm_node *node, const sm_use *use)
{
    const sm_node *producer = node->operands[0]->node;
    return node->operands[0]->placement->manual || (producer && producer->op == SM_OP_RELABEL) ||
           (use && use->node && use->node->op == SM_OP_RELABEL);
}

static void add_change(const explainer *e, sm_explanation *x, const sm_site *site,
                       const sm_placement *placement)
{
    bool is_new = site && placement->exact && !placement->partial &&
                  placement != sm_map_get(&e->placements, &site, sizeof(sm_site *));
    for (int i = 0; is_new && i < x->changes.count; i++)
        is_new = x->changes.at[i].site != site || x->changes.at[i].placement != placement;
    if (is_new)
        SM_PUSH(e->analysis->arena, x->changes, (sm_change){site, placement});
}

/* The devices between which the exchange moves data. */
static const sm_axis *axis_of_exchange(sm_devices *devices, const sm_node *node)
{
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    const sm_axis *axis = from->partial;
    for (int d = 0; !from->partial && d < from->rank; d++)
        if (from->dim[d] != to->dim[d])
            axis = sm_axis_join(devices, axis, from->dim[d]->axis);
    return axis;
}

/* An annotation might stop tiling over those devices, or tile its longest other dimension there. */
static void add_changes_away_from(const explainer *e, sm_explanation *x, const sm_site *site,
                                  const sm_axis *axis)
{
    sm_devices *devices = e->plan->devices;
    const sm_placement *now = sm_map_get(&e->placements, &site, sizeof(sm_site *));
    const sm_placement *without = now ? sm_placement_avoiding(devices, now, axis) : NULL;
    if (without == now)
        return;
    const sm_axis *freed = sm_axis_free_part(devices, now->tiles, without->tiles);
    int longest = -1;
    for (int d = 0; d < now->rank; d++)
        if (without->dim[d] == now->dim[d] && now->dim[d]->longest >= sm_axis_size(freed) &&
            (longest < 0 || now->dim[d]->longest > now->dim[longest]->longest))
            longest = d;
    if (freed && longest >= 0)
        add_change(e, x, site,
                   sm_placement_with_dim(devices, without, longest,
                                         sm_split_subdivide(devices, now->dim[longest], freed)));
    add_change(e, x, site, without);
}

static void find_changes(const explainer *e, const sm_node *node, const sm_site *demand,
                         sm_explanation *x)
{
    const sm_value *source = node->operands[0];
    add_change(e, x, demand, source->placement);
    if (node->op != SM_OP_SETTLE && !x->from_is_chosen)
        add_change(e, x, own_site(e->plan, source), node->results[0]->placement);
    const sm_axis *axis = axis_of_exchange(e->plan->devices, node);
    for (int i = 0; i < x->from.count + x->to.count; i++)
        add_changes_away_from(e, x, i < x->from.count ? x->from.at[i] : x->to.at[i - x->from.count],
                              axis);
}

/* Says so if data moves only because the tiles of a dimension end at different places on the two
 * sides, as after a reshape of a size that the devices do not divide. */
static const char *uneven_cause(sm_arena *arena, const sm_node *node)
{
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    for (int d = 0; from->exact && to->exact && d < from->rank; d++) {
        const sm_split *a = from->dim[d], *b = to->dim[d];
        const sm_split *longer = a->longest > b->longest ? a : b;
        if (a != b && a->axis == b->axis && longer->longest * sm_axis_size(a->axis) != a->extent)
            return sm_format(arena,
                             "dimension %d, of size %" PRId64
                             ", is split unevenly over %d devices: its tiles have up to %" PRId64
                             " elements on one side, and up to %" PRId64 " on the other",
                             d, a->extent, sm_axis_size(a->axis), a->longest, b->longest);
    }
    return NULL;
}

static sm_explanation explain(const explainer *e, const sm_collective *c)
{
    const sm_node *node = c->node;
    const sm_use *use = first_real_use(e, node->results[0]);
    const sm_site *demand = demanding_site(e, node, use);
    sm_explanation x = {.from = sites_of_source(e->plan, node->operands[0]),
                        .from_is_chosen = is_chosen(e->plan, node->operands[0])};
    if (demand)
        add_site(&x.to, demand);
    else if (use && use->node)
        x.to = sites_of_user(e, node, use->node);
    if (is_explicit(node, use) || !sm_node_is_exchange(node))
        return x;
    x.uneven = uneven_cause(e->analysis->arena, node);
    find_changes(e, node, demand, &x);
    return x;
}

static void index_sites(explainer *e)
{
    for (int v = 0; v < e->plan->provenance_count; v++)
        for (const sm_cause *cause = e->plan->provenance[v].causes; cause; cause = cause->next) {
            if (cause->axis)
                continue;
            *sm_map_slot(&e->placements, &cause->site, sizeof(sm_site *)) =
                (void *)e->plan->provenance[v].preferred;
            if (cause->site->kind == SM_ON_OP)
                *sm_map_slot(&e->sites, &cause->site->origin, sizeof(sm_origin *)) =
                    (void *)cause->site;
        }
}

static int join_group(sm_analysis *a, sm_map *repeats, int index)
{
    const sm_collective *c = &a->plan->collectives.at[index];
    void **slot = sm_repeat_slot(repeats, c->node);
    if (!*slot) {
        *slot = SM_COPY(repeats->arena, &a->groups.count, 1);
        SM_PUSH(a->arena, a->groups, (sm_collective_group){.first = index});
    }
    int number = *(const int *)*slot;
    sm_collective_group *group = &a->groups.at[number];
    group->members++;
    group->count += (double)c->count;
    group->bytes += (double)c->count * (double)c->bytes;
    group->seconds += a->cost.node_seconds[c->node->id];
    return number;
}

void sm_explain_collectives(sm_analysis *analysis)
{
    const sm_plan *plan = analysis->plan;
    sm_arena *scratch = sm_arena_child(analysis->arena);
    explainer e = {
        analysis, plan, sm_find_uses(scratch, plan->graph), {.arena = scratch}, {.arena = scratch}};
    sm_map repeats = {.arena = scratch};
    index_sites(&e);
    analysis->explanations = SM_NEW(analysis->arena, sm_explanation, plan->collectives.count);
    for (int i = 0; i < plan->collectives.count; i++) {
        analysis->explanations[i] = explain(&e, &plan->collectives.at[i]);
        analysis->explanations[i].group = join_group(analysis, &repeats, i);
    }
    sm_arena_destroy(scratch);
}

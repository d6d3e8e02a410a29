/* Follows each collective's two placements back to the annotations that they came from. */
#include "report/plan/analysis.h"

#include "partition/uses.h"
#include "report/labels.h"

typedef struct {
    sm_analysis *analysis;
    const sm_plan *plan;
    const sm_uses *uses;
    sm_map sites; /* origin -> the latest annotation on an op or output that has it */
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

static const char *names_of(const explainer *e, const sm_sites *sites)
{
    sm_arena *arena = e->analysis->arena;
    const char *names = sm_site_name(arena, e->plan, sites->at[0]);
    for (int i = 1; i < sites->count; i++)
        names = sm_format(arena, "%s and %s", names, sm_site_name(arena, e->plan, sites->at[i]));
    return names;
}

/* Whether the program asks for the collective explicitly, in a manual region. */
static bool is_explicit(const sm_node *node, const sm_use *use)
{
    const sm_node *producer = node->operands[0]->node;
    return node->operands[0]->placement->manual || (producer && producer->op == SM_OP_RELABEL) ||
           (use && use->node && use->node->op == SM_OP_RELABEL);
}

/* If an all-gather undoes just one cut that an annotation made, the remedy is not to make it. */
static const char *undone_cut(const explainer *e, const sm_node *node)
{
    sm_devices *devices = e->plan->devices;
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    if (!sm_placement_covers(devices, to, from))
        return NULL;
    for (const sm_cause *c = inherited_causes(e->plan, node->operands[0]); c; c = c->next) {
        if (!c->axis || !c->site || sm_axes_independent(devices, c->axis, from->tiles) ||
            !sm_axes_independent(devices, c->axis, to->tiles) ||
            c->axis->size * sm_axis_size(to->tiles) != sm_axis_size(from->tiles))
            continue;
        while (c->from)
            c = c->from;
        return sm_format(e->analysis->arena, "stop tiling dimension %d of %s", c->dim,
                         sm_site_name(e->analysis->arena, e->plan, c->site));
    }
    return NULL;
}

static const char *remedy_for(const explainer *e, const sm_collective *c, const sm_explanation *x,
                              const sm_site *demand)
{
    sm_arena *arena = e->analysis->arena;
    const sm_value *source = c->node->operands[0];
    if (c->node->op == SM_OP_SETTLE)
        return x->from.count ? sm_format(arena, "stop tiling the reduced dimension, in %s",
                                         names_of(e, &x->from))
                             : NULL;
    if (!c->node->results[0]->placement->exact)
        return x->from.count
                   ? sm_format(arena, "tile a dimension that the op does not move along, in %s",
                               names_of(e, &x->from))
                   : NULL;
    if (demand)
        return sm_format(arena, "shard %s as %s", sm_site_name(arena, e->plan, demand),
                         sm_placement_text_for(e->plan, demand, source->placement));
    const sm_site *own = own_site(e->plan, source);
    if (x->from_is_chosen)
        return NULL;
    if (own)
        return sm_format(arena, "shard %s as %s", sm_site_name(arena, e->plan, own),
                         sm_placement_text_for(e->plan, own, c->node->results[0]->placement));
    const char *uncut = undone_cut(e, c->node);
    if (uncut)
        return uncut;
    if (x->from.count && x->to.count && x->from.at[0] != x->to.at[0])
        return sm_format(arena, "make the shardings of %s and %s agree",
                         sm_site_name(arena, e->plan, x->from.at[0]),
                         sm_site_name(arena, e->plan, x->to.at[0]));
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
    if (!is_explicit(node, use) && sm_node_is_exchange(node))
        x.remedy = remedy_for(e, c, &x, demand);
    return x;
}

static void index_sites(explainer *e)
{
    for (int v = 0; v < e->plan->provenance_count; v++)
        for (const sm_cause *cause = e->plan->provenance[v].causes; cause; cause = cause->next)
            if (!cause->axis && cause->site->kind == SM_ON_OP)
                *sm_map_slot(&e->sites, &cause->site->origin, sizeof(sm_origin *)) =
                    (void *)cause->site;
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
    explainer e = {analysis, plan, sm_find_uses(scratch, plan->graph), {.arena = scratch}};
    sm_map repeats = {.arena = scratch};
    index_sites(&e);
    analysis->explanations = SM_NEW(analysis->arena, sm_explanation, plan->collectives.count);
    for (int i = 0; i < plan->collectives.count; i++) {
        analysis->explanations[i] = explain(&e, &plan->collectives.at[i]);
        analysis->explanations[i].group = join_group(analysis, &repeats, i);
    }
    sm_arena_destroy(scratch);
}

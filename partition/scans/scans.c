/* Finds the scans to rewrite, and keeps what is needed to undo that. */
#include "partition/scans/scans.h"

#include "partition/scans/rewrites.h"

typedef struct {
    sm_region *region;
    sm_region before;
} changed_region;

typedef struct {
    sm_value **use, *before;
} changed_use;

struct sm_scan_rewrite {
    const sm_prepared_program *program;
    const sm_preferred_placements *preferred;
    sm_graph *graph;
    int value_count, node_count; /* before */
    sm_value **replacements;     /* by the id of a loop's result */
    SM_LIST(changed_region) regions;
    SM_LIST(changed_use) uses;
};

static bool rewrite_loop(sm_scan_rewrite *w, sm_region *region, const sm_node *loop)
{
    sm_scan_loop scan;
    if (!sm_find_scan(w->program, loop, &scan))
        return false;
    sm_emitter e = {w->graph, region, loop->origin};
    sm_value **results = sm_spread_scan(w->program, w->preferred, &e, &scan);
    if (!results)
        results = sm_pipeline_trips(w->program, w->preferred, &e, &scan);
    if (results && !w->replacements)
        w->replacements = SM_NEW(w->program->arena, sm_value *, w->value_count);
    for (int i = 0; results && i < loop->result_count; i++)
        w->replacements[loop->results[i]->id] = results[i];
    return results;
}

static bool has_control_flow(const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++)
        if (sm_op_is_control(region->nodes.at[n]->op))
            return true;
    return false;
}

static void rewrite_region(sm_scan_rewrite *w, sm_region *region)
{
    if (!has_control_flow(region))
        return;
    const sm_region before = *region;
    SM_PUSH(w->program->arena, w->regions, (changed_region){region, before});
    region->nodes.at = NULL;
    region->nodes.count = region->nodes.capacity = 0;
    for (int n = 0; n < before.nodes.count; n++) {
        sm_node *node = before.nodes.at[n];
        if (rewrite_loop(w, region, node))
            continue;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            rewrite_region(w, node->regions[r]);
        SM_PUSH(w->graph->arena, region->nodes, node);
    }
}

/* A loop's replacement may itself be a result of an earlier loop. */
static void replace_all(sm_scan_rewrite *w, sm_value **uses, int count)
{
    for (sm_value **use = uses; use && use < uses + count; use++) {
        while ((*use)->id < w->value_count && w->replacements[(*use)->id]) {
            SM_PUSH(w->program->arena, w->uses, (changed_use){use, *use});
            *use = w->replacements[(*use)->id];
        }
    }
}

static void replace_uses(sm_scan_rewrite *w, const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        replace_all(w, node->operands, node->operand_count);
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            replace_uses(w, node->regions[r]);
    }
    replace_all(w, region->results.at, region->results.count);
}

sm_scan_rewrite *sm_rewrite_scans(const sm_prepared_program *program,
                                  const sm_preferred_placements *preferred)
{
    sm_graph *graph = program->graph;
    sm_scan_rewrite w = {program, preferred, graph, graph->value_count,
                         .node_count = graph->node_count};
    if (program->devices->count == 1)
        return NULL;
    rewrite_region(&w, graph->body);
    if (!w.replacements)
        return NULL;
    replace_uses(&w, graph->body);
    return SM_COPY(program->arena, &w, 1);
}

void sm_undo_scan_rewrite(const sm_scan_rewrite *rewrite)
{
    for (int i = rewrite->uses.count - 1; i >= 0; i--)
        *rewrite->uses.at[i].use = rewrite->uses.at[i].before;
    for (int i = 0; i < rewrite->regions.count; i++)
        *rewrite->regions.at[i].region = rewrite->regions.at[i].before;
    rewrite->graph->value_count = rewrite->value_count;
    rewrite->graph->node_count = rewrite->node_count;
}

/* A scan that stays in place gathers its stacks, and keeps its own whole. Inner loops mostly work
 * in the state of the outermost, so only that counts. */
static double held_bytes(const sm_region *region, bool in_loop)
{
    double bytes = 0;
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        bool loops = node->op == SM_OP_WHILE;
        bool holds = sm_op_describe(node->op)->exchange || (loops && !in_loop);
        for (int i = 0; holds && i < node->result_count; i++)
            bytes += (double)sm_placement_bytes(node->results[i]->placement,
                                                node->results[i]->shape.type);
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            bytes += held_bytes(node->regions[r], in_loop || loops);
    }
    return bytes;
}

/* Tensors are split because they are large, so a byte that is held weighs much more here than in
 * the choice for one op. */
double sm_scan_memory_price(const sm_graph *plan)
{
    return held_bytes(plan->body, false) / 4;
}

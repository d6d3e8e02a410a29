/* Runs the analyses of a plan, and names the sites and values that they refer to. */
#include "report/plan/analysis.h"

#include "partition/memory/storage.h"
#include "report/labels.h"

sm_analysis sm_analyse(sm_arena *arena, const sm_plan *plan, const sm_machine *machine)
{
    plan = sm_plan_view(arena, plan);
    sm_analysis analysis = {arena, plan, machine, .cost = sm_plan_cost(arena, plan, machine)};
    sm_explain_collectives(&analysis);
    sm_trace_memory(&analysis);
    sm_find_waste(&analysis);
    return analysis;
}

static const char *port_name(sm_arena *arena, const char *side, const sm_port *ports, int index)
{
    return ports[index].name ? sm_format(arena, "%s %s", side, ports[index].name)
                             : sm_format(arena, "%s %d", side, index);
}

const char *sm_site_name(sm_arena *arena, const sm_plan *plan, const sm_site *site)
{
    if (site->kind == SM_ON_INPUT)
        return port_name(arena, "input", plan->graph->inputs.at, site->port);
    if (site->kind == SM_ON_OUTPUT)
        return port_name(arena, "output", plan->graph->outputs.at, site->port);
    return sm_format(arena, "op %s", sm_short_origin_text(site->origin).text);
}

/* The origin of one result of a node. A fusion is named after its last op, but may give the results
 * of other ops too. */
static const sm_origin *origin_of_result(const sm_node *producer, int index)
{
    bool inner = (producer->op == SM_OP_FUSION || producer->op == SM_OP_NEST) &&
                 !sm_fusion_reduces(producer, index) &&
                 producer->regions[0]->results.at[index]->node;
    return inner ? producer->regions[0]->results.at[index]->node->origin : producer->origin;
}

const char *sm_value_name(sm_arena *arena, const sm_plan *plan, const sm_value *value)
{
    const sm_node *producer = value->node ? value->node : value->region->owner;
    if (!producer)
        return port_name(arena, "input", plan->graph->inputs.at, value->index);
    const char *name =
        sm_format(arena, "%s", sm_short_origin_text(origin_of_result(producer, value->index)).text);
    return sm_node_is_exchange(producer)
               ? sm_format(arena, "%s for %s", sm_node_kind(plan, producer), name)
               : name;
}

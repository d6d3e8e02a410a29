/* Runs the analyses of a plan, and names the sites, placements and values that they refer to. */
#include "report/plan/analysis.h"

#include "base/text/strbuf.h"
#include "partition/memory/storage.h"
#include "report/labels.h"
#include "sharding/mesh.h"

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

static const sm_axis *mesh_axis(sm_devices *devices, const sm_mesh *mesh, int axis)
{
    int64_t stride = 1;
    for (int a = axis + 1; a < mesh->axis_count; a++)
        stride *= mesh->axes[a].size;
    int32_t *coord = SM_NEW(devices->arena, int32_t, devices->count);
    for (int i = 0; i < devices->count; i++)
        coord[mesh->device_ids.count ? mesh->device_ids.at[i] : i] =
            (int32_t)(i / stride % mesh->axes[axis].size);
    return sm_axis_from(devices, coord);
}

/* Prints the mesh axes that `axis` consists of, major first. Returns whether they make up all of
 * it. */
static bool spell_axis(sm_devices *devices, const sm_mesh *mesh, const sm_axis *axis,
                       sm_strbuf *text)
{
    const char *separator = "";
    for (int a = 0; axis && a < mesh->axis_count; a++) {
        int size = (int)mesh->axes[a].size;
        if (size == 1 || axis->size % size ||
            sm_axis_major(devices, axis, size) != mesh_axis(devices, mesh, a))
            continue;
        sm_strbuf_print(text, "%s\"%s\"", separator, mesh->axes[a].name);
        separator = ", ";
        axis = sm_axis_minor(devices, axis, size);
        a = -1;
    }
    return !axis;
}

static const char *spell_placement(sm_devices *devices, const sm_mesh *mesh,
                                   const sm_placement *placement)
{
    bool named = mesh && sm_mesh_size(mesh) == devices->count && !placement->holders;
    sm_strbuf text = {.arena = devices->arena};
    sm_strbuf_print(&text, "[");
    for (int d = 0; named && d < placement->rank; d++) {
        sm_strbuf_print(&text, "%s{", d ? ", " : "");
        named = spell_axis(devices, mesh, placement->dim[d]->axis, &text);
        sm_strbuf_print(&text, "}");
    }
    sm_strbuf_print(&text, "]");
    return named ? text.data : sm_placement_text(devices->arena, placement);
}

const char *sm_placement_text_for(const sm_plan *plan, const sm_site *site,
                                  const sm_placement *placement)
{
    const sm_mesh *mesh = site->sharding->named ? site->sharding->named->mesh : NULL;
    void **text = sm_devices_memo(plan->devices, "spelling", mesh, placement, 0);
    if (!*text)
        *text = (void *)spell_placement(plan->devices, mesh, placement);
    return *text;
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

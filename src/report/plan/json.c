/* A plan's report as JSON. */
#include "report/plan/report.h"

#include "partition/memory/scratch.h"
#include "report/json_output.h"
#include "report/plan/charts.h"
#include "report/plan/host_report.h"
#include "report/plan/pipelines.h"
#include "report/plan/spelling.h"
#include "report/search.h"

/* The state of one report. Many ports and collectives share few placements and annotations, so the
 * text of each is made once. */
typedef struct {
    sm_arena *arena;
    const sm_analysis *analysis;
    const sm_plan *plan;
    json_t *grids;
    sm_map grid_numbers, texts;
} writer;

static json_t *sharding_json(writer *w, const sm_sharding *sharding)
{
    if (!sharding)
        return json_null();
    void **text = sm_map_slot(&w->texts, &sharding, sizeof(sm_sharding *));
    if (!*text)
        *text = (void *)sm_sharding_text(w->arena, sharding);
    return sm_json_string(w->arena, *text);
}

static const char *placement_text(writer *w, const sm_placement *placement)
{
    void **text = sm_map_slot(&w->texts, &placement, sizeof(sm_placement *));
    if (!*text)
        *text = (void *)sm_placement_text(w->arena, placement);
    return *text;
}

static json_t *grid_json(const writer *w, const sm_placement *placement)
{
    enum { MAX_DRAWN = 256 };
    json_t *tiles = json_array();
    int count = 1;
    for (int d = 0; d < placement->rank; d++) {
        tiles = sm_json_append(tiles, json_integer(sm_axis_size(placement->dim[d]->axis)));
        count *= sm_axis_size(placement->dim[d]->axis);
    }
    int first[MAX_DRAWN] = {0};
    for (int device = w->plan->device_count - 1; count <= MAX_DRAWN && device >= 0; device--) {
        if (!sm_placement_holds(placement, device))
            continue;
        int tile = 0;
        for (int d = 0; d < placement->rank; d++) {
            const sm_axis *axis = placement->dim[d]->axis;
            tile = tile * sm_axis_size(axis) + sm_axis_coord(axis, device);
        }
        first[tile] = device;
    }
    json_t *holders = count <= MAX_DRAWN ? json_array() : json_null();
    for (int tile = 0; count <= MAX_DRAWN && tile < count; tile++)
        holders = sm_json_append(holders, json_integer(first[tile]));
    return json_pack("{so so}", "tiles", tiles, "holders", holders);
}

static int grid_number(writer *w, const sm_placement *placement)
{
    const void *key[SM_MAX_RANK + 1] = {placement->holders};
    for (int d = 0; d < placement->rank; d++)
        key[d + 1] = placement->dim[d]->axis;
    void **slot = sm_map_slot(&w->grid_numbers, key, (size_t)(placement->rank + 1) * sizeof *key);
    if (!*slot) {
        int number = (int)json_array_size(w->grids);
        *slot = SM_COPY(w->arena, &number, 1);
        w->grids = sm_json_append(w->grids, grid_json(w, placement));
    }
    return *(const int *)*slot;
}

static json_t *ports_json(writer *w, const sm_port *ports, sm_values values)
{
    json_t *list = json_array();
    for (int i = 0; i < values.count; i++) {
        const sm_value *value = values.at[i];
        bool is_output = ports == w->plan->graph->outputs.at;
        const sm_shape *shape =
            (is_output ? sm_plan_output_shape : sm_plan_input_shape)(w->plan, i);
        /* clang-format off */
        list = sm_json_append(list, json_pack("{si so ss so so ss so si so sb}",
            "index", i,
            "name", sm_json_string(w->arena, ports[i].name),
            "type", sm_type_name(shape->type),
            "shape", sm_json_sizes(shape),
            "annotation", sharding_json(w, ports[i].sharding),
            "placement", placement_text(w, value->placement),
            "partition_spec", sm_json_string(w->arena, sm_partition_spec_text(w->plan, value->placement)),
            "grid", grid_number(w, value->placement),
            "bytes_per_device", sm_json_count(sm_tile_bytes(value)),
            "donated", ports[i].donated));
        /* clang-format on */
    }
    return list;
}

static json_t *sites_json(writer *w, const sm_sites *sites)
{
    json_t *list = json_array();
    for (int i = 0; i < sites->count; i++) {
        const sm_site *site = sites->at[i];
        /* clang-format off */
        list = sm_json_append(list, json_pack("{so so}",
            "on", sm_json_string(w->arena, sm_site_name(w->arena, w->plan, site)),
            "sharding", sharding_json(w, site->sharding)));
        /* clang-format on */
    }
    return list;
}

static json_t *remedy_json(const sm_remedy *remedy)
{
    if (!remedy)
        return json_null();
    /* clang-format off */
    return json_pack("{so sf sI sI}",
        "spec", json_loads(remedy->spec, 0, NULL),
        "step_seconds", remedy->step_seconds,
        "peak_bytes_per_device", (json_int_t)remedy->peak_bytes,
        "bytes_sent_per_device", (json_int_t)remedy->bytes_sent);
    /* clang-format on */
}

static json_t *collective_json(writer *w, const sm_collective *c, const sm_explanation *x)
{
    const sm_cost *cost = &w->analysis->cost;
    const sm_remedy *remedy = w->analysis->groups.at[x->group].remedy;
    bool is_first = c == &w->plan->collectives.at[w->analysis->groups.at[x->group].first];
    /* clang-format off */
    return json_pack("{ss sI si sI sb so so so so ss so ss ss so so so so so so so sf sb si}",
        "kind", c->kind,
        "bytes", (json_int_t)c->bytes,
        "group_size", c->group_size,
        "count", (json_int_t)c->count,
        "count_known", c->count_known,
        "op", sm_json_string(w->arena, c->origin->name),
        "scope", sm_json_string(w->arena, c->origin->scope),
        "source", sm_json_place(w->arena, c->origin->source),
        "reason", sm_json_string(w->arena, c->reason),
        "type", sm_type_name(c->shape.type),
        "shape", sm_json_sizes(&c->shape),
        "from", c->from,
        "to", c->to,
        "from_spelling", sm_json_string(w->arena, sm_collective_side_text(w->plan, c, false)),
        "to_spelling", sm_json_string(w->arena, sm_collective_side_text(w->plan, c, true)),
        "uneven", sm_json_string(w->arena, x->uneven),
        "from_annotations", sites_json(w, &x->from),
        "to_annotations", sites_json(w, &x->to),
        "remedy", sm_json_string(w->arena, remedy ? remedy->change : NULL),
        "remedy_plan", remedy_json(is_first ? remedy : NULL),
        "seconds", cost->node_seconds[c->node->id],
        "crosses_network", cost->crosses_network[c->node->id],
        "collective_group", x->group);
    /* clang-format on */
}

static json_t *collectives_json(writer *w)
{
    json_t *list = json_array();
    for (int i = 0; i < w->plan->collectives.count; i++)
        list = sm_json_append(
            list, collective_json(w, &w->plan->collectives.at[i], &w->analysis->explanations[i]));
    return list;
}

static json_t *groups_json(const sm_analysis *a)
{
    json_t *list = json_array();
    for (int i = 0; i < a->groups.count; i++) {
        const sm_collective_group *group = &a->groups.at[i];
        /* clang-format off */
        list = sm_json_append(list, json_pack("{si si so so sf}",
            "first", group->first,
            "members", group->members,
            "count", sm_json_count(group->count),
            "bytes", sm_json_count(group->bytes),
            "seconds", group->seconds));
        /* clang-format on */
    }
    return list;
}

static json_t *summary_json(const sm_plan_summary *s, const sm_cost *cost)
{
    /* clang-format off */
    return json_pack("{sI sI sI sI sI sI sI sI si si so so sf sb sb}",
        "bytes_sent_per_device", (json_int_t)s->bytes_sent,
        "temp_bytes_per_device", (json_int_t)s->temp_bytes,
        "peak_bytes_per_device", (json_int_t)s->peak_bytes,
        "input_bytes_per_device", (json_int_t)s->input_bytes,
        "output_bytes_per_device", (json_int_t)s->output_bytes,
        "scratch_bytes_per_device", (json_int_t)(s->workspace.scratch_bytes + s->workspace.table_bytes),
        "staging_bytes_per_device", (json_int_t)s->workspace.staging_bytes,
        "host_value_bytes_per_device", (json_int_t)s->workspace.host_value_bytes,
        "fixed_bytes_per_thread", SM_FIXED_THREAD_BYTES,
        "fixed_bytes_per_rank", SM_FIXED_RANK_BYTES,
        "flops_per_device", sm_json_count(s->flops),
        "memory_traffic_per_device", sm_json_count(s->memory_traffic),
        "step_seconds", cost->step_seconds,
        "flops_known", s->flops_known,
        "counts_known", s->counts_known);
    /* clang-format on */
}

static json_t *modelled_json(const sm_analysis *a)
{
    const sm_cost *cost = &a->cost;
    /* clang-format off */
    return json_pack("{so sb sf sf sf sf sf sf sf ss}",
        "machine", sm_json_string(a->arena, a->machine->name),
        "measured", a->machine->measured,
        "arithmetic_seconds", cost->arithmetic_seconds,
        "memory_seconds", cost->memory_seconds,
        "compute_seconds", cost->compute_seconds,
        "communication_seconds", cost->communication_seconds,
        "hidden_seconds", cost->hidden_seconds,
        "host_seconds", cost->host_seconds,
        "utilization", cost->utilization,
        "bottleneck", sm_resource_name(cost->bottleneck));
    /* clang-format on */
}

static json_t *warnings_json(const sm_analysis *a)
{
    const sm_graph *graph = a->plan->graph;
    json_t *list = json_array();
    for (int i = 0; i < graph->warnings.count; i++)
        list = sm_json_append(list, sm_json_string(a->arena, graph->warnings.at[i]));
    for (int i = 0; i < a->warnings.count; i++)
        list = sm_json_append(list, sm_json_string(a->arena, a->warnings.at[i]));
    return list;
}

json_t *sm_plan_report_json(const sm_analysis *analysis)
{
    sm_arena *arena = analysis->arena;
    const sm_plan *plan = analysis->plan;
    const sm_graph *graph = plan->graph;
    writer w = {arena, analysis, plan, json_array(), {.arena = arena}, {.arena = arena}};
    json_t *inputs = ports_json(&w, graph->inputs.at, graph->body->parameters);
    json_t *outputs = ports_json(&w, graph->outputs.at, graph->body->results);
    /* clang-format off */
    return json_pack("{si so si so so so so so so so so so so so so so so so*}",
        "format_version", SM_REPORT_FORMAT_VERSION,
        "program", sm_json_string(arena, graph->file),
        "devices", plan->device_count,
        "summary", summary_json(&plan->summary, &analysis->cost),
        "modelled", modelled_json(analysis),
        "inputs", inputs,
        "outputs", outputs,
        "grids", w.grids,
        "collectives", collectives_json(&w),
        "collective_groups", groups_json(analysis),
        "pipelines", sm_pipelines_json(arena, plan),
        "transfers", sm_transfers_json(arena, plan),
        "host_clusters", sm_host_clusters_json(arena, plan),
        "memory", sm_memory_json(analysis),
        "ops", sm_ops_json(analysis),
        "timeline", sm_timeline_json(analysis),
        "warnings", warnings_json(analysis),
        "search", sm_search_report_json(arena, graph));
    /* clang-format on */
}

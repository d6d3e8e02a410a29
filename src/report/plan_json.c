/* A plan's report for programs. */
#include "report/plan_report.h"

#include <math.h>

#include "report/host_report.h"
#include "report/json_output.h"

/* A count, exactly where JSON's integers can hold it. */
static json_t *count_json(double count)
{
    return count < 0x1p63 ? json_integer((json_int_t)count) : json_real(fmin(count, 1e300));
}

static json_t *ports_json(sm_arena *arena, const sm_plan *plan, const sm_port *ports,
                          sm_values values)
{
    json_t *list = json_array();
    for (int i = 0; i < values.count; i++) {
        const sm_value *value = values.at[i];
        const char *annotation =
            ports[i].sharding ? sm_sharding_text(arena, ports[i].sharding) : NULL;
        /* clang-format off */
        list = sm_json_append(list, json_pack("{si so ss so so so sb}",
            "index", i,
            "name", sm_json_string(arena, ports[i].name),
            "type", sm_type_name(value->shape.type),
            "shape", sm_json_sizes(ports == plan->graph->outputs.at ? sm_plan_output_shape(plan, i)
                                                                    : &value->shape),
            "annotation", sm_json_string(arena, annotation),
            "placement", sm_json_string(arena, sm_plan_placement_text(arena, plan, value)),
            "donated", ports[i].donated));
        /* clang-format on */
    }
    return list;
}

static json_t *collectives_json(sm_arena *arena, const sm_plan *plan, const sm_machine *machine)
{
    json_t *list = json_array();
    for (int i = 0; i < plan->collectives.count; i++) {
        const sm_collective *c = &plan->collectives.at[i];
        /* clang-format off */
        list = sm_json_append(list, json_pack("{ss sI si sI sb so so so so ss so so so sf}",
            "kind", c->kind,
            "bytes", (json_int_t)c->bytes,
            "group_size", c->group_size,
            "count", (json_int_t)c->count,
            "count_known", c->count_known,
            "op", sm_json_string(arena, c->origin->name),
            "scope", sm_json_string(arena, c->origin->scope),
            "source", sm_json_place(arena, c->origin->source),
            "reason", sm_json_string(arena, c->reason),
            "type", sm_type_name(c->shape.type),
            "shape", sm_json_sizes(&c->shape),
            "from", sm_json_string(arena, c->from),
            "to", sm_json_string(arena, c->to),
            "seconds", sm_collective_seconds(c, machine)));
        /* clang-format on */
    }
    return list;
}

static json_t *summary_json(const sm_plan_summary *s, const sm_cost *cost)
{
    /* clang-format off */
    return json_pack("{sI sI sI sI sI so so sf sb sb}",
        "bytes_sent_per_device", (json_int_t)s->bytes_sent,
        "temp_bytes_per_device", (json_int_t)s->temp_bytes,
        "peak_bytes_per_device", (json_int_t)s->peak_bytes,
        "input_bytes_per_device", (json_int_t)s->input_bytes,
        "output_bytes_per_device", (json_int_t)s->output_bytes,
        "flops_per_device", count_json(s->flops),
        "memory_traffic_per_device", count_json(s->memory_traffic),
        "step_seconds", cost->step_seconds,
        "flops_known", s->flops_known,
        "counts_known", s->counts_known);
    /* clang-format on */
}

sm_status sm_plan_report_json(sm_arena *arena, FILE *stream, const sm_plan *plan,
                              const sm_machine *machine, sm_error *err)
{
    const sm_graph *graph = plan->graph;
    sm_cost cost = sm_plan_cost(plan, machine);
    json_t *warnings = json_array();
    for (int i = 0; i < graph->warnings.count; i++)
        warnings = sm_json_append(warnings, sm_json_string(arena, graph->warnings.at[i]));
    /* clang-format off */
    json_t *report = json_pack("{si so si so s{so sf sf sf} so so so so so so}",
        "format_version", SM_REPORT_FORMAT_VERSION,
        "program", sm_json_string(arena, graph->file),
        "devices", plan->device_count,
        "summary", summary_json(&plan->summary, &cost),
        "modelled",
            "machine", sm_json_string(arena, machine->name),
            "arithmetic_seconds", cost.arithmetic_seconds,
            "memory_seconds", cost.memory_seconds,
            "communication_seconds", cost.communication_seconds,
        "inputs", ports_json(arena, plan, graph->inputs.at, graph->body->parameters),
        "outputs", ports_json(arena, plan, graph->outputs.at, graph->body->results),
        "collectives", collectives_json(arena, plan, machine),
        "transfers", sm_transfers_json(arena, plan),
        "host_clusters", sm_host_clusters_json(arena, plan),
        "warnings", warnings);
    /* clang-format on */
    return sm_json_print(stream, report, err);
}

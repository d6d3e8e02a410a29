/* The memory curve, the timeline and the slowest ops, as JSON. */
#include "report/plan/charts.h"

#include "report/json_output.h"
#include "report/labels.h"
#include "report/plan/spelling.h"

enum { MAX_POINTS = 400, MAX_OPS = 50 };

static json_t *point_json(sm_arena *arena, const sm_memory_point *point)
{
    const sm_origin *origin = point->node ? point->node->origin : &(sm_origin){0};
    /* clang-format off */
    return json_pack("{sI so so}",
        "bytes", (json_int_t)point->bytes,
        "op", sm_json_string(arena, origin->name),
        "source", sm_json_place(arena, origin->source));
    /* clang-format on */
}

/* The memory curve, shortened so that each point is the highest of a run of points. */
static json_t *curve_json(const sm_analysis *a)
{
    json_t *list = json_array();
    const sm_memory_point *points = a->memory_curve.at;
    int count = a->memory_curve.count, run = (int)sm_ceil_div(count, MAX_POINTS);
    for (int start = 0; start < count; start += run) {
        int highest = start;
        for (int i = start; i < start + run && i < count; i++)
            highest = points[i].bytes > points[highest].bytes ? i : highest;
        list = sm_json_append(list, point_json(a->arena, &points[highest]));
    }
    return list;
}

json_t *sm_memory_json(const sm_analysis *analysis)
{
    const sm_analysis *a = analysis;
    json_t *largest = json_array();
    for (int i = 0; i < a->live_at_peak.count; i++) {
        const sm_value *value = a->live_at_peak.at[i].value;
        /* clang-format off */
        largest = sm_json_append(largest, json_pack("{so ss so ss so sI}",
            "value", sm_json_string(a->arena, sm_value_name(a->arena, a->plan, value)),
            "type", sm_type_name(value->shape.type),
            "shape", sm_json_sizes(&value->shape),
            "placement", sm_placement_text(a->arena, value->placement),
            "partition_spec", sm_json_string(a->arena, sm_partition_spec_text(a->plan, value->placement)),
            "bytes", (json_int_t)a->live_at_peak.at[i].bytes));
        /* clang-format on */
    }
    const sm_memory_point *peak = &a->memory_curve.at[a->peak];
    bool known = a->machine->memory_bytes > 0;
    bool fits = sm_machine_holds(a->machine, a->plan->summary.peak_bytes);
    /* clang-format off */
    return json_pack("{so so sI so so so}",
        "capacity_bytes", known ? sm_json_count(a->machine->memory_bytes) : json_null(),
        "fits", known ? json_boolean(fits) : json_null(),
        "live_bytes_at_peak", (json_int_t)peak->bytes,
        "peak", point_json(a->arena, peak),
        "largest", largest,
        "curve", curve_json(a));
    /* clang-format on */
}

typedef struct {
    double compute, communication, host, hidden, hiding;
    const sm_op_cost *longest;
} slice;

static json_t *slice_json(const sm_analysis *a, const slice *s)
{
    const sm_node *node = s->longest->node;
    /* clang-format off */
    return json_pack("{sf sf sf sf sf ss so so}",
        "compute_seconds", s->compute,
        "communication_seconds", s->communication,
        "host_seconds", s->host,
        "hidden_seconds", s->hidden,
        "hiding_seconds", s->hiding,
        "kind", sm_node_kind(a->plan, node),
        "op", sm_json_string(a->arena, node->origin->name),
        "source", sm_json_place(a->arena, node->origin->source));
    /* clang-format on */
}

/* Short ops are taken together until they are long enough to see. */
json_t *sm_timeline_json(const sm_analysis *analysis)
{
    const sm_cost *cost = &analysis->cost;
    double least =
        (cost->compute_seconds + cost->communication_seconds + cost->host_seconds) / MAX_POINTS;
    json_t *list = json_array();
    slice s = {0};
    for (int i = 0; i < cost->ops.count; i++) {
        const sm_op_cost *op = &cost->ops.at[i];
        double *part = op->bound == SM_ON_HOST ? &s.host
                       : op->load.bytes_sent   ? &s.communication
                                               : &s.compute;
        *part += op->seconds;
        *(op->load.bytes_sent ? &s.hidden : &s.hiding) += op->overlapped_seconds;
        s.longest = !s.longest || op->seconds > s.longest->seconds ? op : s.longest;
        bool last = i == cost->ops.count - 1;
        if (last || s.compute + s.communication + s.host > least || op[1].seconds > least) {
            list = sm_json_append(list, slice_json(analysis, &s));
            s = (slice){0};
        }
    }
    return list;
}

typedef struct {
    const sm_op_cost *first;
    double count, flops, bytes, seconds;
} op_group;

static json_t *op_group_json(const sm_analysis *a, const op_group *g)
{
    const sm_node *node = g->first->node;
    const sm_shape *shape = &sm_node_largest_value(node)->shape;
    /* clang-format off */
    return json_pack("{ss so so ss so so so so sf ss}",
        "kind", sm_node_kind(a->plan, node),
        "op", sm_json_string(a->arena, node->origin->name),
        "source", sm_json_place(a->arena, node->origin->source),
        "type", sm_type_name(shape->type),
        "shape", sm_json_sizes(shape),
        "count", sm_json_count(g->count),
        "flops", sm_json_count(g->flops),
        "bytes", sm_json_count(g->bytes),
        "seconds", g->seconds,
        "bound", sm_resource_name(g->first->bound));
    /* clang-format on */
}

json_t *sm_ops_json(const sm_analysis *analysis)
{
    sm_arena *scratch = sm_arena_child(analysis->arena);
    sm_map repeats = {.arena = scratch};
    SM_LIST(op_group *) groups = {0};
    for (int i = 0; i < analysis->cost.ops.count; i++) {
        const sm_op_cost *op = &analysis->cost.ops.at[i];
        if (op->load.bytes_sent || op->bound == SM_ON_HOST || !op->node->result_count)
            continue;
        void **slot = sm_repeat_slot(&repeats, op->node);
        if (!*slot) {
            *slot = SM_COPY(scratch, &(op_group){.first = op}, 1);
            SM_PUSH(scratch, groups, *slot);
        }
        op_group *g = *slot;
        g->count += op->count;
        g->flops += op->count * op->load.flops;
        g->bytes += op->count * op->load.bytes;
        g->seconds += op->seconds;
    }
    sm_ranked *order = SM_NEW(scratch, sm_ranked, groups.count);
    for (int i = 0; i < groups.count; i++)
        order[i] = (sm_ranked){i, groups.at[i]->seconds};
    sm_sort_heaviest_first(order, groups.count);
    json_t *list = json_array();
    for (int i = 0; i < groups.count && i < MAX_OPS; i++)
        list = sm_json_append(list, op_group_json(analysis, groups.at[order[i].index]));
    sm_arena_destroy(scratch);
    return list;
}

/* Adds up a plan's traffic and memory, and lists its collectives. */
#include "partition/summary.h"

#include <inttypes.h>
#include <math.h>

#include "partition/cost/load.h"
#include "partition/memory/memory.h"
#include "partition/memory/workspace.h"
#include "partition/routed/routed.h"
#include "partition/scans/scans.h"
#include "sharding/exchange.h"

typedef struct {
    sm_arena *arena, *temporary;
    sm_plan *plan;
} surveyor;

/* A region's share of the totals. */
typedef struct {
    int64_t count;
    bool count_known;
    int64_t *sent; /* by device */
    double memory_traffic;
} tally;

static int64_t saturating_product(int64_t a, int64_t b)
{
    int64_t product;
    return sm_checked_mul(a, b, &product) ? product : INT64_MAX;
}

static void add_saturating(int64_t *total, int64_t amount)
{
    if (!sm_checked_add(*total, amount, total))
        *total = INT64_MAX;
}

static const char *placement_text(sm_devices *devices, const sm_placement *placement)
{
    void **slot = sm_devices_memo(devices, "text", placement, NULL, 0);
    if (!*slot)
        *slot = (void *)sm_placement_text(devices->arena, placement);
    return *slot;
}

/* The op or input that computed a value, seen through the nodes that only move it. */
static const char *producer_name(const sm_graph *graph, const sm_value *value)
{
    while (value->node && (value->node->op == SM_OP_EXCHANGE || value->node->op == SM_OP_CROP ||
                           value->node->op == SM_OP_SETTLE))
        value = value->node->operands[0];
    if (!value->node)
        return value->region->owner ? "the loop's state" : graph->inputs.at[value->index].name;
    return value->node->origin->name ? value->node->origin->name : sm_op_name(value->node->op);
}

/* The op in a host cluster that gives one of its results. */
static const char *result_name(const sm_value *result)
{
    const sm_host_cluster *cluster = result->node->cluster;
    for (int n = 0; n < cluster->nodes.count; n++)
        for (int i = 0; i < cluster->nodes.at[n]->result_count; i++)
            if (cluster->nodes.at[n]->results[i] == cluster->outputs.at[result->index])
                return cluster->nodes.at[n]->origin->name;
    return NULL;
}

static const char *reason_for(const surveyor *s, const sm_node *node, const sm_collective *c)
{
    const sm_placement *from = node->operands[0]->placement;
    const char *producer = producer_name(s->plan->graph, node->operands[0]);
    const char *user = node->origin->name ? node->origin->name : "its user";
    if (node->op == SM_OP_SETTLE)
        return sm_format(
            s->arena, "%s leaves a partial %s over %d devices, and %s needs the total, %s",
            producer, sm_monoid_name(from->reduction), from->partial->size, user, c->to);
    return sm_format(s->arena, "%s is %s, and %s needs it %s", producer, c->from, user, c->to);
}

/* Lists a node that sends bytes[d] from each device d. `c` gives its kind, bytes and group size. */
static sm_collective *add_collective(const surveyor *s, const sm_node *node, const tally *t,
                                     const int64_t *bytes, sm_collective c)
{
    sm_devices *devices = s->plan->devices;
    for (int d = 0; d < devices->count; d++)
        add_saturating(&t->sent[d], saturating_product(bytes[d], t->count));
    c.count = t->count;
    c.count_known = t->count_known;
    c.origin = node->origin;
    c.node = node;
    c.shape = node->results[0]->shape;
    c.from = placement_text(devices, node->operands[0]->placement);
    c.to = placement_text(devices, node->results[0]->placement);
    SM_PUSH(s->arena, s->plan->collectives, c);
    return &s->plan->collectives.at[s->plan->collectives.count - 1];
}

static void survey_exchange(const surveyor *s, const sm_node *node, const tally *t)
{
    const sm_value *operand = node->operands[0], *result = node->results[0];
    const sm_traffic *traffic = sm_exchange_traffic(s->plan->devices, operand->placement,
                                                    result->placement, result->shape.type);
    if (traffic->pattern == SM_PATTERN_LOCAL)
        return;
    sm_collective *c = add_collective(s, node, t, traffic->bytes,
                                      (sm_collective){.kind = sm_pattern_name(traffic->pattern),
                                                      .bytes = traffic->most_bytes,
                                                      .group_size = traffic->group_size});
    c->reason = reason_for(s, node, c);
}

static void survey_routed(const surveyor *s, const sm_node *node, const tally *t)
{
    sm_collective c = {.kind = sm_op_name(node->op),
                       .bytes = sm_routed_most_bytes(node),
                       .group_size = (int)sm_attr_int(node, SM_ATTR_GROUP_SIZE)};
    if (sm_is_routed_look_up(node) && sm_constant_indices(node))
        c.reason = "its indices are constants, so each window goes straight to where it is needed";
    else
        c.reason = sm_format(s->arena,
                             "its routes depend on data, so its bytes are the worst case; evenly "
                             "spread routes send %" PRId64,
                             sm_attr_int(node, SM_ATTR_USUAL_BYTES));
    if (c.bytes)
        add_collective(s, node, t, sm_attr_list(node, SM_ATTR_MOST_BYTES).at, c);
}

static void survey_host(const surveyor *s, const sm_node *node, const tally *t)
{
    if (node->op == SM_OP_HOST) {
        SM_PUSH(s->arena, s->plan->clusters, node->cluster);
        return;
    }
    const sm_value *value = node->operands[0];
    bool to_host = node->op == SM_OP_SEND;
    const char *key = sm_format(s->arena, "host%d.%s.%d", node->cluster->number,
                                to_host ? "args" : "results", s->plan->transfers.count);
    const char *name = to_host ? producer_name(s->plan->graph, value) : result_name(value);
    SM_PUSH(s->arena, s->plan->transfers,
            (sm_host_transfer){node->cluster, key, to_host, t->count, name, value->shape});
}

static void survey_region(const surveyor *s, const sm_region *region, tally *t);

static void survey_while(const surveyor *s, const sm_node *node, tally *t)
{
    bool counted = sm_most_trips(node) >= 0;
    tally loop = {saturating_product(t->count, counted ? sm_most_trips(node) : 1),
                  t->count_known && counted, t->sent, 0};
    s->plan->summary.counts_known &= counted;
    survey_region(s, node->regions[1], &loop);
    /* A counted loop never runs its condition, and that of a bounded one sends nothing. Any other
     * runs it once more than its body. */
    loop.count = saturating_product(loop.count, 2);
    if (!counted)
        survey_region(s, node->regions[0], &loop);
    t->memory_traffic += sm_busy_share(node) * loop.memory_traffic;
}

static void survey_conditional(const surveyor *s, const sm_node *node, tally *t)
{
    int devices = s->plan->device_count;
    bool diverges = node->operands[0]->placement->manual != NULL;
    int64_t *max_sent = SM_NEW(s->temporary, int64_t, devices);
    double memory_traffic = 0;
    for (int r = 0; r < node->region_count; r++) {
        /* Where devices take different branches, all may run. */
        tally branch = {t->count, t->count_known,
                        diverges ? t->sent : SM_NEW(s->temporary, int64_t, devices), 0};
        survey_region(s, node->regions[r], &branch);
        for (int d = 0; !diverges && d < devices; d++)
            max_sent[d] = sm_max(max_sent[d], branch.sent[d]);
        memory_traffic = fmax(memory_traffic, branch.memory_traffic);
    }
    for (int d = 0; d < devices; d++)
        add_saturating(&t->sent[d], max_sent[d]);
    t->memory_traffic += memory_traffic;
}

static void survey_region(const surveyor *s, const sm_region *region, tally *t)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (node->op == SM_OP_WHILE)
            survey_while(s, node, t);
        else if (node->op == SM_OP_CONDITIONAL)
            survey_conditional(s, node, t);
        else if (node->op == SM_OP_EXCHANGE || node->op == SM_OP_SETTLE)
            survey_exchange(s, node, t);
        else if (sm_node_is_routed(node))
            survey_routed(s, node, t);
        else if (node->cluster)
            survey_host(s, node, t);
        else
            t->memory_traffic += (double)t->count * sm_node_load(s->temporary, s->plan, node).bytes;
    }
}

static int64_t device_bytes(const sm_memory_plan *memory, const sm_value *value)
{
    return memory->buffer_of[value->id]->offloaded ? 0 : memory->storage[value->id].bytes;
}

/* Adds up the memory. Outputs are assumed to reuse donated inputs as far as they can, which leaves
 * the most to count as temporary. */
static void survey_memory(sm_arena *arena, sm_plan *plan)
{
    const sm_graph *graph = plan->graph;
    sm_plan_summary *summary = &plan->summary;
    int64_t donated = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        int64_t bytes = device_bytes(plan->memory, graph->body->parameters.at[i]);
        add_saturating(&summary->input_bytes, bytes);
        add_saturating(&donated, graph->inputs.at[i].donated ? bytes : 0);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        add_saturating(&summary->output_bytes,
                       device_bytes(plan->memory, graph->body->results.at[i]));
    summary->workspace = sm_plan_workspace(arena, plan);
    summary->peak_bytes = plan->memory->bytes + sm_workspace_bytes(&summary->workspace);
    summary->offloaded_bytes = plan->memory->offloaded_bytes;
    int64_t beyond_inputs = sm_max(plan->memory->bytes - summary->input_bytes, 0);
    summary->temp_bytes = sm_max(beyond_inputs - sm_max(summary->output_bytes - donated, 0), 0);
}

void sm_plan_summarize(sm_arena *arena, sm_plan *plan)
{
    const surveyor s = {arena, sm_arena_child(arena), plan};
    tally total = {1, true, SM_NEW(s.temporary, int64_t, plan->device_count), 0};
    plan->summary.counts_known = true;
    survey_region(&s, plan->graph->body, &total);
    for (int d = 0; d < plan->device_count; d++)
        plan->summary.bytes_sent = sm_max(plan->summary.bytes_sent, total.sent[d]);
    plan->summary.memory_traffic = total.memory_traffic;
    survey_memory(arena, plan);
    sm_arena_destroy(s.temporary);
}

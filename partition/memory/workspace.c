/* Adds up kernels' scratch, the staging of messages and the values of host code. A plan does not
 * know where its devices lie, so staging is counted as if each had a host of its own. */
#include "partition/memory/workspace.h"

#include <math.h>

#include "base/limits.h"
#include "partition/memory/memory.h"
#include "partition/memory/scratch.h"
#include "partition/routed/routed.h"
#include "sharding/exchange.h"

typedef struct {
    sm_arena *arena;
    const sm_plan *plan;
    double scratch, tables, host_values;
    SM_LIST(sm_planned_buffer *) staging;
} survey;

/* Rounds bytes up, and caps them so that four such figures and a plan's buffers add up without
 * overflow. */
static int64_t whole_bytes(double bytes)
{
    return (int64_t)fmin(ceil(bytes), (double)SM_MAX_PLAN_BYTES / 2);
}

/* Staging */

/* Whether the boxes of `cuts` divide a row-major tile of `tiles` into unbroken runs of memory. */
static bool cuts_into_runs(sm_devices *devices, const sm_placement *tiles, const sm_placement *cuts)
{
    bool outermost = true;
    for (int d = 0; d < tiles->rank; d++) {
        if (!outermost && !sm_split_covers(devices, cuts->dim[d], tiles->dim[d]))
            return false;
        outermost &= tiles->dim[d]->longest <= 1;
    }
    return true;
}

/* Whether each device's share of an all-reduce is one run of memory. The first dimension of a tile
 * is shared out, if it is long enough to cut evenly. */
static bool shares_are_runs(const sm_placement *total, int group)
{
    int64_t length = total->rank > 1 ? total->dim[0]->longest : 0;
    return group == 2 || length % group == 0 || length >= 8 * (int64_t)group;
}

/* The staging for the terms that a device receives, which wait until they can be added in their
 * fixed order. */
static double term_bytes(const sm_node *settle, const sm_traffic *traffic)
{
    const sm_value *terms = settle->operands[0], *total = settle->results[0];
    double others = terms->placement->partial->size - 1;
    double elements = (double)total->placement->largest;
    return (traffic->pattern == SM_PATTERN_ALL_REDUCE ? elements : others * elements) *
           fmax(sm_type_size(total->shape.type), 4);
}

/* The staging for an exchange. A piece that is one run of memory is sent or received in place, and
 * any other is packed. */
static double staging_bytes(const sm_plan *plan, const sm_node *node)
{
    if (sm_node_is_routed(node))
        return (double)sm_routed_staging_bytes(plan->memory->storage, node);
    const sm_value *operand = node->operands[0], *result = node->results[0];
    const sm_placement *from = operand->placement, *to = result->placement;
    const sm_storage *source = &plan->memory->storage[operand->id];
    const sm_storage *target = &plan->memory->storage[result->id];
    sm_devices *devices = plan->devices;
    const sm_traffic *traffic = sm_exchange_traffic(devices, from, to, result->shape.type);
    if (traffic->pattern == SM_PATTERN_LOCAL)
        return 0;
    double sent = (double)traffic->most_bytes;
    bool sends_runs = source->dense && cuts_into_runs(devices, from, to);
    if (traffic->pattern == SM_PATTERN_ALL_REDUCE && !shares_are_runs(to, traffic->group_size))
        return term_bytes(node, traffic) +
               1.5 * sent; /* the gathered half is packed at both ends */
    if (node->op == SM_OP_SETTLE)
        return term_bytes(node, traffic) + (sends_runs ? 0 : sent);
    bool receives_runs =
        target->kind == SM_PATCHES || (target->dense && cuts_into_runs(devices, to, from));
    double received =
        (double)sm_exchange_most_missing(devices, from, to) * sm_type_size(result->shape.type);
    return (sends_runs ? 0 : sent) + (receives_runs ? 0 : received);
}

static void add_staging(survey *s, const sm_node *node)
{
    const sm_node *until = s->plan->pending[node->id].until;
    const int *positions = s->plan->memory->positions;
    sm_planned_buffer staging = {.id = s->staging.count,
                                 .bytes = whole_bytes(staging_bytes(s->plan, node)),
                                 .first = positions[node->id],
                                 .last = positions[(until ? until : node)->id]};
    if (s->plan->pending[node->id].prefetch) {
        const sm_planned_buffer *result = s->plan->memory->buffer_of[node->results[0]->id];
        staging.first = result->first;
        staging.last = result->last;
    }
    if (staging.bytes)
        SM_PUSH(s->arena, s->staging, SM_COPY(s->arena, &staging, 1));
}

/* Host code */

typedef struct {
    double values, scratch;
} host_memory;

/* The interpreter keeps every result until its cluster ends, and a loop's state twice. */
static sm_status add_host_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    host_memory *memory = context;
    bool shares_memory = node->op == SM_OP_CONSTANT || node->op == SM_OP_BARRIER ||
                         node->op == SM_OP_CONSTRAIN || node->op == SM_OP_CONDITIONAL;
    for (int i = 0; !shares_memory && i < node->result_count; i++)
        if (sm_shape_is_static(&node->results[i]->shape))
            memory->values += (node->op == SM_OP_WHILE ? 2 : 1) *
                              (double)sm_shape_bytes(&node->results[i]->shape);
    sm_scratch scratch = sm_scratch_for_whole(node);
    memory->scratch = fmax(memory->scratch, scratch.bytes + scratch.table_bytes);
    return SM_OK;
}

static double cluster_bytes(const sm_host_cluster *cluster)
{
    const sm_region members = {.nodes = {cluster->nodes.at, cluster->nodes.count, 0}};
    host_memory memory = {0};
    sm_region_walk(&members, add_host_node, &memory, NULL);
    return memory.values + memory.scratch;
}

static sm_status add_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    survey *s = context;
    if (node->op == SM_OP_HOST) {
        s->host_values = fmax(s->host_values, cluster_bytes(node->cluster));
    } else if (sm_node_is_routed(node)) {
        add_staging(s, node);
        s->tables += (double)sm_routed_table_bytes(node);
    } else if (sm_op_describe(node->op)->exchange || node->cluster) {
        add_staging(s, node);
    } else {
        sm_scratch scratch = sm_scratch_for_tiles(node);
        s->scratch = fmax(s->scratch, scratch.bytes);
        s->tables += scratch.table_bytes;
    }
    return SM_OK;
}

sm_workspace sm_plan_workspace(sm_arena *arena, const sm_plan *plan)
{
    survey s = {.arena = sm_arena_child(arena), .plan = plan};
    sm_region_walk(plan->graph->body, add_node, &s, NULL);
    int64_t staging = sm_place_buffers(s.arena, s.staging.at, s.staging.count);
    sm_arena_destroy(s.arena);
    return (sm_workspace){whole_bytes(s.scratch), whole_bytes(s.tables),
                          whole_bytes((double)staging), whole_bytes(s.host_values)};
}

/* Finds the gathers that the first product of a loop waits for. */
#include "partition/schedule/prefetch.h"

#include "partition/cost/load.h"
#include "partition/memory/stacks.h"

typedef struct {
    sm_arena *arena;
    sm_plan *plan;
    int64_t small_bytes;
} prefetcher;

/* The position at which a control node's last region ends. */
static int end_of(const sm_memory_plan *memory, const sm_node *node)
{
    if (!sm_op_is_control(node->op))
        return memory->positions[node->id];
    const sm_region *last = node->regions[node->region_count - 1];
    return 1 + (last->nodes.count ? end_of(memory, last->nodes.at[last->nodes.count - 1])
                                  : memory->positions[node->id]);
}

/* Host code and routed ops expect that no exchange is under way. */
static bool allows_pending(const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (node->cluster || node->has_side_effect || sm_op_describe(node->op)->routed)
            return false;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            if (!allows_pending(node->regions[r]))
                return false;
    }
    return true;
}

/* The dynamic slice that an exchange reads in place, if that is of a tensor from outside. */
static const sm_node *slice_behind(const sm_memory_plan *memory, const sm_node *exchange)
{
    const sm_storage *storage = &memory->storage[exchange->operands[0]->id];
    if (storage->kind == SM_PATCHES || !storage->roots.count)
        return NULL;
    const sm_value *root = storage->roots.at[0];
    return memory->storage[root->id].is_cursor && root->region == exchange->parent &&
                   root->node->operands[0]->region != root->region
               ? root->node
               : NULL;
}

bool sm_reads_outside_slice(const sm_plan *plan, const sm_node *exchange)
{
    return slice_behind(plan->memory, exchange) != NULL;
}

/* Whether the result has a buffer that starts with it and ends within the trip. */
static bool has_own_buffer(const sm_memory_plan *memory, const sm_node *exchange, int end)
{
    const sm_value *result = exchange->results[0];
    const sm_planned_buffer *buffer = memory->buffer_of[result->id];
    return memory->storage[result->id].dense && buffer->bytes && !buffer->offloaded &&
           buffer->first == memory->positions[exchange->id] && buffer->last < end;
}

/* Gives the bytes that this adds to the loop's memory at most. */
static double try_prefetch(const prefetcher *p, const sm_node *loop, const sm_node *exchange,
                           double room)
{
    sm_memory_plan *memory = p->plan->memory;
    sm_planned_buffer *buffer = memory->buffer_of[exchange->results[0]->id];
    sm_prefetch prefetch = {.slice = slice_behind(memory, exchange)};
    const int end = end_of(memory, loop);
    if (!prefetch.slice || !has_own_buffer(memory, exchange, end) ||
        2 * (double)buffer->bytes > room ||
        sm_node_load(p->arena, p->plan, exchange).bytes_sent <= p->small_bytes ||
        !sm_find_trip_starts(loop, prefetch.slice, prefetch.starts))
        return 0;
    buffer->first = memory->positions[loop->id];
    buffer->last = end;
    sm_arena *arena = p->plan->graph->arena;
    prefetch.spare = SM_COPY(arena, buffer, 1);
    prefetch.spare->id = memory->buffers.count;
    SM_PUSH(arena, memory->buffers, prefetch.spare);
    p->plan->pending[exchange->id].prefetch = SM_COPY(arena, &prefetch, 1);
    return 2 * (double)buffer->bytes;
}

static double prefetch_in_loop(const prefetcher *p, const sm_node *loop, double room)
{
    const sm_region *body = loop->regions[1];
    const int *positions = p->plan->memory->positions;
    int product = 0;
    while (product < body->nodes.count && !sm_node_is_product(body->nodes.at[product]))
        product++;
    if (product == body->nodes.count || sm_attr_int(loop, SM_ATTR_TRIP_COUNT) < 2 ||
        sm_may_diverge(loop) || !allows_pending(body))
        return 0;
    double taken = 0;
    for (int n = 0; n < product; n++) {
        const sm_node *node = body->nodes.at[n], *until = p->plan->pending[node->id].until;
        if (node->op == SM_OP_EXCHANGE &&
            (!until || positions[until->id] < positions[body->nodes.at[product]->id]))
            taken += try_prefetch(p, loop, node, room - taken);
    }
    return taken;
}

static void prefetch_in_region(const prefetcher *p, const sm_region *region, double room)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        const double taken = node->op == SM_OP_WHILE ? prefetch_in_loop(p, node, room) : 0;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            prefetch_in_region(p, node->regions[r], room - taken);
    }
}

void sm_plan_prefetches(sm_arena *arena, sm_plan *plan, int64_t small_bytes, double room)
{
    prefetch_in_region(&(prefetcher){arena, plan, small_bytes}, plan->graph->body, room);
}

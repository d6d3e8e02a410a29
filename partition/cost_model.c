/* A roofline for each op, and latency plus bandwidth for each exchange and host transfer. */
#include "partition/cost_model.h"

#include <math.h>

#include "partition/links.h"

const char *sm_resource_name(sm_resource resource)
{
    static const char *const names[SM_RESOURCE_COUNT] = {
        "arithmetic",        "memory bandwidth", "starting ops",  "link bandwidth",
        "network bandwidth", "latency",          "host transfers"};
    return names[resource];
}

typedef struct {
    sm_arena *arena, *scratch;
    const sm_plan *plan;
    const sm_machine *machine;
    sm_map link_costs; /* by the two placements and the element size */
    sm_cost cost;
} pricer;

/* A cache serves all of the data that fits in it, and none of data that is twice its size. */
static double miss_share(double cache_bytes, double bytes)
{
    return cache_bytes > 0 ? fmin(fmax(bytes / cache_bytes - 1, 0), 1) : 1;
}

/* For data of that size, where a byte costs `weight` bytes' time if it goes as far as memory. */
static double seconds_per_byte(const sm_machine *machine, double bytes, double weight)
{
    double beyond_near = miss_share(machine->near_cache_bytes, bytes);
    double beyond_last = fmin(miss_share(machine->cache_bytes, bytes), beyond_near);
    return (1 - beyond_near) / machine->near_cache_bytes_per_second +
           (beyond_near - beyond_last) / machine->cache_bytes_per_second +
           beyond_last * weight / machine->memory_bytes_per_second;
}

/* Temporaries are taken to be fresh from the op before, so they are in a cache if this op's data
 * fits there. An input was last read a whole step ago. */
static double memory_seconds(const pricer *p, const sm_load *load)
{
    const sm_machine *machine = p->machine;
    double temporaries = load->bytes - load->input_bytes - load->written_bytes;
    double whole_plan = (double)p->plan->summary.peak_bytes;
    double seconds =
        fmax(temporaries, 0) * seconds_per_byte(machine, load->bytes, 1) +
        load->written_bytes * seconds_per_byte(machine, load->bytes, machine->write_cost) +
        load->input_bytes * seconds_per_byte(machine, whole_plan, 1);
    return fmax(seconds, load->transposed_bytes / machine->transposed_bytes_per_second);
}

static double arithmetic_seconds(const sm_machine *machine, const sm_node *node,
                                 const sm_load *load)
{
    double seconds = 0;
    for (int kind = 0; kind < SM_ARITHMETIC_KINDS; kind++)
        seconds += load->flops_in[kind] / machine->flops_per_second[kind];
    if (seconds == 0 || !node->operand_count)
        return seconds;
    /* Rates are for f32. A vector holds half as many f64, and complex flops are four real ones. */
    sm_type type = node->operands[0]->shape.type;
    return seconds * (sm_type_size(sm_type_component(type)) == 8 ? 2 : 1) *
           (sm_type_kind(type) == SM_KIND_COMPLEX ? 4 : 1);
}

static double overlapped(double a, double b, double overlap)
{
    return fmax(a, b) + (1 - overlap) * fmin(a, b);
}

static bool is_product(const sm_node *node)
{
    return node->op == SM_OP_DOT || node->op == SM_OP_RAGGED_DOT || node->op == SM_OP_CONVOLUTION;
}

static void price_kernel(const pricer *p, sm_op_cost *op)
{
    const sm_machine *machine = p->machine;
    double arithmetic = arithmetic_seconds(machine, op->node, &op->load);
    double memory = memory_seconds(p, &op->load);
    double working = overlapped(arithmetic, memory, machine->memory_overlap);
    if (is_product(op->node)) {
        /* A product fetches its operands ahead, but may have to wait for its stores. */
        const sm_load stores = {.bytes = op->load.written_bytes,
                                .written_bytes = op->load.written_bytes};
        working = fmax(
            memory, overlapped(arithmetic, memory_seconds(p, &stores), machine->product_overlap));
    }
    op->seconds = machine->op_seconds + working;
    op->bound = machine->op_seconds > working ? SM_ON_STARTING_OPS
                : arithmetic > memory         ? SM_ON_ARITHMETIC
                                              : SM_ON_MEMORY;
}

static void price_exchange(pricer *p, sm_op_cost *op)
{
    const sm_value *operand = op->node->operands[0], *result = op->node->results[0];
    const intptr_t key[] = {(intptr_t)operand->placement, (intptr_t)result->placement,
                            sm_type_size(result->shape.type)};
    void **slot = sm_map_slot(&p->link_costs, key, sizeof key);
    if (!*slot) {
        sm_link_cost found = sm_exchange_link_cost(p->scratch, p->plan, op->node, p->machine);
        *slot = SM_COPY(p->scratch, &found, 1);
    }
    const sm_link_cost *links = *slot;
    double copying = memory_seconds(p, &op->load);
    p->cost.crosses_network[op->node->id] = links->crosses_network;
    op->seconds = links->latency_seconds + links->transfer_seconds + copying;
    op->bound = !op->load.bytes_sent                               ? SM_ON_MEMORY
                : links->latency_seconds > links->transfer_seconds ? SM_ON_LATENCY
                : links->crosses_network                           ? SM_ON_NETWORK
                                                                   : SM_ON_LINKS;
}

/* Each instance of the tensor passes whole through one host link. Host code itself is free. */
static void price_transfer(const pricer *p, sm_op_cost *op)
{
    op->bound = SM_ON_HOST;
    if (op->node->op == SM_OP_HOST)
        return;
    const sm_link *host = &p->machine->host;
    const sm_shape *shape = &op->node->operands[0]->shape;
    double bytes = sm_shape_is_static(shape) ? (double)sm_shape_bytes(shape) : 0;
    op->seconds = host->latency_seconds + bytes / host->bytes_per_second;
}

static double price_node(pricer *p, const sm_node *node, double count)
{
    sm_op_cost op = {node, count, .load = sm_node_load(p->scratch, p->plan, node)};
    if (node->cluster)
        price_transfer(p, &op);
    else if (sm_node_is_exchange(node))
        price_exchange(p, &op);
    else
        price_kernel(p, &op);
    op.seconds *= count;
    SM_PUSH(p->arena, p->cost.ops, op);
    return p->cost.node_seconds[node->id] = op.seconds;
}

static double price_region(pricer *p, const sm_region *region, double count);

/* A loop of unknown length counts as one trip, and so runs its condition twice. */
static double price_while(pricer *p, const sm_node *node, double count)
{
    if (!sm_attr_present(node, SM_ATTR_TRIP_COUNT)) {
        double condition = price_region(p, node->regions[0], 2 * count);
        return condition + price_region(p, node->regions[1], count);
    }
    double trips = fmin(count * (double)sm_attr_int(node, SM_ATTR_TRIP_COUNT), 0x1p63);
    return price_region(p, node->regions[1], trips);
}

/* Where devices take different branches, all may run. */
static double price_conditional(pricer *p, const sm_node *node, double count)
{
    bool diverges = node->operands[0]->placement->manual != NULL;
    int first = p->cost.ops.count;
    double total = 0;
    for (int r = 0; r < node->region_count; r++) {
        int start = p->cost.ops.count;
        double seconds = price_region(p, node->regions[r], count);
        if (diverges) {
            total += seconds;
        } else if (seconds > total) {
            total = seconds;
            for (int i = start; i < p->cost.ops.count; i++)
                p->cost.ops.at[first + i - start] = p->cost.ops.at[i];
            p->cost.ops.count -= start - first;
        } else {
            p->cost.ops.count = start;
        }
    }
    return total;
}

static double price_region(pricer *p, const sm_region *region, double count)
{
    double seconds = 0;
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (node->op == SM_OP_WHILE)
            seconds += price_while(p, node, count);
        else if (node->op == SM_OP_CONDITIONAL)
            seconds += price_conditional(p, node, count);
        else if (sm_node_runs(p->plan, node))
            seconds += price_node(p, node, count);
    }
    return seconds;
}

/* What the most time waits for. Time that is hidden by overlap does not count. */
static sm_resource find_bottleneck(const sm_cost *cost, const sm_machine *machine)
{
    double seconds[SM_RESOURCE_COUNT] = {0};
    bool compute_is_hidden = cost->compute_seconds < cost->communication_seconds;
    for (int i = 0; i < cost->ops.count; i++) {
        const sm_op_cost *op = &cost->ops.at[i];
        bool hidden = op->bound != SM_ON_HOST && (op->load.bytes_sent == 0) == compute_is_hidden;
        seconds[op->bound] += op->seconds * (hidden ? 1 - machine->communication_overlap : 1);
    }
    sm_resource worst = 0;
    for (sm_resource r = 0; r < SM_RESOURCE_COUNT; r++)
        worst = seconds[r] > seconds[worst] ? r : worst;
    return worst;
}

static void add_up(pricer *p)
{
    const sm_machine *machine = p->machine;
    sm_cost *cost = &p->cost;
    for (const sm_op_cost *op = cost->ops.at; op && op < cost->ops.at + cost->ops.count; op++) {
        if (op->bound == SM_ON_HOST) {
            cost->host_seconds += op->seconds;
        } else if (op->load.bytes_sent) {
            cost->communication_seconds += op->seconds;
        } else {
            cost->compute_seconds += op->seconds;
            cost->arithmetic_seconds +=
                op->count * arithmetic_seconds(machine, op->node, &op->load);
            cost->memory_seconds += op->count * memory_seconds(p, &op->load);
        }
    }
    cost->bottleneck = find_bottleneck(cost, machine);
    cost->step_seconds =
        cost->host_seconds + overlapped(cost->compute_seconds, cost->communication_seconds,
                                        machine->communication_overlap);
    double peak = fmax(machine->flops_per_second[SM_IN_PRODUCTS],
                       machine->flops_per_second[SM_IN_NARROW_PRODUCTS]);
    if (cost->step_seconds > 0)
        cost->utilization = fmin(p->plan->summary.flops / peak / cost->step_seconds, 1);
}

sm_cost sm_plan_cost(sm_arena *arena, const sm_plan *plan, const sm_machine *machine)
{
    sm_arena *scratch = sm_arena_child(arena);
    pricer p = {arena, scratch, plan, machine, .link_costs = {.arena = scratch}};
    p.cost.node_seconds = SM_NEW(arena, double, plan->graph->node_count);
    p.cost.crosses_network = SM_NEW(arena, bool, plan->graph->node_count);
    price_region(&p, plan->graph->body, 1);
    add_up(&p);
    sm_arena_destroy(scratch);
    return p.cost;
}

/* A roofline for each op, and latency plus bandwidth for each exchange and host transfer. */
#include "partition/cost/cost_model.h"

#include <math.h>

#include "partition/cost/balance.h"
#include "partition/cost/caches.h"
#include "partition/cost/links.h"
#include "partition/routed/routed.h"
#include "partition/scans/scans.h"
#include "partition/schedule/sweeps.h"

const char *sm_resource_name(sm_resource resource)
{
    static const char *const names[SM_RESOURCE_COUNT] = {
        "arithmetic",        "memory bandwidth", "starting ops",  "link bandwidth",
        "network bandwidth", "latency",          "host transfers"};
    return names[resource];
}

/* An exchange that is under way. No exchange spans control flow, so it runs as often as the ops
 * that hide it. */
typedef struct {
    int op;
    double seconds_left; /* that ops could hide */
} pending_exchange;

typedef struct {
    sm_arena *arena, *scratch;
    const sm_plan *plan;
    const sm_machine *machine;
    sm_caches *caches;
    const sm_sweep_choice *sweeps;     /* by node id */
    sm_map link_costs;                 /* by the two placements and the element size */
    SM_LIST(pending_exchange) pending; /* oldest first */
    double looped;                     /* the share of the trips of the loop at hand that overlap */
    double busy; /* the share of the loop at hand that is no pipeline's bubble */
    sm_cost cost;
} pricer;

/* The time of a node's arithmetic, packing and storing, if all its data is in the near cache. */
static double arithmetic_seconds(const sm_machine *machine, const sm_node *node,
                                 const sm_load *load)
{
    double own_rate = machine->op_rates[node->op == SM_OP_REDUCE_TILE ? SM_OP_REDUCE
                                        : node->op == SM_OP_MERGE     ? SM_OP_SORT
                                                                      : node->op];
    if (own_rate > 0)
        return (load->look_ups ? load->look_ups : load->flops * sm_type_cost(node)) / own_rate;
    bool narrow = node->operand_count && sm_type_size(node->operands[0]->shape.type) <= 2;
    const sm_handling *handling = narrow ? &machine->narrow_handling : &machine->handling;
    double seconds = load->packed_elements * handling->packing_seconds +
                     load->stored_elements * handling->storing_seconds;
    for (int kind = 0; kind < SM_ARITHMETIC_KINDS; kind++)
        seconds +=
            (load->flops_in[kind] + load->surcharge_in[kind]) / machine->flops_per_second[kind];
    if (load->method == SM_THIN_PRODUCT)
        seconds = fmax(seconds, load->flops / machine->thin_flops_per_second);
    const double gathers = machine->op_rates[SM_OP_GATHER],
                 scatters = machine->op_rates[SM_OP_SCATTER];
    const bool has_many_types = node->op == SM_OP_FUSION || node->op == SM_OP_NEST;
    return seconds * (has_many_types ? 1 : sm_type_cost(node)) +
           (gathers > 0 ? load->look_ups / gathers : 0) +
           (scatters > 0 ? load->updates / scatters : 0) +
           load->reread_bytes / machine->reread_bytes_per_second +
           load->rows * machine->row_seconds + load->edges * machine->edge_seconds;
}

static double memory_seconds(const sm_machine *machine, const sm_load *load, sm_memory_time time)
{
    return fmax(time.reading + time.writing,
                load->transposed_bytes / machine->transposed_bytes_per_second);
}

static double overlapped(double a, double b, double overlap)
{
    return fmax(a, b) + (1 - overlap) * fmin(a, b);
}

/* The time of an op other than a product. The time that its data would take even from the near
 * cache overlaps with the arithmetic. */
static double pass_seconds(const sm_machine *machine, const sm_load *load, double arithmetic,
                           double memory)
{
    double near = machine->near_cache_bytes > 0
                      ? fmin(load->bytes / machine->near_cache_bytes_per_second, memory)
                      : 0;
    return fmax(memory, overlapped(fmax(arithmetic, near), memory - near, machine->memory_overlap));
}

/* The time of a product. A thin product is one stream of reads. Any other fetches its operands and
 * stores its result in blocks, between which it may wait. */
static double product_seconds(const sm_machine *machine, const sm_load *load, double arithmetic,
                              sm_memory_time time)
{
    double storing = overlapped(arithmetic, time.writing, machine->product_overlap);
    return fmax(time.reading + time.writing,
                overlapped(storing, time.reading,
                           load->method == SM_THIN_PRODUCT ? 1 : machine->fetch_overlap));
}

static void price_kernel(const pricer *p, sm_op_cost *op)
{
    const sm_machine *machine = p->machine;
    double arithmetic = arithmetic_seconds(machine, op->node, &op->load);
    sm_memory_time time = sm_caches_serve(p->caches, &op->load, p->looped);
    double memory = memory_seconds(machine, &op->load, time);
    double working = sm_node_is_product(op->node)
                         ? product_seconds(machine, &op->load, arithmetic, time)
                         : pass_seconds(machine, &op->load, arithmetic, memory);
    op->arithmetic_seconds = op->count * arithmetic;
    op->memory_seconds = op->count * memory;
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
    const sm_machine *machine = p->machine;
    double memory =
        memory_seconds(machine, &op->load, sm_caches_serve(p->caches, &op->load, p->looped));
    /* A link's rate includes reading and writing what crosses it, if that is in a cache. */
    double copying = memory - op->load.crossing_bytes * fmin(memory / fmax(op->load.bytes, 1),
                                                             1 / machine->cache_bytes_per_second);
    /* Exchanges that are joined share their messages, so only the last waits for them. */
    double latency = p->plan->pending[op->node->id].joins_next ? 0 : links->latency_seconds;
    double overlap = links->network_share * machine->network_overlap +
                     (1 - links->network_share) * machine->link_overlap;
    if (op->load.bytes_sent)
        SM_PUSH(p->scratch, p->pending,
                (pending_exchange){p->cost.ops.count,
                                   op->count * overlap * (latency + links->transfer_seconds)});
    p->cost.crosses_network[op->node->id] = links->network_share > 0;
    op->seconds =
        latency + links->transfer_seconds + copying + op->load.edges * machine->edge_seconds;
    op->bound = !op->load.bytes_sent                ? SM_ON_MEMORY
                : latency > links->transfer_seconds ? SM_ON_LATENCY
                : links->network_share > 0          ? SM_ON_NETWORK
                                                    : SM_ON_LINKS;
}

/* Nothing overlaps with a routed op. Its members first agree on the routes, and a look-up then
 * takes two more exchanges for each chunk. It touches each window twice: to route it, and in the
 * table. */
static void price_routed(pricer *p, sm_op_cost *op)
{
    const sm_machine *machine = p->machine;
    const sm_node *node = op->node;
    sm_link_cost links = sm_routed_link_cost(p->scratch, p->plan, node, machine);
    double waits = sm_is_routed_look_up(node) ? 4 * (double)sm_routed_steps_of(node).chunks : 2;
    double rate = machine->op_rates[node->op == SM_OP_ROUTED_GATHER ? SM_OP_GATHER : SM_OP_SCATTER];
    double local = memory_seconds(machine, &op->load, sm_caches_serve(p->caches, &op->load, 0)) +
                   (rate > 0 ? 2 * op->load.look_ups / rate : 0);
    double latency = waits * links.latency_seconds;
    p->cost.crosses_network[node->id] = links.network_share > 0;
    op->seconds = latency + links.transfer_seconds + local;
    op->bound = local > latency + links.transfer_seconds ? SM_ON_MEMORY
                : latency > links.transfer_seconds       ? SM_ON_LATENCY
                : links.network_share > 0                ? SM_ON_NETWORK
                                                         : SM_ON_LINKS;
}

/* While an op computes, the links serve the exchanges that are under way, one after another. */
static void hide_pending(const pricer *p, sm_op_cost *op)
{
    for (int i = 0; i < p->pending.count; i++) {
        pending_exchange *f = &p->pending.at[i];
        double seconds = fmin(f->seconds_left, fmax(op->seconds - op->overlapped_seconds, 0));
        f->seconds_left -= seconds;
        op->overlapped_seconds += seconds;
        p->cost.ops.at[f->op].overlapped_seconds += seconds;
    }
}

/* Drops the pending exchanges that end with this node. Their remaining time is not hidden. */
static void finish_pending(pricer *p, const sm_node *node)
{
    int left = 0;
    for (int i = 0; i < p->pending.count; i++) {
        const sm_node *until = p->plan->pending[p->cost.ops.at[p->pending.at[i].op].node->id].until;
        if (until && until != node)
            p->pending.at[left++] = p->pending.at[i];
    }
    p->pending.count = left;
}

/* Prices a host transfer: each instance of the tensor passes whole through one host link. Host code
 * itself counts as free. */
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
    sm_op_cost op = {node, count, .load = sm_node_load(p->arena, p->plan, node), .busy = p->busy};
    if (node->cluster)
        price_transfer(p, &op);
    else if (sm_node_is_exchange(node))
        price_exchange(p, &op);
    else if (sm_node_is_routed(node))
        price_routed(p, &op);
    else
        price_kernel(p, &op);
    op.seconds *= count;
    if (!op.load.bytes_sent)
        hide_pending(p, &op);
    SM_PUSH(p->arena, p->cost.ops, op);
    return p->cost.node_seconds[node->id] = op.seconds;
}

static double price_region(pricer *p, const sm_region *region, double count);

static sm_status pass_through_caches(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    const pricer *p = context;
    sm_load load = sm_node_load(p->scratch, p->plan, node);
    sm_caches_serve(p->caches, &load, 0);
    return SM_OK;
}

/* Prices a region that runs repeatedly. A step, or a trip of a loop, finds the caches as the one
 * before left them. */
static double price_repeated(pricer *p, const sm_region *region, double count)
{
    if (sm_machine_has_caches(p->machine))
        sm_region_walk(region, pass_through_caches, p, NULL);
    return price_region(p, region, count);
}

/* A loop of unknown length counts as one trip, and so runs its condition twice. A pipeline
 * takes all its ticks, since some stage is busy in each, but work that all stages skip together
 * takes no time then. */
static double price_while(pricer *p, const sm_node *node, double count)
{
    if (sm_most_trips(node) < 0) {
        double condition = price_region(p, node->regions[0], 2 * count);
        return condition + price_repeated(p, node->regions[1], count);
    }
    double trips = (double)sm_most_trips(node), busy = p->busy;
    if (node->regions[0]->results.at[0]->placement->manual)
        p->busy *= sm_busy_share(node);
    else
        trips *= sm_busy_share(node);
    int overlapped_trips = p->sweeps[node->id].overlapped_trips;
    if (p->machine->looped_bytes_per_second > 0 && overlapped_trips)
        p->looped = 1 - 1.0 / overlapped_trips;
    double seconds = price_repeated(p, node->regions[1], fmin(count * trips, 0x1p63));
    p->looped = 0;
    p->busy = busy;
    return seconds;
}

/* Prices the slowest branch, or all branches if devices may take different ones. */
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

static bool synchronises(const pricer *p, const sm_op_cost *op)
{
    return op->load.bytes_sent && !p->plan->pending[op->node->id].joins_next;
}

/* Adds the time that a region's exchanges wait for the slowest device. Devices drift apart at
 * random, by the square root of the time that they compute. The region's own ops are among those
 * from `first` on. */
static double add_waiting(const pricer *p, const sm_region *region, int first)
{
    double computing = 0, sync_points = 0, total = 0;
    sm_op_cost *ops = p->cost.ops.at;
    for (int i = first; i < p->cost.ops.count; i++) {
        if (ops[i].node->parent != region || ops[i].count == 0)
            continue;
        computing += ops[i].load.bytes_sent ? 0 : ops[i].seconds / ops[i].count;
        sync_points += synchronises(p, &ops[i]);
    }
    for (int i = first; i < p->cost.ops.count; i++) {
        if (ops[i].node->parent != region || ops[i].count == 0 || !synchronises(p, &ops[i]))
            continue;
        double waiting = ops[i].count * sqrt(p->machine->drift_seconds * computing / sync_points);
        p->cost.node_seconds[ops[i].node->id] = ops[i].seconds += waiting;
        total += waiting;
    }
    return total;
}

static double price_region(pricer *p, const sm_region *region, double count)
{
    double seconds = 0;
    int first = p->cost.ops.count;
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (p->sweeps[node->id].first == node)
            sm_caches_start_sweep(p->caches);
        if (node->op == SM_OP_WHILE)
            seconds += price_while(p, node, count);
        else if (node->op == SM_OP_CONDITIONAL)
            seconds += price_conditional(p, node, count);
        else if (sm_node_runs(p->plan, node))
            seconds += price_node(p, node, count);
        if (p->sweeps[node->id].last == node)
            sm_caches_end_sweep(p->caches);
        finish_pending(p, node);
    }
    return seconds + add_waiting(p, region, first);
}

/* The resource that accounts for the most time. Time that is hidden by overlap does not count. */
static sm_resource find_bottleneck(const sm_cost *cost, const sm_machine *machine)
{
    double seconds[SM_RESOURCE_COUNT] = {0};
    bool compute_is_hidden = cost->compute_seconds < cost->communication_seconds;
    for (int i = 0; i < cost->ops.count; i++) {
        const sm_op_cost *op = &cost->ops.at[i];
        bool hidden = op->bound != SM_ON_HOST && (op->load.bytes_sent == 0) == compute_is_hidden;
        double exposed = op->seconds - (op->load.bytes_sent ? op->overlapped_seconds : 0);
        seconds[op->bound] += exposed * (hidden ? 1 - machine->communication_overlap : 1);
    }
    sm_resource worst = 0;
    for (sm_resource r = 0; r < SM_RESOURCE_COUNT; r++)
        worst = seconds[r] > seconds[worst] ? r : worst;
    return worst;
}

/* The time of a load's flops at the peak rate of products. Products of narrow types have peaks of
 * their own. */
static double seconds_at_peak(const sm_machine *machine, const sm_load *load)
{
    double seconds = 0;
    for (sm_arithmetic kind = 0; kind < SM_ARITHMETIC_KINDS; kind++)
        seconds += load->flops_in[kind] /
                   machine->flops_per_second[kind <= SM_IN_BYTE_PRODUCTS ? kind : SM_IN_PRODUCTS];
    return seconds;
}

/* The fraction of an op's flops that is useful. Work that several devices repeat is useful once,
 * and a device with a smaller tile does less. */
static double useful_share(const sm_plan *plan, const sm_op_cost *op)
{
    if (op->load.flops == 0)
        return 0;
    return op->busy / (sm_node_repetition(plan, op->node) * sm_node_imbalance(plan, op->node));
}

static void add_up(pricer *p)
{
    const sm_machine *machine = p->machine;
    sm_cost *cost = &p->cost;
    double at_peak = 0;
    for (int i = 0; i < cost->ops.count; i++) {
        const sm_op_cost *op = &cost->ops.at[i];
        if (op->bound == SM_ON_HOST) {
            cost->host_seconds += op->seconds;
        } else if (op->load.bytes_sent) {
            cost->communication_seconds += op->seconds;
            cost->hidden_seconds += op->overlapped_seconds;
        } else {
            cost->compute_seconds += op->seconds;
            cost->arithmetic_seconds += op->arithmetic_seconds;
            cost->memory_seconds += op->memory_seconds;
            at_peak += op->count * seconds_at_peak(machine, &op->load) * useful_share(p->plan, op);
        }
    }
    cost->bottleneck = find_bottleneck(cost, machine);
    double either = fmin(cost->compute_seconds, cost->communication_seconds);
    cost->hidden_seconds += machine->communication_overlap * fmax(either - cost->hidden_seconds, 0);
    cost->step_seconds = cost->host_seconds + cost->compute_seconds + cost->communication_seconds -
                         cost->hidden_seconds;
    if (cost->step_seconds > 0)
        cost->utilization = fmin(at_peak / cost->step_seconds, 1);
}

/* A machine's file describes one device, which is taken as one thread with a usual first cache. Its
 * last cache is only the part that proved of use, so that does not limit the overlap of trips. */
static const sm_sweep_choice *choose_sweeps(sm_arena *arena, const sm_plan *plan,
                                            const sm_machine *machine)
{
    if (machine->near_cache_bytes < 1)
        return SM_NEW(arena, sm_sweep_choice, plan->graph->node_count);
    const sm_sweep_target target = {.l1_bytes = 32 << 10,
                                    .l2_bytes = (int64_t)fmin(machine->near_cache_bytes, 0x1p50),
                                    .l3_bytes = INT64_MAX,
                                    .threads = 1,
                                    .has_network = machine->devices_per_node > 0 &&
                                                   plan->device_count > machine->devices_per_node};
    return sm_choose_sweeps(arena, plan, &target);
}

sm_cost sm_plan_cost(sm_arena *arena, const sm_plan *plan, const sm_machine *machine)
{
    sm_arena *scratch = sm_arena_child(arena);
    pricer p = {arena,
                scratch,
                plan,
                machine,
                sm_caches_create(scratch, plan, machine),
                choose_sweeps(scratch, plan, machine),
                .link_costs = {.arena = scratch},
                .busy = 1};
    p.cost.node_seconds = SM_NEW(arena, double, plan->graph->node_count);
    p.cost.crosses_network = SM_NEW(arena, bool, plan->graph->node_count);
    price_repeated(&p, plan->graph->body, 1);
    add_up(&p);
    sm_arena_destroy(scratch);
    return p.cost;
}

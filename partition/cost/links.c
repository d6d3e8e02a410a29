/* Prices an exchange by mapping its groups onto a machine's domains and torus. */
#include "partition/cost/links.h"

#include <math.h>

#include "sharding/exchange.h"

/* The part of the machine that a plan's devices take up. */
typedef struct {
    int domain;                  /* devices in each domain */
    int side[SM_MAX_TORUS_RANK]; /* of the slice of a torus that holds a domain */
} layout;

/* Chooses the sides of the torus slice that holds a domain. Each prime factor, largest first, goes
 * to the shortest side that has room, so that the slice is as near a cube as it can be. If no side
 * has room, one grows as far as it has to. */
static void shape_slice(const sm_machine *machine, layout *l)
{
    int factors[32], count = 0;
    for (int rest = l->domain, prime = 2; rest > 1; prime++)
        for (; rest % prime == 0; rest /= prime)
            factors[count++] = prime;
    while (count--) {
        int best = machine->torus_rank - 1;
        for (int a = best - 1; a >= 0; a--) {
            bool fits = l->side[a] * factors[count] <= machine->torus[a];
            bool best_fits = l->side[best] * factors[count] <= machine->torus[best];
            if (fits != best_fits ? fits : l->side[a] < l->side[best])
                best = a;
        }
        l->side[best] *= factors[count];
    }
}

static layout lay_out(const sm_machine *machine, int devices)
{
    double most = machine->torus_rank ? 1 : machine->devices_per_node;
    for (int a = 0; a < machine->torus_rank; a++)
        most *= machine->torus[a];
    layout l = {.domain = most >= 1 && most < devices ? (int)most : devices};
    for (int a = 0; a < SM_MAX_TORUS_RANK; a++)
        l.side[a] = 1;
    if (machine->torus_rank)
        shape_slice(machine, &l);
    return l;
}

/* A device and the devices that it receives from. */
typedef struct {
    int size, near;             /* in all, and on its own domain */
    int domains;                /* that they lie on */
    int low[SM_MAX_TORUS_RANK]; /* the box around the near ones */
    int high[SM_MAX_TORUS_RANK];
    int places[SM_MAX_TORUS_RANK]; /* how many coordinates they take on each side */
} group;

static bool supplies(const sm_placement *from, const sm_placement *to, int holder, int device)
{
    bool meets = sm_axis_coord(from->manual, holder) == sm_axis_coord(from->manual, device);
    if (to->partial)
        meets &= sm_axis_coord(to->partial, holder) == sm_axis_coord(to->partial, device);
    for (int d = 0; meets && d < from->rank; d++)
        meets = sm_span_length(sm_span_intersect(sm_split_span(from->dim[d], holder),
                                                 sm_split_span(to->dim[d], device))) > 0;
    return meets;
}

/* A device's position among the holders of its own tile. It takes other tiles from the holder in
 * the same position. */
static int copy_number(const sm_axis *tiles, int device)
{
    int coord = sm_axis_coord(tiles, device), number = 0;
    while (tiles && coord >= 0 && tiles->members[tiles->first[coord] + number] != device)
        number++;
    return number;
}

typedef struct {
    const sm_machine *machine;
    const layout *layout;
    int home;   /* the domain of the device whose group it is */
    bool *seen; /* by domain */
    bool *taken[SM_MAX_TORUS_RANK];
    group group;
} gatherer;

static void add_member(gatherer *g, int device)
{
    int domain = device / g->layout->domain, rest = device % g->layout->domain;
    g->group.size++;
    g->group.domains += !g->seen[domain];
    g->seen[domain] = true;
    if (domain != g->home)
        return;
    for (int a = g->machine->torus_rank - 1; a >= 0; rest /= g->layout->side[a--]) {
        int at = rest % g->layout->side[a];
        g->group.low[a] = g->group.near ? (int)sm_min(g->group.low[a], at) : at;
        g->group.high[a] = (int)sm_max(g->group.high[a], at);
        g->group.places[a] += !g->taken[a][at];
        g->taken[a][at] = true;
    }
    g->group.near++;
}

/* Starts a group with the device whose group it is. */
static gatherer start_group(sm_arena *scratch, const sm_machine *machine, const layout *l,
                            int devices, int device)
{
    gatherer g = {machine, l, device / l->domain,
                  .seen = SM_NEW(scratch, bool, devices / l->domain + 1)};
    for (int a = 0; a < SM_MAX_TORUS_RANK; a++)
        g.taken[a] = SM_NEW(scratch, bool, l->side[a]);
    add_member(&g, device);
    return g;
}

static group find_group(sm_arena *scratch, const sm_machine *machine, const layout *l, int devices,
                        const sm_node *node, int device)
{
    const sm_placement *from = node->operands[0]->placement, *to = node->results[0]->placement;
    gatherer g = start_group(scratch, machine, l, devices, device);
    const sm_axis *tiles = from->tiles;
    int copy = copy_number(tiles, device);
    for (int c = 0; tiles && sm_placement_holds(to, device) && c < tiles->size; c++) {
        int copies = tiles->first[c + 1] - tiles->first[c];
        int holder = copies ? tiles->members[tiles->first[c] + copy % copies] : device;
        if (holder != device && supplies(from, to, holder, device))
            add_member(&g, holder);
    }
    return g.group;
}

static bool is_ring(sm_pattern pattern)
{
    return pattern == SM_PATTERN_ALL_GATHER || pattern == SM_PATTERN_ALL_REDUCE ||
           pattern == SM_PATTERN_REDUCE_SCATTER;
}

/* A ring collective uses every side of the torus that its group lies along, in both directions
 * where that is a whole ring. Groups that interleave along a side share its links. In an
 * all-to-all, a quarter of what a line of devices sends crosses its middle each way. */
static sm_link_cost torus_cost(const sm_machine *machine, const layout *l, const group *g,
                               sm_pattern pattern, double bytes)
{
    double links = 0, hops = 0, crowding = 0;
    for (int a = 0; a < machine->torus_rank; a++) {
        if (g->places[a] < 2)
            continue;
        int span = g->high[a] - g->low[a];
        double stride = (double)span / (g->places[a] - 1), length = span + stride;
        bool wraps = machine->wraparound >= 1 && l->side[a] % (int)machine->wraparound == 0;
        double ways = wraps && length >= l->side[a] && g->places[a] > 2 ? 2 : 1;
        if (wraps && g->places[a] == 2) /* the shorter way round */
            length = 2 * (stride = span = (int)sm_min(span, l->side[a] - span));
        links += ways / stride;
        hops += ways == 2 ? length / 2 : span;
        crowding = fmax(crowding, length / (4 * ways) * g->near / (g->near - 1));
    }
    double share = pattern == SM_PATTERN_ALL_TO_ALL ? fmax(1 / links, crowding) : 1 / links;
    return (sm_link_cost){hops * machine->link.latency_seconds,
                          bytes * share / machine->link.bytes_per_second, 0};
}

/* Through a switch, a ring collective or broadcast among g devices takes log2(g) rounds. Other
 * exchanges take one. */
static sm_link_cost switched_cost(sm_link link, sm_pattern pattern, int members, double bytes)
{
    bool spreads = is_ring(pattern) || pattern == SM_PATTERN_BROADCAST;
    double rounds = spreads ? ceil(log2(fmax(members, 2))) : 1;
    return (sm_link_cost){rounds * link.latency_seconds, bytes / link.bytes_per_second, 0};
}

static double total_seconds(sm_link_cost cost)
{
    return cost.latency_seconds + cost.transfer_seconds;
}

/* A ring collective goes within each domain, and then between them with each device's share. Any
 * other exchange sends each piece straight to where it is needed. */
static sm_link_cost group_cost(const sm_machine *machine, const layout *l, const group *g,
                               const sm_traffic *traffic)
{
    double bytes = (double)traffic->most_bytes;
    double near_share = (double)(g->near - 1) / (g->size - 1);
    if (is_ring(traffic->pattern))
        near_share = (1 - 1.0 / g->near) / (1 - 1.0 / g->size);
    sm_link_cost cost = {0};
    if (g->near > 1)
        cost = machine->torus_rank
                   ? torus_cost(machine, l, g, traffic->pattern, bytes * near_share)
                   : switched_cost(machine->link, traffic->pattern, g->near, bytes * near_share);
    if (g->domains > 1) {
        sm_link_cost far =
            switched_cost(machine->network, traffic->pattern, g->domains, bytes * (1 - near_share));
        cost = (sm_link_cost){cost.latency_seconds + far.latency_seconds,
                              cost.transfer_seconds + far.transfer_seconds,
                              total_seconds(far) / (total_seconds(cost) + total_seconds(far))};
    }
    /* An all-reduce goes out and comes back, unless a pair can just swap their terms. */
    if (traffic->pattern == SM_PATTERN_ALL_REDUCE && g->size > 2)
        cost.latency_seconds *= 2;
    return cost;
}

sm_link_cost sm_group_link_cost(sm_arena *scratch, const sm_machine *machine, int devices,
                                sm_ints members, sm_pattern pattern)
{
    if (members.count < 2)
        return (sm_link_cost){0};
    layout l = lay_out(machine, devices);
    gatherer g = start_group(scratch, machine, &l, devices, (int)members.at[0]);
    for (int i = 1; i < members.count; i++)
        add_member(&g, (int)members.at[i]);
    /* Enough bytes that the network's share of the time is that of the transfer. */
    const sm_traffic traffic = {.pattern = pattern, .most_bytes = 1 << 20};
    sm_link_cost cost = group_cost(machine, &l, &g.group, &traffic);
    cost.transfer_seconds /= (double)traffic.most_bytes;
    return cost;
}

sm_link_cost sm_exchange_link_cost(sm_arena *scratch, const sm_plan *plan, const sm_node *node,
                                   const sm_machine *machine)
{
    const sm_placement *to = node->results[0]->placement;
    const sm_traffic *traffic = sm_exchange_traffic(plan->devices, node->operands[0]->placement, to,
                                                    node->results[0]->shape.type);
    if (traffic->pattern == SM_PATTERN_LOCAL)
        return (sm_link_cost){0};
    int devices = plan->device_count;
    layout l = lay_out(machine, devices);
    /* The slowest group sets the pace. Trying every device would take quadratic time, and the
     * slowest is to be found at the ends, in the middle, or where two domains meet. */
    const int samples[] = {0,
                           devices - 1,
                           devices / 2,
                           l.domain - 1,
                           l.domain % devices,
                           sm_axis_first_member(to->holders, 0)};
    sm_link_cost worst = {0};
    for (int i = 0; i < SM_COUNT(samples); i++) {
        group g = find_group(scratch, machine, &l, devices, node, samples[i]);
        sm_link_cost cost = g.size > 1 ? group_cost(machine, &l, &g, traffic) : (sm_link_cost){0};
        if (total_seconds(cost) > total_seconds(worst))
            worst = cost;
    }
    if (total_seconds(worst) > 0)
        return worst;
    worst = switched_cost(l.domain < devices ? machine->network : machine->link, traffic->pattern,
                          traffic->group_size, (double)traffic->most_bytes);
    worst.network_share = l.domain < devices;
    return worst;
}

sm_link_cost sm_routed_link_cost(sm_arena *scratch, const sm_plan *plan, const sm_node *node,
                                 const sm_machine *machine)
{
    const sm_ints members = {sm_attr_list(node, SM_ATTR_GROUPS).at,
                             (int)sm_attr_int(node, SM_ATTR_GROUP_SIZE)};
    sm_link_cost cost =
        sm_group_link_cost(scratch, machine, plan->device_count, members, SM_PATTERN_ALL_TO_ALL);
    cost.transfer_seconds *= (double)sm_attr_int(node, SM_ATTR_USUAL_BYTES);
    return cost;
}

/* Chooses sweeps, epilogues and overlapped trips. Each region is listed as the executor will run
 * it: an entry for each node that has work or memory of its own, and a second entry where an
 * exchange is waited for. */
#include "partition/schedule/sweeps.h"

#include <math.h>
#include <string.h>

#include "partition/cost/load.h"
#include "partition/memory/memory.h"
#include "sharding/exchange.h"

enum {
    MAX_ENTRIES = 64, /* of one sweep */
    MAX_TRIPS = 16,
    BANDS_PER_THREAD = 4,
    /* The bands that a stencil's trip keeps in use: those that it reads, less one that the next
     * trip has overwritten, and the one that it writes. */
    BANDS_IN_USE = 3,
    L3_SHARE = 8, /* a core can count on this many times its L2 cache */
    /* An epilogue goes row by row, so a row must have an element for this many bytes of the first
     * cache. */
    CACHE_PER_ROW_ELEMENT = 512
};

typedef struct {
    const sm_node *node;
    sm_band_loops loops;
    bool cut;
} entry;

typedef struct {
    sm_arena *arena, *temporary;
    const sm_plan *plan;
    const sm_sweep_target *target;
    sm_sweep_choice *choices;
    SM_LIST(entry) entries; /* of the region at hand */
} chooser;

bool sm_threads_take_bands(const sm_node *node, const sm_band_loops *cut, int64_t count,
                           int threads)
{
    return count >= BANDS_PER_THREAD * (int64_t)threads ||
           (node->op == SM_OP_FUSION && 2 * count > cut->bands);
}

bool sm_fits_rings(const sm_plan *plan, const sm_node *exchange)
{
    enum { RING_BYTES = 1 << 20 };
    const sm_value *operand = exchange->operands[0], *result = exchange->results[0];
    const sm_traffic *traffic = sm_exchange_traffic(plan->devices, operand->placement,
                                                    result->placement, result->shape.type);
    return traffic->most_bytes <= RING_BYTES;
}

/* Within a host, no data moves while kernels run. An exchange that does not fit in the ring buffers
 * would only copy its operand later, when that has left the cache. */
const sm_node *sm_pending_until(const sm_plan *plan, const sm_node *node, bool has_network)
{
    const sm_node *until = plan->pending[node->id].until;
    return until && (has_network || !node->operands[0]->node || sm_fits_rings(plan, node)) ? until
                                                                                           : node;
}

/* Entries */

static bool only_computes(const sm_node *node)
{
    return node->result_count && !node->cluster && !sm_op_is_control(node->op) &&
           !sm_node_is_exchange(node) && !sm_op_describe(node->op)->routed;
}

static void list_entries(chooser *c, const sm_region *region)
{
    const sm_memory_plan *memory = c->plan->memory;
    sm_map waits = {
        .arena =
            c->temporary}; /* an exchange, by the id of the node after which it is waited for */
    c->entries.count = 0;
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        entry e = {.node = node};
        if (only_computes(node) && sm_node_runs(c->plan, node))
            e.loops = sm_find_band_loops(c->arena, node, c->target->l2_bytes);
        if (!node->result_count || memory->buffer_of[node->results[0]->id])
            SM_PUSH(c->temporary, c->entries, e);
        if (sm_node_is_exchange(node)) {
            const sm_node *until = sm_pending_until(c->plan, node, c->target->has_network);
            *sm_map_slot(&waits, &until->id, sizeof until->id) = (void *)node;
        }
        const sm_node *awaited = sm_map_get(&waits, &node->id, sizeof node->id);
        if (awaited)
            SM_PUSH(c->temporary, c->entries, (entry){.node = awaited});
    }
}

static bool is_worth_cutting(const chooser *c, const entry *e)
{
    return e->loops.bands > 1 && e->loops.bytes > c->target->l2_bytes;
}

static bool is_small(const chooser *c, const sm_node *node)
{
    return !sm_node_runs(c->plan, node) ||
           (node->result_count && c->plan->memory->storage[node->results[0]->id].is_cursor) ||
           sm_tile_bytes(sm_node_largest_value(node)) <= (double)c->target->l2_bytes;
}

static bool reads_result_of(const chooser *c, const sm_value *value, const sm_node *writer)
{
    const sm_values *roots = &c->plan->memory->storage[value->id].roots;
    for (int r = 0; r < roots->count; r++)
        if (roots->at[r]->node == writer)
            return true;
    return false;
}

/* Sweeps */

/* The latest entry from `first` on that is to be cut and that `reader` reads from, or NULL. */
static const entry *find_producer(const chooser *c, const entry *first, const entry *reader)
{
    for (const entry *e = reader; e-- > first;)
        for (int i = 0; e->cut && i < reader->node->operand_count; i++)
            if (reads_result_of(c, reader->node->operands[i], e->node))
                return e;
    return NULL;
}

/* Marks the entries to cut in the sweep that starts at `first`, and gives where it ends. A small
 * fusion between large nodes, such as the root of each row's sum, is cut as its producer is. */
static int mark_sweep(const chooser *c, int first)
{
    entry *entries = c->entries.at;
    int end = first + 1, limit = (int)sm_min(c->entries.count, first + MAX_ENTRIES), i = end;
    entries[first].cut = true;
    for (; i < limit && only_computes(entries[i].node); i++) {
        entry *e = &entries[i];
        const entry *producer = find_producer(c, &entries[first], e);
        if (producer && is_worth_cutting(c, e)) {
            e->cut = true;
            end = i + 1;
        } else if (!is_small(c, e->node)) {
            break;
        } else if (producer && e->node->op == SM_OP_FUSION && e->loops.count) {
            e->cut = true;
            e->loops.bands = producer->loops.bands;
        }
    }
    while (i-- > (end == first + 1 ? first : end))
        entries[i].cut = false;
    return end;
}

static void run_together(const chooser *c, int first, int end)
{
    for (int i = first; i < end; i++) {
        sm_sweep_choice *choice = &c->choices[c->entries.at[i].node->id];
        choice->first = c->entries.at[first].node;
        choice->last = c->entries.at[end - 1].node;
    }
}

/* Epilogues */

/* Whether a value is a view that repeats fewer elements than it has, as a bias does. */
static bool is_broadcast(const sm_storage *storage, const sm_value *value)
{
    int64_t elements = value->placement->largest;
    for (; storage[value->id].kind == SM_VIEW; value = value->node->operands[value->index])
        if (value->node->op == SM_OP_BROADCAST &&
            value->node->operands[0]->placement->largest < elements)
            return true;
    return false;
}

/* Whether the fusion overwrites the product's result, and reads only that and broadcasts. An
 * epilogue may touch the result only where it is finished. Any other tensor of that size would come
 * from memory in short rows, and push the product's blocks out of the caches. */
static bool works_in_place(const chooser *c, const sm_node *fusion, const sm_value *product)
{
    const sm_memory_plan *memory = c->plan->memory;
    for (int i = 0; i < fusion->operand_count; i++) {
        const sm_value *operand = fusion->operands[i];
        bool fits = reads_result_of(c, operand, product->node)
                        ? operand == product || memory->storage[operand->id].dense
                        : is_broadcast(memory->storage, operand);
        if (!fits)
            return false;
    }
    return fusion->result_count == 1 &&
           memory->buffer_of[fusion->results[0]->id] == memory->buffer_of[product->id];
}

static bool is_epilogue(const chooser *c, const entry *product, const entry *fusion)
{
    if (product->cut || fusion->cut || !sm_product_takes_epilogue(product->node) ||
        is_small(c, product->node) || fusion->node->op != SM_OP_FUSION ||
        sm_attr_list(fusion->node, SM_ATTR_MONOIDS).count)
        return false;
    const sm_placement *a = product->node->results[0]->placement,
                       *b = fusion->node->results[0]->placement;
    return a->rank > 0 && a->rank == b->rank && a->holders == b->holders &&
           !memcmp(a->dim, b->dim, (size_t)a->rank * sizeof(sm_split *)) &&
           a->dim[a->rank - 1]->longest >= c->target->l1_bytes / CACHE_PER_ROW_ELEMENT &&
           works_in_place(c, fusion->node, product->node->results[0]);
}

/* Loops */

/* Whether a loop's trips can overlap. Every large node must be cut into bands, since a total over
 * all bands would keep a trip from starting before the previous one has ended. */
static bool can_overlap_trips(const chooser *c, const sm_node *loop)
{
    if (sm_attr_int(loop, SM_ATTR_TRIP_COUNT) < 2 || c->entries.count > MAX_ENTRIES)
        return false;
    for (int i = 0; i < c->entries.count; i++) {
        const sm_node *node = c->entries.at[i].node;
        bool cuts = (node->op == SM_OP_FUSION || node->op == SM_OP_COPY) &&
                    is_worth_cutting(c, &c->entries.at[i]);
        if (c->plan->pending[node->id].prefetch)
            return false;
        if (only_computes(node) ? !cuts && !is_small(c, node) : !sm_node_is_exchange(node))
            return false;
    }
    return true;
}

/* The bytes that one trip keeps in cache. It lags behind the trip before by the bands that run
 * together, or by one index of the outermost loop. */
static double bytes_in_use(const chooser *c)
{
    double bytes = 0;
    for (int i = 0; i < c->entries.count; i++) {
        const entry *e = &c->entries.at[i];
        if (!e->cut)
            continue;
        int threads = c->target->threads;
        int64_t together = sm_bands_together(
            sm_threads_take_bands(e->node, &e->loops, e->loops.bands, threads) ? threads : 1);
        double lag = fmax((double)together / (double)e->loops.bands,
                          1 / (double)e->loops.lead->placement->dim[0]->longest);
        bytes += BANDS_IN_USE * lag * (double)e->loops.bytes * e->node->result_count;
    }
    return bytes;
}

/* How many of a loop's trips overlap. Trips go in pairs, so that a state's two buffers end where
 * they began. */
static int count_overlapped_trips(const chooser *c, const sm_node *loop)
{
    const sm_sweep_target *target = c->target;
    int64_t room = sm_min(target->l3_bytes / 2, L3_SHARE * target->l2_bytes * target->threads);
    double in_use = bytes_in_use(c);
    int64_t most = in_use > 0 ? (int64_t)fmin((double)room / in_use, MAX_TRIPS) / 2 : 0;
    int64_t pairs = sm_attr_int(loop, SM_ATTR_TRIP_COUNT) / 2;
    return most ? 2 * (int)sm_ceil_div(pairs, sm_ceil_div(pairs, most)) : 0;
}

/* Regions */

/* Makes the choices for the listed entries. `loop` is the loop whose body they are, or NULL. */
static void choose_among_entries(const chooser *c, const sm_node *loop)
{
    entry *entries = c->entries.at;
    for (int first = 0, end; first < c->entries.count; first = end) {
        end = is_worth_cutting(c, &entries[first]) ? mark_sweep(c, first) : first + 1;
        if (end > first + 1)
            run_together(c, first, end);
    }
    bool overlaps = loop && can_overlap_trips(c, loop);
    for (int i = 0; i < c->entries.count; i++) {
        entries[i].cut |= overlaps && is_worth_cutting(c, &entries[i]);
        if (entries[i].cut)
            c->choices[entries[i].node->id].cut = SM_COPY(c->arena, &entries[i].loops, 1);
    }
    for (int i = 0; i + 1 < c->entries.count; i++)
        if (is_epilogue(c, &entries[i], &entries[i + 1])) {
            run_together(c, i, i + 2);
            c->choices[entries[i].node->id].has_epilogue = true;
        }
    if (overlaps)
        c->choices[loop->id].overlapped_trips = count_overlapped_trips(c, loop);
}

/* Whether instances may take different branches or trips. If so, every node inside runs alone. */
static bool may_diverge(const sm_node *control)
{
    const sm_value *predicate =
        control->op == SM_OP_WHILE ? control->regions[0]->results.at[0] : control->operands[0];
    return predicate->placement->manual != NULL;
}

static void choose_in_region(chooser *c, const sm_region *region, const sm_node *loop)
{
    list_entries(c, region);
    choose_among_entries(c, loop);
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        for (int r = 0; sm_op_is_control(node->op) && !may_diverge(node) && r < node->region_count;
             r++)
            choose_in_region(c, node->regions[r], node->op == SM_OP_WHILE && r == 1 ? node : NULL);
    }
}

const sm_sweep_choice *sm_choose_sweeps(sm_arena *arena, const sm_plan *plan,
                                        const sm_sweep_target *target)
{
    chooser c = {.arena = arena,
                 .temporary = sm_arena_child(arena),
                 .plan = plan,
                 .target = target,
                 .choices = SM_NEW(arena, sm_sweep_choice, plan->graph->node_count)};
    choose_in_region(&c, plan->graph->body, NULL);
    sm_arena_destroy(c.temporary);
    return c.choices;
}

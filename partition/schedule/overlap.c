/* Goes through each segment in its scheduled order, and ends an exchange only when a node needs its
 * result or its memory. Three moves give exchanges more time, each only if the memory allows:
 *
 * - the next exchanges start early, if no product stands between them and their operands;
 * - a large one's users sink behind work that does not need it;
 * - a small one sinks to the next small one, so that they share their messages. */
#include "partition/schedule/overlap.h"

#include <math.h>
#include <string.h>

#include "partition/cost/load.h"
#include "partition/schedule/prefetch.h"
#include "partition/schedule/segment.h"

enum {
    LOOKAHEAD = 256,        /* nodes; this keeps planning linear */
    SMALL_BYTES = 16 << 10, /* up to this size, latency is most of an exchange's time */
    MAX_JOINED = 64,        /* small exchanges */
    MAX_PENDING = 256,      /* exchanges, which each move and each priced node looks through */
    MAX_EARLY = 2,          /* large gathers and the like that are under way before their turn */
    MAX_GROWTH = 256 << 20, /* of the peak of memory */
    /* Typical ratios, since a plan is not tied to a machine: the flops that a processor does while
     * one byte arrives over the fastest networks, over slow ones, and from memory. */
    FAST_FLOPS_PER_BYTE = 4,
    SLOW_FLOPS_PER_BYTE = 8192,
    MEMORY_FLOPS_PER_BYTE = 8
};

typedef struct {
    sm_arena *arena;
    sm_plan *plan;
    sm_segmenter *segmenter;
    int64_t small_bytes;
    double ceiling; /* the limit on the bytes held */
    double *work;   /* by node id; 0 until it is first computed */
    int mark;       /* the latest mark that items were given */

    sm_segment segment;
    int next;                 /* in its order: the first item that has not begun */
    sm_segment_items pending; /* the exchanges that are under way, oldest first */
    sm_segment_item *joinable;
    int joined;
    bool has_pause; /* no kernel has run since the last start or end of an exchange */
} orderer;

static bool is_large(const orderer *o, const sm_segment_item *item)
{
    return item->bytes_sent > o->small_bytes;
}

static bool is_small(const orderer *o, const sm_segment_item *item)
{
    return item->bytes_sent && !is_large(o, item);
}

static bool settles(const sm_segment_item *item)
{
    return item->node->op == SM_OP_SETTLE;
}

static bool is_product(const sm_segment_item *item)
{
    return sm_node_is_product(item->node);
}

static double work_of(const orderer *o, const sm_segment_item *item)
{
    double *work = &o->work[item->node->id];
    if (*work == 0 && item->runs && !item->bytes_sent) {
        sm_load load = sm_node_load(o->arena, o->plan, item->node);
        *work = fmax(load.flops, MEMORY_FLOPS_PER_BYTE * load.bytes);
    }
    return *work;
}

static int horizon(const orderer *o)
{
    return (int)sm_min(o->next + LOOKAHEAD, o->segment.count);
}

/* Moving items */

static bool follows_marked(const orderer *o, const sm_segment_item *item)
{
    for (int i = 0; i < item->after.count; i++)
        if (item->after.at[i]->mark == o->mark && !item->after.at[i]->begun)
            return true;
    return false;
}

/* Whether the item needs an exchange that has not begun, or that began at place `since` or
 * later. */
static bool awaits_since(const sm_segment_item *item, int since)
{
    for (int i = 0; i < item->awaits.count; i++) {
        const sm_segment_item *exchange = item->awaits.at[i];
        if (!exchange->begun || (!exchange->ended && exchange->place >= since))
            return true;
    }
    return false;
}

/* Whether an order stays under the ceiling of memory, if every exchange ends at once. */
static bool fits(orderer *o, sm_segment_item *const *order, int count)
{
    sm_segment *segment = &o->segment;
    for (int i = 0; i < o->pending.count; i++)
        sm_segment_end(segment, o->pending.at[i]);
    double peak = 0;
    for (int i = 0; i < count; i++) {
        sm_segment_start(segment, order[i]);
        peak = fmax(peak, segment->held);
        sm_segment_end(segment, order[i]);
    }
    for (int i = 0; i < count; i++) {
        sm_segment_undo_end(segment, order[i]);
        sm_segment_undo_start(segment, order[i]);
    }
    for (int i = 0; i < o->pending.count; i++)
        sm_segment_undo_end(segment, o->pending.at[i]);
    return peak <= o->ceiling;
}

/* Among the items up to `stop`, puts the marked ones first, or last, if that order fits in memory.
 * Returns whether it does. */
static bool regroup(orderer *o, int stop, bool marked_first)
{
    sm_segment_item *order[LOOKAHEAD], **now = o->segment.order + o->next;
    int count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < stop - o->next; i++)
            if (((now[i]->mark == o->mark) == marked_first) == (pass == 0))
                order[count++] = now[i];
    if (!fits(o, order, count))
        return false;
    memcpy(now, order, (size_t)count * sizeof(sm_segment_item *));
    return true;
}

/* The three moves */

static bool may_fetch_early(const orderer *o)
{
    int early = 0;
    for (int i = 0; i < o->pending.count; i++) {
        const sm_segment_item *exchange = o->pending.at[i];
        early += exchange->raised && is_large(o, exchange) && !settles(exchange);
    }
    return early < MAX_EARLY;
}

static void mark_with_ancestors(orderer *o, int place)
{
    o->segment.order[place]->mark = ++o->mark;
    for (; place >= o->next; place--) {
        const sm_segment_item *item = o->segment.order[place];
        for (int i = 0; item->mark == o->mark && i < item->after.count; i++)
            item->after.at[i]->mark = o->mark;
    }
}

/* Moves one later exchange forward, and returns whether it did. A large reduction may always start
 * early, since its terms exist already and are only waiting. */
static bool start_one_early(orderer *o)
{
    bool fetches = o->has_pause && may_fetch_early(o);
    o->mark++;
    for (int place = o->next; place < horizon(o); place++) {
        sm_segment_item *item = o->segment.order[place];
        bool stays =
            item->sunk || (item->bytes_sent && (settles(item) ? is_small(o, item) : !fetches));
        if (is_product(item) || stays || awaits_since(item, 0) || follows_marked(o, item)) {
            item->mark = o->mark;
        } else if (item->bytes_sent) {
            mark_with_ancestors(o, place);
            return !item->raised && (item->raised = regroup(o, place + 1, true));
        }
    }
    return false;
}

/* The oldest exchange that the item needs and that has too little work behind it, or NULL. */
static const sm_segment_item *exposed_exchange(const sm_segment_item *item)
{
    const sm_segment_item *oldest = NULL;
    for (int i = 0; i < item->awaits.count; i++) {
        const sm_segment_item *exchange = item->awaits.at[i];
        if (!exchange->ended && exchange->uncovered > 0 &&
            (!oldest || exchange->place < oldest->place))
            oldest = exchange;
    }
    return oldest;
}

/* Moves independent work before the exchange's first user. It never separates a product from its
 * epilogue. */
static bool overlap_with_work(orderer *o, const sm_segment_item *exchange)
{
    o->mark++;
    bool found = false;
    int place = o->next;
    for (; place < horizon(o) && !(found && is_product(o->segment.order[place])); place++) {
        sm_segment_item *item = o->segment.order[place];
        if (awaits_since(item, exchange->place) || follows_marked(o, item))
            item->mark = o->mark;
        else if (!found)
            found = work_of(o, item) >= FAST_FLOPS_PER_BYTE * (double)exchange->bytes_sent;
    }
    return found && regroup(o, place, false);
}

/* Delays the next small exchanges and their users until the following small exchange that needs
 * none of them. They stay if a product or another exchange waits for them. */
static bool sink_to_next_small(orderer *o)
{
    sm_segment_item **order = o->segment.order;
    int place = o->next, count = 0;
    o->mark++;
    for (; place < horizon(o) && is_small(o, order[place]) && !follows_marked(o, order[place]);
         place++, count++)
        order[place]->mark = o->mark;
    for (; count + o->joined < MAX_JOINED && place < horizon(o); place++) {
        sm_segment_item *item = order[place];
        if (follows_marked(o, item)) {
            if (is_product(item) || item->bytes_sent)
                return false;
            item->mark = o->mark;
        } else if (is_small(o, item)) {
            sm_segment_item *first = order[o->next];
            bool moved = regroup(o, place + 1, false);
            first->sunk |= moved;
            item->sunk |= moved;
            return moved;
        }
    }
    return false;
}

/* Starting and finishing items */

static void record_end(orderer *o, sm_segment_item *exchange)
{
    exchange->ended = true;
    exchange->end = o->next - 1;
    sm_segment_end(&o->segment, exchange);
    o->plan->pending[exchange->node->id].until = o->segment.order[exchange->end]->node;
}

static bool joins_next(const orderer *o, int exchange)
{
    return o->plan->pending[o->pending.at[exchange]->node->id].joins_next;
}

/* Ends an exchange, and those that it is joined with. */
static void finish_exchange(orderer *o, const sm_segment_item *exchange)
{
    sm_segment_items *pending = &o->pending;
    int first = 0;
    while (pending->at[first] != exchange)
        first++;
    while (first > 0 && joins_next(o, first - 1))
        first--;
    int stop = first;
    do
        record_end(o, pending->at[stop]);
    while (joins_next(o, stop++));
    memmove(&pending->at[first], &pending->at[stop],
            (size_t)(pending->count - stop) * sizeof(sm_segment_item *));
    pending->count -= stop - first;
    o->has_pause = true;
}

static void finish_awaited(orderer *o, const sm_segment_item *item)
{
    for (int i = 0; i < item->awaits.count; i++)
        if (!item->awaits.at[i]->ended)
            finish_exchange(o, item->awaits.at[i]);
}

/* Credits an item's work to the pending exchanges, oldest first, since links carry exchanges in
 * turn. */
static void count_as_overlap(const orderer *o, const sm_segment_item *item)
{
    double spent = 0;
    for (int i = 0; i < o->pending.count; i++) {
        sm_segment_item *exchange = o->pending.at[i];
        double part =
            exchange->uncovered > 0 ? fmin(exchange->uncovered, work_of(o, item) - spent) : 0;
        exchange->uncovered -= part;
        spent += part;
    }
}

static void start_exchange(orderer *o, sm_segment_item *item)
{
    bool joins = is_small(o, item) && o->joinable && !o->joinable->ended;
    if (joins)
        o->plan->pending[o->joinable->node->id].joins_next = true;
    o->joined = is_small(o, item) ? (joins ? o->joined : 0) + 1 : 0;
    o->joinable = is_small(o, item) && o->joined < MAX_JOINED ? item : NULL;
    item->uncovered = is_large(o, item) ? SLOW_FLOPS_PER_BYTE * (double)item->bytes_sent : 0;
    SM_PUSH(o->arena, o->pending, item);
    o->has_pause = true;
}

static void begin_next(orderer *o)
{
    sm_segment_item *item = o->segment.order[o->next];
    finish_awaited(o, item);
    sm_segment_start(&o->segment, item);
    while ((o->segment.held > o->ceiling && o->pending.count) || o->pending.count > MAX_PENDING)
        finish_exchange(o, o->pending.at[0]);
    item->begun = true;
    item->place = item->end = o->next++;
    if (item->bytes_sent) {
        start_exchange(o, item);
        return;
    }
    item->ended = true;
    sm_segment_end(&o->segment, item);
    if (item->runs) {
        count_as_overlap(o, item);
        o->joinable = NULL;
        o->joined = 0;
        o->has_pause = false;
    }
}

/* Tries the three moves, and returns whether the order has changed. Exchanges start early only
 * where kernels pause anyway or before a product, so that no epilogue is cut off. */
static bool rearrange(orderer *o)
{
    const sm_segment_item *item = o->segment.order[o->next];
    if (is_small(o, item) && !item->raised && sink_to_next_small(o))
        return true;
    const sm_segment_item *exposed = exposed_exchange(item);
    if (exposed && overlap_with_work(o, exposed))
        return true;
    bool computes = item->runs && !item->bytes_sent;
    if (computes && o->joinable && start_one_early(o))
        return true;
    finish_awaited(o, item); /* this leaves room for another exchange */
    return computes && (o->has_pause || is_product(item)) && start_one_early(o);
}

static void order_segment(orderer *o, sm_node **nodes, int count)
{
    o->segment = sm_segment_open(o->segmenter, nodes, count);
    o->next = o->joined = 0;
    o->joinable = NULL;
    o->has_pause = true;
    while (o->next < count) {
        for (int moves = 0; moves < MAX_JOINED && rearrange(o); moves++)
            continue;
        begin_next(o);
    }
    while (o->pending.count)
        finish_exchange(o, o->pending.at[0]);
    sm_segment_close(o->segmenter, &o->segment);
}

static void order_region(orderer *o, const sm_region *region)
{
    int start = 0;
    bool exchanges = false;
    for (int n = 0; n <= region->nodes.count; n++) {
        const sm_node *node = n < region->nodes.count ? region->nodes.at[n] : NULL;
        if (node && !sm_op_is_control(node->op) && !node->cluster && !node->has_side_effect) {
            exchanges |= sm_node_is_exchange(node);
            continue;
        }
        if (exchanges)
            order_segment(o, &region->nodes.at[start], n - start);
        for (int r = 0; node && sm_op_is_control(node->op) && r < node->region_count; r++)
            order_region(o, node->regions[r]);
        start = n + 1;
        exchanges = false;
    }
}

void sm_overlap(sm_plan *plan, int64_t small_bytes)
{
    sm_arena *temporary = sm_arena_child(plan->graph->arena);
    orderer o = {.arena = temporary,
                 .plan = plan,
                 .small_bytes = small_bytes ? small_bytes : SMALL_BYTES,
                 .segmenter = sm_segmenter_create(temporary, plan),
                 .work = SM_NEW(temporary, double, plan->graph->node_count)};
    double peak = sm_segmenter_peak(o.segmenter);
    o.ceiling = peak + fmin(peak / 4, MAX_GROWTH);
    order_region(&o, plan->graph->body);
    sm_plan_prefetches(temporary, plan, o.small_bytes,
                       o.ceiling - sm_segmenter_peak(sm_segmenter_create(temporary, plan)));
    sm_arena_destroy(temporary);
}

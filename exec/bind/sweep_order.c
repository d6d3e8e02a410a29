/* Gives each visit a key, and sorts them by it, keeping the program's order among equals. A key is
 * the place of a band in its tile, or else the greatest key of an earlier visit that it depends on.
 *
 * A sweep thus takes one band after another from end to end. In a stencil's loop, each
 * trip runs one band behind the trip before. Exchanges, and all that depends on them, come last, so
 * that no rank waits while it has other work. */
#include "exec/bind/sweep_order.h"

#include <math.h>
#include <stdlib.h>

#include "partition/cost/load.h"
#include "partition/schedule/sweeps.h"

typedef struct {
    sm_span bytes; /* addresses */
    bool writes;
} touch;

typedef struct {
    sm_visit visit;
    int number;
    int first_touch, touch_count;
    double key;
} entry;

/* Memory that an exchange uses. The view follows its buffer from trip to trip. */
typedef struct {
    sm_view view;
    bool writes;
} exchange_end;

typedef SM_LIST(const exchange_end *) exchange_ends;

typedef struct {
    const sm_binder *binder;
    sm_arena *arena;
    SM_LIST(entry) entries;
    SM_LIST(touch) touches;
} lister;

static void add_entry(lister *l, sm_visit visit, double key)
{
    SM_PUSH(l->arena, l->entries, (entry){visit, l->entries.count, l->touches.count, 0, key});
}

static void add_touch(lister *l, const sm_view *view, bool writes)
{
    if (!sm_box_elements(&view->box))
        return;
    SM_PUSH(l->arena, l->touches, (touch){sm_view_extent(view), writes});
    l->entries.at[l->entries.count - 1].touch_count++;
}

static sm_view buffer_view(const sm_executable *x, const sm_value *value, int device)
{
    const sm_planned_buffer *buffer = x->plan->memory->buffer_of[value->id];
    const sm_box box = {1, {{0, buffer->bytes + buffer->cursor_bytes}}};
    return sm_view_dense(SM_U8, &box, sm_slot_of(x, value, device)->data);
}

/* A node that reads through a cursor may read any part of the tensor behind it. */
static void touch_behind_cursors(lister *l, const sm_node *node, int device)
{
    const sm_executable *x = l->binder->executable;
    const sm_storage *storage = x->plan->memory->storage;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_values *roots = &storage[node->operands[i]->id].roots;
        for (int r = 0; r < roots->count; r++) {
            const sm_storage *root = &storage[roots->at[r]->id];
            for (int behind = 1; root->is_cursor && behind < root->roots.count; behind++) {
                const sm_view all = buffer_view(x, root->roots.at[behind], device);
                add_touch(l, &all, false);
            }
        }
    }
}

/* The task's own node may differ from the `planned` one. */
static void list_task(lister *l, const sm_node *planned, sm_visit visit)
{
    const sm_task *task = visit.task;
    const sm_node *node = task->call.node;
    int64_t count = task->bands ? task->bands->count : 1;
    int64_t together = task->bands ? sm_bands_together(task->bands->threads) : 1;
    for (int64_t first = 0; first < count; first += together) {
        visit.bands = (sm_span){first, sm_min(first + together, count)};
        add_entry(l, visit,
                  task->device + (task->bands ? sm_band_position(task->bands, first) : 0));
        touch_behind_cursors(l, planned, task->device);
        for (int64_t band = first; band < visit.bands.stop; band++)
            for (int s = 0; s < node->operand_count + node->result_count; s++) {
                sm_view view = task->bands ? sm_band_view(task->bands, &task->call, s, band)
                                           : *sm_call_view(&task->call, s);
                add_touch(l, &view, s >= node->operand_count);
            }
    }
}

/* Exchanges */

typedef struct {
    const sm_binder *binder;
    const sm_node *node;
    exchange_ends *ends;
} end_finder;

static void add_end(const end_finder *f, const sm_patch *patch, bool writes)
{
    exchange_end *end = SM_NEW(f->binder->arena, exchange_end, 1);
    sm_keep_view(f->binder, &end->view, patch);
    end->writes = writes;
    SM_PUSH(f->binder->temporary, *f->ends, end);
}

static void add_source(void *context, const sm_route *route)
{
    const end_finder *f = context;
    const sm_executable *x = f->binder->executable;
    bool stays = route->from == route->to &&
                 x->plan->memory->storage[f->node->results[0]->id].kind == SM_PATCHES;
    if (stays || !sm_owns_device(x, route->from))
        return;
    const sm_patch *tile = sm_patches_of(f->binder, f->node->operands[0], route->from)->at;
    sm_patch part = sm_patch_crop(tile, &route->box);
    add_end(f, &part, false);
}

static exchange_ends find_ends(const sm_binder *b, const sm_node *node)
{
    const sm_executable *x = b->executable;
    const sm_value *operand = node->operands[0], *result = node->results[0];
    exchange_ends ends = {0};
    end_finder f = {b, node, &ends};
    if (node->op == SM_OP_EXCHANGE)
        sm_exchange_routes(x->plan->devices, operand->placement, result->placement, add_source, &f);
    for (int local = 0; local < x->device_count; local++) {
        const int device = x->devices[local];
        /* A sum may be settled in shares, which are not its routes. */
        if (operand->placement->partial && sm_placement_holds(operand->placement, device))
            add_end(&f, sm_patches_of(b, operand, device)->at, false);
        add_end(&f, &(sm_patch){buffer_view(x, result, device), sm_slot_of(x, result, device)},
                true);
    }
    return ends;
}

static void list_trip(lister *l, const sm_sweep *sweep, int trip, const exchange_ends *ends)
{
    const sm_executable *x = l->binder->executable;
    for (int i = 0; i < sweep->instruction_count; i++) {
        const sm_instruction *instruction = sweep->instructions[i];
        for (int t = 0; t < instruction->tasks.count; t++)
            list_task(
                l, instruction->node,
                (sm_visit){.trip = trip, .instruction = i, .task = &instruction->tasks.at[t]});
        if (!sm_node_is_exchange(instruction->node))
            continue;
        add_entry(l, (sm_visit){.trip = trip, .instruction = i}, INFINITY);
        for (int local = 0; local < x->device_count; local++)
            touch_behind_cursors(l, instruction->node, x->devices[local]);
        for (int e = 0; e < ends[i].count; e++)
            add_touch(l, &ends[i].at[e]->view, ends[i].at[e]->writes);
    }
}

/* Keys */

/* Memory, cut wherever a touch starts or stops, with the greatest key that has used each part. */
typedef struct {
    int64_t *cuts;
    size_t count;
    double *written, *read;
} memory_map;

static int by_address(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static memory_map map_memory(const lister *l)
{
    size_t ends = 2 * (size_t)l->touches.count;
    memory_map map = {SM_NEW(l->arena, int64_t, ends), 0, SM_NEW(l->arena, double, ends),
                      SM_NEW(l->arena, double, ends)};
    for (size_t i = 0; i < ends; i++)
        map.cuts[i] = i % 2 ? l->touches.at[i / 2].bytes.stop : l->touches.at[i / 2].bytes.start;
    qsort(map.cuts, ends, sizeof *map.cuts, by_address);
    for (size_t i = 0; i < ends; i++)
        if (i == 0 || map.cuts[i] != map.cuts[map.count - 1])
            map.cuts[map.count++] = map.cuts[i];
    return map;
}

static int64_t part_at(const memory_map *map, int64_t address)
{
    return (int64_t *)bsearch(&address, map->cuts, map->count, sizeof address, by_address) -
           map->cuts;
}

static void settle_key(const memory_map *map, entry *e, const touch *touches)
{
    for (const touch *t = touches; t < touches + e->touch_count; t++)
        for (int64_t p = part_at(map, t->bytes.start); map->cuts[p] < t->bytes.stop; p++)
            e->key = fmax(e->key, fmax(map->written[p], t->writes ? map->read[p] : 0));
    for (const touch *t = touches; t < touches + e->touch_count; t++) {
        double *keys = t->writes ? map->written : map->read;
        for (int64_t p = part_at(map, t->bytes.start); map->cuts[p] < t->bytes.stop; p++)
            keys[p] = fmax(keys[p], e->key);
    }
}

static int by_key(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->number - b->number;
}

static void sort_entries(const lister *l)
{
    memory_map map = map_memory(l);
    for (entry *e = l->entries.at; e < l->entries.at + l->entries.count; e++)
        if (e->touch_count)
            settle_key(&map, e, l->touches.at + e->first_touch);
    qsort(l->entries.at, (size_t)l->entries.count, sizeof *l->entries.at, by_key);
}

void sm_order_sweep(const sm_binder *b, sm_sweep *sweep)
{
    lister l = {.binder = b, .arena = sm_arena_child(b->temporary)};
    exchange_ends *ends = SM_NEW(l.arena, exchange_ends, sweep->instruction_count);
    for (int i = 0; i < sweep->instruction_count; i++)
        if (sm_node_is_exchange(sweep->instructions[i]->node))
            ends[i] = find_ends(b, sweep->instructions[i]->node);
    for (int trip = 0; trip < sweep->trips; trip++) {
        list_trip(&l, sweep, trip, ends);
        if (sweep->loop)
            sm_swap_states(b->executable, sweep->loop, &b->executable->all);
    }
    if (l.entries.count)
        sort_entries(&l);
    sweep->visits.at = SM_NEW(b->arena, sm_visit, l.entries.count);
    for (int i = 0; i < l.entries.count; i++)
        sweep->visits.at[sweep->visits.count++] = l.entries.at[i].visit;
    sm_arena_destroy(l.arena);
}

/* Operations on axes. Each takes time linear in the devices the first time, and is a look-up after
 * that. */
#include "sharding/axis.h"

#include <string.h>

/* A memoised result: an axis, which may be NULL, or a truth value. */
typedef struct {
    const sm_axis *axis;
    bool holds;
} fact;

typedef fact reasoning(sm_devices *devices, const sm_axis *a, const sm_axis *b, int n);

/* Planning repeats the same few look-ups millions of times, so a small cache is tried before the
 * map. */
enum { RECENT_BITS = 10 };

typedef struct sm_recent_answer {
    uint64_t key[4];
    void **slot;
} recent_answer;

static sm_devices *empty_devices(sm_arena *arena, int count)
{
    sm_devices *devices = SM_NEW(arena, sm_devices, 1);
    *devices = (sm_devices){arena, count, .scratch = SM_NEW(arena, int32_t, count)};
    for (int i = 0; i < SM_DEVICES_TABLE_COUNT; i++)
        devices->tables[i].arena = arena;
    return devices;
}

sm_devices *sm_devices_create(sm_arena *arena, int count)
{
    sm_devices *devices = empty_devices(arena, count);
    devices->recent = SM_NEW(arena, recent_answer, 1 << RECENT_BITS);
    return devices;
}

void sm_devices_freeze(sm_devices *devices)
{
    devices->recent = NULL;
}

sm_devices *sm_devices_layer(sm_arena *arena, const sm_devices *base)
{
    sm_devices *layer = empty_devices(arena, base->count);
    layer->base = base;
    layer->pads_tiles = base->pads_tiles;
    return layer;
}

void **sm_devices_slot(sm_devices *devices, sm_devices_table table, const void *key, size_t size)
{
    void **slot = sm_map_slot(&devices->tables[table], key, size);
    for (const sm_devices *base = devices->base; base && !*slot; base = base->base)
        *slot = sm_map_get(&base->tables[table], key, size);
    return slot;
}

void **sm_devices_memo(sm_devices *devices, const char *question, const void *a, const void *b,
                       int64_t n)
{
    const uint64_t key[] = {(uintptr_t)question, (uintptr_t)a, (uintptr_t)b, (uint64_t)n};
    if (!devices->recent)
        return sm_devices_slot(devices, SM_ANSWER_TABLE, key, sizeof key);
    uint64_t mixed = (key[0] + 3 * key[1] + 257 * key[2] + 65537 * key[3]) * 0x9e3779b97f4a7c15U;
    recent_answer *recent = &devices->recent[mixed >> (64 - RECENT_BITS)];
    if (memcmp(recent->key, key, sizeof key) != 0) {
        recent->slot = sm_devices_slot(devices, SM_ANSWER_TABLE, key, sizeof key);
        memcpy(recent->key, key, sizeof key);
    }
    return recent->slot;
}

static fact recall(sm_devices *devices, const char *question, reasoning *work_out, const sm_axis *a,
                   const sm_axis *b, int n)
{
    void **slot = sm_devices_memo(devices, question, a, b, n);
    if (!*slot) {
        fact found = work_out(devices, a, b, n);
        *slot = SM_COPY(devices->arena, &found, 1);
    }
    return *(const fact *)*slot;
}

static sm_axis *create_axis(sm_devices *devices, const int32_t *coord, int size)
{
    int32_t *first = SM_NEW(devices->arena, int32_t, size + 2);
    int32_t *members = SM_NEW(devices->arena, int32_t, devices->count);
    for (int d = 0; d < devices->count; d++)
        if (coord[d] >= 0)
            first[coord[d] + 2]++;
    for (int c = 2; c < size + 2; c++)
        first[c] += first[c - 1];
    for (int d = 0; d < devices->count; d++)
        if (coord[d] >= 0)
            members[first[coord[d] + 1]++] = d;
    sm_axis axis = {size, SM_COPY(devices->arena, coord, devices->count), first, members};
    return SM_COPY(devices->arena, &axis, 1);
}

const sm_axis *sm_axis_from(sm_devices *devices, const int32_t *coord)
{
    int32_t low = 0, high = 0;
    for (int d = 0; d < devices->count; d++) {
        low = coord[d] < low ? coord[d] : low;
        high = coord[d] > high ? coord[d] : high;
    }
    if (low == 0 && high == 0)
        return NULL;
    void **slot =
        sm_devices_slot(devices, SM_AXIS_TABLE, coord, (size_t)devices->count * sizeof *coord);
    if (!*slot)
        *slot = create_axis(devices, coord, high + 1);
    return *slot;
}

const sm_axis *sm_axis_from_keys(sm_devices *devices, const int64_t *keys)
{
    sm_arena *temporary = sm_arena_child(devices->arena);
    sm_map seen = {.arena = temporary};
    int32_t *coord = devices->scratch;
    for (int d = 0; d < devices->count; d++) {
        void **slot = sm_map_slot(&seen, &keys[d], sizeof *keys);
        coord[d] = *slot ? *(const int32_t *)*slot : (int32_t)seen.count - 1;
        *slot = &coord[d];
    }
    sm_arena_destroy(temporary);
    return sm_axis_from(devices, coord);
}

static fact find_product(sm_devices *devices, const sm_axis *major, const sm_axis *minor, int n)
{
    (void)n;
    int64_t size = (int64_t)major->size * minor->size;
    if (size > devices->count)
        return (fact){0};
    int32_t *coord = devices->scratch;
    bool anyone = false;
    for (int d = 0; d < devices->count; d++) {
        bool absent = major->coord[d] < 0 || minor->coord[d] < 0;
        coord[d] = absent ? -1 : major->coord[d] * minor->size + minor->coord[d];
        anyone |= !absent;
    }
    const sm_axis *product = sm_axis_from(devices, coord);
    bool complete = anyone && product->size == size;
    for (int c = 0; complete && c < size; c++)
        complete = product->first[c] < product->first[c + 1];
    return (fact){product, complete};
}

static const char product_question[] = "product";

bool sm_axes_independent(sm_devices *devices, const sm_axis *a, const sm_axis *b)
{
    return !a || !b || recall(devices, product_question, find_product, a, b, 0).holds;
}

const sm_axis *sm_axis_product(sm_devices *devices, const sm_axis *major, const sm_axis *minor)
{
    if (!major || !minor)
        return major ? major : minor;
    return recall(devices, product_question, find_product, major, minor, 0).axis;
}

static fact find_join(sm_devices *devices, const sm_axis *a, const sm_axis *b, int n)
{
    (void)n;
    sm_arena *temporary = sm_arena_child(devices->arena);
    int64_t *keys = SM_NEW(temporary, int64_t, devices->count);
    for (int d = 0; d < devices->count; d++)
        keys[d] = (int64_t)sm_axis_coord(a, d) * (sm_axis_size(b) + 1) + sm_axis_coord(b, d);
    const sm_axis *join = sm_axis_from_keys(devices, keys);
    sm_arena_destroy(temporary);
    return (fact){.axis = join};
}

const sm_axis *sm_axis_join(sm_devices *devices, const sm_axis *a, const sm_axis *b)
{
    return a || b ? recall(devices, "join", find_join, a, b, 0).axis : NULL;
}

bool sm_axis_refines(sm_devices *devices, const sm_axis *fine, const sm_axis *coarse)
{
    return !coarse || fine == coarse ||
           sm_axis_join(devices, fine, coarse) == sm_axis_join(devices, fine, NULL);
}

/* Finds a factor of an axis. A positive `block` keeps the quotient of each coordinate, and a
 * negative one the remainder. */
static fact find_factor(sm_devices *devices, const sm_axis *axis, const sm_axis *unused, int block)
{
    (void)unused;
    for (int d = 0; d < devices->count; d++) {
        int32_t c = axis->coord[d];
        devices->scratch[d] = c < 0 ? -1 : block > 0 ? c / block : c % -block;
    }
    return (fact){.axis = sm_axis_from(devices, devices->scratch)};
}

const sm_axis *sm_axis_major(sm_devices *devices, const sm_axis *axis, int parts)
{
    return axis ? recall(devices, "major", find_factor, axis, NULL, axis->size / parts).axis : NULL;
}

const sm_axis *sm_axis_minor(sm_devices *devices, const sm_axis *axis, int parts)
{
    return axis ? recall(devices, "minor", find_factor, axis, NULL, -axis->size / parts).axis
                : NULL;
}

static fact find_free_part(sm_devices *devices, const sm_axis *axis, const sm_axis *used, int n)
{
    (void)n;
    int most = (int)sm_min(axis->size, devices->count / used->size);
    for (int minor = 0; minor < 2; minor++)
        for (int size = most; size > 1; size--) {
            if (axis->size % size)
                continue;
            const sm_axis *part = minor ? sm_axis_minor(devices, axis, axis->size / size)
                                        : sm_axis_major(devices, axis, size);
            if (sm_axes_independent(devices, used, part))
                return (fact){.axis = part};
        }
    return (fact){0};
}

const sm_axis *sm_axis_free_part(sm_devices *devices, const sm_axis *axis, const sm_axis *used)
{
    return axis && used ? recall(devices, "free part", find_free_part, axis, used, 0).axis : axis;
}

/* Devices with the same coordinates hold copies, and the k-th of each go into one group. */
static sm_ints find_groups(sm_devices *devices, const sm_axis *within, const sm_axis *fixed)
{
    const sm_axis *both = sm_axis_product(devices, fixed, within);
    if (!sm_axes_independent(devices, fixed, within))
        return (sm_ints){0};
    int copies = devices->count / both->size, size = within->size;
    for (int c = 0; c <= both->size; c++)
        if (both->first[c] != c * copies || copies * both->size != devices->count)
            return (sm_ints){0};
    int64_t *members = SM_NEW(devices->arena, int64_t, devices->count);
    for (int c = 0; c < both->size; c++)
        for (int copy = 0; copy < copies; copy++)
            members[(c / size * copies + copy) * size + c % size] =
                both->members[both->first[c] + copy];
    return (sm_ints){members, devices->count};
}

sm_ints sm_axis_groups(sm_devices *devices, const sm_axis *within, const sm_axis *fixed)
{
    void **slot = sm_devices_memo(devices, "groups", within, fixed, 0);
    if (!*slot) {
        sm_ints groups = find_groups(devices, within, fixed);
        *slot = SM_COPY(devices->arena, &groups, 1);
    }
    return *(const sm_ints *)*slot;
}

const sm_axis *sm_axis_copies(sm_devices *devices, const sm_axis *axis)
{
    for (int d = 0; !axis && d < devices->count; d++)
        devices->scratch[d] = d;
    for (int c = 0; axis && c < axis->size; c++)
        for (int i = axis->first[c]; i < axis->first[c + 1]; i++)
            devices->scratch[axis->members[i]] = i - axis->first[c];
    return sm_axis_from(devices, devices->scratch);
}

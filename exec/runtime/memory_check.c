/* Weighs what ranks will touch against what their hosts and control groups have left. */
#include "exec/runtime/memory_check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"
#include "exec/runtime/agreement.h"
#include "partition/memory/memory.h"
#include "partition/memory/scratch.h"

/* The files of one version of control groups. */
typedef struct {
    const char *line; /* what precedes the group's path in /proc/self/cgroup */
    const char *mount, *limit, *usage, *active_cache, *inactive_cache;
    const char *swap_limit, *swap_usage;
    bool swap_includes_memory;
} hierarchy;

static const hierarchy hierarchies[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\nactive_file ", "\ninactive_file ",
     "memory.swap.max", "memory.swap.current", false},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_active_file ", "\ntotal_inactive_file ", "memory.memsw.limit_in_bytes",
     "memory.memsw.usage_in_bytes", true},
};

/* Empty if there is no such file. */
static const char *text_of(sm_arena *arena, const char *folder, const char *file)
{
    sm_bytes text;
    const char *path = sm_format(arena, "%s/%s", folder, file);
    return sm_read_file(arena, path, &text, &(sm_error){0}) == SM_OK ? text.data : "";
}

/* The number after `key`, or `otherwise` if there is none, as in a limit of "max". */
static double number_after(const char *text, const char *key, double otherwise)
{
    const char *at = strstr(text, key);
    char *end = NULL;
    double number = at ? strtod(at + strlen(key), &end) : 0;
    return at && end > at + strlen(key) ? number : otherwise;
}

static double left_of(sm_arena *arena, const char *folder, const char *limit, const char *usage)
{
    return number_after(text_of(arena, folder, limit), "", INFINITY) -
           number_after(text_of(arena, folder, usage), "", 0);
}

static double free_in_group(sm_arena *arena, const hierarchy *h, const char *folder, double swap)
{
    const char *facts = text_of(arena, folder, "memory.stat");
    double cache =
        number_after(facts, h->active_cache, 0) + number_after(facts, h->inactive_cache, 0);
    double memory = left_of(arena, folder, h->limit, h->usage);
    double with_swap = left_of(arena, folder, h->swap_limit, h->swap_usage) +
                       (h->swap_includes_memory ? 0 : memory);
    return fmin(memory + swap, with_swap) + cache;
}

static void add_reserve(sm_reserves *reserves, uint64_t id, double free_bytes)
{
    for (int i = 0; i < SM_MAX_RESERVES && free_bytes < 0x1p62; i++)
        if (!reserves->at[i].id) {
            reserves->at[i] = (sm_reserve){id | 1, (int64_t)fmax(free_bytes, 0)};
            return;
        }
}

/* The process's own group, and those around it. A container sees only the innermost few. */
static void add_groups(sm_arena *arena, const char *root, const hierarchy *h, double swap,
                       sm_reserves *reserves)
{
    const char *path = strstr(text_of(arena, root, "proc/self/cgroup"), h->line);
    if (!path)
        return;
    path += strlen(h->line);
    char *folder = sm_format(arena, "%s%s%.*s", root, h->mount, (int)strcspn(path, "\n"), path);
    char *top = folder + strlen(root) + strlen(h->mount);
    for (char *end = top + strlen(top); end; end = strrchr(top, '/')) {
        *end = '\0';
        struct stat facts;
        if (stat(folder, &facts) == 0)
            add_reserve(reserves, sm_hash(reserves->at[0].id, &facts.st_ino, sizeof facts.st_ino),
                        free_in_group(arena, h, folder, swap));
    }
}

sm_reserves sm_reserves_find(sm_arena *arena, const char *root)
{
    /* Containers on one host have names of their own, but one kernel. */
    const char *boot = text_of(arena, root, "proc/sys/kernel/random/boot_id");
    const char *memory = text_of(arena, root, "proc/meminfo");
    double swap = 1024 * number_after(memory, "SwapFree:", 0);
    sm_reserves reserves = {0};
    if (*boot)
        add_reserve(&reserves, sm_hash(0, boot, strlen(boot)),
                    1024 * number_after(memory, "MemAvailable:", INFINITY) + swap);
    for (int i = 0; reserves.at[0].id && i < SM_COUNT(hierarchies); i++)
        add_groups(arena, root, &hierarchies[i], swap, &reserves);
    return reserves;
}

/* The ranges of a device's memory that its tiles lie in. */
typedef struct {
    sm_arena *arena;
    const sm_memory_plan *memory;
    int device;
    SM_LIST(sm_span) spans;
} footprint;

static void add_values(footprint *f, sm_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const sm_value *value = values[i];
        const sm_planned_buffer *buffer = f->memory->buffer_of[value->id];
        if (!buffer || !buffer->bytes || f->memory->storage[value->id].kind != SM_STORED)
            continue;
        int64_t start = buffer->offset + (buffer->offloaded ? f->memory->bytes : 0);
        int64_t bytes =
            sm_placement_elements(value->placement, f->device) * sm_type_size(value->shape.type);
        SM_PUSH(f->arena, f->spans, (sm_span){start, start + bytes});
    }
}

static sm_status add_results(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    add_values(context, node->results, node->result_count);
    return SM_OK;
}

static int by_start(const void *a, const void *b)
{
    const sm_span *x = a, *y = b;
    return (x->start > y->start) - (x->start < y->start);
}

/* Each device has memory for the largest tiles, but touches only what its own tiles
 * take. */
static double touched_bytes(sm_arena *arena, const sm_plan *plan, int device)
{
    footprint f = {sm_arena_child(arena), plan->memory, device, {0}};
    const sm_region *body = plan->graph->body;
    add_values(&f, body->parameters.at, body->parameters.count);
    sm_region_walk(body, add_results, &f, NULL);
    if (f.spans.count)
        qsort(f.spans.at, (size_t)f.spans.count, sizeof *f.spans.at, by_start);
    int64_t total = 0, end = 0;
    for (int i = 0; i < f.spans.count; i++) {
        total += sm_max(f.spans.at[i].stop - sm_max(f.spans.at[i].start, end), 0);
        end = sm_max(end, f.spans.at[i].stop);
    }
    sm_arena_destroy(f.arena);
    return (double)total;
}

typedef struct {
    double bytes;
    sm_reserves reserves;
} claim;

static bool draws_on(const claim *c, uint64_t id)
{
    for (int i = 0; i < SM_MAX_RESERVES; i++)
        if (c->reserves.at[i].id == id)
            return true;
    return false;
}

typedef struct {
    sm_arena *arena, *scratch;
    sm_world *world;
    const sm_plan *plan;
    sm_device_map map;
    int map_rank, device_count;
    double other_bytes; /* beside the buffers of the devices */
    const char *rank;
    claim mine, *all;
} weighing;

static sm_status claim_roughly(void *context, sm_error *err)
{
    (void)err;
    weighing *w = context;
    w->scratch = sm_arena_child(w->arena);
    w->rank = sm_rank_text(w->scratch, w->world);
    w->all = SM_NEW(w->scratch, claim, sm_world_size(w->world));
    double most = (double)w->plan->memory->bytes + (double)w->plan->memory->offloaded_bytes;
    w->mine = (claim){w->other_bytes + most * w->device_count, sm_reserves_find(w->scratch, "")};
    return SM_OK;
}

static sm_status claim_exactly(void *context, sm_error *err)
{
    (void)err;
    weighing *w = context;
    w->mine.bytes = w->other_bytes;
    for (int i = 0; i < w->device_count; i++)
        w->mine.bytes +=
            touched_bytes(w->scratch, w->plan, sm_local_device(w->map, w->map_rank, i));
    return SM_OK;
}

static sm_status check_reserves(const weighing *w, sm_error *err)
{
    for (int i = 0; i < SM_MAX_RESERVES && w->mine.reserves.at[i].id; i++) {
        const sm_reserve *reserve = &w->mine.reserves.at[i];
        double needed = 0;
        int sharers = 0;
        for (const claim *c = w->all; c < w->all + sm_world_size(w->world); c++)
            if (draws_on(c, reserve->id)) {
                needed += c->bytes;
                sharers++;
            }
        if (needed > (double)reserve->free_bytes)
            return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                           "the run does not fit in memory: it needs %.0f MiB for %d rank%s "
                           "%s of %s, where %.0f MiB are free; use more hosts, or shard more",
                           ceil(needed / 0x1p20), sharers, sharers == 1 ? "" : "s",
                           i ? "in the control group" : "on the host", w->rank,
                           floor((double)reserve->free_bytes / 0x1p20));
    }
    return SM_OK;
}

static sm_status weigh(weighing *w, sm_status (*make_claim)(void *context, sm_error *err),
                       sm_error *err)
{
    SM_TRY(sm_world_allocate(w->world, w->arena, make_claim, w, err));
    sm_world_gather(w->world, &w->mine, w->all, sizeof w->mine);
    return sm_world_agree(w->world, check_reserves(w, err), err);
}

/* Kernels run for one device at a time on each thread, and host code for one device at a time. Data
 * within a host needs no staging. */
static double workspace_bytes(const sm_world *world, const sm_plan *plan, sm_device_map map,
                              int64_t devices, int threads)
{
    const sm_workspace *needs = &plan->summary.workspace;
    bool stages = map.ranks > 1 && sm_world_has_network(world);
    double each = (double)needs->table_bytes + (stages ? (double)needs->staging_bytes : 0);
    double shared = (double)needs->scratch_bytes * (double)sm_min(devices, threads) +
                    (double)needs->host_value_bytes;
    return devices ? shared + each * (double)devices : 0;
}

sm_status sm_memory_check(sm_arena *arena, sm_world *world, sm_device_map map, const sm_plan *plan,
                          int threads, int64_t extra_bytes, sm_error *err)
{
    weighing w = {.arena = arena,
                  .world = world,
                  .plan = plan,
                  .map = map,
                  .map_rank = map.ranks > 1 ? sm_world_rank(world) : 0};
    w.device_count = sm_local_device_count(map, w.map_rank);
    w.other_bytes = workspace_bytes(world, plan, map, w.device_count, threads) +
                    SM_FIXED_RANK_BYTES + (double)threads * SM_FIXED_THREAD_BYTES +
                    (double)extra_bytes;
    sm_status status = weigh(&w, claim_roughly, err);
    if (status == SM_UNSUPPORTED) /* only then is the exact count worth its time */
        status = weigh(&w, claim_exactly, err);
    sm_arena_destroy(w.scratch);
    return status;
}

int64_t sm_memory_in_place(const sm_runtime *runtime, sm_device_map map, int rank,
                           const sm_plan *plan, bool has_inputs)
{
    const int count = sm_local_device_count(map, rank);
    const sm_values *inputs = &plan->graph->body->parameters;
    double bytes = fmin((double)runtime->work_bytes,
                        (double)sm_span_length(plan->memory->temporaries) * count);
    for (int i = 0; has_inputs && i < inputs->count; i++)
        for (int d = 0; d < count; d++)
            bytes += (double)sm_placement_elements(inputs->at[i]->placement,
                                                   sm_local_device(map, rank, d)) *
                     sm_type_size(inputs->at[i]->shape.type);
    return (int64_t)fmin(bytes, 0x1p62);
}

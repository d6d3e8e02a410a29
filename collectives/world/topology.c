/* Finds this rank's cores and caches. */
#include "collectives/world/topology.h"

#include <errno.h>
#include <hwloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "collectives/world/cpu_quota.h"
#include "collectives/world/launcher.h"
#include "collectives/world/wiring.h"

struct sm_core_set {
    hwloc_topology_t machine;
    hwloc_cpuset_t allowed; /* the hardware threads that this rank is bound to */
    hwloc_cpuset_t offered; /* those that its launcher may use */
    int count;
    hwloc_obj_t *cores; /* the cores that have an allowed hardware thread */
    int first;          /* where this rank's share of them starts, or -1 if it has none to itself */
};

typedef struct sm_core_set core_set;

void sm_topology_skip_plugins(void)
{
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    setenv("HWLOC_COMPONENTS", "-gl", 0);
}

static void release(void *resource)
{
    core_set *set = resource;
    hwloc_bitmap_free(set->allowed);
    hwloc_bitmap_free(set->offered);
    hwloc_topology_destroy(set->machine);
}

static sm_status hwloc_failed(sm_error *err)
{
    return sm_fail(err, SM_FAILED, SM_NOWHERE, "hwloc cannot describe this machine: %s",
                   strerror(errno));
}

typedef struct {
    sm_arena *arena;
    sm_world *world;
    core_set *set;
    int64_t words;        /* in a mask */
    unsigned long *masks; /* of the hardware threads that each rank of this host may use */
    sm_cpu_quota *quotas; /* of each rank of this host */
    sm_binding_origin binding;
} discovery;

static void list_cores(core_set *set)
{
    int depth = hwloc_get_type_or_below_depth(set->machine, HWLOC_OBJ_CORE);
    set->count = 0;
    for (hwloc_obj_t core = hwloc_get_obj_by_depth(set->machine, depth, 0); core;
         core = core->next_cousin)
        if (hwloc_bitmap_intersects(core->cpuset, set->allowed))
            set->cores[set->count++] = core;
}

static sm_status find_cores(void *context, sm_error *err)
{
    discovery *d = context;
    sm_arena *arena = d->arena;
    core_set *set = d->set = SM_NEW(arena, core_set, 1);
    if (hwloc_topology_init(&set->machine) != 0)
        return hwloc_failed(err);
    sm_arena_defer(arena, release, set);
    set->allowed = hwloc_bitmap_alloc();
    set->offered = hwloc_bitmap_alloc();
    if (!set->allowed || !set->offered || hwloc_topology_load(set->machine) != 0 ||
        hwloc_get_cpubind(set->machine, set->allowed, HWLOC_CPUBIND_THREAD) != 0)
        return hwloc_failed(err);

    d->binding = sm_launcher_binding();
    pid_t launcher = d->binding == SM_BINDING_CHOSEN ? 0 : sm_launcher_process();
    if (launcher && hwloc_get_proc_cpubind(set->machine, launcher, set->offered, 0) != 0)
        hwloc_bitmap_zero(set->offered);
    int depth = hwloc_get_type_or_below_depth(set->machine, HWLOC_OBJ_CORE);
    set->cores = SM_NEW(arena, hwloc_obj_t, hwloc_get_nbobjs_by_depth(set->machine, depth));
    list_cores(set);
    d->quotas = SM_NEW(arena, sm_cpu_quota, d->world->host_size);
    d->quotas[d->world->host_rank] = sm_cpu_quota_find(arena, "");
    return SM_OK;
}

/* The ranks of this host that may run on the same cores as this one, itself included. */
typedef struct {
    int count, position;
    bool alike; /* all are bound to the very same set */
} sharers;

static sm_status make_masks(void *context, sm_error *err)
{
    (void)err;
    discovery *d = context;
    d->masks = SM_NEW(d->arena, unsigned long, d->words * d->world->host_size);
    return SM_OK;
}

static void gather_masks(const discovery *d)
{
    unsigned long *mine = d->masks + d->world->host_rank * d->words;
    hwloc_bitmap_to_ulongs(d->set->allowed, (unsigned)d->words, mine);
    sm_world_gather_on_host(d->world, d->masks, (int)(d->words * sizeof *mine));
}

static bool is_used(const discovery *d, hwloc_obj_t core)
{
    for (int64_t i = 0; i < d->words * d->world->host_size; i++)
        if (d->masks[i] & hwloc_bitmap_to_ith_ulong(core->cpuset, (unsigned)(i % d->words)))
            return true;
    return false;
}

/* The cores that the launcher may use and the quota would pay for, but on which no rank may run. */
static int64_t count_idle_cores(const discovery *d)
{
    const core_set *set = d->set;
    int depth = hwloc_get_type_or_below_depth(set->machine, HWLOC_OBJ_CORE), used = 0, idle = 0;
    for (hwloc_obj_t core = hwloc_get_obj_by_depth(set->machine, depth, 0); core;
         core = core->next_cousin) {
        if (is_used(d, core))
            used++;
        else
            idle += hwloc_bitmap_intersects(core->cpuset, set->offered);
    }
    return (int64_t)fmax(fmin(idle, ceil(d->quotas[d->world->host_rank].cores) - used), 0);
}

/* Lets this rank run wherever its launcher may, as `--bind-to none` would have. */
static void unbind(core_set *set)
{
    if (hwloc_set_cpubind(set->machine, set->offered, HWLOC_CPUBIND_PROCESS) == 0 &&
        hwloc_get_cpubind(set->machine, set->allowed, HWLOC_CPUBIND_THREAD) == 0)
        list_cores(set);
}

/* This rank's part of its quota, in cores. */
static double quota_share(const discovery *d)
{
    const sm_cpu_quota *mine = &d->quotas[d->world->host_rank];
    int ranks = 0;
    for (int rank = 0; rank < d->world->host_size; rank++)
        ranks += d->quotas[rank].group == mine->group;
    return floor(ceil(mine->cores) / ranks);
}

static sharers find_sharers(const discovery *d)
{
    int self = d->world->host_rank, ranks = d->world->host_size;
    int64_t words = d->words;
    const unsigned long *masks = d->masks, *mine = masks + self * words;
    sharers found = {.count = 1, .alike = true};
    for (int rank = 0; rank < ranks; rank++) {
        const unsigned long *theirs = masks + rank * words;
        bool overlap = false;
        for (int64_t i = 0; i < words; i++)
            overlap |= (mine[i] & theirs[i]) != 0;
        if (rank == self || !overlap)
            continue;
        found.count++;
        found.position += rank < self;
        found.alike &= memcmp(mine, theirs, words * sizeof *mine) == 0;
    }
    return found;
}

static int64_t cache_bytes(const core_set *set, hwloc_obj_type_t level)
{
    if (set->count == 0)
        return 0;
    hwloc_obj_t core = set->cores[sm_max(set->first, 0)];
    hwloc_obj_t cache = hwloc_get_ancestor_obj_by_type(set->machine, level, core);
    return cache ? (int64_t)cache->attr->cache.size : 0;
}

/* The size of all the host's caches at that level together. */
static int64_t total_cache_bytes(const core_set *set, hwloc_obj_type_t level)
{
    return cache_bytes(set, level) * sm_max(hwloc_get_nbobjs_by_type(set->machine, level), 0);
}

static void find_shares(const sm_world *world, sm_topology *topology)
{
    const core_set *set = topology->core_set;
    topology->host_position = world->host_rank;
    int ranks = topology->host_ranks = world->host_size;
    topology->l2_share = sm_min(topology->l2_bytes * topology->cores,
                                total_cache_bytes(set, HWLOC_OBJ_L2CACHE) / ranks);
    topology->l3_share = sm_min(topology->l3_bytes * topology->cores,
                                total_cache_bytes(set, HWLOC_OBJ_L3CACHE) / ranks);
    topology->memory_share = (int64_t)hwloc_get_root_obj(set->machine)->total_memory / ranks;
}

sm_status sm_topology_discover(sm_arena *arena, sm_world *world, sm_topology *out, sm_error *err)
{
    discovery d = {.arena = arena, .world = world};
    SM_TRY(sm_world_allocate(world, arena, find_cores, &d, err));
    core_set *set = d.set;
    d.words = sm_max(hwloc_bitmap_nr_ulongs(set->allowed), hwloc_bitmap_nr_ulongs(set->offered));
    sm_world_max(world, &d.words, 1);
    SM_TRY(sm_world_allocate(world, arena, make_masks, &d, err));
    sm_world_gather_on_host(world, d.quotas, sizeof *d.quotas);
    gather_masks(&d);
    if (world->owns_mpi && d.binding == SM_BINDING_DEFAULT && count_idle_cores(&d) > 0)
        unbind(set);
    gather_masks(&d);
    int64_t idle_cores = count_idle_cores(&d);
    sm_world_max(world, &idle_cores, 1);

    sharers sharing = find_sharers(&d);
    /* The shares are equal, since ranks move in step and the slowest sets the pace. */
    int share = set->count / sharing.count;
    set->first = share > 0 && sharing.alike ? sharing.position * share : -1;
    /* Under a quota, other processes use the same cores, so threads are best left unbound. */
    if (quota_share(&d) < share) {
        share = (int)quota_share(&d);
        set->first = -1;
    }
    *out = (sm_topology){.cores = (int)sm_max(share, 1),
                         .idle_cores = (int)idle_cores,
                         .l1_bytes = cache_bytes(set, HWLOC_OBJ_L1CACHE),
                         .l2_bytes = cache_bytes(set, HWLOC_OBJ_L2CACHE),
                         .l3_bytes = cache_bytes(set, HWLOC_OBJ_L3CACHE),
                         .core_set = set};
    find_shares(world, out);
    return SM_OK;
}

void sm_topology_bind_thread(const sm_topology *topology, int thread)
{
    const core_set *set = topology->core_set;
    if (!set || set->first < 0 || thread >= topology->cores)
        return;
    /* Binding only helps speed, so a thread that cannot be bound runs where it is. */
    hwloc_cpuset_t place = hwloc_bitmap_alloc();
    if (place &&
        hwloc_bitmap_and(place, set->cores[set->first + thread]->cpuset, set->allowed) == 0)
        hwloc_set_cpubind(set->machine, place, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(place);
}

void sm_topology_move_to_first_core(const sm_topology *topology)
{
    const core_set *set = topology->core_set;
    if (!set || set->first < 0)
        return;
    hwloc_const_cpuset_t first = set->cores[set->first]->cpuset;
    hwloc_cpuset_t binding = hwloc_bitmap_alloc();
    if (binding && hwloc_get_last_cpu_location(set->machine, binding, HWLOC_CPUBIND_THREAD) == 0 &&
        !hwloc_bitmap_intersects(binding, first) &&
        hwloc_get_cpubind(set->machine, binding, HWLOC_CPUBIND_THREAD) == 0 &&
        hwloc_bitmap_intersects(binding, first)) {
        sm_topology_bind_thread(topology, 0);
        hwloc_set_cpubind(set->machine, binding, HWLOC_CPUBIND_THREAD);
    }
    hwloc_bitmap_free(binding);
}

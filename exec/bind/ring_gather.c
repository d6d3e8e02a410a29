#include "exec/bind/ring_gather.h"

#include <stdlib.h>

typedef struct {
    int64_t group;
    int host, rank, device;
} member;

static int compare_members(const void *left, const void *right)
{
    const member *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return a->host != b->host ? a->host - b->host : a->device - b->device;
}

/* Whether every host has the same number of members, on ranks that count up from a multiple of
 * it. */
static bool is_even(const member *group, int size)
{
    int each = 1;
    while (each < size && group[each].host == group->host)
        each++;
    for (int i = 1; each < size && i < size; i++)
        if ((group[i].host != group[i - 1].host) != (i % each == 0) ||
            group[i].rank % each != i % each)
            return false;
    return size % each == 0;
}

static void visit_ring(const member *group, int size, const sm_placement *from,
                       sm_hop_visitor *visit, void *context)
{
    for (int owner = 0; owner < size; owner++) {
        int device = group[owner].device;
        if (!sm_placement_elements(from, device))
            continue;
        sm_route route = {device, device, 1, sm_placement_box(from, device)};
        visit(context, &route, 0);
        for (int depth = 0; depth < size - 1; depth++) {
            route.from = route.to;
            route.to = group[(owner + depth + 1) % size].device;
            visit(context, &route, depth);
        }
    }
}

/* A group has the n-th holder of each tile that lies within one tile of the result. */
bool sm_ring_gather_routes(sm_arena *arena, const sm_world *world, sm_device_map map,
                           const sm_placement *from, const sm_placement *to, sm_hop_visitor *visit,
                           void *context)
{
    int size = sm_axis_size(from->tiles) / sm_axis_size(to->tiles), count = 0;
    int *holders_met = SM_NEW(arena, int, sm_axis_size(from->tiles));
    member *all = SM_NEW(arena, member, map.devices);
    for (int device = 0; device < map.devices; device++) {
        if (!sm_placement_holds(from, device))
            continue;
        int64_t copy = holders_met[sm_axis_coord(from->tiles, device)]++;
        int rank = sm_rank_of_device(map, device);
        all[count++] = (member){copy * sm_axis_size(to->tiles) + sm_axis_coord(to->tiles, device),
                                sm_world_host_of(world, rank), rank, device};
    }
    qsort(all, (size_t)count, sizeof *all, compare_members);
    bool all_even = true;
    for (int first = 0; first < count; first += size) {
        if (first + size > count || all[first].group != all[first + size - 1].group)
            return false; /* some tiles have more holders than others */
        all_even &= is_even(&all[first], size);
    }
    for (int first = 0; !all_even && first < count; first += size)
        visit_ring(&all[first], size, from, visit, context);
    return !all_even;
}

/* A layout is one allocation: the struct, its spans, and its tiles. */
#include "exec/runtime/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "partition/prepare/quantised/packing.h"

static sm_layout *allocate(const sm_shape *shape, int tile_count)
{
    size_t spans = (size_t)tile_count * (size_t)shape->rank;
    sm_layout *layout = calloc(1, sizeof *layout + spans * sizeof(sm_span) +
                                      (size_t)tile_count * sizeof(sm_layout_tile));
    if (!layout)
        return NULL;
    atomic_init(&layout->references, 1);
    layout->shape = *shape;
    layout->tile_count = tile_count;
    layout->spans = (sm_span *)(layout + 1);
    layout->tiles = (sm_layout_tile *)(layout->spans + spans);
    return layout;
}

/* Devices are added in ascending order, those of other ranks too. */
static void add_tile(sm_layout *layout, sm_device_map map, int rank, sm_layout_tile tile,
                     const sm_box *box)
{
    const int owner = sm_rank_of_device(map, tile.device);
    const size_t box_size = tile.held ? (size_t)box->rank * sizeof *box->span : 0;
    const int place[] = {owner, tile.held};
    layout->boxes_hash = sm_hash(layout->boxes_hash, place, sizeof place);
    layout->boxes_hash = sm_hash(layout->boxes_hash, box->span, box_size);
    if (tile.instance) {
        const int instance[] = {tile.device, tile.instance};
        layout->instances_hash = sm_hash(layout->instances_hash, instance, sizeof instance) | 1;
    }
    if (owner != rank)
        return;
    const int index = sm_local_index(map, tile.device);
    layout->tiles[index] = tile;
    memcpy(layout->spans + (size_t)index * (size_t)layout->shape.rank, box->span, box_size);
}

sm_layout *sm_layout_create(const sm_shape *shape, const sm_placement *placement, sm_device_map map,
                            int rank)
{
    sm_layout *layout = allocate(shape, sm_local_device_count(map, rank));
    if (!layout)
        return NULL;
    const int last = shape->rank - 1;
    layout->packed = last >= 0 && placement->dim[last]->extent < shape->dim[last];
    layout->tile_bytes = sm_placement_bytes(placement, shape->type);
    const sm_axis *tiles = placement->tiles;
    for (int device = 0; device < map.devices; device++) {
        const bool held = sm_placement_elements(placement, device) > 0;
        sm_box box = sm_placement_box(placement, device);
        if (layout->packed)
            box.span[last] = (sm_span){2 * box.span[last].start, 2 * box.span[last].stop};
        const sm_layout_tile tile = {
            device, sm_axis_coord(placement->manual, device), held,
            held && device == sm_axis_first_member(tiles, sm_axis_coord(tiles, device))};
        add_tile(layout, map, rank, tile, &box);
    }
    return layout;
}

sm_layout *sm_layout_on_first_device(const sm_shape *shape, sm_device_map map, int rank)
{
    sm_layout *layout = allocate(shape, sm_local_device_count(map, rank));
    if (!layout)
        return NULL;
    layout->packed = sm_can_pack(shape);
    layout->tile_bytes = sm_shape_bytes(shape) >> layout->packed;
    const sm_box box = sm_box_whole(shape);
    for (int device = 0; device < map.devices; device++) {
        const bool held = device == 0 && layout->tile_bytes > 0;
        add_tile(layout, map, rank, (sm_layout_tile){device, 0, held, held}, &box);
    }
    return layout;
}

sm_layout *sm_layout_retain(sm_layout *layout)
{
    atomic_fetch_add(&layout->references, 1);
    return layout;
}

void sm_layout_release(sm_layout *layout)
{
    if (layout && atomic_fetch_sub(&layout->references, 1) == 1)
        free(layout);
}

static int compare_device(const void *key, const void *tile)
{
    return *(const int *)key - ((const sm_layout_tile *)tile)->device;
}

int sm_layout_find(const sm_layout *layout, int device)
{
    const sm_layout_tile *tile = device < 0
                                     ? NULL
                                     : bsearch(&device, layout->tiles, (size_t)layout->tile_count,
                                               sizeof *tile, compare_device);
    return tile ? (int)(tile - layout->tiles) : -1;
}

sm_box sm_layout_box(const sm_layout *layout, int index)
{
    sm_box box = {.rank = layout->shape.rank};
    memcpy(box.span, layout->spans + (size_t)index * (size_t)box.rank,
           (size_t)box.rank * sizeof *box.span);
    return box;
}

/* A tensor with one value for all replicas also serves a program that allows one for each. */
bool sm_layout_serves(const sm_layout *have, const sm_layout *need)
{
    return sm_shape_equal(&have->shape, &need->shape) && have->boxes_hash == need->boxes_hash &&
           have->packed == need->packed &&
           (!have->instances_hash || have->instances_hash == need->instances_hash);
}

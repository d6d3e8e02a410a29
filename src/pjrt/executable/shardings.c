#include "pjrt/executable/shardings.h"

#include "sharding/syntax/opsharding.pb-c.h"

static bool is_even(const sm_split *split)
{
    return split->exact && split->longest * split->filled == split->extent &&
           split->filled == sm_axis_size(split->axis);
}

/* The position of a device's tile in the sharding's grid, in row-major order. */
static int64_t tile_number(const sm_placement *placement, const sm_sharding *sharding, int device)
{
    int64_t number = 0;
    for (int d = 0; d < sharding->rank; d++) {
        const sm_split *split = placement->dim[d];
        if (sharding->tiles[d] > 1)
            number =
                number * sharding->tiles[d] + sm_split_span(split, device).start / split->longest;
    }
    return number;
}

/* Lists the devices tile by tile. Gives false if some tiles have more holders than others. */
static bool order_devices(sm_arena *arena, const sm_placement *placement, int devices,
                          int64_t tile_count, sm_sharding *sharding)
{
    if (devices % tile_count != 0)
        return false;
    sharding->replicated = devices / tile_count;
    int64_t *order = SM_NEW(arena, int64_t, devices), *holders = SM_NEW(arena, int64_t, tile_count);
    for (int device = 0; device < devices; device++) {
        const int64_t tile = tile_number(placement, sharding, device);
        if (holders[tile] == sharding->replicated)
            return false;
        order[tile * sharding->replicated + holders[tile]++] = device;
    }
    sharding->devices = (sm_ints){order, devices};
    return true;
}

const sm_sharding *sm_pjrt_even_sharding(sm_arena *arena, const sm_placement *placement,
                                         const sm_shape *shape, int devices, bool *is_same)
{
    static const sm_sharding replicated = {.kind = SM_SHARDING_REPLICATED};
    sm_sharding tiled = {
        .kind = SM_SHARDING_TILED, .rank = shape->rank, .manual = 1, .unreduced = 1};
    bool on_all = true;
    for (int device = 0; placement->holders && device < devices; device++)
        on_all &= sm_placement_holds(placement, device);
    *is_same = on_all && !placement->partial && !placement->manual;
    int64_t tile_count = 1;
    for (int d = 0; d < shape->rank; d++) {
        const sm_split *split = placement->dim[d];
        const bool is_kept = on_all && is_even(split);
        tiled.tiles[d] = is_kept ? split->filled : 1;
        tile_count *= tiled.tiles[d];
        *is_same &= is_kept || sm_split_is_whole(split);
    }
    if (tile_count > 1 && order_devices(arena, placement, devices, tile_count, &tiled))
        return SM_COPY(arena, &tiled, 1);
    *is_same &= tile_count == 1;
    return &replicated;
}

sm_shape sm_pjrt_tile_shape(const sm_sharding *sharding, const sm_shape *shape)
{
    sm_shape tile = *shape;
    for (int d = 0; sharding->kind == SM_SHARDING_TILED && d < tile.rank; d++)
        tile.dim[d] /= sharding->tiles[d];
    return tile;
}

sm_bytes sm_pjrt_serialize_sharding(sm_arena *arena, const sm_sharding *sharding)
{
    Sm__Wire__OpSharding message = SM__WIRE__OP_SHARDING__INIT;
    int64_t grid[SM_MAX_RANK + 1];
    if (sharding->kind == SM_SHARDING_TILED) {
        for (int d = 0; d < sharding->rank; d++)
            grid[d] = sharding->tiles[d];
        grid[sharding->rank] = sharding->replicated;
        message.type = SM__WIRE__OP_SHARDING__TYPE__OTHER;
        message.replicate_on_last_tile_dim = sharding->replicated > 1;
        message.tile_assignment_dimensions = grid;
        message.n_tile_assignment_dimensions = (size_t)sharding->rank + (sharding->replicated > 1);
        message.tile_assignment_devices = (int64_t *)sharding->devices.at;
        message.n_tile_assignment_devices = (size_t)sharding->devices.count;
    }
    uint8_t *bytes = sm_alloc(arena, sm__wire__op_sharding__get_packed_size(&message), 1);
    return (sm_bytes){(const char *)bytes, sm__wire__op_sharding__pack(&message, bytes)};
}

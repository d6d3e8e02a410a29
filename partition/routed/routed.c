/* The steps and the memory of routed ops. */
#include "partition/routed/routed.h"

#include "base/limits.h"

enum {
    /* A chunk's staging is twice the op's own tiles, within these limits. The upper one keeps a
     * chunk in cache, and grows with large groups so that their messages do not get tiny. */
    LEAST_STAGING = 1 << 10,
    MOST_STAGING = 2 << 20,
    STAGING_PER_MEMBER = 256 << 10,
    /* For each window of a chunk, a device keeps its owner and its offset. */
    WINDOW_RECORD_BYTES = sizeof(int32_t) + sizeof(int64_t),
    LOOK_UP_ARRAYS = 6,
    ALIGNMENT = 16
};

static int64_t tile_bytes(const sm_value *value)
{
    return sm_placement_bytes(value->placement, value->shape.type);
}

const void *sm_constant_indices(const sm_node *node)
{
    const sm_node *source = node->operands[1]->node;
    return source && source->op == SM_OP_CONSTANT ? source->literal : NULL;
}

/* A scatter that overwrites must apply all of one device's updates before the next device's, so it
 * takes them in one chunk. */
static bool keeps_order(const sm_node *node)
{
    return node->op == SM_OP_ROUTED_SCATTER && sm_attr_int(node, SM_ATTR_MONOIDS) == SM_NO_MONOID;
}

sm_routed_steps sm_routed_steps_of(const sm_node *node)
{
    const sm_value *windows = sm_routed_windows(node);
    sm_routed_steps steps = {.positions = 1,
                             .window_bytes = sm_type_size(windows->shape.type),
                             .offset_bytes =
                                 node->operands[0]->placement->largest > UINT32_MAX ? 8 : 4};
    for (int d = 0; d < windows->shape.rank; d++) {
        bool in_window = sm_ints_has(sm_attr_list(node, SM_ATTR_WINDOW_DIMS), d);
        *(in_window ? &steps.window_bytes : &steps.positions) *=
            windows->placement->dim[d]->longest;
    }
    int64_t most = sm_max(MOST_STAGING, STAGING_PER_MEMBER * sm_attr_int(node, SM_ATTR_GROUP_SIZE));
    int64_t in_transit = steps.offset_bytes + steps.window_bytes;
    int64_t staging = sm_clamp(2 * steps.positions * in_transit, LEAST_STAGING, most);
    int64_t fitting = sm_clamp(staging / (WINDOW_RECORD_BYTES + 3 * in_transit), 1, INT32_MAX);
    steps.chunks = keeps_order(node) ? 1 : sm_ceil_div(steps.positions, fitting);
    steps.chunk = sm_ceil_div(steps.positions, steps.chunks);
    steps.capacity = steps.chunk + (keeps_order(node) ? steps.chunk / 4 : steps.chunk);
    return steps;
}

static int64_t look_up_staging(const sm_node *node)
{
    sm_routed_steps steps = sm_routed_steps_of(node);
    return steps.chunk * WINDOW_RECORD_BYTES +
           (steps.chunk + steps.capacity) * (steps.offset_bytes + steps.window_bytes) +
           (int64_t)LOOK_UP_ARRAYS * ALIGNMENT;
}

/* Boxes are packed at both ends. Ragged rows travel in place, if the input is dense. */
static int64_t element_staging(const sm_storage *storage, const sm_node *node)
{
    if (sm_is_routed_look_up(node))
        return look_up_staging(node);
    const sm_value *source = node->operands[node->op != SM_OP_ROUTED_SLICE];
    if (node->op == SM_OP_RAGGED_ALL_TO_ALL)
        return storage[source->id].dense ? 0 : tile_bytes(source);
    return tile_bytes(source) + tile_bytes(node->results[0]);
}

int64_t sm_routed_staging_bytes(const sm_storage *storage, const sm_node *node)
{
    return sm_round_up(element_staging(storage, node), ALIGNMENT) +
           SM_ROUTED_MEMBER_BYTES * sm_attr_int(node, SM_ATTR_GROUP_SIZE);
}

int64_t sm_routed_table_bytes(const sm_node *node)
{
    if (!sm_is_routed_look_up(node) || !sm_constant_indices(node))
        return 0;
    sm_routed_steps steps = sm_routed_steps_of(node);
    return sm_attr_int(node, SM_ATTR_K) * steps.offset_bytes +
           steps.chunks * sm_attr_int(node, SM_ATTR_GROUP_SIZE) * (int64_t)sizeof(int32_t);
}

int64_t sm_routed_most_bytes(const sm_node *node)
{
    sm_ints bytes = sm_attr_list(node, SM_ATTR_MOST_BYTES);
    int64_t most = 0;
    for (int d = 0; d < bytes.count; d++)
        most = sm_max(most, bytes.at[d]);
    return most;
}

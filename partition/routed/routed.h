/* Routed ops move elements between devices along routes that are known only at run time.
 *
 * ROUTED_GATHER (table, indices) and ROUTED_SCATTER (table, indices, updates) have the attributes
 *     of GATHER and SCATTER. DIMENSIONS lists the table's routed dimensions: those that are split,
 *     and along which a window is one element long. So each window has one owner, to which a device
 *     sends the window's offset. A scatter combines by MONOIDS[0], or overwrites if that is
 *     SM_NO_MONOID. Its table may be wider than its updates. If the indices are a CONSTANT, the
 *     owners know the offsets already, and K is the most windows that any of them owns.
 * ROUTED_SLICE (x, starts...) and ROUTED_UPDATE (x, update, starts...) are DYNAMIC_SLICE and
 *     DYNAMIC_UPDATE between two tensors that are split over the same axes. Along the dimension in
 *     WRAPS, a slice is taken from two copies of x that lie end to end, as a roll is.
 * RAGGED_ALL_TO_ALL has whole rows, or the same part of each row on all members of a group.
 *
 * Elements stay within a group. GROUPS holds the devices of all groups end to end, GROUP_SIZE for
 * each. In a gather or scatter, a member's position is the row-major number of its tile among the
 * routed dimensions. MOST_BYTES gives what each device sends in the worst case, and USUAL_BYTES
 * what the busiest one sends if the routes are spread evenly. */
#ifndef SM_PARTITION_ROUTED_ROUTED_H
#define SM_PARTITION_ROUTED_ROUTED_H

#include "partition/memory/storage.h"

enum { SM_RAGGED_OUTPUT, SM_RAGGED_INPUT, SM_RAGGED_FROM, SM_RAGGED_SIZES, SM_RAGGED_TO };

static inline bool sm_node_is_routed(const sm_node *node)
{
    return sm_op_describe(node->op)->routed;
}

static inline bool sm_is_routed_look_up(const sm_node *node)
{
    return node->op == SM_OP_ROUTED_GATHER || node->op == SM_OP_ROUTED_SCATTER;
}

/* A routed gather's result, or a routed scatter's updates. */
static inline const sm_value *sm_routed_windows(const sm_node *node)
{
    return node->op == SM_OP_ROUTED_GATHER ? node->results[0] : node->operands[2];
}

/* The elements of a routed gather's or scatter's indices if they are a constant, or else NULL. */
const void *sm_constant_indices(const sm_node *node);

/* How a routed gather or scatter is cut into steps, so that its memory is bounded whatever the
 * indices are. Each device routes one chunk of its windows at a time. An owner takes at most
 * `capacity` windows in a round, so a chunk needs further rounds only if it is unevenly spread. */
typedef struct {
    int64_t positions; /* the windows of the device that has most */
    int64_t chunk, chunks, capacity;
    int64_t window_bytes; /* of the largest window */
    int offset_bytes;     /* 4 or 8 */
} sm_routed_steps;

sm_routed_steps sm_routed_steps_of(const sm_node *node);

/* The memory that each device needs while the op runs. It is a multiple of 16. */
int64_t sm_routed_staging_bytes(const sm_storage *storage, const sm_node *node);

/* The memory in which a device keeps the offsets that constant indices give. */
int64_t sm_routed_table_bytes(const sm_node *node);

/* The most that any device sends. */
int64_t sm_routed_most_bytes(const sm_node *node);

/* For each member of its group, a device keeps two parcels and a few counts in its staging. */
enum { SM_ROUTED_MEMBER_BYTES = 80 };

#endif

/* State and functions that the files which localise a plan share.
 *
 * To localise is to turn the partitioned graph, in global coordinates, into the code of one device.
 * Each value becomes a padded tile: a tensor with the longest span of each dimension, which holds
 * the device's box from index 0. The padding may hold anything, even NaN, so an op that would let
 * it reach a box masks it first. */
#ifndef SM_PARTITION_HANDOVER_LOCALISER_H
#define SM_PARTITION_HANDOVER_LOCALISER_H

#include "ir/emit.h"
#include "partition/handover/handover.h"
#include "sharding/placement.h"

typedef struct {
    sm_arena *arena; /* lasts while one node is localised */
    sm_devices *devices;
    sm_handover_options options;
    sm_emitter emit;
    sm_value **tiles;   /* by the id of the plan's value */
    sm_type index_type; /* wide enough for twice any size */
    sm_map hoisted;     /* constants and per-device numbers, which stand outside all control flow */
    /* Within control flow that all devices go through in step: whether this device's instance
     * really takes the path. Otherwise NULL. */
    sm_value *active;
} sm_localiser;

/* Gives the tile of a node's one result, or sets those of all its results. */
typedef sm_value *sm_localise_value(sm_localiser *l, const sm_node *node);
typedef void sm_localise_node(sm_localiser *l, const sm_node *node);

static inline sm_value *sm_operand_tile(const sm_localiser *l, const sm_node *node, int i)
{
    return l->tiles[node->operands[i]->id];
}

static inline const sm_split *sm_operand_split(const sm_node *node, int i, int dim)
{
    return node->operands[i]->placement->dim[dim];
}

static inline const sm_split *sm_result_split(const sm_node *node, int dim)
{
    return node->results[0]->placement->dim[dim];
}

/* localiser.c */

bool sm_can_localise(sm_op op);

/* Localises the nodes at the end of l->emit.region. The parameters must have their tiles. */
void sm_localise_region(sm_localiser *l, const sm_region *region);

sm_shape sm_tile_shape(const sm_placement *placement, sm_type type);
const sm_shape *sm_result_tile_shapes(const sm_localiser *l, const sm_node *node);
sm_value **sm_operand_tiles(const sm_localiser *l, const sm_node *node);
void sm_set_tiles(const sm_localiser *l, const sm_node *node, sm_value *const *tiles);

/* drafts.c: nodes of the device's code. */

/* A node that is being put together. Its attributes are at most one for each key. */
typedef struct {
    sm_node node;
    sm_attr attrs[SM_ATTR_COUNT];
} sm_local_draft;

sm_local_draft *sm_local_op(const sm_localiser *l, sm_op op, sm_value *const *operands, int count);

/* A draft with the op, the attributes and the scalar functions of a node of the plan. */
sm_local_draft *sm_local_op_like(const sm_localiser *l, const sm_node *node,
                                 sm_value *const *operands, int count);
void sm_local_set(const sm_localiser *l, sm_local_draft *draft, sm_attr_key key, sm_ints value);
void sm_local_set_function(const sm_localiser *l, sm_local_draft *draft, sm_region *function);

/* A list of the draft's that may be changed. */
int64_t *sm_local_edit(const sm_localiser *l, sm_local_draft *draft, sm_attr_key key);

/* Appends the draft and gives its results. `shape` is that of its one result, or NULL where the
 * operands decide. */
sm_value **sm_local_emit(const sm_localiser *l, const sm_local_draft *draft, const sm_shape *shape);

/* Applies a scalar function at each index of operands that have the same dimensions. */
sm_value **sm_apply_function(const sm_localiser *l, const sm_region *function,
                             sm_value *const *operands);

/* A scalar repeated over the dimensions of `like`. Any other value must have those already. */
sm_value *sm_repeat(const sm_localiser *l, sm_value *x, const sm_shape *like);
sm_value *sm_identity_for(const sm_localiser *l, const sm_value *x, sm_monoid monoid);
sm_value *sm_zero_for(const sm_localiser *l, const sm_value *x);

/* These add no node that would change nothing. */
sm_value *sm_as_type(const sm_localiser *l, sm_value *x, sm_type type);
sm_value *sm_as_shape(const sm_localiser *l, sm_value *x, const sm_shape *like);
sm_value *sm_transposed(const sm_localiser *l, sm_value *x, const int64_t *order);

/* Undoes a transposition of `shape` by `order`, whose result x is a reshape of. */
sm_value *sm_untransposed(const sm_localiser *l, sm_value *x, const sm_shape *shape,
                          const int64_t *order);

/* numbers.c: integers that differ between devices, but are known when planning. */

#define SM_ANY_NUMBER INT64_MIN /* for a device to which the number makes no difference */

typedef struct {
    const int64_t *at;   /* by device; NULL if one number serves all */
    int64_t least, most; /* of those that are not SM_ANY_NUMBER */
} sm_per_device;

static inline sm_per_device sm_uniform(int64_t number)
{
    return (sm_per_device){NULL, number, number};
}

static inline int64_t sm_number_on(sm_per_device numbers, int device)
{
    return numbers.at ? numbers.at[device] : numbers.least;
}

/* A list with SM_ANY_NUMBER for each device, to be filled in for sm_per_device_of. */
int64_t *sm_blank_numbers(const sm_localiser *l);
sm_per_device sm_per_device_of(const sm_localiser *l, const int64_t *numbers);
sm_per_device sm_coordinates(const sm_localiser *l, const sm_axis *axis);
sm_per_device sm_span_starts(const sm_localiser *l,
                             const sm_split *split); /* any, if it is empty */
sm_per_device sm_span_lengths(const sm_localiser *l, const sm_split *split);

/* a + factor * b */
sm_per_device sm_add_multiple(const sm_localiser *l, sm_per_device a, int64_t factor,
                              sm_per_device b);

/* Where each device's span of `inner` starts in its tile of `outer`. */
sm_per_device sm_offsets_in(const sm_localiser *l, const sm_split *inner, const sm_split *outer);

/* The running device's number, and a constant vector, both of the index type. */
sm_value *sm_own_number(sm_localiser *l, sm_per_device numbers);
sm_value *sm_index_table(sm_localiser *l, sm_ints numbers);

/* These take indices and the running device's number. */
sm_value *sm_compare_with(sm_localiser *l, sm_direction direction, sm_value *indices,
                          sm_per_device numbers);
sm_value *sm_with_number(sm_localiser *l, sm_op op, sm_value *indices, sm_per_device numbers);

/* windows.c: parts of padded tiles. A `fill` is a scalar, or NULL if anything will do. */

typedef struct {
    int64_t low, high, interior;
} sm_padding;

sm_value *sm_pad_along(sm_localiser *l, sm_value *x, int dim, sm_padding padding, sm_value *fill);

/* `size` indices from each device's offset on. They may lie outside x. */
sm_value *sm_take_window(sm_localiser *l, sm_value *x, int dim, sm_per_device offsets, int64_t size,
                         sm_value *fill);

/* The same, from the start of x. */
sm_value *sm_resize(sm_localiser *l, sm_value *x, int dim, int64_t size);

/* The same, from a scalar offset that is computed. */
sm_value *sm_take_window_at(sm_localiser *l, sm_value *x, int dim, sm_value *offset, int64_t size);

/* Changes x, whose dimension is split as `from`, to the spans of `to`, as far as it has them. */
sm_value *sm_recut(sm_localiser *l, sm_value *x, int dim, const sm_split *from, const sm_split *to);

/* Reads or overwrites a box at scalar starts, which are clamped. A NULL start is 0. */
sm_value *sm_read_box(sm_localiser *l, sm_value *x, sm_value *const *starts, const int64_t *sizes);
sm_value *sm_write_box(sm_localiser *l, sm_value *x, sm_value *box, sm_value *const *starts);

/* Whether 0 <= offset + i < length, at each index of `like` whose coordinate along `dim` is i. With
 * a `dim` of -1, i is 0. The offset is NULL for 0, a scalar, or has the dimensions of `like`. */
sm_value *sm_is_within(sm_localiser *l, const sm_shape *like, int dim, sm_value *offset,
                       sm_per_device length);

/* In these two, a NULL predicate is true everywhere. `other` is a scalar or is like x. */
sm_value *sm_both(const sm_localiser *l, sm_value *a, sm_value *b);
sm_value *sm_where(const sm_localiser *l, sm_value *predicate, sm_value *x, sm_value *other);

/* Whether each index of `like` lies within the device's span; NULL if none is padding. */
sm_value *sm_is_in_span(sm_localiser *l, const sm_shape *like, int dim, const sm_split *split);

/* Replaces the padding of one dimension by a scalar. */
sm_value *sm_mask(sm_localiser *l, sm_value *x, int dim, const sm_split *split, sm_value *fill);
sm_value *sm_mask_with_zero(sm_localiser *l, sm_value *x, int dim, const sm_split *split);

/* The positions that an op reads of one dimension of an operand, in which index i of the whole
 * tensor is at position i * spacing. */
typedef struct {
    const sm_split *split; /* the operand's */
    int64_t spacing;
    sm_per_device first;
    int64_t count;
} sm_positions;

/* The positions that a device's windows read, for entry i of a node's window. */
sm_positions sm_window_positions(const sm_localiser *l, const sm_node *node, int i,
                                 const sm_split *operand, const sm_split *windows);

/* Gives a tensor that has those positions once `padding`, which is the same on all devices, is
 * applied. Those outside the device's span have `fill`. */
sm_value *sm_align(sm_localiser *l, sm_value *x, int dim, sm_positions positions, sm_value *fill,
                   sm_padding *padding);

/* Aligns a draft's operand, in a dimension that entry i of its window runs over, and sets that
 * entry's padding and base dilation. */
void sm_align_window(sm_localiser *l, sm_local_draft *draft, int operand, int dim, int i,
                     sm_positions positions, sm_value *fill);

/* The ops, by file. */

/* layout.c */
sm_localise_value sm_localise_constant, sm_localise_iota, sm_localise_reshape, sm_localise_reverse,
    sm_localise_slice, sm_localise_pad, sm_localise_concatenate, sm_localise_relabel;

/* indexing.c */
sm_localise_value sm_localise_dynamic_slice, sm_localise_dynamic_update, sm_localise_gather;
sm_localise_node sm_localise_scatter;

/* products.c and convolutions.c */
sm_localise_value sm_localise_dot, sm_localise_ragged_dot, sm_localise_convolution;

/* The tiles of a product's two factors, in one type that has a zero. */
void sm_factor_tiles(const sm_localiser *l, const sm_node *product, sm_value **factors);

/* reductions.c, top_k.c and pooling.c */
sm_localise_node sm_localise_reduce, sm_localise_reduce_tile, sm_localise_reduce_window,
    sm_localise_top_k;
sm_localise_value sm_localise_cumulative, sm_localise_select_and_scatter;
sm_value *sm_running_sum(sm_localiser *l, sm_value *x, int dim);

/* calls.c */
sm_localise_node sm_localise_call, sm_localise_random_bits;
sm_localise_value sm_localise_fft;

/* exchanges.c and permutes.c */
sm_localise_value sm_localise_crop, sm_localise_exchange;
sm_value *sm_own_tile(sm_localiser *l, sm_value *whole, const sm_placement *placement);
sm_value *sm_permute(sm_localiser *l, sm_value *x, const sm_placement *from,
                     const sm_placement *to);

/* A collective of x within groups, which are listed end to end. */
sm_local_draft *sm_local_collective(const sm_localiser *l, sm_op op, sm_value *x, sm_ints members,
                                    int group_size);

/* control.c */
sm_localise_node sm_localise_while, sm_localise_conditional;

/* Makes later nodes go into a new region, and gives the region that they went into before. */
sm_region *sm_enter_region(sm_localiser *l);

/* Ends the region with these results, goes back to `outer`, and gives the region. */
sm_region *sm_leave_region(sm_localiser *l, sm_region *outer, sm_value *const *results, int count);

sm_value **sm_emit_case(const sm_localiser *l, sm_value *index, sm_region **branches, int count);

#endif

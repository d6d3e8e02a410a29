/* A subplan spells one op of the program as several ordinary ops, and says where some of them run.
 *
 * A method adds nodes with ir/emit.h, and then places the values that matter. Placing a value
 * computes it in those boxes. Operands that were not placed are computed in the boxes that the op's
 * rule asks for, and those that were are moved there. A trial goes through the same steps, but only
 * adds up their price. */
#ifndef SM_PARTITION_LOWER_METHODS_SUBPLAN_H
#define SM_PARTITION_LOWER_METHODS_SUBPLAN_H

#include "ir/emit.h"
#include "partition/lower/lowering.h"

typedef struct {
    sm_lowering *l;
    sm_arena *arena;
    sm_devices *devices;
    const sm_node *node; /* of the program */
    const sm_axis *manual;
    sm_emitter emit;
    SM_LIST(struct sm_subplan_value *) values; /* by id */
    bool is_trial;
    double price; /* in bytes sent, for one run of the node */
    double held;  /* the bytes of the largest tile */
} sm_subplan;

/* The subplan's memory is freed with its arena. */
sm_subplan sm_subplan_start(sm_lowering *l, const sm_node *node, bool is_trial);

/* The subplan's value for an operand of the node. */
sm_value *sm_subplan_operand(sm_subplan *p, int i);

/* Appends a node that ir/emit.h has no shorthand for. */
sm_node *sm_subplan_node(sm_subplan *p, sm_node model, const sm_shape *shapes);

/* The same for an op with one result and no regions. */
sm_value *sm_subplan_apply(sm_subplan *p, sm_op op, sm_values operands, const sm_attr *attrs,
                           int attr_count, const sm_shape *shape);
#define SM_VALUES(...)                        \
    ((sm_values){(sm_value *[]){__VA_ARGS__}, \
                 (int)(sizeof((sm_value *[]){__VA_ARGS__}) / sizeof(sm_value *)), 0})

/* Computes a value, and the other results of its node, or moves it if it was placed before. Returns
 * the value. */
sm_value *sm_subplan_place(sm_subplan *p, sm_value *value, const sm_placement *placement);

/* As sm_subplan_place for a product whose one summed dimension is split. The value is left
 * partial. */
sm_value *sm_subplan_place_terms(sm_subplan *p, sm_value *value, const sm_placement *placement,
                                 const sm_split *summed);

/* Computes a node that has no rule, from operands in one placement to results in another. */
void sm_subplan_place_node(sm_subplan *p, const sm_node *node, const sm_placement *operands,
                           const sm_placement *results, double flops);

/* Where a value was placed last. */
const sm_placement *sm_subplan_home(const sm_subplan *p, const sm_value *value);

/* Makes a placed value the plan's form of a value of the program. That is a result of the node, or
 * of a later node, which the partitioner then skips. */
void sm_subplan_define(sm_subplan *p, const sm_value *result, sm_value *value);

/* The placement with `count` dimensions from `first` on replaced by `added` others. */
const sm_placement *sm_subplan_respan(const sm_subplan *p, const sm_placement *placement, int first,
                                      int count, const sm_split *const *splits, int added);
#define SM_SPLITS(...)                      \
    (const sm_split *const[]){__VA_ARGS__}, \
        (int)(sizeof((const sm_split *[]){__VA_ARGS__}) / sizeof(sm_split *))

static inline const sm_split *sm_subplan_whole(const sm_subplan *p, int64_t extent)
{
    return sm_split_even(p->devices, NULL, extent);
}

/* shorthands.c: ops along one or two dimensions. None adds a node that would change nothing. */

/* Reshapes `count` dimensions from `first` on to `sizes`. */
sm_value *sm_subplan_reshape(sm_subplan *p, sm_value *x, int first, int count, sm_ints sizes);
sm_value *sm_subplan_slice(sm_subplan *p, sm_value *x, int dim, sm_span span);
sm_value *sm_subplan_move_dim(sm_subplan *p, sm_value *x, int from, int to);

/* Adds zeros after the elements, or any bits if the type has no zero. */
sm_value *sm_subplan_pad(sm_subplan *p, sm_value *x, int dim, int64_t extent);

/* Each element's index along `dim`. It takes only the memory of one line. */
sm_value *sm_subplan_index(sm_subplan *p, const sm_shape *like, int dim, sm_type type);

/* Applies a binary op to x and a number. */
sm_value *sm_subplan_with(sm_subplan *p, sm_op op, sm_value *x, double number);
sm_value *sm_subplan_compare(sm_subplan *p, sm_direction direction, sm_value *x, double number);
sm_value *sm_subplan_conjugate(sm_subplan *p, sm_value *x);

/* Overwrites a box of x, which starts at `starts` in the last dimensions and at 0 in the others. */
sm_value *sm_subplan_update(sm_subplan *p, sm_value *x, sm_value *update, sm_ints starts);

#endif

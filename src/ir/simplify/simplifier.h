/* What the simplifier's files share.
 *
 * A pass copies the live nodes of one graph into another through the sm_make functions. Given
 * operands that are fully simplified, each of these returns the simplest value that equals the op
 * it is named for, so one pass simplifies every expression. They take static shapes only. */
#ifndef SM_IR_SIMPLIFY_SIMPLIFIER_H
#define SM_IR_SIMPLIFY_SIMPLIFIER_H

#include "base/map.h"
#include "ir/simplify.h"

/* A region being filled. */
typedef struct sm_scope {
    sm_region *region;
    /* The scope whose values it may use; NULL for a scalar function. */
    const struct sm_scope *outer;
} sm_scope;

/* What the outputs and side effects of a graph depend on, by id. */
typedef struct {
    bool *values, *nodes;
    bool *effects; /* the node, or one inside it, has a side effect */
} sm_liveness;

typedef struct {
    sm_graph *graph;
    const sm_scope *scope;
    const sm_origin *origin; /* of the node being copied */
    sm_arena *scratch;       /* lasts for this pass */
    sm_arena *literals;      /* lasts as long as the final graph */
    sm_evaluator evaluate;

    sm_liveness live;  /* of the source graph */
    sm_value **image;  /* each source value's counterpart in the new graph, by id */
    bool rewrites;     /* false in the last pass, which only drops what is dead */
    bool another_pass; /* whether another pass would find more to do */
    int slice_depth;   /* how many pads and concatenations a slice is being pushed through */

    sm_map nodes, shardings; /* interned nodes and shardings, by content */
    struct {
        int64_t *at;
        int count, capacity;
    } key;
} sm_simplifier;

/* Simplifies a node with one result of the given shape, whose operands and regions are already in
 * the new graph. NULL leaves the node as it is. */
typedef sm_value *sm_rewrite(sm_simplifier *s, const sm_node *node, const sm_shape *shape);

/* liveness.c */
sm_liveness sm_find_live(sm_arena *arena, const sm_graph *graph);

/* passes.c */
sm_value *sm_image_of(const sm_simplifier *s, const sm_value *source);
void sm_set_image(sm_simplifier *s, const sm_value *source, sm_value *value);
void sm_copy_nodes(sm_simplifier *s, const sm_region *source);

/* Copies the parameters and results at the positions where `kept` is true, or all if it is NULL. A
 * WHILE's condition keeps its one result. */
sm_region *sm_copy_region(sm_simplifier *s, const sm_region *source, const bool *kept);

/* control.c */
void sm_copy_while(sm_simplifier *s, const sm_node *node);
void sm_copy_conditional(sm_simplifier *s, const sm_node *node);

/* hoist.c. Works in place, on a graph with no dead nodes. */
void sm_hoist_invariants(sm_graph *graph);

/* trip_count.c */
bool sm_count_trips(const sm_node *loop, int64_t *trips);

/* intern.c. Both functions reuse an equal node that is in scope, or else append a new one. */
sm_node *sm_intern(sm_simplifier *s, const sm_node *model, const sm_shape *shapes);
sm_value *sm_make_constraint(sm_simplifier *s, sm_value *x, const sm_sharding *sharding);

/* The node that gives `value`, if it is an `op` that a rewrite may see through. */
const sm_node *sm_producer(const sm_simplifier *s, const sm_value *value, sm_op op);
const sm_value *sm_unconstrained(const sm_value *value);
bool sm_node_is_static(const sm_node *node);

/* constants.c */
sm_value *sm_make_constant(sm_simplifier *s, const sm_shape *shape, const void *elements);
sm_value *sm_make_filled(sm_simplifier *s, const sm_shape *shape, sm_value *scalar);
sm_value *sm_make_integer(sm_simplifier *s, const sm_shape *shape, int64_t value);
sm_value *sm_make_iota(sm_simplifier *s, const sm_shape *shape, int dimension);
sm_rewrite sm_rewrite_constant, sm_rewrite_iota;

/* Interns a node and gives its results, as constants if they can be folded. */
void sm_make_results(sm_simplifier *s, const sm_node *model, const sm_shape *shapes,
                     sm_value **out);

/* As sm_make_results, for a node with one result to which no rewrite applies. */
sm_value *sm_make_plain(sm_simplifier *s, sm_node model, const sm_shape *shape);

/* The one element that fills a constant `value`, or NULL. */
const void *sm_known_element(const sm_value *value);
bool sm_known_integer(const sm_value *value, int64_t *out);
bool sm_is_zero(const sm_value *value); /* all bits clear, so not -0 */
bool sm_is_identity(const sm_value *value, sm_monoid monoid);

/* layout.c */
sm_value *sm_make_broadcast(sm_simplifier *s, sm_value *x, const sm_shape *shape,
                            sm_ints dimensions);
sm_value *sm_make_reshape(sm_simplifier *s, sm_value *x, const sm_shape *shape);
sm_value *sm_make_transpose(sm_simplifier *s, sm_value *x, sm_ints permutation);
sm_rewrite sm_rewrite_broadcast, sm_rewrite_reshape, sm_rewrite_transpose, sm_rewrite_reverse;

/* slices.c */
sm_value *sm_make_slice(sm_simplifier *s, sm_value *x, const sm_shape *shape, const int64_t *starts,
                        const int64_t *strides); /* NULL strides are 1 */
sm_rewrite sm_rewrite_slice, sm_rewrite_dynamic_slice, sm_rewrite_dynamic_update;

/* padding.c */
sm_value *sm_make_pad(sm_simplifier *s, sm_value *x, sm_value *fill, const sm_shape *shape,
                      const int64_t *low, const int64_t *interior); /* NULL interior is none */
sm_value *sm_make_concatenate(sm_simplifier *s, sm_value *const *xs, int count,
                              const sm_shape *shape, int dimension);
sm_rewrite sm_rewrite_pad, sm_rewrite_concatenate;

/* elementwise.c */
sm_value *sm_make_binary(sm_simplifier *s, sm_op op, sm_value *x, sm_value *y);
sm_rewrite sm_rewrite_elementwise;
sm_rewrite sm_make_elementwise; /* never NULL */

/* powers.c */
sm_rewrite sm_rewrite_power;

/* rolls.c */
sm_rewrite sm_rewrite_roll_gradient;

/* affine.c: a tensor whose element at an index is `first` plus the index's product with `step`. All
 * these numbers are whole. */
typedef struct {
    double first, step[SM_MAX_RANK];
} sm_affine_tensor;

bool sm_find_affine(const sm_simplifier *s, const sm_value *value, sm_affine_tensor *out);

/* frames.c */
sm_rewrite sm_rewrite_frames;

/* merges.c */
sm_rewrite sm_elementwise_before_merge, sm_reduce_before_merge, sm_dot_before_merge;

/* reductions.c */
sm_rewrite sm_rewrite_reduce, sm_rewrite_reduce_window, sm_rewrite_dot, sm_rewrite_convolution;

/* A model of a node, from arrays whose size the compiler knows. */
#define SM_MODEL(op_, operands_, attrs_)             \
    ((sm_node){.op = (op_),                          \
               .operands = (operands_),              \
               .operand_count = SM_COUNT(operands_), \
               .attrs = (attrs_),                    \
               .attr_count = SM_COUNT(attrs_)})

#endif

/* Shorthands for passes and readers that spell one op as several. They cannot fail, so the caller
 * must know that the operands suit the op. */
#ifndef SM_IR_EMIT_H
#define SM_IR_EMIT_H

#include "ir/graph.h"

typedef struct {
    sm_graph *graph;
    sm_region *region;
    const sm_origin *origin;
} sm_emitter;

/* Any op that a program can have. `model` and `declared` are as for sm_build. */
sm_node *sm_emit_node(const sm_emitter *e, sm_node model, const sm_shape *declared);

sm_value *sm_emit_constant(const sm_emitter *e, const sm_shape *shape, const void *elements);
sm_value *sm_emit_splat(const sm_emitter *e, const sm_shape *shape, double value);
sm_value *sm_emit_identity(const sm_emitter *e, const sm_shape *shape, sm_monoid monoid);
sm_value *sm_emit_iota(const sm_emitter *e, const sm_shape *shape, int dimension);

sm_value *sm_emit_unary(const sm_emitter *e, sm_op op, sm_value *x);
sm_value *sm_emit_binary(const sm_emitter *e, sm_op op, sm_value *x, sm_value *y);
sm_value *sm_emit_compare(const sm_emitter *e, sm_direction direction, sm_value *x, sm_value *y);
sm_value *sm_emit_select(const sm_emitter *e, sm_value *which, sm_value *x, sm_value *y);
sm_value *sm_emit_convert(const sm_emitter *e, sm_value *x, sm_type type);

/* Broadcast and reshape take the dimensions from `like` and the element type from `x`. */
sm_value *sm_emit_broadcast(const sm_emitter *e, sm_value *x, const sm_shape *like,
                            sm_ints dimensions);
sm_value *sm_emit_reshape(const sm_emitter *e, sm_value *x, const sm_shape *like);

sm_value *sm_emit_transpose(const sm_emitter *e, sm_value *x, sm_ints permutation);
sm_value *sm_emit_slice(const sm_emitter *e, sm_value *x, const sm_box *box);
sm_value *sm_emit_concatenate(const sm_emitter *e, sm_value **xs, int count, int dimension);

/* The reduction starts from the monoid's identity, or from +0 for a sum. */
sm_value *sm_emit_reduce(const sm_emitter *e, sm_value *x, sm_ints dimensions, sm_monoid monoid);

/* The scalar function that applies `monoid` to two elements. */
sm_region *sm_emit_monoid_function(const sm_emitter *e, sm_type type, sm_monoid monoid);

#endif

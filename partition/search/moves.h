/* The small changes by which the search goes from one strategy to the next. */
#ifndef SM_PARTITION_SEARCH_MOVES_H
#define SM_PARTITION_SEARCH_MOVES_H

#include "base/arena.h"
#include "partition/search/strategy.h"

typedef SM_LIST(sm_sharding_strategy) sm_strategies;

/* What moves may use. */
typedef struct {
    SM_LIST(int) classes;                /* the heaviest first */
    SM_LIST(sm_strategy_axis) templates; /* lists of classes that work well on an axis */
    bool keeps_mesh;
} sm_move_options;

/* These append to `out`. */

/* Adds a class to one axis, takes one away, or moves one forward. */
void sm_add_class_moves(sm_arena *arena, const sm_move_options *options,
                        const sm_sharding_strategy *from, int axis, sm_strategies *out);

/* Lets the tensors that have some other class pass over one of an axis's classes, so that they take
 * a later one. The masks that route tokens to experts thus stay with their tokens. */
void sm_add_exception_moves(sm_arena *arena, const sm_move_options *options,
                            const sm_sharding_strategy *from, int axis, sm_strategies *out);

/* Gives an axis a template's classes, hands some of an axis's devices to another axis or to a new
 * one, or puts two axes in the other order. */
void sm_add_mesh_moves(sm_arena *arena, const sm_move_options *options,
                       const sm_sharding_strategy *from, sm_strategies *out);

#endif

/* The addresses of a nest's elements as terms, including those of gathers and scatters. */
#ifndef SM_EXEC_KERNELS_NEST_LOOK_UP_H
#define SM_EXEC_KERNELS_NEST_LOOK_UP_H

#include "exec/kernels/nest/terms.h"

/* A global index: that of a loop, or a constant if `loop` is negative. */
typedef struct {
    int64_t loop, index;
} sm_coordinate;

typedef struct {
    sm_terms *terms;
    const sm_call *call;
    int64_t start[SM_MAX_RANK]; /* the global index at which each loop starts */
} sm_nest_lowering;

/* Adds (coordinate - origin) * stride. */
void sm_add_coordinate(const sm_nest_lowering *nest, sm_affine *at, sm_coordinate coordinate,
                       int64_t origin, int64_t stride);

/* An element of a table. Its place is always within the device's box. */
typedef struct {
    sm_affine at;
    sm_term *offset;      /* or NULL */
    sm_term *hits;        /* whether that is the element that was asked for; NULL if it always is */
    sm_loop_set followed; /* the loops that run along whole dimensions of the table */
} sm_look_up;

/* `factors` gives a position among the windows of a gather or a scatter, and `starts` that
 * position's index vector. */
sm_look_up sm_look_up_window(const sm_nest_lowering *nest, const sm_node *node,
                             const sm_coordinate *factors, sm_term *const *starts,
                             const sm_view *table);

#endif

/* What the methods of linear algebra share. A matrix's rows are dimension `first`, and the batch
 * comes before them. */
#ifndef SM_PARTITION_LOWER_METHODS_MATRICES_H
#define SM_PARTITION_LOWER_METHODS_MATRICES_H

#include "ir/matrix_op.h"
#include "partition/lower/methods/methods.h"

typedef struct {
    sm_subplan *p;
    sm_matrix_op op;
    int first;
    const sm_placement *tiles; /* of the first operand */
    const sm_axis *axis;       /* all that cuts its matrices */
} sm_matrices;

sm_matrices sm_matrices_start(sm_subplan *p, const sm_placement *tiles);

/* An operand, in f32 if its type is narrower. */
sm_value *sm_matrices_operand(const sm_matrices *m, int i);

/* Places a value in the type of result i, and makes it that result. */
void sm_matrices_define(const sm_matrices *m, int i, sm_value *x, const sm_placement *placement);

/* The batch's tiles, followed by these splits. */
const sm_placement *sm_matrices_tiles(const sm_matrices *m, const sm_split *const *splits,
                                      int count);

/* The placement that cuts only the batch of x. */
const sm_placement *sm_matrices_whole(const sm_matrices *m, const sm_value *x);

/* A box of x, given by spans of the dimensions after the batch. */
sm_value *sm_matrices_box(const sm_matrices *m, sm_value *x, const sm_span *spans);
#define SM_SPANS(...) ((const sm_span[]){__VA_ARGS__})

sm_value *sm_matrices_transpose(const sm_matrices *m, sm_value *x);

/* Adds a dimension of that size to x, along which it repeats. */
sm_value *sm_matrices_repeat(const sm_matrices *m, sm_value *x, int dim, int64_t size);

/* Whether each element of x lies on its last two dimensions' diagonal, or on that side of it. */
sm_value *sm_matrices_triangle(const sm_matrices *m, const sm_value *x, sm_direction row_to_column);

/* Sums a * b over one dimension of each, in full precision. */
sm_value *sm_matrices_product(const sm_matrices *m, int batch_rank, sm_value *a, int a_summed,
                              sm_value *b, int b_summed);

/* A TRIANGULAR_SOLVE with the side, triangle, diagonal and transpose of `how`. */
sm_value *sm_matrices_solve(const sm_matrices *m, const sm_matrix_op *how, sm_value *a,
                            sm_value *b);

sm_node *sm_matrices_call(const sm_matrices *m, const char *target, const char *config,
                          sm_values operands, const sm_shape *shapes, int result_count);

/* The shape of the batch of x, followed by `sizes`. */
sm_shape sm_matrices_shape(const sm_value *x, int batch_rank, sm_type type, sm_ints sizes);

/* The part of a split that lies in a span, counted from the span's start. */
const sm_split *sm_matrices_within(const sm_matrices *m, const sm_split *split, sm_span span);

/* The width of the panels in which a matrix of that order is factorised or solved with. */
int64_t sm_panel_width(int64_t order, const sm_axis *axis);

#endif

/* Methods: ways to run an op while dimensions that its rule needs whole stay split. */
#ifndef SM_PARTITION_LOWER_METHODS_METHODS_H
#define SM_PARTITION_LOWER_METHODS_METHODS_H

#include "partition/lower/methods/subplan.h"

/* Rewrites the node and defines its results. `tiles` is an exact placement for its leading operand,
 * in which a dimension that the op works along is split, unless methods.c has chosen panels for a
 * whole matrix. A method that does not apply returns false
 * before it places anything. */
typedef bool sm_method(sm_subplan *p, const sm_placement *tiles);

/* fft.c */
sm_method sm_fft_in_stages;

/* sort.c */
sm_method sm_sort_by_merging, sm_sort_by_dealing;

/* factors.c */
sm_method sm_cholesky_in_place, sm_cholesky_cyclic, sm_lu_in_place, sm_lu_cyclic;

/* solve.c */
sm_method sm_solve_by_rows, sm_solve_by_columns, sm_solve_by_sides, sm_solve_whole;

/* products.c. It keeps the rule's work, and gives whether it has lowered the DOT. */
bool sm_multiply_by_panels(sm_lowering *l, const sm_node *node, const sm_work *work);

/* tall.c */
sm_method sm_factorise_tall;

#endif

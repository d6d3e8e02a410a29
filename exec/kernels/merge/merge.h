/* Merging the sorted runs that the devices of a split sort give. */
#ifndef SM_EXEC_KERNELS_MERGE_MERGE_H
#define SM_EXEC_KERNELS_MERGE_MERGE_H

#include "exec/kernels/kernel.h"

/* MERGE (xs...) STARTS, SLICE_SIZES, K [comparator]
 *
 * The operands' last dimensions are [groups, runs, rows], and the results' [groups, ranks]. In
 * group g of G, run k of at least two is sorted, starts in row STARTS[k] (or 0) and has
 * (SLICE_SIZES[k] - g) / G elements, rounded up. The element of rank r in the group's merged order
 * goes to place r + g of the results, and places without an element get zeros. Elements in rows
 * before the operands' box count as the first ones, and those after it as the last.
 *
 * If K is not 0, ties go to the element with the lower number in operand K - 1, which is read as
 * unsigned. Any that remain go to the earlier run. The last operand may be one that the comparator
 * does not take, and need not have a result. */
sm_prepare sm_prepare_merge;

#endif

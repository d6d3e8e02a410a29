/* A merge sort with a generated comparator, for those that have no keys. */
#ifndef SM_EXEC_KERNELS_STRUCTURED_SORT_MERGE_SORT_H
#define SM_EXEC_KERNELS_STRUCTURED_SORT_MERGE_SORT_H

#include "exec/codegen/compiler.h"
#include "exec/kernels/kernel.h"

/* Generates the merge for a SORT's comparator, or gives NULL if that does not pay. */
const sm_compiled *sm_generate_merge(sm_arena *arena, const sm_call *call);

/* Sorts `count` positions stably by the elements that they have in `arrays`, of which there is one
 * for each operand. `spare` has room for as many. */
void sm_merge_sort(const sm_compiled *merge, void *const *arrays, uint64_t *positions,
                   uint64_t *spare, int64_t count);

#endif

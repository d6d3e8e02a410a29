/* Which routine serves a node, and with which options. */
#ifndef SM_EXEC_KERNELS_LAPACK_TARGETS_H
#define SM_EXEC_KERNELS_LAPACK_TARGETS_H

#include "exec/kernels/lapack/routines.h"
#include "ir/graph.h"

/* A signature has a word for each operand or result, which describes one problem of the batch.
 *
 * The first letter is the type: T that of the first operand, R its real part, C its complex form,
 * I s32, and S the s32 status. The rest are sizes. Each of m, n, p, q and r stands for one size
 * throughout; k is the less of m and n, and l is n - 1. A result "=1" is operand 1, overwritten. */
typedef struct {
    const char *name;
    sm_routine *run;
    const char *operands, *results;
    /* Keys of the backend_config: "uplo=LU" is one of these letters, and "low" a number or flag. */
    const char *options[SM_MAX_OPTIONS];
    bool (*accepts)(const sm_problem *problem); /* what a signature cannot say; may be NULL */
} sm_target;

bool sm_target_is_known(const char *name);

/* Finds the target, and fills in `options`. */
sm_status sm_target_find(sm_arena *arena, const sm_node *node, const sm_target **out, int *options,
                         sm_error *err);

/* Changes the options so that the vectors in the set of `spared` results are not computed. */
void sm_target_skip_vectors(const sm_target *target, uint32_t spared, int result_count,
                            int *options);

/* Changes the options to those that give the transposed results from the transposed operands, and
 * gives whether the target has such options. */
bool sm_target_transpose(const sm_target *target, int *options);

#endif

/* LAPACK's routines behind one signature, with operands and results in jaxlib's order. */
#ifndef SM_EXEC_KERNELS_LAPACK_ROUTINES_H
#define SM_EXEC_KERNELS_LAPACK_ROUTINES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/type.h"

enum { SM_MAX_OPERANDS = 4, SM_MAX_RESULTS = 6, SM_MAX_OPTIONS = 4 };

/* One problem of a batch, in dense column-major arrays. */
typedef struct {
    sm_type type;      /* f32, f64, c64 or c128 */
    int m, n, p, q, r; /* the sizes that the target's signature names */
    int option[SM_MAX_OPTIONS];
    void *in[SM_MAX_OPERANDS], *out[SM_MAX_RESULTS]; /* results start as zeros or as an operand */
    void *work, *real_work;
    int *integer_work;
    int work_count, real_count, integer_count;
} sm_problem;

/* Gives LAPACK's `info`, or this to have the results set to NaN. */
typedef int sm_routine(const sm_problem *problem);
enum { SM_NO_ANSWER = -4 };

sm_routine sm_run_getrf, sm_run_potrf, sm_run_trsm, sm_run_gtsv;
sm_routine sm_run_geqrf, sm_run_geqp3, sm_run_orgqr, sm_run_ormqr, sm_run_gehrd, sm_run_sytrd;
sm_routine sm_run_syevd, sm_run_gesdd, sm_run_gesvd, sm_run_geev, sm_run_gees;

/* XLA's forms of LU, with pivots from 0 and the permutation, and of Cholesky, with zeros in the
 * other triangle. */
sm_routine sm_run_lu, sm_run_cholesky;

/* The order of `rows` rows after each has been swapped in turn with its pivot, which is counted
 * from 0. The elements of both arrays lie `step` apart. */
void sm_permutation_of_pivots(int *permutation, int rows, const int *pivots, int count,
                              int64_t step);

#endif

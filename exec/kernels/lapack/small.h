/* Batches of small real matrices, with one in each lane of a vector. A call into LAPACK would cost
 * more than the arithmetic of such a matrix, and would need its lock. */
#ifndef SM_EXEC_KERNELS_LAPACK_SMALL_H
#define SM_EXEC_KERNELS_LAPACK_SMALL_H

#include "exec/kernels/lapack/routines.h"

enum { SM_SMALL_ORDER = 32, SM_SMALL_VECTOR_BYTES = 16 };

/* As a routine, but element e of matrix i of each array is at e * `pitch` + i. It solves as many
 * matrices as fill a vector, from `member` on, and stores their statuses. */
typedef void sm_small_routine(const sm_problem *problem, int64_t member, int64_t pitch);

/* The form of a routine for small matrices of a type, or NULL if it has none. */
sm_small_routine *sm_small_form(sm_routine *routine, sm_type type);

#endif

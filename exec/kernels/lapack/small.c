/* LU, Cholesky and triangular solves across the lanes of vectors, for f32 and f64. */
#include "exec/kernels/lapack/small.h"

#include <math.h>

#include "base/arith.h"

#define NAME(name) name##_f32
#define REAL float
#define INTEGER int32_t
#define ROOT sqrtf
#include "exec/kernels/lapack/small.inc"

#define NAME(name) name##_f64
#define REAL double
#define INTEGER int64_t
#define ROOT sqrt
#include "exec/kernels/lapack/small.inc" // NOLINT(readability-duplicate-include)

sm_small_routine *sm_small_form(sm_routine *routine, sm_type type)
{
    static const struct {
        sm_routine *routine;
        sm_small_routine *forms[2];
    } table[] = {{sm_run_getrf, {getrf_f32, getrf_f64}},
                 {sm_run_lu, {lu_f32, lu_f64}},
                 {sm_run_potrf, {potrf_f32, potrf_f64}},
                 {sm_run_cholesky, {cholesky_f32, cholesky_f64}},
                 {sm_run_trsm, {trsm_f32, trsm_f64}}};
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (table[i].routine == routine && (type == SM_F32 || type == SM_F64))
            return table[i].forms[type == SM_F64];
    return NULL;
}

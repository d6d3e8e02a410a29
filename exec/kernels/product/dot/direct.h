/* Products that take one call of a micro-kernel, with all their offsets worked out ahead. The
 * driver's loops would take longer than the sums of a small one. */
#ifndef SM_EXEC_KERNELS_PRODUCT_DOT_DIRECT_H
#define SM_EXEC_KERNELS_PRODUCT_DOT_DIRECT_H

#include "exec/kernels/product/gemm.h"

typedef struct sm_gemm_direct sm_gemm_direct;

/* Prepares a product that takes a single call of a micro-kernel. Gives NULL if the plan takes
 * more. */
const sm_gemm_direct *sm_gemm_direct_create(sm_arena *arena, const sm_gemm_engine *engine,
                                            const sm_gemm_plan *plan);

/* Stands in for sm_gemm_run_plan with no epilogue, and takes the same scratch. */
void sm_gemm_direct_run(const sm_gemm_direct *d, const sm_call *call, void *scratch);

#endif

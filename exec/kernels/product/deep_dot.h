/* Dots whose sums are long and whose results are small, such as a vector times a matrix. Cutting
 * the result among many threads would leave each a narrow strip of the matrix, which memory
 * delivers slowly. So the sums are cut into parts, which are added afterwards. */
#ifndef SM_EXEC_KERNELS_PRODUCT_DEEP_DOT_H
#define SM_EXEC_KERNELS_PRODUCT_DEEP_DOT_H

#include "exec/kernels/product/gemm.h"

typedef struct sm_deep_dot sm_deep_dot;

/* Gives NULL unless the call, whose uncut plan is `whole`, is such a dot. The parts do not depend
 * on the number of threads. */
const sm_deep_dot *sm_deep_dot_create(sm_arena *arena, const sm_call *call,
                                      const sm_gemm_plan *whole);

int64_t sm_deep_dot_scratch_bytes(const sm_deep_dot *dot);
void sm_deep_dot_run(const sm_deep_dot *dot, const sm_call *call, void *scratch);

#endif

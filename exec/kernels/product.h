/* Matrix products and convolutions, on one packed GEMM driver. */
#ifndef SM_EXEC_KERNELS_PRODUCT_H
#define SM_EXEC_KERNELS_PRODUCT_H

#include "exec/kernels/kernel.h"
#include "partition/schedule/product_method.h"

sm_prepare sm_prepare_dot;
sm_prepare sm_prepare_quantised_dot;
sm_prepare sm_prepare_ragged_dot;
sm_prepare sm_prepare_convolution;

/* Work on each finished box of a product's result, while that is still in cache.
 *
 * The boxes are in global coordinates, and hold each element of the result's view exactly once. How
 * they are cut depends on the thread count. `run` is called on the pool's thread that made the box,
 * so it must not use the pool. The product is done with the box by then, and `run` may overwrite
 * it; but the operands and the scratch are in use until the whole product ends. */
typedef struct {
    void (*run)(void *context, const sm_box *box, int thread);
    void *context;
} sm_epilogue;

/* Stands in for kernel->run, for a node of which sm_product_takes_epilogue is true. */
void sm_product_run(const sm_kernel *kernel, const sm_call *call, void *scratch,
                    const sm_epilogue *epilogue);

#endif

/* Depthwise convolutions in f32 whose features are not adjacent, as in NCHW, and the gradients of
 * their filters. As products these have one column, so they are done plane by plane instead. */
#ifndef SM_EXEC_KERNELS_PRODUCT_CONVOLUTION_DEPTHWISE_H
#define SM_EXEC_KERNELS_PRODUCT_CONVOLUTION_DEPTHWISE_H

#include "exec/kernels/product.h"

/* Gives a kernel whose `run` is NULL if the call is neither. */
sm_kernel sm_convolution_by_planes(sm_arena *arena, const sm_call *call);

/* Does what sm_product_run does and returns true, if the kernel is from the function above. */
bool sm_try_running_planes(const sm_kernel *kernel, const sm_call *call, void *scratch,
                           const sm_epilogue *epilogue);

#endif

/* Runs a product of either kind with an epilogue. */
#include "exec/kernels/product/epilogue.h"

void sm_product_run(const sm_kernel *kernel, const sm_call *call, void *scratch,
                    const sm_epilogue *epilogue)
{
    (call->node->op == SM_OP_DOT ? sm_dot_run : sm_convolution_run)(kernel, call, scratch,
                                                                    epilogue);
}

/* Matrix products and convolutions, on one packed GEMM driver. */
#ifndef SM_EXEC_KERNELS_PRODUCT_H
#define SM_EXEC_KERNELS_PRODUCT_H

#include "exec/kernel.h"

sm_prepare sm_prepare_dot;
sm_prepare sm_prepare_ragged_dot;
sm_prepare sm_prepare_convolution;

#endif

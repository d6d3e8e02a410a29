/* Attention in blocks. */
#ifndef SM_EXEC_KERNELS_BLOCKWISE_H
#define SM_EXEC_KERNELS_BLOCKWISE_H

#include "exec/kernels/kernel.h"

sm_prepare sm_prepare_blockwise;

#endif

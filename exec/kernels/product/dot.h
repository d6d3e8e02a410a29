/* What DOT and RAGGED_DOT share. */
#ifndef SM_EXEC_KERNELS_PRODUCT_DOT_H
#define SM_EXEC_KERNELS_PRODUCT_DOT_H

#include "exec/kernels/product/gemm.h"

/* The product of boxes of the node's operands, with the depth axes in the node's order. Sizes come
 * from `lhs`, a box that stands in for the first operand's, and from the second operand's box. The
 * result's first `skipped` dimensions and the second operand's group dimension take no part. */
sm_gemm sm_dot_gemm(const sm_call *call, const sm_box *lhs, int skipped);

#endif

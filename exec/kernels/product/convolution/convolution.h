/* What the ways to do a convolution share. */
#ifndef SM_EXEC_KERNELS_PRODUCT_CONVOLUTION_CONVOLUTION_H
#define SM_EXEC_KERNELS_PRODUCT_CONVOLUTION_CONVOLUTION_H

#include "exec/kernels/product.h"
#include "exec/kernels/product/gemm.h"

enum { SM_ROLE_BATCH, SM_ROLE_FEATURE, SM_ROLE_SPATIAL }; /* in INPUT_DIMS and OUTPUT_DIMS */

/* Which dimension of a tensor has a role. */
int64_t sm_convolution_dimension(const sm_call *call, sm_side side, int role);

/* One spatial dimension. Tap w of position p reads dilated input p * stride - pad + w *
 * dilation. */
typedef struct {
    int64_t stride, pad, dilation, base_dilation;
    bool reversed;
    sm_span input, positions, taps; /* taps in the window's order, even if the kernel is reversed */
} sm_convolution_window;

sm_convolution_window sm_convolution_window_of(const sm_call *call, int index);

/* A product for each interval of positions, whatever the windows are like. */
sm_kernel sm_convolution_by_positions(sm_arena *arena, const sm_call *call);

/* A sum over intervals of taps, for windows that are far longer than the result. Gives a kernel
 * whose `run` is NULL if that would not pay. */
sm_kernel sm_convolution_by_taps(sm_arena *arena, const sm_call *call);

#endif

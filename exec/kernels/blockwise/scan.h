/* The ranges of elements in memory. */
#ifndef SM_EXEC_KERNELS_BLOCKWISE_SCAN_H
#define SM_EXEC_KERNELS_BLOCKWISE_SCAN_H

#include "base/view.h"
#include "exec/runtime/cpu.h"
#include "partition/blockwise/range.h"

/* The range of `count` elements that are `stride` elements apart. */
sm_range sm_range_of_line(sm_isa isa, sm_type type, const char *data, int64_t stride,
                          int64_t count);

/* A bound on the magnitudes of a view's reals, which is infinite unless they are all finite. */
double sm_range_magnitude(const sm_view *view);

#endif

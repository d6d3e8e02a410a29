/* Interval arithmetic: bounds on the elements that an op can give. */
#ifndef SM_PARTITION_BLOCKWISE_RANGE_H
#define SM_PARTITION_BLOCKWISE_RANGE_H

#include <math.h>

#include "ir/graph.h"

/* The bounds may be infinite. They are NaN if an element may be. */
typedef struct {
    double low, high;
} sm_range;

static inline bool sm_range_is_zero(sm_range x)
{
    return x.low == 0 && x.high == 0;
}

static inline bool sm_range_is_finite(sm_range x)
{
    return isfinite(x.low) && isfinite(x.high);
}

/* Any element of the type. */
sm_range sm_range_of_type(sm_type type);

/* Bounds on an exact result once it is rounded to the type, or wraps in it. */
sm_range sm_range_rounded(sm_range exact, sm_type type);

sm_range sm_range_union(sm_range a, sm_range b);

/* Whether the range of an elementwise op's result depends on those of its operands. */
bool sm_range_follows_operands(sm_op op);

/* The result of such an op other than SELECT. `from` is the type of its first operand. */
sm_range sm_range_apply(const sm_node *node, sm_type from, sm_type to, const sm_range *operands);

#endif

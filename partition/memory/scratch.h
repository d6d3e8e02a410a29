/* The memory that a kernel takes beside its operands and results. These are upper bounds that hold
 * for any instruction set and thread count, so that a plan need not know either. */
#ifndef SM_PARTITION_MEMORY_SCRATCH_H
#define SM_PARTITION_MEMORY_SCRATCH_H

#include "ir/graph.h"

enum {
    /* A thread's packed blocks and other buffers that do not grow with tensors. Products size
     * theirs by the second-level cache, and this covers one of 2 MiB. */
    SM_FIXED_THREAD_BYTES = 24 << 20,
    /* A rank's ring buffers, bundles of small messages, file slabs, LAPACK's own buffer, and
     * LLVM. */
    SM_FIXED_RANK_BYTES = 96 << 20,
    /* If each thread of a kernel needs more scratch than this, as for a long line of a sort, only
     * SM_MAX_LARGE_SCRATCHES threads work at once. */
    SM_LARGE_SCRATCH_BYTES = 4 << 20,
    SM_MAX_LARGE_SCRATCHES = 8
};

typedef struct {
    double bytes;       /* while the kernel runs, beyond its threads' fixed buffers */
    double table_bytes; /* for as long as the kernel stays prepared */
} sm_scratch;

/* The scratch of a plan's node, for its largest tiles. */
sm_scratch sm_scratch_for_tiles(const sm_node *node);

/* The scratch of a node that host code runs on whole tensors. Sizes that depend on data count as
 * 0. */
sm_scratch sm_scratch_for_whole(const sm_node *node);

#endif

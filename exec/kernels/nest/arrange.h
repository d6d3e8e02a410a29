/* Chooses how a kernel walks its loops: their order, which of them run in the lanes of vectors, and
 * which are cut up among threads. None of this depends on the number of threads. */
#ifndef SM_EXEC_KERNELS_NEST_ARRANGE_H
#define SM_EXEC_KERNELS_NEST_ARRANGE_H

#include "exec/kernels/nest/terms.h"

typedef struct {
    int order[SM_MAX_RANK], count; /* the loops longer than 1, the outermost first */
    sm_loop_set vectors;           /* no term depends on two of these */
    sm_loop_set parallel;          /* any part of these can run on its own */
    /* A loop that is cut into `parts`, or -1. The results that are reduced over it are then totals
     * in the type that sm_code_wide_type gives, which the kernel adds to. */
    int split;
    int64_t parts;
    double work;  /* about how many vector instructions it takes in all */
    bool crossed; /* lanes are so far apart in memory that each needs its own cache line */
    bool prefetches;
    bool streams; /* the caller sets this if the results are too large for the caches */
} sm_arrangement;

/* May merge loops and rewrite stores. With `in_parts` it merges nothing, for a caller that runs
 * boxes of its own choice. */
sm_arrangement sm_arrange(sm_terms *terms, const sm_call *call, bool in_parts);

/* The loops whose ranges are arguments of the kernel. */
static inline sm_loop_set sm_ranged_loops(const sm_arrangement *arrangement)
{
    return arrangement->parallel | (arrangement->split < 0 ? 0 : 1u << arrangement->split);
}

enum {
    SM_NEST_TASK_WORK = 1 << 14, /* the least that is worth handing to another thread */
    SM_MOST_NEST_LANES = 128,
    SM_MOST_BUFFERED = 1 << 16 /* elements of one term in scratch */
};

#endif

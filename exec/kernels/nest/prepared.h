/* A prepared nest, which prepare.c makes and run.c runs. */
#ifndef SM_EXEC_KERNELS_NEST_PREPARED_H
#define SM_EXEC_KERNELS_NEST_PREPARED_H

#include "exec/codegen/compiler.h"
#include "exec/kernels/nest.h"
#include "exec/kernels/nest/interpret.h"

/* A loop whose range the kernel is given. It is cut only between steps. */
typedef struct {
    int number;
    int64_t length, width, steps;
} sm_ranged_loop;

/* A result that each part of a split loop has totals for. */
typedef struct {
    int stream;
    sm_monoid monoid;
    sm_view totals; /* of one part, with no data */
    int64_t offset; /* among the totals of a part */
} sm_partial_result;

struct sm_nest_kernel {
    const sm_compiled *compiled; /* or NULL */
    const sm_nest_interpreter *interpreter;
    int stream_count, table;           /* the operand that a scatter starts from, or -1 */
    sm_ranged_loop loops[SM_MAX_RANK]; /* the parallel ones, the outermost first */
    int loop_count;
    int cut_count;     /* tasks share out the steps of so many of those */
    int64_t cut_steps; /* the product of their steps */
    sm_ranged_loop split;
    int64_t parts; /* of `split`, or 0 if there is none */
    int64_t tasks; /* for each part */
    bool shares;   /* there is enough work for other threads */
    bool goes_on;  /* from the totals that the results hold */
    SM_LIST(sm_partial_result) partials;
    /* Scratch has the totals of each part and one spare set, and then a share for each thread. That
     * starts with the streams' addresses. */
    int64_t part_bytes, data_bytes, thread_bytes;
};

/* An sm_kernel's `run`, with an sm_nest_kernel as its state. */
void sm_nest_run(const void *state, const sm_call *call, void *scratch);

/* Runs the loops over the given ranges. `data` is the start of a thread's scratch. */
void sm_nest_run_ranges(const sm_nest_kernel *kernel, char **data, const sm_span *ranges);

static inline int64_t sm_nest_totals_bytes(const sm_nest_kernel *kernel)
{
    return (kernel->parts + 1) * kernel->part_bytes;
}

#endif

/* A fusion that takes each block of a product's result as it is finished: a bias, a scale or an
 * activation. */
#ifndef SM_EXEC_RUN_EPILOGUE_H
#define SM_EXEC_RUN_EPILOGUE_H

#include "exec/kernels/loop.h"
#include "exec/kernels/nest.h"
#include "exec/run/instructions.h"

typedef struct {
    const sm_task *product, *fusion;
    const sm_nest_kernel *generated; /* or NULL, if `loop` interprets the fusion */
    const sm_loop *loop;
    int64_t loop_scratch; /* the offset of the fusion's scratch, after the product's */
    int64_t scratch_bytes;
} sm_fused;

const sm_fused *sm_prepare_fused(sm_arena *arena, const sm_task *product, const sm_task *fusion);

/* Adds the time that the first thread spends in the fusion to *nanoseconds, unless that is NULL. */
void sm_run_fused(const sm_fused *fused, void *scratch, int64_t *nanoseconds);

#endif

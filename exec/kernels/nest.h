/* Loop nests, and fusions in generated code. docs/dev/nests.md describes them. */
#ifndef SM_EXEC_KERNELS_NEST_H
#define SM_EXEC_KERNELS_NEST_H

#include "exec/kernels/kernel.h"

sm_prepare sm_prepare_nest;

/* These generate code for a FUSION if that pays, and else leave it to sm_prepare_loop and
 * sm_prepare_further_loop. */
sm_prepare sm_prepare_fusion, sm_prepare_further_fusion;

/* The same for a kernel that runs a fusion of its own `runs` times each time that the plan's node
 * `owner` runs. */
sm_status sm_prepare_inner_fusion(sm_arena *arena, const sm_call *call, const sm_node *owner,
                                  double runs, bool goes_on, sm_kernel *out, sm_error *err);

typedef struct sm_nest_kernel sm_nest_kernel;

/* Generates code for a FUSION that reduces nothing, for a caller that cuts its box up as it goes.
 * Gives NULL if that does not pay. */
const sm_nest_kernel *sm_prepare_fusion_parts(sm_arena *arena, const sm_call *call);
int64_t sm_fusion_parts_scratch_bytes(const sm_nest_kernel *kernel, const sm_cpu *cpu);

/* Several of the pool's threads may call this at once. */
void sm_fusion_run_part(const sm_nest_kernel *kernel, const sm_call *call, const sm_box *part,
                        void *scratch, int thread);

#endif

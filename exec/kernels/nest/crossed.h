/* Fusions with operands that lie across their results, as transposed ones do. They run in tiles:
 * those operands are transposed into scratch, and generated code then reads all tensors by rows. */
#ifndef SM_EXEC_KERNELS_NEST_CROSSED_H
#define SM_EXEC_KERNELS_NEST_CROSSED_H

#include "exec/kernels/nest/prepared.h"

typedef struct sm_crossing sm_crossing;

/* Gives NULL if the fusion reduces, or its results do not all lie along one dimension. Otherwise
 * `tile` becomes the call for one whole tile, which has rows and columns. */
sm_crossing *sm_plan_crossing(sm_arena *arena, const sm_call *call, sm_call *tile);

/* `code` takes any part of a tile. */
sm_kernel sm_crossed_kernel(sm_crossing *crossing, const sm_nest_kernel *code, const sm_cpu *cpu);

#endif

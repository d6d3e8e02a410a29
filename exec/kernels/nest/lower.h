/* Turns a call into terms. */
#ifndef SM_EXEC_KERNELS_NEST_LOWER_H
#define SM_EXEC_KERNELS_NEST_LOWER_H

#include "exec/kernels/nest/terms.h"

/* A FUSION whose box is not empty. Loop d runs along dimension d. If `goes_on`, its reductions
 * start from what their results hold. With `in_parts` it unrolls no dimension. */
sm_terms *sm_terms_of_fusion(sm_arena *arena, const sm_call *call, bool goes_on, bool in_parts);

sm_terms *sm_terms_of_nest(sm_arena *arena, const sm_call *call);

#endif

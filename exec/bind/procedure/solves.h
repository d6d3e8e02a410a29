/* Factorisations and triangular solves of tiny real matrices in registers. */
#ifndef SM_EXEC_BIND_PROCEDURE_SOLVES_H
#define SM_EXEC_BIND_PROCEDURE_SOLVES_H

#include "exec/bind/procedure/registers.h"
#include "exec/kernels/kernel.h"

/* About how many instructions the node takes, or 0 if it is not one of these. */
int64_t sm_solve_size(sm_arena *arena, const sm_node *node, int lanes);

/* Whether sm_inline_solve takes the call. A tile may have only some right-hand sides. */
bool sm_has_whole_matrices(const sm_call *call);

void sm_inline_solve(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                     sm_lane **results);

#endif

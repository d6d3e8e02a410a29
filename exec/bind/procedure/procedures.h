/* Compiles the loops over small tensors.
 *
 * Such a loop spends its time on calling kernels, so its instructions become a procedure: one
 * generated function for each device, in which small tasks are inlined and pass their values in
 * registers, and the other kernels are called directly. A loop that holds exchanges or host code,
 * or that is too large, stays with the executor and gets a procedure for each stretch in
 * between. */
#ifndef SM_EXEC_BIND_PROCEDURE_PROCEDURES_H
#define SM_EXEC_BIND_PROCEDURE_PROCEDURES_H

#include "exec/bind/binder.h"

/* Comes before any kernel is prepared, and keeps those that will be inlined from being compiled. */
void sm_foresee_procedures(const sm_binder *b);

/* Comes after the sweeps. Replaces runs of instructions by procedures. */
void sm_bind_procedures(const sm_binder *b, sm_bound_region *body);

#endif

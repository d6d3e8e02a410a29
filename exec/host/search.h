/* The ops whose results are as long as their operand's elements make them. */
#ifndef SM_EXEC_HOST_SEARCH_H
#define SM_EXEC_HOST_SEARCH_H

#include "exec/host/interpret.h"

/* Each fills the results that ir/ops.h describes, in `arena`. */
void sm_host_unique(sm_arena *arena, const sm_host_tensor *x, sm_host_tensor *results);
void sm_host_where(sm_arena *arena, const sm_host_tensor *x, sm_host_tensor *result);

#endif

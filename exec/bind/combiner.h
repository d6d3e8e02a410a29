/* The arithmetic of reductions between devices. */
#ifndef SM_EXEC_BIND_COMBINER_H
#define SM_EXEC_BIND_COMBINER_H

#include "collectives/channel/fold.h"
#include "exec/runtime/cpu.h"
#include "ir/graph.h"

const sm_combiner *sm_combiner_of(sm_arena *arena, sm_isa isa, sm_type type, sm_monoid monoid);

/* For the terms of a partial value. */
const sm_combiner *sm_combiner_for(sm_arena *arena, sm_isa isa, const sm_value *partial);

#endif

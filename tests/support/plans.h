/* Plans of small programs in HLO text. */
#ifndef SM_TESTS_SUPPORT_PLANS_H
#define SM_TESTS_SUPPORT_PLANS_H

#include "partition/plan.h"

#define ROWS ", sharding={devices=[4,1]<=[4]}\n"
#define COLUMNS ", sharding={devices=[1,4]<=[4]}\n"
#define GRID ", sharding={devices=[2,2]<=[4]}\n"
#define WHOLE ", sharding={replicated}\n"
#define MATMUL ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define GRAM ", lhs_contracting_dims={0}, rhs_contracting_dims={0}"

/* `before` is the rest of the header line, and any other computations. */
const sm_plan *plan_with(sm_arena *arena, const char *before, const char *entry);
const sm_plan *plan_with_options(sm_arena *arena, const char *before, const char *entry,
                                 sm_plan_options options);

#endif

/* The first half of planning, for those who need a program's op rules but no plan. */
#ifndef SM_PARTITION_PREPARED_H
#define SM_PARTITION_PREPARED_H

#include "partition/plan.h"
#include "partition/prepare/program.h"

/* Runs the passes that come before any placement is chosen. */
sm_status sm_plan_prepare(sm_arena *arena, const sm_graph *program, const sm_plan_options *options,
                          sm_prepared_program *out, sm_error *err);

#endif

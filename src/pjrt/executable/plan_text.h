/* The text of a compiled program: its collectives, and then the plan's graph with the shapes of
 * tiles. */
#ifndef SM_PJRT_EXECUTABLE_PLAN_TEXT_H
#define SM_PJRT_EXECUTABLE_PLAN_TEXT_H

#include "partition/plan.h"

void sm_pjrt_print_plan(FILE *stream, const sm_plan *plan);

#endif

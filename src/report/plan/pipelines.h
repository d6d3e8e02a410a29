/* The pipelines of a plan, and their bubbles. */
#ifndef SM_REPORT_PLAN_PIPELINES_H
#define SM_REPORT_PLAN_PIPELINES_H

#include "partition/plan.h"
#include "report/json_output.h"

void sm_pipelines_text(sm_arena *arena, FILE *stream, const sm_plan *plan);
json_t *sm_pipelines_json(sm_arena *arena, const sm_plan *plan);

#endif

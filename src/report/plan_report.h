/* Reports of a plan, priced on a machine. */
#ifndef SM_REPORT_PLAN_REPORT_H
#define SM_REPORT_PLAN_REPORT_H

#include "partition/cost_model.h"

/* A summary that fits a screen: the totals, and the largest tensors and collectives. */
void sm_plan_report_text(sm_arena *arena, FILE *stream, const sm_plan *plan,
                         const sm_machine *machine);

/* Everything, as docs/usage.md describes it. */
sm_status sm_plan_report_json(sm_arena *arena, FILE *stream, const sm_plan *plan,
                              const sm_machine *machine, sm_error *err);

#endif

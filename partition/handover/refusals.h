/* What a hand-over cannot hold. */
#ifndef SM_PARTITION_HANDOVER_REFUSALS_H
#define SM_PARTITION_HANDOVER_REFUSALS_H

#include "partition/plan.h"

/* Any plan that passes can be localised and written. */
sm_status sm_check_handover(const sm_plan *plan, sm_error *err);

#endif

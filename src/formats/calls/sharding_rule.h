/* Shardy's sharding rule of a custom call, such as
 * #sdy.op_sharding_rule<([i, k], [k, j])->([i, j]) {i=8, j=4, k=16} reduction={k}, custom>. */
#ifndef SM_FORMATS_CALLS_SHARDING_RULE_H
#define SM_FORMATS_CALLS_SHARDING_RULE_H

#include "formats/import.h"

/* Gives the attributes DIMENSIONS and COLLAPSED_DIMS of a CUSTOM_CALL, which give the factor of
 * each dimension of the operands and then of the results, or -1, and the factors that are summed.
 * A factor is left whole unless each tile of it can be computed alone. */
sm_status sm_read_call_rule(const sm_emitter *e, const sm_custom_call *call, sm_attr out[2],
                            sm_error *err);

#endif

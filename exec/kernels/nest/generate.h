/* Writes the code for a schedule. */
#ifndef SM_EXEC_KERNELS_NEST_GENERATE_H
#define SM_EXEC_KERNELS_NEST_GENERATE_H

#include "exec/codegen/code.h"
#include "exec/kernels/nest/schedule.h"

/* `data` has each stream's first element, and `ranges` has a span for each ranged loop, by its
 * number. A span of a loop with vectors starts at a multiple of its width, and ends at one or at
 * the loop's end, unless the code was written for any ranges. */
typedef void sm_nest_function(char *const *data, const sm_span *ranges, char *buffers);

sm_code *sm_generate_nest(sm_arena *arena, const sm_nest_schedule *schedule, sm_isa isa,
                          bool any_ranges);

#endif

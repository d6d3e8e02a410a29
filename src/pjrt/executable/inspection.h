/* A program can ask how one of its values is sharded, as jax.debug.inspect_array_sharding does. The
 * question is a custom call of that value with no result, and is answered while compiling. */
#ifndef SM_PJRT_EXECUTABLE_INSPECTION_H
#define SM_PJRT_EXECUTABLE_INSPECTION_H

#include "pjrt/client.h"

#define SM_PJRT_INSPECTION_TARGET "xla_shardmill_inspect_sharding"

/* Gives the client's function for callbacks each such call of the plan. Its operand is a u8 vector
 * with the serialized OpSharding that propagation found. */
sm_status sm_pjrt_answer_inspections(sm_arena *arena, sm_pjrt_client *client, const sm_plan *plan,
                                     sm_error *err);

/* Removes those calls from a region of a program, and gives whether there were any. */
bool sm_pjrt_remove_inspections(sm_region *region);

#endif

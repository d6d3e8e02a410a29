/* Runs a schedule without generated code, one term at a time on blocks of lanes. A NEST runs this
 * way when compiling is turned off, and tests compare generated code with it. */
#ifndef SM_EXEC_KERNELS_NEST_INTERPRET_H
#define SM_EXEC_KERNELS_NEST_INTERPRET_H

#include "exec/kernels/nest/schedule.h"

typedef struct sm_nest_interpreter sm_nest_interpreter;

/* The schedule must last as long as the interpreter. */
sm_status sm_nest_interpreter_create(sm_arena *arena, const sm_nest_schedule *schedule, sm_isa isa,
                                     const sm_nest_interpreter **out, sm_error *err);

/* This includes the schedule's buffers. */
int64_t sm_nest_interpreter_scratch_bytes(const sm_nest_interpreter *interpreter);

/* The arguments are those of an sm_nest_function. */
void sm_nest_interpret(const sm_nest_interpreter *interpreter, char *const *data,
                       const sm_span *ranges, char *scratch);

#endif

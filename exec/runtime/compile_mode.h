/* The user's choice of when to generate machine code. */
#ifndef SM_EXEC_RUNTIME_COMPILE_MODE_H
#define SM_EXEC_RUNTIME_COMPILE_MODE_H

#include "collectives/world/world.h"
#include "exec/runtime/cpu.h"

/* Reads $SHARDMILL_COMPILE, which is never, auto or always. The default is auto. */
sm_status sm_compile_mode_from_environment(sm_compile_mode *out, sm_error *err);

/* Ranks that compiled differently would not make the same collective calls. So all take rank 0's
 * mode, and none compiles if any is left with the portable instruction set. Collective, but it can
 * fail on some ranks only. */
sm_status sm_compile_mode_agree(sm_world *world, bool is_portable, sm_compile_mode *out,
                                sm_error *err);

#endif

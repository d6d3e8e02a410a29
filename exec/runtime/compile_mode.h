/* The user's choice of when to generate machine code. */
#ifndef SM_EXEC_RUNTIME_COMPILE_MODE_H
#define SM_EXEC_RUNTIME_COMPILE_MODE_H

#include "exec/runtime/cpu.h"

/* Reads $SHARDMILL_COMPILE, which is never, auto or always. The default is auto. */
sm_status sm_compile_mode_from_environment(sm_compile_mode *out, sm_error *err);

#endif

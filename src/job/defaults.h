/* The way into shardmill from a program that may have changed its thread's settings. */
#ifndef SM_JOB_DEFAULTS_H
#define SM_JOB_DEFAULTS_H

#include "base/arena.h"

/* Calls `work` under sm_arena_protect. It has the C locale, since programs and reports have decimal
 * points, and default arithmetic, whatever the caller rounds, flushes or traps. */
sm_status sm_call_with_defaults(sm_arena *arena, sm_status (*work)(void *context, sm_error *err),
                                void *context, sm_error *err);

#endif

/* The user's choice of when to generate machine code. */
#include "exec/runtime/compile_mode.h"

#include <stdlib.h>
#include <string.h>

sm_status sm_compile_mode_from_environment(sm_compile_mode *out, sm_error *err)
{
    static const char *const names[] = {
        [SM_COMPILE_NEVER] = "never", [SM_COMPILE_AUTO] = "auto", [SM_COMPILE_ALWAYS] = "always"};
    const char *name = getenv("SHARDMILL_COMPILE");
    for (int mode = 0; mode < SM_COUNT(names); mode++)
        if (strcmp(name && *name ? name : "auto", names[mode]) == 0) {
            *out = (sm_compile_mode)mode;
            return SM_OK;
        }
    return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                   "SHARDMILL_COMPILE is '%s', but must be never, auto or always", name);
}

sm_status sm_compile_mode_agree(sm_world *world, bool is_portable, sm_compile_mode *out,
                                sm_error *err)
{
    sm_compile_mode own = SM_COMPILE_NEVER;
    const sm_status status = sm_compile_mode_from_environment(&own, err);
    int64_t agreed[] = {sm_world_rank(world) == 0 ? own : 0, is_portable};
    sm_world_max(world, agreed, SM_COUNT(agreed));
    *out = agreed[1] ? SM_COMPILE_NEVER : (sm_compile_mode)agreed[0];
    return status;
}

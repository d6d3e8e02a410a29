#include "job/defaults.h"

#include <fenv.h>
#include <locale.h>

sm_status sm_call_with_defaults(sm_arena *arena, sm_status (*work)(void *context, sm_error *err),
                                void *context, sm_error *err)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    locale_t callers = uselocale(plain);
    fenv_t arithmetic;
    fegetenv(&arithmetic);
    fesetenv(FE_DFL_ENV);
    sm_status status = sm_arena_protect(arena, work, context, err);
    fesetenv(&arithmetic);
    uselocale(callers);
    freelocale(plain);
    return status;
}

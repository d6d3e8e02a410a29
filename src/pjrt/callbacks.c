#include "pjrt/callbacks.h"

#include <locale.h>
#include <string.h>

#include "pjrt/elements.h"

static void import_result(const sm_plugin_tensor *result)
{
    sm_type type;
    int64_t count = 1;
    for (int d = 0; d < result->rank; d++)
        count *= result->sizes[d];
    if (sm_type_from_name(result->type, strlen(result->type), &type))
        sm_pjrt_import_elements(type, result->data, count);
}

/* The callback is the user's code, so it gets the process's locale. */
const char *sm_pjrt_call_back(sm_pjrt_client *client, const sm_plugin_call *call)
{
    sm_pjrt_callback *const run = atomic_load(&client->run_callback);
    if (!run)
        return "the caller has registered no function for callbacks";
    const locale_t plain = uselocale(LC_GLOBAL_LOCALE);
    const char *failure = run(call);
    uselocale(plain);
    return failure;
}

static const char *run_callback(const sm_plugin_call *call, void *context)
{
    sm_pjrt_client *client = context;
    const sm_work_memory memory = sm_runtime_suspend(client->runtime);
    sm_pjrt_lock_release(&client->lock);
    const char *failure = sm_pjrt_call_back(client, call);
    sm_pjrt_lock_acquire(&client->lock);
    sm_runtime_resume(client->runtime, memory);
    for (int i = 0; i < call->result_count; i++)
        import_result(&call->results[i]);
    return failure;
}

sm_status sm_pjrt_add_callbacks(sm_pjrt_client *client, sm_error *err)
{
    const sm_foreign_op op = {SM_PJRT_CALLBACK_TARGET, run_callback, client};
    return sm_plugins_add(client->arena, &client->plugins, op, SM_NOWHERE, err);
}

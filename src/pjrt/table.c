/* The plugin's one exported function, and the table that it gives. */
#include <pthread.h>

#include "formats/bytecode/bytecode.h"
#include "pjrt/executable/executable.h"
#include "pjrt/layouts.h"

/* jaxlib calls a slot without looking at it, so every one needs a function. */
#define DEFINE_REFUSAL(name)                                                      \
    static sm_pjrt_error *refuse_##name(void *args)                               \
    {                                                                             \
        (void)args;                                                               \
        return sm_pjrt_refuse(SM_UNSUPPORTED, "shardmill has no PJRT_%s", #name); \
    }
SM_PJRT_SLOTS(DEFINE_REFUSAL)

static const sm_pjrt_shardings_extension shardings = {
    {sizeof shardings, SM_PJRT_SHARDINGS_EXTENSION, &sm_pjrt_layouts.base},
    sm_pjrt_parameter_shardings,
    sm_pjrt_output_shardings};

#define LIST_REFUSAL(name) (sm_pjrt_function *)refuse_##name,
static sm_pjrt_table table = {
    {sizeof table, &shardings.base},
    {{sizeof table.version, NULL}, SM_PJRT_MAJOR_VERSION, SM_PJRT_MINOR_VERSION},
    {SM_PJRT_SLOTS(LIST_REFUSAL)}};

/* jaxlib writes programs in the lower of this version of StableHLO and its own. */
static const int64_t stablehlo_version[] = {SM_STABLEHLO_MAJOR, SM_STABLEHLO_MINOR,
                                            SM_STABLEHLO_PATCH};
static sm_pjrt_named_value attribute;

static sm_pjrt_error *plugin_attributes(sm_pjrt_plugin_attributes_args *args)
{
    args->attributes = &attribute;
    args->count = 1;
    return NULL;
}

static void fill_table(void)
{
    static const sm_pjrt_row own_rows[] = {SM_PJRT_ROW(Plugin_Initialize, sm_pjrt_succeed),
                                           SM_PJRT_ROW(Plugin_Attributes, plugin_attributes),
                                           {0}};
    const sm_pjrt_row *const lists[] = {own_rows,
                                        sm_pjrt_error_rows,
                                        sm_pjrt_client_rows,
                                        sm_pjrt_device_rows,
                                        sm_pjrt_buffer_rows,
                                        sm_pjrt_transfer_rows,
                                        sm_pjrt_executable_rows,
                                        sm_pjrt_answer_rows,
                                        sm_pjrt_execute_rows};
    for (int i = 0; i < SM_COUNT(lists); i++)
        for (const sm_pjrt_row *row = lists[i]; row->function; row++)
            table.functions[row->slot] = row->function;
    attribute = sm_pjrt_name_value("stablehlo_current_version", SM_PJRT_INT64_LIST);
    attribute.integers = stablehlo_version;
    attribute.count = SM_COUNT(stablehlo_version);
}

const sm_pjrt_table *GetPjrtApi(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return &table;
}

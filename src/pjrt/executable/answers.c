/* Answers PJRT's questions about an executable. */
#include "base/text/scanner.h"
#include "partition/memory/memory.h"
#include "pjrt/buffer.h"
#include "pjrt/elements.h"
#include "pjrt/executable/executable.h"
#include "pjrt/layouts.h"

typedef struct {
    const char **at;
    size_t *sizes;
} text_list;

enum { COST_COUNT = 3 };

typedef struct sm_pjrt_answers {
    text_list shardings[2], memory_kinds[2]; /* by sm_port_side */
    void **layouts[2];
    int *output_types;
    SM_LIST(int64_t) output_dims;
    size_t *output_ranks;
    int (*logical_ids)[2]; /* by local device: its replica and its partition */
    sm_pjrt_named_value costs[COST_COUNT];
} answers;

static text_list make_text_list(sm_arena *arena, int count)
{
    return (text_list){SM_NEW(arena, const char *, count), SM_NEW(arena, size_t, count)};
}

static void set_text(text_list list, int i, sm_bytes text)
{
    list.at[i] = text.data;
    list.sizes[i] = text.size;
}

static void list_ports(sm_arena *arena, const sm_pjrt_compiled *compiled, sm_port_side side,
                       answers *a)
{
    a->shardings[side] = make_text_list(arena, compiled->port_count[side]);
    a->layouts[side] = SM_NEW(arena, void *, compiled->port_count[side]);
    a->memory_kinds[side] = make_text_list(arena, compiled->port_count[side]);
    for (int i = 0; i < compiled->port_count[side]; i++) {
        const sm_pjrt_port *port = &compiled->ports[side][i];
        a->layouts[side][i] = sm_pjrt_layout_of(&port->tile);
        set_text(a->shardings[side], i, port->sharding);
        set_text(a->memory_kinds[side], i,
                 sm_bytes_of(sm_pjrt_memory_kind_name(port->memory_kind)));
    }
}

static void list_output_shapes(sm_arena *arena, const sm_pjrt_compiled *compiled, answers *a)
{
    const int count = compiled->port_count[SM_OUTPUT_SIDE];
    a->output_types = SM_NEW(arena, int, count);
    a->output_ranks = SM_NEW(arena, size_t, count);
    for (int i = 0; i < count; i++) {
        const sm_pjrt_port *port = &compiled->ports[SM_OUTPUT_SIDE][i];
        a->output_types[i] = sm_pjrt_type_number(port->tile.type);
        a->output_ranks[i] = (size_t)port->tile.rank;
        for (int d = 0; d < port->tile.rank; d++)
            SM_PUSH(arena, a->output_dims, port->tile.dim[d]);
    }
}

static sm_pjrt_named_value cost(const char *name, double amount)
{
    sm_pjrt_named_value value = sm_pjrt_name_value(name, SM_PJRT_FLOAT);
    value.real = (float)amount;
    return value;
}

const answers *sm_pjrt_prepare_answers(sm_arena *arena, const sm_pjrt_executable *executable)
{
    const sm_pjrt_compiled *compiled = &executable->compiled;
    answers *a = SM_NEW(arena, answers, 1);
    list_ports(arena, compiled, SM_INPUT_SIDE, a);
    list_ports(arena, compiled, SM_OUTPUT_SIDE, a);
    list_output_shapes(arena, compiled, a);
    a->logical_ids = sm_alloc(arena, (size_t)executable->local_device_count, sizeof(int[2]));
    for (int d = 0, local = 0; d < compiled->plan->device_count; d++)
        if (compiled->devices[d]->local_index >= 0)
            a->logical_ids[local++][1] = d;
    const sm_plan_summary *summary = &compiled->plan->summary;
    a->costs[0] = cost("flops", summary->flops);
    a->costs[1] = cost("bytes accessed", summary->memory_traffic);
    a->costs[2] = cost("bytes sent", (double)summary->bytes_sent);
    return a;
}

/* The executable as a whole */

static const sm_pjrt_executable *executable_of(const void *object)
{
    return object;
}

static sm_pjrt_error *name(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, executable_of(args->object)->compiled.plan->graph->name);
}

static sm_pjrt_error *fingerprint(sm_pjrt_list_args *args)
{
    return sm_pjrt_give_text(args, executable_of(args->object)->fingerprint);
}

static sm_pjrt_error *replica_count(sm_pjrt_size_args *args)
{
    args->answer = 1;
    return NULL;
}

static sm_pjrt_error *partition_count(sm_pjrt_size_args *args)
{
    args->answer = (size_t)executable_of(args->object)->compiled.plan->device_count;
    return NULL;
}

static sm_pjrt_error *local_devices(sm_pjrt_list_args *args)
{
    const sm_pjrt_executable *x = args->object;
    return sm_pjrt_give_list(args, x->local_devices, x->local_device_count);
}

static sm_pjrt_error *logical_ids(sm_pjrt_list_args *args)
{
    const sm_pjrt_executable *x = args->object;
    return sm_pjrt_give_list(args, x->answers->logical_ids, x->local_device_count);
}

static sm_pjrt_error *assignment(sm_pjrt_owned_list_args *args)
{
    const sm_bytes bytes = executable_of(args->object)->compiled.assignment;
    return sm_pjrt_lend_list(args, bytes.data, bytes.size);
}

/* Arguments and results */

static sm_pjrt_error *output_count(sm_pjrt_size_args *args)
{
    args->answer = (size_t)executable_of(args->object)->compiled.port_count[SM_OUTPUT_SIDE];
    return NULL;
}

static sm_pjrt_error *output_types(sm_pjrt_list_args *args)
{
    const sm_pjrt_executable *x = args->object;
    return sm_pjrt_give_list(args, x->answers->output_types,
                             x->compiled.port_count[SM_OUTPUT_SIDE]);
}

static sm_pjrt_error *output_dimensions(sm_pjrt_lists_args *args)
{
    const sm_pjrt_executable *x = args->object;
    args->count = (size_t)x->compiled.port_count[SM_OUTPUT_SIDE];
    args->items = x->answers->output_dims.at;
    args->sizes = x->answers->output_ranks;
    return NULL;
}

/* jaxlib takes an empty list for an error, but a NULL one for no ports. */
static sm_pjrt_error *give_texts(sm_pjrt_lists_args *args, const text_list *by_side,
                                 sm_port_side side)
{
    args->count = (size_t)executable_of(args->object)->compiled.port_count[side];
    args->items = args->count ? by_side[side].at : NULL;
    args->sizes = args->count ? by_side[side].sizes : NULL;
    return NULL;
}

sm_pjrt_error *sm_pjrt_parameter_shardings(sm_pjrt_lists_args *args)
{
    return give_texts(args, executable_of(args->object)->answers->shardings, SM_INPUT_SIDE);
}

sm_pjrt_error *sm_pjrt_output_shardings(sm_pjrt_lists_args *args)
{
    return give_texts(args, executable_of(args->object)->answers->shardings, SM_OUTPUT_SIDE);
}

static sm_pjrt_error *parameter_memory_kinds(sm_pjrt_lists_args *args)
{
    return give_texts(args, executable_of(args->object)->answers->memory_kinds, SM_INPUT_SIDE);
}

static sm_pjrt_error *output_memory_kinds(sm_pjrt_lists_args *args)
{
    return give_texts(args, executable_of(args->object)->answers->memory_kinds, SM_OUTPUT_SIDE);
}

static sm_pjrt_error *give_layouts(sm_pjrt_count_first_args *args, sm_port_side side)
{
    const sm_pjrt_executable *x = args->object;
    args->count = (size_t)x->compiled.port_count[side];
    args->items = x->answers->layouts[side];
    return NULL;
}

sm_pjrt_error *sm_pjrt_parameter_layouts(sm_pjrt_count_first_args *args)
{
    return give_layouts(args, SM_INPUT_SIDE);
}

sm_pjrt_error *sm_pjrt_output_layouts(sm_pjrt_count_first_args *args)
{
    return give_layouts(args, SM_OUTPUT_SIDE);
}

/* Analyses. Like the plan's summary, they are for one device. */

static sm_pjrt_error *cost_analysis(sm_pjrt_count_first_args *args)
{
    args->count = COST_COUNT;
    args->items = executable_of(args->object)->answers->costs;
    return NULL;
}

/* Kernels belong to the process and serve all of its programs, so none counts for one program.
 * jaxlib aborts if this has no answer. */
static sm_pjrt_error *code_size(sm_pjrt_size_args *args)
{
    args->answer = 0;
    return NULL;
}

static void count_ports(const sm_pjrt_compiled *compiled, sm_port_side side,
                        sm_pjrt_memory_stats_args *stats)
{
    for (int i = 0; i < compiled->port_count[side]; i++) {
        const sm_pjrt_port *port = &compiled->ports[side][i];
        sm_pjrt_memory_use *use =
            port->memory_kind == SM_PJRT_DEVICE_MEMORY ? &stats->device : &stats->host;
        const int64_t bytes = sm_pjrt_tile_bytes(&port->tile);
        *(side == SM_INPUT_SIDE ? &use->arguments : &use->outputs) += bytes;
        if (side == SM_OUTPUT_SIDE && port->port >= 0 &&
            sm_output_donor(compiled->plan, port->port) >= 0)
            use->aliases += bytes;
    }
}

static sm_pjrt_error *memory_stats(sm_pjrt_memory_stats_args *args)
{
    const sm_pjrt_compiled *compiled = &args->executable->compiled;
    const sm_plan *plan = compiled->plan;
    args->device = (sm_pjrt_memory_use){.temporaries = sm_span_length(plan->memory->temporaries)};
    args->host =
        (sm_pjrt_memory_use){.temporaries = sm_span_length(plan->memory->offloaded_temporaries)};
    count_ports(compiled, SM_INPUT_SIDE, args);
    count_ports(compiled, SM_OUTPUT_SIDE, args);
    args->peak = args->total = plan->summary.peak_bytes;
    return NULL;
}

const sm_pjrt_row sm_pjrt_answer_rows[] = {
    SM_PJRT_ROW(Executable_Name, name),
    SM_PJRT_ROW(Executable_Fingerprint, fingerprint),
    SM_PJRT_ROW(LoadedExecutable_Fingerprint, fingerprint),
    SM_PJRT_ROW(Executable_NumReplicas, replica_count),
    SM_PJRT_ROW(Executable_NumPartitions, partition_count),
    SM_PJRT_ROW(LoadedExecutable_AddressableDevices, local_devices),
    SM_PJRT_ROW(LoadedExecutable_AddressableDeviceLogicalIds, logical_ids),
    SM_PJRT_ROW(LoadedExecutable_GetDeviceAssignment, assignment),
    SM_PJRT_ROW(Executable_NumOutputs, output_count),
    SM_PJRT_ROW(Executable_OutputElementTypes, output_types),
    SM_PJRT_ROW(Executable_OutputDimensions, output_dimensions),
    SM_PJRT_ROW(Executable_ParameterMemoryKinds, parameter_memory_kinds),
    SM_PJRT_ROW(Executable_OutputMemoryKinds, output_memory_kinds),
    SM_PJRT_ROW(Executable_GetCostAnalysis, cost_analysis),
    SM_PJRT_ROW(Executable_SizeOfGeneratedCodeInBytes, code_size),
    SM_PJRT_ROW(Executable_GetCompiledMemoryStats, memory_stats),
    {0},
};

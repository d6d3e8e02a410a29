/* The properties that a sharded run equals the unsharded one, with and without carries. */
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text/scanner.h"
#include "exec/arguments.h"
#include "exec/kernels/kernel.h"
#include "exec/runtime/compile_mode.h"
#include "job/ports.h"
#include "job/search.h"
#include "partition/prepare/spec.h"
#include "partition/search/search.h"
#include "tests/support/plans.h"
#include "tests/support/random/check.h"
#include "tests/support/reference.h"

typedef struct {
    const random_program *program;
    sm_world *world;
    sm_plan *plan;
    sm_executable *executable;
    sm_arguments arguments;
    const void **expected; /* by device, then output */
} trial;

/* Devices lie on ranks in order, or else scattered, which may leave a rank with none. */
static sm_status assign_devices(sm_arena *arena, const trial *t, sm_device_map *map, sm_error *err)
{
    const int devices = t->program->device_count, ranks = sm_world_size(t->world);
    uint64_t seed = (uint64_t)t->program->graph->node_count;
    if (seed % 2)
        return sm_device_map_create(devices, ranks, map, err);
    int *owners = SM_NEW(arena, int, devices);
    for (int d = 0; d < devices; d++)
        owners[d] = (int)((sm_hash(seed, &d, sizeof d) >> 8) % (uint64_t)ranks);
    return sm_device_map_assign(arena, devices, ranks, owners, map, err);
}

/* Links cost nothing on this machine, so that even tiny tensors are worth splitting. */
static sm_status apply_search(sm_graph *graph, const sm_plan_options *options, sm_error *err)
{
    sm_machine machine;
    const char *spec;
    SM_TRY(sm_machine_load(graph->arena, "tpu-v5e", &machine, err));
    machine.link = (sm_link){.bytes_per_second = 1e15};
    SM_TRY(sm_search_sharding(graph->arena, graph, options, &machine, &spec, err));
    return sm_search_apply(graph, spec, machine.name, err);
}

static sm_status prepare(sm_arena *arena, trial *t, sm_error *err)
{
    const random_program *program = t->program;
    int devices = program->device_count;
    SM_TRY(reference_run(arena, program->graph, devices, program->inputs.at, &t->expected, err));
    sm_plan_options options = {
        .device_count = devices, .evaluate = sm_kernel_evaluate, .verify = true};
    options.small_bytes = program->graph->value_count % 2 ? 8 : 0; /* so that some count as large */
    options.block_side = program->graph->node_count % 5; /* so that small scores go in blocks */
    options.always_methods = program->graph->node_count % 7 > 1;
    options.small_nests = program->graph->node_count % 3 != 0;
    sm_graph *graph = sm_ports_copy(arena, program->graph);
    if (graph->value_count % 3 == 1) {
        const char *spec = sm_format(arena, "{\"recompute\": %d}", 1 + graph->node_count % 2);
        SM_TRY(sm_spec_apply(graph, "spec", sm_bytes_of(spec), err));
    }
    if (graph->value_count % 16 == 0)
        SM_TRY(apply_search(graph, &options, err));
    SM_TRY(sm_plan_create(arena, graph, &options, &t->plan, err));
    sm_device_map map;
    SM_TRY(assign_devices(arena, t, &map, err));
    sm_cpu *cpu = SM_NEW(arena, sm_cpu, 1);
    *cpu = sm_cpu_plain(program->graph->node_count % 4 ? sm_isa_best() : SM_ISA_PORTABLE);
    if (program->graph->value_count % 3) { /* so that small tensors are cut into bands */
        cpu->l1_bytes = 512;
        cpu->l2_bytes = (program->large ? 1024 : 4) << program->graph->node_count % 5;
    }
    /* Compiling is slow, so most programs are interpreted unless $SHARDMILL_COMPILE is "always". */
    SM_TRY(sm_compile_mode_from_environment(&cpu->compile, err));
    if (cpu->compile == SM_COMPILE_AUTO)
        cpu->compile = program->graph->value_count % 16 ? SM_COMPILE_NEVER : SM_COMPILE_ALWAYS;
    if (program->large || program->graph->node_count % 3 == 0)
        SM_TRY(sm_pool_create(arena, 2 + program->graph->value_count % 4, NULL, &cpu->pool, err));
    SM_TRY(check_scratch(arena, t->plan, cpu, err));
    SM_TRY(sm_executable_bind(arena, sm_runtime_on_cpu(arena, t->world, *cpu), t->plan, map, NULL,
                              &t->executable, err));
    return sm_arguments_create(arena, t->executable, &t->arguments, err);
}

static void fill_input(sm_arena *arena, const trial *t, int input)
{
    const sm_buffer *buffer = t->arguments.at[SM_INPUT_SIDE][input];
    const sm_layout *layout = buffer->layout;
    const sm_box all = sm_box_whole(&layout->shape);
    for (int i = 0; i < layout->tile_count; i++) {
        if (!layout->tiles[i].held)
            continue;
        int replica = layout->tiles[i].device / (t->plan->device_count / t->plan->replica_count);
        const void *elements =
            reference_input(arena, t->program->graph, t->program->inputs.at, input, replica);
        const sm_view whole = sm_view_dense(layout->shape.type, &all, (void *)elements);
        const sm_view tile = sm_buffer_view(buffer, i), part = sm_view_crop(&whole, &tile.box);
        sm_view_copy(&tile, &part);
    }
}

/* Compares every tile of a buffer, copies included, with its device's value of an output. */
static sm_status check_tiles(const trial *t, const sm_buffer *buffer, int output, sm_error *err)
{
    for (int i = 0; i < buffer->layout->tile_count; i++) {
        const sm_layout_tile *at = &buffer->layout->tiles[i];
        const sm_view stored = sm_buffer_view(buffer, i),
                      tile = sm_view_unpacked(t->plan->graph->arena, &stored);
        const void *expected = t->expected[at->device * t->program->graph->outputs.count + output];
        if (at->held && compare_output(t->program, output, &tile, expected, t->program->only_moves,
                                       err) != SM_OK)
            return sm_error_wrap(err, SM_NOWHERE, "device %d", at->device);
    }
    return SM_OK;
}

/* Collective. */
static sm_status check_output(sm_arena *arena, const trial *t, int output, sm_error *err)
{
    const sm_buffer *buffer = t->arguments.at[SM_OUTPUT_SIDE][output];
    SM_TRY(sm_world_agree(t->world, check_tiles(t, buffer, output, err), err));
    int ranks = sm_world_size(t->world);
    int64_t covered = 0, *of_rank = SM_NEW(arena, int64_t, ranks);
    for (int i = 0; i < buffer->layout->tile_count; i++)
        covered += buffer->layout->tiles[i].primary
                       ? sm_buffer_tile_bytes(buffer, i) << buffer->layout->packed
                       : 0;
    sm_world_gather(t->world, &covered, of_rank, sizeof covered);
    const sm_value *result = t->plan->graph->body->results.at[output];
    int64_t missing =
        sm_shape_bytes(&buffer->layout->shape) * sm_axis_size(result->placement->manual);
    for (int rank = 0; rank < ranks; rank++)
        missing -= of_rank[rank];
    return missing ? sm_fail(err, SM_FAILED, SM_NOWHERE,
                             "the tiles of output %d miss %" PRId64 " bytes", output, missing)
                   : SM_OK;
}

static sm_status check_traffic(const trial *t, sm_error *err)
{
    int64_t sent = sm_executable_bytes_sent(t->executable);
    sm_world_max(t->world, &sent, 1);
    const sm_plan_summary *planned = &t->plan->summary;
    if (planned->counts_known && sent > planned->bytes_sent)
        return sm_fail(err, SM_FAILED, SM_NOWHERE,
                       "a device sent %" PRId64 " bytes, but the plan says %" PRId64, sent,
                       planned->bytes_sent);
    return SM_OK;
}

/* Moves every input to a copy, makes new outputs, and spoils the old memory, so that a view which
 * did not follow its buffer gives a wrong result. */
static sm_status change_buffers(sm_arena *arena, trial *t, sm_error *err)
{
    const sm_arguments old = t->arguments;
    t->arguments = sm_arguments_empty(arena, t->executable);
    for (int i = 0; i < old.count[SM_INPUT_SIDE]; i++)
        SM_TRY(sm_buffer_copy(old.at[SM_INPUT_SIDE][i], &t->arguments.at[SM_INPUT_SIDE][i], err));
    for (sm_port_side side = SM_INPUT_SIDE; side <= SM_OUTPUT_SIDE; side++)
        for (int i = 0; i < old.count[side]; i++)
            memset(old.at[side][i]->data, 1,
                   (size_t)(old.at[side][i]->stride * old.at[side][i]->layout->tile_count));
    return sm_arguments_complete(t->executable, &t->arguments, err);
}

sm_status sharding_changes_nothing(sm_arena *arena, const random_program *program, sm_world *world,
                                   sm_error *err)
{
    trial t = {.program = program, .world = world};
    SM_TRY(sm_world_agree(world, prepare(arena, &t, err), err));
    for (int run = 0; run < 2; run++) {
        if (run > 0)
            SM_TRY(sm_world_agree(world, change_buffers(arena, &t, err), err));
        for (int i = 0; i < program->inputs.count; i++)
            if (!run || sm_executable_consumes(t.executable, i))
                fill_input(arena, &t, i);
        SM_TRY(sm_execute(t.executable, &t.arguments, err));
        for (int i = 0; i < program->graph->outputs.count; i++)
            if (check_output(arena, &t, i, err) != SM_OK)
                return sm_error_wrap(err, SM_NOWHERE, "run %d", run + 1);
        SM_TRY(check_traffic(&t, err));
    }
    return SM_OK;
}

/* The inputs are tried from a start that varies, so that states also trade places. */
static void connect_carries(sm_graph *graph)
{
    int count = graph->inputs.count;
    for (int i = 0; i < count; i++)
        graph->inputs.at[i].donated = false;
    for (int output = 0; output < graph->outputs.count; output++)
        for (int tried = 0; tried < count; tried++) {
            int input = (graph->node_count + tried) % count;
            sm_port *port = &graph->inputs.at[input];
            if (!port->fed_by && sm_shape_equal(&graph->body->results.at[output]->shape,
                                                &graph->body->parameters.at[input]->shape)) {
                port->fed_by = output + 1;
                port->donated = true;
                break;
            }
        }
}

/* The output that feeds an input, or -1. One that differs between replicas cannot. */
static int feeder(const trial *t, int input)
{
    const sm_region *body = t->plan->graph->body;
    int output = t->plan->graph->inputs.at[input].fed_by - 1;
    return output >= 0 &&
                   body->results.at[output]->placement == body->parameters.at[input]->placement
               ? output
               : -1;
}

static void carry_over(const trial *t, int input, int output)
{
    const sm_buffer *to = t->arguments.at[SM_INPUT_SIDE][input];
    const sm_buffer *from = t->arguments.at[SM_OUTPUT_SIDE][output];
    for (int i = 0; to->data != from->data && i < to->layout->tile_count; i++)
        memcpy(sm_buffer_view(to, i).data, sm_buffer_view(from, i).data,
               (size_t)sm_buffer_tile_bytes(to, i));
}

static sm_status check_carry(const trial *t, int input, int output, sm_error *err)
{
    if (check_tiles(t, t->arguments.at[SM_INPUT_SIDE][input], output, err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "input %d", input);
    return SM_OK;
}

sm_status carrying_changes_nothing(sm_arena *arena, const random_program *program, sm_world *world,
                                   sm_error *err)
{
    trial t = {.program = program, .world = world};
    const sm_graph *graph = program->graph;
    connect_carries(program->graph);
    SM_TRY(sm_world_agree(world, prepare(arena, &t, err), err));
    for (int run = 0; run < 2; run++) {
        for (int i = 0; i < graph->inputs.count; i++)
            if (!run || graph->inputs.at[i].fed_by)
                fill_input(arena, &t, i);
        SM_TRY(sm_execute(t.executable, &t.arguments, err));
        for (int i = 0; i < graph->inputs.count; i++)
            if (feeder(&t, i) >= 0)
                carry_over(&t, i, feeder(&t, i));
        for (int i = 0; i < graph->outputs.count; i++)
            SM_TRY(check_output(arena, &t, i, err));
        for (int i = 0; i < graph->inputs.count; i++)
            if (feeder(&t, i) >= 0)
                SM_TRY(sm_world_agree(world, check_carry(&t, i, feeder(&t, i), err), err));
    }
    return SM_OK;
}

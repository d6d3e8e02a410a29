#include "pjrt/executable/compile.h"
#include "partition/prepare/quantised/packing.h"

#include <inttypes.h>
#include <string.h>

#include "base/text/protobuf.h"
#include "base/text/scanner.h"
#include "exec/kernels/kernel.h"
#include "formats/program.h"
#include "job/pipeline.h"
#include "pjrt/executable/inspection.h"
#include "pjrt/executable/shardings.h"
#include "src/pjrt/executable/options.pb-c.h"

typedef struct {
    sm_arena *arena;
    sm_pjrt_client *client;
    const Sm__Pjrt__BuildOptions *options;
    int device_count;
    sm_graph *program;
    sm_declared_ports declared[2];
    const sm_sharding **shardings[2]; /* by side and port: what the caller is told */
    sm_pjrt_compiled *out;
} compiler;

/* Options */

static sm_status read_options(compiler *c, sm_bytes bytes, sm_error *err)
{
    static const Sm__Pjrt__BuildOptions defaults = SM__PJRT__BUILD_OPTIONS__INIT;
    void *message;
    if (sm_protobuf_unpack(c->arena, &sm__pjrt__compile_options__descriptor, bytes, &message,
                           err) != SM_OK)
        return sm_error_wrap(err, SM_NOWHERE, "the options for compiling");
    c->options = ((const Sm__Pjrt__CompileOptions *)message)->build;
    c->options = c->options ? c->options : &defaults;
    if (c->options->replica_count > 1)
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                       "the plugin runs one replica, not %" PRId64 "; use partitions instead",
                       c->options->replica_count);
    const int64_t partitions = sm_max(c->options->partition_count, 1);
    if (partitions > c->client->device_count)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "the program needs %" PRId64 " devices, but there are %d; set "
                       "SHARDMILL_DEVICES, or start more ranks",
                       partitions, c->client->device_count);
    c->device_count = (int)partitions;
    return SM_OK;
}

/* The id of a partition's device, or -1 if the assignment lacks it. */
static int64_t assigned_id(const compiler *c, int partition)
{
    const Sm__Pjrt__Assignment *given = c->options->assignment;
    if (!given)
        return c->device_count == 1 ? c->client->local_devices[0]->id : partition;
    const bool fits = given->n_partitions == (size_t)c->device_count &&
                      given->partitions[partition]->n_device_ids == 1;
    return fits ? given->partitions[partition]->device_ids[0] : -1;
}

static sm_status assign_devices(const compiler *c, sm_error *err)
{
    Sm__Pjrt__Assignment message = SM__PJRT__ASSIGNMENT__INIT;
    message.replica_count = 1;
    message.partition_count = c->device_count;
    message.n_partitions = (size_t)c->device_count;
    message.partitions = SM_NEW(c->arena, Sm__Pjrt__Assignment__Partition *, c->device_count);
    c->out->devices = SM_NEW(c->arena, sm_pjrt_device *, c->device_count);
    bool *is_taken = SM_NEW(c->arena, bool, c->client->device_count);
    for (int p = 0; p < c->device_count; p++) {
        const int64_t id = assigned_id(c, p);
        if (id < 0 || id >= c->client->device_count || is_taken[id])
            return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                           "partition %d needs a device of its own among 0 to %d", p,
                           c->client->device_count - 1);
        is_taken[id] = true;
        c->out->devices[p] = c->client->devices[id];
        Sm__Pjrt__Assignment__Partition partition = SM__PJRT__ASSIGNMENT__PARTITION__INIT;
        partition.n_device_ids = 1;
        partition.device_ids = SM_COPY(c->arena, &id, 1);
        message.partitions[p] = SM_COPY(c->arena, &partition, 1);
    }
    uint8_t *bytes = sm_alloc(c->arena, sm__pjrt__assignment__get_packed_size(&message), 1);
    c->out->assignment = (sm_bytes){(char *)bytes, sm__pjrt__assignment__pack(&message, bytes)};
    return SM_OK;
}

/* Ports */

static sm_port *graph_port(const sm_graph *graph, sm_port_side side, int port)
{
    return side == SM_INPUT_SIDE ? &graph->inputs.at[port] : &graph->outputs.at[port];
}

static const sm_values *port_values(const sm_graph *graph, sm_port_side side)
{
    return side == SM_INPUT_SIDE ? &graph->body->parameters : &graph->body->results;
}

static bool may_choose(const Sm__Pjrt__BuildOptions *options, sm_port_side side, int position)
{
    const bool is_input = side == SM_INPUT_SIDE;
    const protobuf_c_boolean *flags =
        is_input ? options->chooses_parameters : options->chooses_outputs;
    const size_t count = is_input ? options->n_chooses_parameters : options->n_chooses_outputs;
    return count == 1 ? flags[0] : (size_t)position < count && flags[position];
}

/* A port with no annotation is replicated, unless the caller leaves it open. An open result lies as
 * propagation says and not where it happens to be computed, since a script that feeds it to the
 * next step would otherwise compile that again. */
static void annotate(const compiler *c, sm_port_side side, int position, sm_port *port)
{
    static const sm_sharding replicated = {.kind = SM_SHARDING_REPLICATED};
    static const sm_sharding open = {.kind = SM_SHARDING_UNKNOWN};
    if (!port->sharding && c->device_count > 1)
        port->sharding = may_choose(c->options, side, position) ? &open : &replicated;
}

static sm_status list_ports(compiler *c, sm_port_side side, sm_error *err)
{
    const sm_declared_ports *declared = &c->declared[side];
    const int graph_ports = port_values(c->program, side)->count;
    const int count = c->out->port_count[side] = declared->count ? declared->count : graph_ports;
    sm_pjrt_port *ports = c->out->ports[side] = SM_NEW(c->arena, sm_pjrt_port, count);
    int next = 0;
    for (int i = 0; i < count; i++) {
        const bool is_token = declared->count && declared->at[i].is_token;
        ports[i] = (sm_pjrt_port){.port = is_token ? -1 : next++, .tile = {SM_PRED, 1, {0}}};
        if (declared->count)
            SM_TRY(sm_pjrt_memory_kind_from_name(declared->at[i].memory_kind, &ports[i].memory_kind,
                                                 err));
        if (!is_token)
            annotate(c, side, i, graph_port(c->program, side, ports[i].port));
    }
    c->shardings[side] = SM_NEW(c->arena, const sm_sharding *, graph_ports);
    return SM_OK;
}

/* Whether the plan packs a port's 4-bit elements exactly if a buffer for its tile does. */
static bool packs_as_buffers_do(const compiler *c, const sm_plan *plan, sm_port_side side, int port)
{
    const sm_shape tile = sm_pjrt_tile_shape(c->shardings[side][port],
                                             &port_values(c->program, side)->at[port]->shape);
    return sm_can_pack(&tile) == (graph_port(plan->graph, side, port)->unpacked != NULL);
}

/* Notes each port's sharding, and gives whether the plan has exactly those. An empty array has no
 * tiles to tell its sharding by, so it keeps its annotation. */
static bool find_shardings(const compiler *c, const sm_plan *plan, sm_port_side side)
{
    const sm_values *values = port_values(plan->graph, side);
    bool all_same = true;
    for (int i = 0; i < values->count; i++) {
        const sm_value *value = values->at[i];
        const sm_sharding *given = graph_port(c->program, side, i)->sharding;
        bool is_same;
        c->shardings[side][i] = sm_pjrt_even_sharding(c->arena, value->placement, &value->shape,
                                                      c->device_count, &is_same);
        if (sm_shape_elements(&value->shape))
            all_same &= is_same && packs_as_buffers_do(c, plan, side, i);
        else if (given && given->kind == SM_SHARDING_TILED && !given->open_dims)
            c->shardings[side][i] = given;
    }
    return all_same;
}

static void fix_shardings(const compiler *c, sm_port_side side)
{
    for (int i = 0; i < port_values(c->program, side)->count; i++)
        graph_port(c->program, side, i)->sharding = c->shardings[side][i];
}

static void describe_ports(const compiler *c, sm_port_side side)
{
    for (int i = 0; i < c->out->port_count[side]; i++) {
        sm_pjrt_port *port = &c->out->ports[side][i];
        port->sharding = sm_bytes_of(""); /* an OpSharding with no fields is replicated */
        if (port->port < 0)
            continue;
        const sm_sharding *sharding = c->shardings[side][port->port];
        port->tile =
            sm_pjrt_tile_shape(sharding, &port_values(c->program, side)->at[port->port]->shape);
        port->sharding = sm_pjrt_serialize_sharding(c->arena, sharding);
    }
}

/* Planning */

static sm_status try_plan(const compiler *c, sm_arena *arena, bool *can_be_held, sm_error *err)
{
    const sm_planning planning = {.devices = c->device_count};
    const sm_plan_options options = sm_planning_options(&planning, &c->client->plugins, 1);
    sm_plan *plan;
    SM_TRY(sm_plan_create(arena, c->program, &options, &plan, err));
    if (plan->open_outputs.count)
        return sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                       "the sizes of result %d depend on data, but the plugin needs fixed ones",
                       plan->open_outputs.at->output);
    c->out->plan = plan;
    *can_be_held = find_shardings(c, plan, SM_INPUT_SIDE);
    *can_be_held &= find_shardings(c, plan, SM_OUTPUT_SIDE);
    return SM_OK;
}

/* Open ports get their shardings from a first plan, which also answers the program's inspections.
 * If there are any, or the caller cannot hold a sharding, all ports are fixed for a second plan. */
static sm_status make_plan(const compiler *c, sm_error *err)
{
    sm_arena *first = sm_arena_child(c->arena);
    bool can_be_held;
    SM_TRY(try_plan(c, first, &can_be_held, err));
    SM_TRY(sm_pjrt_answer_inspections(first, c->client, c->out->plan, err));
    if (!sm_pjrt_remove_inspections(c->program->body) && can_be_held)
        return SM_OK;
    sm_arena_destroy(first);
    fix_shardings(c, SM_INPUT_SIDE);
    fix_shardings(c, SM_OUTPUT_SIDE);
    SM_TRY(try_plan(c, c->arena, &can_be_held, err));
    return can_be_held ? SM_OK
                       : sm_fail(err, SM_UNSUPPORTED, SM_NOWHERE,
                                 "a result of %s has a value of its own on each device, outside "
                                 "any manual region",
                                 c->program->name);
}

sm_status sm_pjrt_compile(sm_arena *arena, const sm_pjrt_compile_args *args, sm_pjrt_compiled *out,
                          sm_error *err)
{
    compiler c = {.arena = arena, .client = args->client, .out = out};
    SM_TRY(read_options(&c, (sm_bytes){args->options, args->options_size}, err));
    SM_TRY(assign_devices(&c, err));
    const sm_read_options options = {.evaluate = sm_kernel_evaluate, .declared = c.declared};
    const sm_bytes code = {args->program->code, args->program->code_size};
    SM_TRY(sm_program_parse(arena, NULL, code, &options, &c.program, err));
    SM_TRY(list_ports(&c, SM_INPUT_SIDE, err));
    SM_TRY(list_ports(&c, SM_OUTPUT_SIDE, err));
    SM_TRY(make_plan(&c, err));
    describe_ports(&c, SM_INPUT_SIDE);
    describe_ports(&c, SM_OUTPUT_SIDE);
    return SM_OK;
}

/* Binds a plan, and runs it on a caller's buffers. */
#include "exec/executable.h"

#include <string.h>

#include "base/map.h"
#include "exec/bind/binder.h"
#include "exec/bind/procedure/procedures.h"
#include "exec/codegen/compiler.h"
#include "exec/run/run.h"
#include "exec/run/teams.h"

/* Binding */

static void release_layout(void *layout)
{
    sm_layout_release(layout);
}

/* Ports of one type and placement share a layout. */
static sm_status find_layouts(const sm_binder *b, sm_port_side side, const sm_values *values,
                              sm_map *known, sm_error *err)
{
    sm_executable *x = b->executable;
    x->layouts[side] = SM_NEW(b->arena, sm_layout *, values->count);
    for (int i = 0; i < values->count; i++) {
        const sm_value *value = values->at[i];
        const sm_port *port =
            (side == SM_INPUT_SIDE ? x->plan->graph->inputs.at : x->plan->graph->outputs.at) + i;
        const sm_shape *shape = port->unpacked ? port->unpacked : &value->shape;
        const intptr_t key[] = {(intptr_t)value->placement, shape->type, port->unpacked != NULL};
        void **layout = sm_map_slot(known, key, sizeof key);
        if (!*layout) {
            *layout = sm_layout_create(shape, value->placement, x->map, x->rank);
            if (!*layout)
                return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
            sm_arena_defer(b->arena, release_layout, *layout);
        }
        x->layouts[side][i] = *layout;
    }
    return SM_OK;
}

static void use_work_memory(sm_executable *x)
{
    sm_slot_block_move(&x->slots.temporaries, x->runtime->work_memory);
    x->staging = x->runtime->work_memory + x->slots.temporary_bytes;
    x->scratch = x->staging + x->staging_bytes;
}

static sm_status reserve_work_memory(sm_executable *x, sm_error *err)
{
    SM_TRY(sm_runtime_reserve(x->runtime, x->arena,
                              x->slots.temporary_bytes + x->staging_bytes + x->scratch_bytes, err));
    use_work_memory(x);
    sm_commit_temporaries(x);
    return SM_OK;
}

static sm_status bind_program(const sm_binder *b, sm_error *err)
{
    sm_executable *x = b->executable;
    const sm_region *body = x->plan->graph->body;
    sm_map layouts = {.arena = b->temporary};
    SM_TRY(find_layouts(b, SM_INPUT_SIDE, &body->parameters, &layouts, err));
    SM_TRY(find_layouts(b, SM_OUTPUT_SIDE, &body->results, &layouts, err));
    sm_form_teams(b);
    sm_foresee_procedures(b);
    SM_TRY(sm_bind_region(b, body, &x->body, err));
    x->staging_bytes = sm_round_up(sm_bind_pending_exchanges(b, &x->body), 64);
    SM_TRY(sm_bind_sweeps(b, &x->body, err));
    sm_bind_procedures(b, &x->body);
    sm_bind_teams(b, &x->body);
    return SM_OK;
}

/* Leaves the generated code to be compiled, and the work memory to be reserved. */
static sm_status prepare(sm_arena *arena, sm_runtime *runtime, sm_world *world, const sm_plan *plan,
                         sm_device_map map, const sm_plugins *plugins, sm_executable **out,
                         sm_error *err)
{
    const int rank = sm_world_rank(world), count = sm_local_device_count(map, rank);
    sm_executable *x = SM_NEW(arena, sm_executable, 1);
    *x = (sm_executable){.plan = sm_plan_view(arena, plan),
                         .runtime = runtime,
                         .world = world,
                         .map = map,
                         .devices = SM_NEW(arena, int, count),
                         .device_count = count,
                         .rank = rank,
                         .cpu = runtime->cpu,
                         .plugins = plugins,
                         .arena = arena,
                         .open_outputs = SM_NEW(arena, sm_host_tensor, plan->open_outputs.count),
                         .sent = SM_NEW(arena, int64_t, count)};
    for (int i = 0; i < count; i++)
        x->devices[i] = sm_local_device(map, rank, i);
    SM_TRY(sm_slots_create(arena, plan->memory, count, &x->slots, err));
    sm_binder b = {arena, sm_arena_child(arena), x, NULL};
    b.patches = SM_NEW(b.temporary, sm_patches, (size_t)plan->graph->value_count * (size_t)count);
    x->cpu.compiler = sm_compiler_create(arena, sm_compile_mode_for(&x->cpu, plan->graph));
    SM_TRY(bind_program(&b, err));
    sm_arena_destroy(b.temporary);
    *out = x;
    return SM_OK;
}

sm_status sm_executable_bind_among(sm_arena *arena, sm_runtime *runtime, sm_world *world,
                                   const sm_plan *plan, sm_device_map map,
                                   const sm_plugins *plugins, sm_executable **out, sm_error *err)
{
    sm_executable *x;
    SM_TRY(prepare(arena, runtime, world, plan, map, plugins, &x, err));
    SM_TRY(sm_compiler_finish(x->cpu.compiler, x->cpu.pool, err));
    x->cpu.compiler = NULL;
    *out = x;
    return reserve_work_memory(x, err);
}

sm_status sm_executable_bind(sm_arena *arena, sm_runtime *runtime, const sm_plan *plan,
                             sm_device_map map, const sm_plugins *plugins, sm_executable **out,
                             sm_error *err)
{
    return sm_executable_bind_among(arena, runtime, runtime->world, plan, map, plugins, out, err);
}

sm_status sm_generate_code(sm_arena *arena, sm_cpu cpu, const sm_plan *plan,
                           const sm_plugins *plugins, const sm_compiler **out, sm_error *err)
{
    sm_runtime *runtime = sm_runtime_on_cpu(arena, sm_world_alone(arena), cpu);
    sm_device_map map;
    sm_executable *x;
    SM_TRY(sm_device_map_create(plan->device_count, 1, &map, err));
    SM_TRY(prepare(arena, runtime, runtime->world, plan, map, plugins, &x, err));
    *out = x->cpu.compiler;
    return SM_OK;
}

/* Inputs and outputs */

const sm_plan *sm_executable_plan(const sm_executable *executable)
{
    return executable->plan;
}

sm_layout *sm_executable_layout(const sm_executable *executable, sm_port_side side, int port)
{
    return executable->layouts[side][port];
}

bool sm_executable_consumes(const sm_executable *executable, int input)
{
    return executable->plan->graph->inputs.at[input].donated;
}

int sm_output_donor(const sm_plan *plan, int output)
{
    const sm_value *result = plan->graph->body->results.at[output];
    return plan->memory->allocations.at[plan->memory->buffer_of[result->id]->allocation].input;
}

int sm_executable_donor(const sm_executable *executable, int output)
{
    return sm_output_donor(executable->plan, output);
}

/* Running */

static void use_buffers(const sm_executable *x, const sm_arguments *arguments)
{
    const sm_memory_plan *memory = x->plan->memory;
    sm_slot_block *block = x->slots.allocations;
    for (int i = 0; i < memory->allocations.count; i++) {
        const sm_allocation *a = &memory->allocations.at[i];
        const sm_buffer *buffer = a->input >= 0 ? arguments->at[SM_INPUT_SIDE][a->input]
                                                : arguments->at[SM_OUTPUT_SIDE][a->output];
        for (int local = 0; local < x->device_count; local++)
            sm_slot_block_move(block++, buffer->data + local * buffer->stride);
    }
}

static void use_tiles(const sm_executable *x, char **const tiles[2])
{
    const sm_memory_plan *memory = x->plan->memory;
    sm_slot_block *block = x->slots.allocations;
    for (int i = 0; i < memory->allocations.count; i++) {
        const sm_allocation *a = &memory->allocations.at[i];
        char **data = a->input >= 0
                          ? tiles[SM_INPUT_SIDE] + (ptrdiff_t)a->input * x->device_count
                          : tiles[SM_OUTPUT_SIDE] + (ptrdiff_t)a->output * x->device_count;
        for (int local = 0; local < x->device_count; local++)
            sm_slot_block_move(block++, data[local]);
    }
}

static sm_status deliver_open_output(const sm_executable *x, const sm_host_tensor *tensor,
                                     sm_buffer **place, sm_error *err)
{
    sm_layout *layout = sm_layout_on_first_device(&tensor->shape, x->map, x->rank);
    if (!layout)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    sm_buffer *buffer;
    sm_status status = sm_buffers_create(&layout, 1, &buffer, err);
    sm_layout_release(layout);
    SM_TRY(status);
    if (sm_owns_device(x, 0) && sm_shape_bytes(&tensor->shape)) {
        const sm_view to = sm_buffer_view(buffer, 0),
                      from = sm_view_dense(to.type, &to.box, (void *)tensor->data);
        sm_view_copy(&to, &from);
    }
    sm_buffer_release(*place);
    *place = buffer;
    return SM_OK;
}

/* Host code has left each output of open size with device 0. */
static sm_status deliver_open_outputs(const sm_executable *x, const sm_arguments *arguments,
                                      sm_error *err)
{
    sm_status status = SM_OK;
    for (int i = 0; i < x->plan->open_outputs.count; i++) {
        sm_host_tensor *tensor = &x->open_outputs[i];
        sm_world_broadcast(x->world, sm_rank_of_device(x->map, 0), &tensor->shape,
                           sizeof(sm_shape));
        if (status == SM_OK)
            status = deliver_open_output(
                x, tensor, &arguments->at[SM_OUTPUT_SIDE][x->plan->open_outputs.at[i].output], err);
    }
    return sm_world_agree(x->world, status, err);
}

static sm_status run_once(sm_executable *x, sm_error *err)
{
    memset(x->sent, 0, (size_t)x->device_count * sizeof *x->sent);
    use_work_memory(x);
    const sm_status status = sm_run_program(x, err);
    x->run_number++;
    return status;
}

static sm_status end_run(sm_executable *x, sm_status status)
{
    sm_arena_destroy(x->run_arena);
    x->run_arena = NULL;
    return status;
}

sm_status sm_execute(sm_executable *executable, const sm_arguments *arguments, sm_error *err)
{
    use_buffers(executable, arguments);
    sm_status status = run_once(executable, err);
    if (status == SM_OK && executable->plan->open_outputs.count)
        status = deliver_open_outputs(executable, arguments, err);
    return end_run(executable, status);
}

sm_status sm_execute_on_tiles(sm_executable *executable, char **const tiles[2], sm_error *err)
{
    use_tiles(executable, tiles);
    return end_run(executable, run_once(executable, err));
}

void sm_executable_set_run_number(sm_executable *executable, int64_t number)
{
    executable->run_number = number;
}

void sm_executable_set_interrupt(sm_executable *executable, sm_interrupt *interrupt, void *context)
{
    if (interrupt && !executable->polls)
        executable->polls =
            SM_NEW(executable->arena, sm_loop_poll, executable->plan->graph->node_count);
    executable->interrupt = interrupt;
    executable->interrupt_context = context;
}

void sm_executable_observe(sm_executable *executable, sm_observer *observe, void *context)
{
    executable->observe = observe;
    executable->observer_context = context;
}

void sm_executable_follow(sm_executable *executable, sm_follower *follow, void *context)
{
    executable->follow = follow;
    executable->follower_context = context;
}

int64_t sm_executable_bytes_sent(const sm_executable *executable)
{
    int64_t most = 0;
    for (int i = 0; i < executable->device_count; i++)
        most = sm_max(most, executable->sent[i]);
    return most;
}

/* Writes a procedure's loops, branches and calls. */
#include "exec/bind/procedure/choice.h"
#include "exec/bind/procedure/writer.h"
#include "exec/codegen/compiler.h"
#include "exec/codegen/elementwise.h"

/* A loop that may last long reports back after about this many nanoseconds of work. */
enum { FUEL = 200000 };

static bool is_inlined(const sm_procedure_writer *w, const sm_instruction *instruction,
                       const sm_task *task)
{
    return sm_inlined_size(w->binder->executable, instruction->node) && sm_can_inline(task);
}

static sm_slot *slot_of_stream(const sm_procedure_writer *w, const sm_task *task, int stream)
{
    return sm_patch_of_view(w, sm_call_view(&task->call, stream)).slot;
}

static int stream_count(const sm_task *task)
{
    return task->call.node->operand_count + task->call.node->result_count;
}

static sm_patch state_of(const sm_procedure_writer *w, const sm_value *value)
{
    const sm_executable *x = w->binder->executable;
    return (sm_patch){sm_stored_view(x, value, w->device), sm_slot_of(x, value, w->device)};
}

/* Calls `visit` on each of the device's tasks in the region and in those within it, and with no
 * task on each loop. */
typedef void visitor(sm_procedure_writer *w, const sm_instruction *instruction,
                     const sm_task *task);

static void walk(sm_procedure_writer *w, const sm_bound_region *region, visitor *visit)
{
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_instruction *instruction = region->instructions.at[i];
        for (int t = 0; t < instruction->tasks.count; t++)
            if (instruction->tasks.at[t].device == w->device)
                visit(w, instruction, &instruction->tasks.at[t]);
        for (int r = 0; instruction->regions && r < instruction->node->region_count; r++)
            walk(w, &instruction->regions[r], visit);
        if (instruction->node->op == SM_OP_WHILE)
            visit(w, instruction, NULL);
    }
}

/* Which slots are kept in registers */

static void mark_task(sm_procedure_writer *w, const sm_instruction *instruction,
                      const sm_task *task)
{
    if (!task || !is_inlined(w, instruction, task))
        return;
    for (int i = 0; i < stream_count(task); i++)
        if (slot_of_stream(w, task, i))
            sm_track_slot(w, slot_of_stream(w, task, i))->is_inlined = true;
    if (sm_updates_in_memory(w, &task->call))
        sm_track_slot(w, slot_of_stream(w, task, stream_count(task) - 1))->is_in_memory = true;
}

/* A state's two slots are both in registers or both in memory. A stack is in memory, where its
 * cursor writes, and so is a state that only called kernels touch. */
static void mark_states(sm_procedure_writer *w, const sm_instruction *loop, const sm_task *task)
{
    for (int i = 0; !task && i < loop->node->result_count; i++) {
        const sm_region *body = loop->node->regions[1];
        sm_tracked_slot *state = sm_track_slot(w, state_of(w, body->parameters.at[i]).slot);
        sm_tracked_slot *next = sm_track_slot(w, state_of(w, body->results.at[i]).slot);
        if (state->is_in_memory || next->is_in_memory ||
            (!state->is_inlined && !next->is_inlined) ||
            w->binder->executable->plan->memory->stacks[body->parameters.at[i]->id].stack)
            state->is_in_memory = next->is_in_memory = true;
    }
}

static int count_in_memory(const sm_procedure_writer *w)
{
    int count = 0;
    for (int i = 0; i < w->tracked.count; i++)
        count += w->tracked.at[i]->is_in_memory;
    return count;
}

/* Tasks */

static void call_task(sm_procedure_writer *w, const sm_task *task)
{
    for (int i = 0; i < stream_count(task); i++)
        sm_flush_slot(w, slot_of_stream(w, task, i));
    const sm_code_pointer at = sm_table_entry(w, task);
    const sm_code_pointer run = sm_code_load_pointer(w->code, at, offsetof(sm_task, kernel.run));
    sm_code_pointer arguments[3];
    arguments[0] = sm_code_load_pointer(w->code, at, offsetof(sm_task, kernel.state));
    arguments[1] = sm_code_offset(w->code, at, (sm_code_value){0}, 0, offsetof(sm_task, call));
    arguments[2] = sm_code_pointer_argument(w->code, 1);
    sm_code_call(w->code, run, arguments, 3, NULL, 0);
    for (int i = task->call.node->operand_count; i < stream_count(task); i++)
        sm_forget_slot(w, slot_of_stream(w, task, i));
    w->calls_shared_task |= !task->team;
}

static void write_task(sm_procedure_writer *w, const sm_instruction *instruction,
                       const sm_task *task)
{
    const int before = sm_code_size(w->code);
    if (is_inlined(w, instruction, task))
        sm_inline_task(w, task);
    else
        call_task(w, task);
    w->cost += w->trips * (sm_code_size(w->code) - before);
}

static void write_region(sm_procedure_writer *w, const sm_bound_region *region);

static sm_code_value predicate_of(sm_procedure_writer *w, const sm_instruction *instruction)
{
    const sm_patch *patch = sm_patches_of(w->binder, instruction->predicate.value, w->device)->at;
    return sm_registers_gather(&w->registers, sm_read_patch(w, patch),
                               (sm_lane_group){(int[]){0}, 1});
}

static void call_helper(sm_procedure_writer *w, const char *name, void (*helper)(sm_swap *),
                        const sm_swap *swap)
{
    const sm_code_pointer function = {sm_format(w->arena, "@%s", name)},
                          argument = sm_table_entry(w, swap);
    sm_code_global(w->code, "declare void %s(ptr) nounwind", function.text);
    sm_code_import(w->code, name, (uintptr_t)helper);
    sm_code_call(w->code, function, &argument, 1, NULL, 0);
}

/* Loops */

/* A state that goes around a loop in variables, one for each group of its elements. */
typedef struct {
    sm_patch state, next;
    sm_lane_groups groups;
    sm_code_variable *variables;
} carried_state;

typedef struct {
    SM_LIST(carried_state) carried;
    SM_LIST(sm_swap *) swaps;
} loop_states;

/* A variable would keep a narrow float's value, but not the bits of its NaNs. */
static sm_type carrier_of(sm_type type)
{
    const int bits = sm_type_bits(type);
    if (!sm_type_is_inexact(type) || bits >= 32 || type == SM_BF16)
        return type;
    return bits == 16 ? SM_U16 : bits == 8 ? SM_U8 : SM_U4;
}

static void put_state(sm_procedure_writer *w, const carried_state *c, const sm_patch *from)
{
    const int before = sm_code_size(w->code);
    const sm_lane *tensor = sm_read_patch(w, from);
    for (int g = 0; g < c->groups.count; g++) {
        sm_code_value x = sm_registers_gather(&w->registers, tensor, c->groups.at[g]);
        x = sm_code_splat(w->code, sm_code_bitcast(w->code, x, carrier_of(x.type)),
                          c->groups.at[g].count);
        if (c->variables[g].text)
            sm_code_set(w->code, c->variables[g], x);
        else
            c->variables[g] = sm_code_declare(w->code, x);
    }
    w->cost += w->trips * (sm_code_size(w->code) - before);
}

static void take_states(sm_procedure_writer *w, const loop_states *states)
{
    for (const carried_state *c = states->carried.at;
         c < states->carried.at + states->carried.count; c++) {
        sm_lane *tensor = SM_NEW(w->arena, sm_lane, sm_box_elements(&c->state.view.box));
        for (int g = 0; g < c->groups.count; g++)
            sm_registers_assign(&w->registers, tensor, c->groups.at[g],
                                sm_code_bitcast(w->code, sm_code_get(w->code, c->variables[g]),
                                                c->state.view.type));
        sm_write_patch(w, &c->state, tensor);
    }
}

static loop_states start_states(sm_procedure_writer *w, const sm_instruction *loop)
{
    const sm_region *body = loop->node->regions[1];
    loop_states states = {0};
    for (int i = 0; i < body->parameters.count; i++) {
        carried_state c = {.state = state_of(w, body->parameters.at[i]),
                           .next = state_of(w, body->results.at[i])};
        if (sm_track_slot(w, c.state.slot)->is_in_memory ||
            !sm_placement_elements(body->parameters.at[i]->placement, w->device))
            continue;
        c.groups = sm_registers_pack(&w->registers, &c.state.view.box, c.state.view.type);
        c.variables = SM_NEW(w->arena, sm_code_variable, c.groups.count);
        put_state(w, &c, &c.state);
        SM_PUSH(w->arena, states.carried, c);
    }
    for (sm_swap *swap = loop->swaps.at; swap < loop->swaps.at + loop->swaps.count; swap++) {
        if (swap->device != w->device || !sm_track_slot(w, swap->state)->is_in_memory)
            continue;
        /* The state may be an outer loop's cursor, and a swap moves the real one. */
        sm_flush_slot(w, swap->state);
        sm_forget_slot(w, swap->state);
        SM_PUSH(w->arena, states.swaps, swap);
    }
    return states;
}

static void mark_written(sm_procedure_writer *w, const sm_instruction *instruction,
                         const sm_task *task)
{
    const sm_node *node = task ? task->call.node : instruction->node;
    for (int i = 0; i < node->result_count; i++) {
        sm_slot *slot = task ? slot_of_stream(w, task, node->operand_count + i)
                             : state_of(w, node->results[i]).slot;
        if (slot)
            sm_track_slot(w, slot)->written_in = w->loops;
    }
}

/* LLVM cannot tell that the loop's stores leave an operand alone. Once that is in registers, LLVM
 * moves all that follows from it out of the loop. */
static void hoist_operands(sm_procedure_writer *w, const sm_instruction *instruction,
                           const sm_task *task)
{
    const bool picks =
        instruction->node->op == SM_OP_DYNAMIC_SLICE || instruction->node->op == SM_OP_GATHER;
    for (int i = 0; task && i < task->call.node->operand_count; i++) {
        const sm_patch patch = sm_patch_of_view(w, &task->call.operands[i]);
        const sm_tracked_slot *tracked = sm_track_slot(w, patch.slot);
        if (!tracked || tracked->written_in == w->loops ||
            tracked->buffer->first > w->loop_position)
            continue;
        if (!is_inlined(w, instruction, task) || (i == 0 && picks))
            sm_flush_slot(w, patch.slot);
        else if (!tracked->is_in_memory)
            sm_read_patch(w, &patch);
    }
}

static void hoist(sm_procedure_writer *w, const sm_instruction *loop)
{
    w->loops++;
    w->loop_position = w->binder->executable->plan->memory->positions[loop->node->id];
    mark_written(w, loop, NULL);
    for (int r = 0; r < 2; r++)
        walk(w, &loop->regions[r], mark_written);
    for (int r = 0; r < 2; r++)
        walk(w, &loop->regions[r], hoist_operands);
}

static void move_cursors(sm_procedure_writer *w, const sm_instruction *loop, sm_code_value trip)
{
    const sm_executable *x = w->binder->executable;
    for (int i = sm_local_index(x->map, w->device); i < loop->cursors.count; i += x->device_count) {
        const sm_stack_cursor *c = &loop->cursors.at[i];
        const sm_patch state = {{.data = c->state->data}, (sm_slot *)c->state};
        sm_point_cursor(
            w, c->cursor,
            sm_code_offset(w->code, sm_patch_address(w, &state), trip, c->step, c->first));
    }
}

/* Returns from the procedure if the run is to stop. */
static void burn_fuel(sm_procedure_writer *w, const sm_instruction *loop)
{
    sm_code *code = w->code;
    const double trip = sm_trip_nanoseconds(w->binder->executable, loop->node);
    const sm_code_value left =
        sm_code_binary(code, SM_OP_SUBTRACT, sm_code_get(code, w->fuel),
                       sm_code_index(code, trip < FUEL ? (int64_t)trip : FUEL));
    sm_code_set(code, w->fuel, left);
    sm_code_if(code, sm_code_compare(code, SM_LE, left, sm_code_index(code, 0)));
    sm_code_set(code, w->fuel, sm_code_index(code, FUEL));
    sm_code_global(code, "declare zeroext i1 @sm_procedure_must_stop(ptr) nounwind cold");
    sm_code_import(code, "sm_procedure_must_stop", (uintptr_t)sm_procedure_must_stop);
    sm_code_value stops = {.type = SM_PRED, .lanes = 1};
    stops.text = sm_code_assign(code, "call zeroext i1 @sm_procedure_must_stop(ptr %s)",
                                sm_code_pointer_argument(code, 2).text);
    sm_code_return_if(code, stops);
    sm_code_end(code);
}

static void write_trip(sm_procedure_writer *w, const sm_instruction *loop,
                       const loop_states *states)
{
    const bool is_counted = sm_attr_present(loop->node, SM_ATTR_TRIP_COUNT);
    const sm_code_value count = sm_code_index(
        w->code, is_counted ? sm_attr_int(loop->node, SM_ATTR_TRIP_COUNT) : INT64_MAX);
    const sm_code_value trip = sm_code_for(w->code, sm_code_index(w->code, 0), count, 1);
    if (!sm_is_brief(w->binder->executable, loop->node))
        burn_fuel(w, loop);
    take_states(w, states);
    if (!is_counted) {
        write_region(w, &loop->regions[0]);
        sm_code_break_if(w->code, sm_code_unary(w->code, SM_OP_NOT, predicate_of(w, loop)));
    }
    move_cursors(w, loop, trip);
    write_region(w, &loop->regions[1]);
    for (int i = 0; i < states->carried.count; i++)
        put_state(w, &states->carried.at[i], &states->carried.at[i].next);
    for (int i = 0; i < states->swaps.count; i++)
        call_helper(w, "sm_swap_state", sm_swap_state, states->swaps.at[i]);
    sm_code_end(w->code);
}

static void write_loop(sm_procedure_writer *w, const sm_instruction *loop)
{
    const loop_states states = start_states(w, loop);
    hoist(w, loop);
    const sm_writer_mark mark = sm_writer_enter(w);
    const double outer_trips = w->trips;
    w->trips *= sm_expected_trips(loop->node);
    write_trip(w, loop, &states);
    w->trips = outer_trips;
    sm_writer_leave(w, mark);
    take_states(w, &states);
    for (int i = 0; i < states.swaps.count; i++) {
        call_helper(w, "sm_restore_state", sm_restore_state, states.swaps.at[i]);
        SM_PUSH(w->arena, w->swaps, states.swaps.at[i]);
    }
}

/* Branches leave their results in memory. */
static void write_conditional(sm_procedure_writer *w, const sm_instruction *conditional)
{
    const sm_node *node = conditional->node;
    const sm_code_value index = sm_code_convert(w->code, predicate_of(w, conditional), SM_S64);
    for (int r = 0; r < node->region_count; r++) {
        const bool is_last = r == node->region_count - 1;
        if (!is_last)
            sm_code_if(w->code, sm_code_compare(w->code, SM_EQ, index, sm_code_index(w->code, r)));
        const sm_writer_mark mark = sm_writer_enter(w);
        write_region(w, &conditional->regions[r]);
        for (int i = 0; i < node->result_count; i++)
            sm_flush_slot(w, state_of(w, node->results[i]).slot);
        sm_writer_leave(w, mark);
        if (!is_last)
            sm_code_else(w->code);
    }
    for (int r = 1; r < node->region_count; r++)
        sm_code_end(w->code);
    for (int i = 0; i < node->result_count; i++)
        sm_forget_slot(w, state_of(w, node->results[i]).slot);
}

static void write_region(sm_procedure_writer *w, const sm_bound_region *region)
{
    for (int i = 0; i < region->instructions.count; i++) {
        const sm_instruction *instruction = region->instructions.at[i];
        if (instruction->regions)
            (instruction->node->op == SM_OP_WHILE ? write_loop : write_conditional)(w, instruction);
        for (int t = 0; t < instruction->tasks.count; t++)
            if (instruction->tasks.at[t].device == w->device)
                write_task(w, instruction, &instruction->tasks.at[t]);
    }
}

static int last_position(const sm_memory_plan *memory, const sm_node *node)
{
    int last = memory->positions[node->id];
    for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
        if (node->regions[r]->nodes.count)
            last = last_position(memory,
                                 node->regions[r]->nodes.at[node->regions[r]->nodes.count - 1]);
    return last;
}

void sm_write_procedure(sm_procedure_writer *w, const sm_bound_region *region)
{
    walk(w, region, mark_task);
    for (int before = -1; before != count_in_memory(w);) {
        before = count_in_memory(w);
        walk(w, region, mark_states);
    }
    w->fuel = sm_code_declare(w->code, sm_code_index(w->code, FUEL));
    w->trips = 1;
    write_region(w, region);
    /* The memory of a slot that is no longer in use may be another's by now. */
    const int end = last_position(w->binder->executable->plan->memory,
                                  region->instructions.at[region->instructions.count - 1]->node);
    for (int i = 0; i < w->tracked.count; i++)
        if (w->tracked.at[i]->buffer->last >= end)
            sm_flush_slot(w, w->tracked.at[i]->slot);
}

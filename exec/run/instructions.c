/* The parts of running that plain instructions and sweeps share. */
#include "exec/run/instructions.h"

#include <string.h>

#include "exec/run/prefetch.h"

sm_slot *sm_slot_of(const sm_executable *executable, const sm_value *value, int device)
{
    return sm_slot_at(&executable->slots, executable->plan->memory->buffer_of[value->id],
                      sm_local_index(executable->map, device));
}

sm_view sm_stored_view(const sm_executable *x, const sm_value *value, int device)
{
    const sm_placement *frame = x->plan->memory->storage[value->id].frame;
    sm_box box = sm_placement_box(value->placement, device);
    sm_box outer = frame && sm_box_elements(&box) ? sm_placement_box(frame, device) : box;
    sm_view all = sm_view_dense(value->shape.type, &outer, sm_slot_of(x, value, device)->data);
    return sm_placement_holds(value->placement, device) && frame ? sm_view_crop(&all, &box) : all;
}

static void start_exchange(const sm_executable *x, const sm_instruction *instruction)
{
    if (instruction->prefetch)
        sm_run_prefetch(x, instruction, NULL);
    else if (instruction->channel)
        sm_channel_start(instruction->channel, x->staging + instruction->staging_offset);
}

static void run_on_pool(void *pool, int64_t count,
                        void (*task)(void *context, int64_t index, int thread), void *context)
{
    sm_pool_run(pool, count, task, context);
}

/* Instances that sit out move stale data among themselves, which nothing reads or counts. */
static void await_exchange(sm_executable *x, const sm_instruction *instruction)
{
    const sm_workers pool = {run_on_pool, x->cpu.pool, sm_pool_threads(x->cpu.pool)};
    const sm_workers *workers = pool.threads > 1 ? &pool : NULL;
    if (instruction->prefetch)
        sm_run_prefetch(x, instruction, workers);
    else if (instruction->channel)
        sm_channel_wait_with(instruction->channel, workers);
    for (int i = 0; instruction->traffic && i < x->device_count; i++)
        if (sm_mask_includes(instruction->mask, x->devices[i]))
            x->sent[i] += instruction->traffic->bytes[x->devices[i]];
}

void sm_run_exchange(sm_executable *executable, const sm_instruction *instruction)
{
    if (instruction->phase != SM_WAIT)
        start_exchange(executable, instruction);
    else
        await_exchange(executable, instruction);
}

void sm_swap_state(sm_swap *swap)
{
    char *state = swap->state->data;
    sm_slot_move(swap->state, swap->next->data);
    sm_slot_move(swap->next, state);
    swap->swapped = !swap->swapped;
}

void sm_swap_states(const sm_executable *x, const sm_instruction *loop, const sm_team *team)
{
    for (int first = 0; first < loop->swaps.count; first += x->device_count)
        for (int64_t local = team->devices.start; local < team->devices.stop; local++) {
            sm_swap *swap = &loop->swaps.at[first + local];
            if (sm_mask_includes(swap->mask, swap->device))
                sm_swap_state(swap);
        }
}

void sm_restore_state(sm_swap *swap)
{
    if (!swap->swapped)
        return;
    memcpy(swap->next->data, swap->state->data, (size_t)swap->bytes);
    sm_swap_state(swap);
}

void sm_restore_states(const sm_executable *x, const sm_instruction *loop, const sm_team *team)
{
    for (int first = 0; first < loop->swaps.count; first += x->device_count)
        for (int64_t local = team->devices.start; local < team->devices.stop; local++)
            sm_restore_state(&loop->swaps.at[first + local]);
}

void sm_move_cursors(const sm_executable *x, const sm_instruction *loop, const sm_team *team,
                     int64_t trip)
{
    for (int first = 0; first < loop->cursors.count; first += x->device_count)
        for (int64_t local = team->devices.start; local < team->devices.stop; local++)
            sm_stack_cursor_move(&loop->cursors.at[first + local], trip);
}

void sm_report_instruction(const sm_executable *executable, const sm_instruction *instruction,
                           int64_t now)
{
    executable->follow(executable->follower_context, instruction->node, now,
                       instruction->phase != SM_START);
}

void sm_show_results(sm_executable *executable, const sm_instruction *instruction)
{
    sm_executable *x = executable;
    sm_observation *seen = &x->progress;
    seen->instruction++;
    for (int i = 0; !instruction->regions && i < instruction->node->result_count; i++) {
        const sm_value *value = seen->value = instruction->node->results[i];
        if (!value->stands_for || value->placement->partial ||
            x->plan->memory->storage[value->id].kind != SM_STORED)
            continue;
        for (int local = 0; local < x->device_count; local++) {
            seen->device = x->devices[local];
            seen->tile = sm_stored_view(x, value, seen->device);
            if (sm_mask_includes(instruction->mask, seen->device) &&
                sm_placement_elements(value->placement, seen->device) > 0)
                x->observe(x->observer_context, seen);
        }
    }
}

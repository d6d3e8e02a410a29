/* Runs the steps. Nothing here allocates or fails.
 *
 * In a manual region, devices may disagree about a branch or a loop. Running them one after another
 * would deadlock, so all go through every block that any of them needs, and the others sit out. */
#include <string.h>

#include "base/scalar.h"
#include "exec/steps.h"

static void run_block(sm_executable *x, const sm_block *block);

static bool is_open(const sm_gate *gate, int device)
{
    return !gate || gate->open[gate->axis->coord[device]];
}

static void run_tasks(const sm_executable *x, const sm_step *step)
{
    for (int i = 0; i < step->tasks.count; i++) {
        const sm_task *task = &step->tasks.at[i];
        if (is_open(step->gate, task->device))
            task->kernel.run(task->kernel.state, &task->call, x->scratch);
    }
}

/* Instances that sit out move stale data among themselves, which nothing reads or counts. */
static void run_exchange(sm_executable *x, const sm_step *step)
{
    for (int i = 0; i < step->channels.count; i++) {
        sm_channel_start(step->channels.at[i], x->scratch);
        sm_channel_wait(step->channels.at[i]);
    }
    for (int i = 0; i < x->device_count; i++)
        if (is_open(step->gate, x->first_device + i))
            x->sent[i] += step->traffic->bytes[x->first_device + i];
}

static void agree(const sm_executable *x, const sm_predicate *predicate)
{
    int count = sm_axis_size(predicate->value->placement->manual);
    for (int i = 0; i < count; i++) {
        const sm_view *view = predicate->views[i];
        predicate->agreed[i] = view ? sm_scalar_index(view->type, view->data) : INT64_MIN;
    }
    sm_world_max(x->world, predicate->agreed, count);
}

/* The region that a device is to run next: for a loop, 1 is the body and 0 the way out. */
static int64_t choice(const sm_step *step, int device)
{
    const sm_predicate *predicate = &step->predicate;
    int64_t value = predicate->agreed[sm_axis_coord(predicate->value->placement->manual, device)];
    return value >= 0 && value < step->node->region_count ? value : step->node->region_count - 1;
}

/* Makes `block` active for the devices of `outer` that chose it, or for all of them if `chosen` is
 * negative. Gives whether there are any. */
static bool activate(const sm_executable *x, const sm_step *step, const sm_block *block,
                     const sm_block *outer, int chosen)
{
    if (!block->active)
        return chosen < 0 || choice(step, 0) == chosen;
    for (int g = 0; g < block->gates.count; g++)
        memset(block->gates.at[g]->open, 0, (size_t)block->gates.at[g]->axis->size * sizeof(bool));
    bool any = false;
    for (int d = 0; d < x->plan->device_count; d++) {
        bool active =
            (!outer->active || outer->active[d]) && (chosen < 0 || choice(step, d) == chosen);
        for (int g = 0; active && g < block->gates.count; g++)
            block->gates.at[g]->open[block->gates.at[g]->axis->coord[d]] = true;
        block->active[d] = active;
        any |= active;
    }
    return any;
}

static void move_slot(sm_slot *slot, char *data)
{
    for (int i = 0; i < slot->pointers.count; i++)
        *slot->pointers.at[i] = data + (*slot->pointers.at[i] - slot->data);
    slot->data = data;
}

static void trade_places(sm_trade *trade)
{
    char *state = trade->state->data;
    move_slot(trade->state, trade->next->data);
    move_slot(trade->next, state);
    trade->traded = !trade->traded;
}

static bool loop_goes_on(sm_executable *x, const sm_step *step, int64_t trips)
{
    const sm_block *condition = &step->blocks[0], *body = &step->blocks[1];
    if (sm_attr_present(step->node, SM_ATTR_TRIP_COUNT))
        return trips < sm_attr_int(step->node, SM_ATTR_TRIP_COUNT);
    activate(x, step, condition, body, -1);
    run_block(x, condition);
    agree(x, &step->predicate);
    return activate(x, step, body, condition, 1);
}

static void run_while(sm_executable *x, const sm_step *step, const sm_block *outer)
{
    activate(x, step, &step->blocks[1], outer, -1);
    for (int64_t trips = 0; loop_goes_on(x, step, trips); trips++) {
        run_block(x, &step->blocks[1]);
        for (int i = 0; i < step->trades.count; i++)
            if (is_open(step->trades.at[i].gate, step->trades.at[i].device))
                trade_places(&step->trades.at[i]);
    }
    for (int i = 0; i < step->trades.count; i++) {
        sm_trade *trade = &step->trades.at[i];
        if (trade->traded) {
            memcpy(trade->next->data, trade->state->data, (size_t)trade->bytes);
            trade_places(trade);
        }
    }
}

static void run_conditional(sm_executable *x, const sm_step *step, const sm_block *outer)
{
    agree(x, &step->predicate);
    for (int r = 0; r < step->node->region_count; r++)
        if (activate(x, step, &step->blocks[r], outer, r))
            run_block(x, &step->blocks[r]);
}

static void run_block(sm_executable *x, const sm_block *block)
{
    for (int i = 0; i < block->steps.count; i++) {
        const sm_step *step = block->steps.at[i];
        if (step->node->op == SM_OP_WHILE)
            run_while(x, step, block);
        else if (step->node->op == SM_OP_CONDITIONAL)
            run_conditional(x, step, block);
        else if (step->traffic)
            run_exchange(x, step);
        else
            run_tasks(x, step);
    }
}

void sm_executable_run(sm_executable *executable)
{
    memset(executable->sent, 0, (size_t)executable->device_count * sizeof *executable->sent);
    run_block(executable, &executable->body);
}

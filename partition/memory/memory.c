/* Assigns buffers by liveness. A result takes over an operand's buffer where its op can work in
 * place and nothing reads that operand again. */
#include "partition/memory/memory.h"

#include <limits.h>

#include "partition/memory/stacks.h"
#include "partition/nests/node.h"
#include "partition/scans/scans.h"

typedef struct {
    sm_arena *arena;
    const sm_graph *plan;
    const sm_uses *uses;
    sm_memory_plan *memory;
    int *starts, *ends; /* by node id: its position, and the last position within it */
    int *last_read;     /* by value id, for roots */
    /* By value id: the loop state that the value will become, and the state whose buffer it is in.
     * Only a value that will become a state may overwrite that state, or states would end up in
     * each other's buffers. The slice of a stack counts as a state, and is named by the result of
     * the stack's update. */
    const sm_value **becomes, **occupies;
} planner;

static int number_nodes(const planner *p, const sm_region *region, int position)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        p->starts[node->id] = ++position;
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            position = number_nodes(p, node->regions[r], position) + 1;
        p->ends[node->id] = position;
    }
    return position;
}

static void note_reads(const planner *p, const sm_value *value)
{
    const sm_values *roots = &p->memory->storage[value->id].roots;
    const sm_uses *uses = &p->uses[value->id];
    const sm_node *owner = value->region->owner;
    for (int u = 0; u < uses->count; u++) {
        const sm_node *user = sm_user_within(value->region, &uses->at[u]);
        int position = user ? p->ends[user->id] : owner ? p->ends[owner->id] : INT_MAX;
        for (int r = 0; r < roots->count; r++)
            p->last_read[roots->at[r]->id] = (int)sm_max(p->last_read[roots->at[r]->id], position);
    }
}

static void find_last_reads(const planner *p, const sm_region *region)
{
    for (int i = 0; i < region->parameters.count; i++)
        note_reads(p, region->parameters.at[i]);
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        for (int i = 0; i < node->result_count; i++)
            note_reads(p, node->results[i]);
        for (int r = 0; sm_op_is_control(node->op) && r < node->region_count; r++)
            find_last_reads(p, node->regions[r]);
    }
}

static bool op_can_overwrite(const sm_node *node, int result, int operand)
{
    if (node->op == SM_OP_FUSION)
        return !sm_fusion_reduces(node, result) &&
               sm_type_size(node->results[result]->shape.type) ==
                   sm_type_size(node->operands[operand]->shape.type);
    if (node->op == SM_OP_FFT)
        return node->results[0]->shape.type == node->operands[0]->shape.type;
    if (node->op == SM_OP_NEST)
        return sm_nest_can_overwrite(node, result, operand);
    return operand == result &&
           (node->op == SM_OP_COPY || node->op == SM_OP_DYNAMIC_UPDATE ||
            node->op == SM_OP_SCATTER || node->op == SM_OP_ROUTED_SCATTER ||
            node->op == SM_OP_ROUTED_UPDATE || node->op == SM_OP_RAGGED_ALL_TO_ALL);
}

static bool reads_root(const planner *p, const sm_value *value, const sm_value *root)
{
    const sm_values *roots = &p->memory->storage[value->id].roots;
    for (int r = 0; r < roots->count; r++)
        if (roots->at[r] == root)
            return true;
    return false;
}

static bool is_writable(const planner *p, const sm_value *root)
{
    const sm_node *owner = root->region->owner;
    if (root->node)
        return !p->memory->storage[root->id].is_cursor || p->occupies[root->id];
    return owner ? root->region == owner->regions[1] : p->plan->inputs.at[root->index].donated;
}

static bool same_layout(const sm_storage *a, const sm_storage *b)
{
    return a->frame ? a->frame == b->frame && a->roots.count == 1 : a->dense && !b->frame;
}

/* The root behind an operand, if the result could be written over it. */
static const sm_value *overwritable(const planner *p, const sm_node *node, int result, int operand)
{
    const sm_storage *storage = &p->memory->storage[node->operands[operand]->id];
    if (!op_can_overwrite(node, result, operand) ||
        !same_layout(storage, &p->memory->storage[node->results[result]->id]))
        return NULL;
    const sm_value *root = storage->roots.at[0];
    if (root->region != node->parent || p->last_read[root->id] != p->starts[node->id] ||
        !is_writable(p, root))
        return NULL;
    /* The room for a value in windows may exceed every tile, and an output gets only its own. */
    if (!storage->frame && !p->memory->storage[root->id].is_cursor &&
        p->memory->storage[root->id].bytes != p->memory->storage[node->results[result]->id].bytes)
        return NULL;
    for (int i = 0; i < node->operand_count; i++)
        if (i != operand && reads_root(p, node->operands[i], root))
            return NULL;
    return root;
}

static void trace_state(const planner *p, const sm_node *node, int result)
{
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *root = node->op == SM_OP_WHILE ? (i == result ? node->operands[i] : NULL)
                                                       : overwritable(p, node, result, i);
        if (root && !p->becomes[root->id])
            p->becomes[root->id] = p->becomes[node->results[result]->id];
    }
}

static void trace_back(const planner *p, const sm_region *body)
{
    for (int n = body->nodes.count - 1; n >= 0; n--)
        for (int i = 0; i < body->nodes.at[n]->result_count; i++)
            if (p->becomes[body->nodes.at[n]->results[i]->id])
                trace_state(p, body->nodes.at[n], i);
}

/* Finds the state that each value of a body will become. The states of the program's own body are
 * the inputs that outputs feed. */
static void trace_states(const planner *p, const sm_region *body)
{
    for (int i = 0; i < body->parameters.count; i++) {
        int next = body->owner ? i : p->plan->inputs.at[i].fed_by - 1;
        if (next < 0)
            continue;
        p->becomes[body->results.at[next]->id] = body->parameters.at[i];
        p->occupies[body->parameters.at[i]->id] = body->parameters.at[i];
        trace_state(p, body->results.at[next]->node, 0);
    }
    trace_back(p, body);
}

static void use_buffer(const planner *p, const sm_value *value, sm_planned_buffer *buffer)
{
    p->memory->buffer_of[value->id] = buffer;
    buffer->offloaded |= p->memory->storage[value->id].offloaded;
    buffer->last = (int)sm_max(buffer->last, p->last_read[value->id]);
}

static sm_planned_buffer *add_buffer(const planner *p, int first, int last)
{
    sm_planned_buffer *buffer = SM_NEW(p->arena, sm_planned_buffer, 1);
    *buffer = (sm_planned_buffer){.id = p->memory->buffers.count, .first = first, .last = last};
    SM_PUSH(p->arena, p->memory->buffers, buffer);
    return buffer;
}

/* Gives a value the cursor of the stack whose slice it will become, if that is free from `first`
 * on. A value that several instances share is computed even on those that sit out, so it gets none.
 */
static bool take_cursor(const planner *p, const sm_value *value, int first)
{
    const sm_value *updated = p->becomes[value->id];
    if (!updated || !updated->node)
        return false;
    sm_planned_buffer *cursor = p->memory->stacks[updated->node->operands[0]->id].cursor;
    const sm_storage *storage = &p->memory->storage[value->id];
    if (cursor->last >= first || storage->bytes != cursor->cursor_bytes || storage->offloaded ||
        value->placement->manual != updated->placement->manual)
        return false;
    use_buffer(p, value, cursor);
    p->occupies[value->id] = updated;
    return true;
}

static void new_buffer(const planner *p, const sm_value *value, int first, int last)
{
    if (take_cursor(p, value, first))
        return;
    const sm_storage *storage = &p->memory->storage[value->id];
    sm_planned_buffer *buffer = add_buffer(p, first, last);
    buffer->bytes = storage->bytes;
    if (storage->is_cursor)
        buffer->cursor_bytes = sm_placement_bytes(value->placement, value->shape.type);
    use_buffer(p, value, buffer);
}

/* Stacks */

/* The value of the body whose memory is the stack's new slice, if it could be computed in place. */
static const sm_value *new_slice_of(const planner *p, const sm_stack *stack)
{
    const sm_storage *storage = p->memory->storage;
    const sm_value *state = stack->update->operands[0], *slice = stack->update->operands[1];
    if (!storage[slice->id].dense || !sm_slice_is_contiguous(state, slice) ||
        p->memory->buffer_of[state->id]->offloaded ||
        storage[stack->update->results[0]->id].offloaded)
        return NULL;
    const sm_value *root = storage[slice->id].roots.at[0];
    const sm_value *old = stack->slice ? stack->slice->results[0] : NULL;
    const bool is_free = root->node && root->region == state->region && !p->becomes[root->id] &&
                         !storage[root->id].is_cursor && root != old;
    return is_free && (!old || storage[old->id].is_cursor) ? root : NULL;
}

/* Gives the stack a cursor. That holds the old slice first, and then the new one to the end of the
 * trip. */
static void plan_stack(const planner *p, const sm_node *loop, const sm_stack *stack)
{
    const sm_value *root = new_slice_of(p, stack), *updated = stack->update->results[0];
    if (!root)
        return;
    const sm_value *slice = stack->update->operands[1];
    sm_planned_buffer *cursor = add_buffer(p, p->starts[loop->id], p->starts[loop->id]);
    cursor->cursor_bytes = sm_placement_bytes(slice->placement, slice->shape.type);
    p->memory->stacks[stack->update->operands[0]->id] =
        (sm_planned_stack){SM_COPY(p->arena, stack, 1), cursor};
    p->becomes[root->id] = updated;
    p->last_read[root->id] = p->ends[loop->id];
    if (stack->slice) {
        use_buffer(p, stack->slice->results[0], cursor);
        p->occupies[stack->slice->results[0]->id] = updated;
    }
}

static void plan_stacks(const planner *p, const sm_node *loop)
{
    for (int i = 0; i < loop->result_count; i++) {
        sm_stack stack;
        p->memory->is_needless[loop->operands[i]->node->id] = sm_pipeline_overwrites(loop, i);
        if (!sm_find_stack(p->uses, loop, i, &stack))
            continue;
        p->memory->is_needless[loop->operands[i]->node->id] = stack.is_overwritten;
        plan_stack(p, loop, &stack);
    }
    trace_back(p, loop->regions[1]);
}

static void drop_needless_update(const planner *p, const sm_value *state)
{
    const sm_memory_plan *memory = p->memory;
    const sm_planned_stack *planned = &memory->stacks[state->id];
    if (!planned->stack)
        return;
    const sm_node *update = planned->stack->update;
    const sm_value *root = memory->storage[update->operands[1]->id].roots.at[0];
    memory->is_needless[update->id] =
        memory->buffer_of[root->id] == planned->cursor &&
        memory->buffer_of[update->results[0]->id] == memory->buffer_of[state->id];
}

/* Regions */

/* Whether a nest may leave a value that becomes no state in the buffer of a loop's state, which
 * then gets another buffer for its next value. That keeps a third tensor out of the caches. */
static bool may_displace(const planner *p, const sm_value *result, const sm_value *state)
{
    for (int i = 0; i < result->node->result_count; i++)
        if (p->becomes[result->node->results[i]->id])
            return false;
    return result->node->op == SM_OP_NEST && state->region->owner;
}

static bool may_take(const planner *p, const sm_value *result, const sm_value *root)
{
    for (int i = 0; i < result->index; i++)
        if (p->memory->buffer_of[result->node->results[i]->id] == p->memory->buffer_of[root->id])
            return false;
    /* An instance whose loop has ended skips only the nodes that vary as its state does. */
    const sm_value *state = p->occupies[root->id];
    return !state || ((state == p->becomes[result->id] || may_displace(p, result, state)) &&
                      state->placement->manual == result->placement->manual);
}

static void assign_result(const planner *p, const sm_value *result)
{
    const sm_node *node = result->node;
    if (node->op == SM_OP_EXCHANGE && p->memory->storage[result->id].frame) {
        use_buffer(p, result, p->memory->buffer_of[node->operands[0]->id]);
        return;
    }
    const sm_value *best = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const sm_value *root = overwritable(p, node, result->index, i);
        if (root && may_take(p, result, root) && (!best || p->occupies[root->id]))
            best = root;
    }
    if (best) {
        use_buffer(p, result, p->memory->buffer_of[best->id]);
        p->occupies[result->id] = p->occupies[best->id];
    } else {
        new_buffer(p, result, p->starts[node->id], p->ends[node->id]);
    }
}

static void assign_region(const planner *p, const sm_region *region);

static void assign_while(const planner *p, const sm_node *node)
{
    const sm_region *condition = node->regions[0], *body = node->regions[1];
    for (int i = 0; i < node->result_count; i++) {
        sm_planned_buffer *state = p->memory->buffer_of[node->operands[i]->id];
        use_buffer(p, condition->parameters.at[i], state);
        use_buffer(p, body->parameters.at[i], state);
        use_buffer(p, node->results[i], state);
        p->occupies[node->results[i]->id] = p->occupies[node->operands[i]->id];
    }
    trace_states(p, body);
    plan_stacks(p, node);
    assign_region(p, condition);
    assign_region(p, body);
    for (int i = 0; i < node->result_count; i++) {
        sm_planned_buffer *next = p->memory->buffer_of[body->results.at[i]->id];
        next->first = (int)sm_min(next->first, p->starts[node->id]);
        drop_needless_update(p, body->parameters.at[i]);
    }
}

static void assign_conditional(const planner *p, const sm_node *node)
{
    for (int i = 0; i < node->result_count; i++) {
        new_buffer(p, node->results[i], p->starts[node->id], p->ends[node->id]);
        for (int r = 0; r < node->region_count; r++)
            use_buffer(p, node->regions[r]->results.at[i],
                       p->memory->buffer_of[node->results[i]->id]);
    }
    for (int r = 0; r < node->region_count; r++)
        assign_region(p, node->regions[r]);
}

static void assign_region(const planner *p, const sm_region *region)
{
    for (int n = 0; n < region->nodes.count; n++) {
        const sm_node *node = region->nodes.at[n];
        if (node->op == SM_OP_WHILE)
            assign_while(p, node);
        else if (node->op == SM_OP_CONDITIONAL)
            assign_conditional(p, node);
        for (int i = 0; i < node->result_count; i++) {
            const sm_value *result = node->results[i];
            if (!p->memory->buffer_of[result->id] && reads_root(p, result, result))
                assign_result(p, result);
        }
    }
}

sm_memory_plan *sm_assign_buffers(sm_arena *arena, const sm_graph *plan, const sm_uses *uses,
                                  const sm_storage *storage)
{
    sm_memory_plan *memory = SM_NEW(arena, sm_memory_plan, 1);
    memory->storage = storage;
    memory->buffer_of = SM_NEW(arena, sm_planned_buffer *, plan->value_count);
    memory->stacks = SM_NEW(arena, sm_planned_stack, plan->value_count);
    memory->is_needless = SM_NEW(arena, bool, plan->node_count);
    memory->positions = SM_NEW(arena, int, plan->node_count);
    sm_arena *temporary = sm_arena_child(arena);
    const planner p = {.arena = arena,
                       .plan = plan,
                       .uses = uses,
                       .memory = memory,
                       .starts = memory->positions,
                       .ends = SM_NEW(temporary, int, plan->node_count),
                       .last_read = SM_NEW(temporary, int, plan->value_count),
                       .becomes = SM_NEW(temporary, const sm_value *, plan->value_count),
                       .occupies = SM_NEW(temporary, const sm_value *, plan->value_count)};
    memory->position_count = number_nodes(&p, plan->body, 0) + 1;
    find_last_reads(&p, plan->body);
    for (int i = 0; i < plan->inputs.count; i++) {
        bool given_up = plan->inputs.at[i].donated && !plan->inputs.at[i].fed_by;
        new_buffer(&p, plan->body->parameters.at[i], 0, given_up ? 0 : INT_MAX);
    }
    trace_states(&p, plan->body);
    assign_region(&p, plan->body);
    sm_arena_destroy(temporary);
    return memory;
}

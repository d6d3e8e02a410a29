/* Recognises stacks, and merges them with the tensors that they replace. */
#include "partition/memory/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "partition/cost/load.h"
#include "partition/routed/routed.h"
#include "sharding/placement.h"

enum { MAX_CHANGES = 32 }; /* nodes that the search for a slice's source visits */

bool sm_slice_is_contiguous(const sm_value *whole, const sm_value *slice)
{
    const sm_placement *outer = whole->placement, *inner = slice->placement;
    bool contiguous =
        outer->holders == inner->holders && outer->partial == inner->partial && inner->largest > 0;
    bool several = false; /* an earlier dimension has several indices */
    for (int d = 0; contiguous && d < outer->rank; d++) {
        if (slice->shape.dim[d] == whole->shape.dim[d])
            contiguous = outer->dim[d] == inner->dim[d];
        else
            contiguous =
                !several && sm_split_is_whole(outer->dim[d]) && sm_split_is_whole(inner->dim[d]);
        several |= inner->dim[d]->longest > 1;
    }
    return contiguous;
}

static const sm_value *slice_of(const sm_node *node)
{
    return node->op == SM_OP_DYNAMIC_UPDATE ? node->operands[1] : node->results[0];
}

bool sm_find_trip_starts(const sm_node *loop, const sm_node *node, sm_trip_index *starts)
{
    const sm_shape *whole = &node->operands[0]->shape, *slice = &slice_of(node)->shape;
    const int64_t last_trip = sm_attr_int(loop, SM_ATTR_TRIP_COUNT) - 1;
    memset(starts, 0, SM_MAX_RANK * sizeof *starts);
    for (int d = 0; d < whole->rank; d++) {
        const int64_t room = whole->dim[d] - slice->dim[d];
        const sm_value *start = node->operands[node->operand_count - whole->rank + d];
        if (room && !sm_find_trip_index(loop, start, &starts[d]))
            return false;
        const int64_t first = starts[d].first, last = first + starts[d].step * last_trip;
        if (sm_min(first, last) < 0 || sm_max(first, last) > room)
            return false;
    }
    return true;
}

static bool reads_what_is_replaced(const sm_node *loop, const sm_node *slice, const sm_stack *stack)
{
    sm_trip_index starts[SM_MAX_RANK];
    return slice->op == SM_OP_DYNAMIC_SLICE && slice->parent == loop->regions[1] &&
           sm_shape_equal(&slice_of(slice)->shape, &slice_of(stack->update)->shape) &&
           sm_find_trip_starts(loop, slice, starts) &&
           !memcmp(starts, stack->starts, sizeof starts);
}

/* Whether the slices of different trips share no element. Also sets `is_overwritten`. */
static bool measure(sm_stack *stack, int64_t trips)
{
    const sm_shape *whole = &stack->update->operands[0]->shape;
    const sm_shape *slice = &slice_of(stack->update)->shape;
    bool apart = false;
    for (int d = 0; d < whole->rank; d++)
        apart |= llabs(stack->starts[d].step) >= slice->dim[d];
    const int64_t elements = sm_shape_elements(slice);
    stack->is_overwritten =
        apart && elements && !stack->slice && sm_shape_elements(whole) == trips * elements;
    return apart;
}

bool sm_may_diverge(const sm_node *control)
{
    for (; control; control = control->parent->owner) {
        const sm_value *predicate =
            control->op == SM_OP_WHILE ? control->regions[0]->results.at[0] : control->operands[0];
        if (predicate->placement->manual)
            return true;
    }
    return false;
}

/* Whether every node of the body passes over the instances that sit out. */
static bool is_masked_throughout(const sm_node *loop)
{
    const sm_region *body = loop->regions[1];
    if (!sm_may_diverge(loop))
        return true;
    for (int n = 0; n < body->nodes.count; n++) {
        const sm_node *node = body->nodes.at[n];
        if (sm_node_is_exchange(node) || node->cluster || sm_op_is_control(node->op) ||
            sm_node_is_routed(node))
            return false;
    }
    return true;
}

bool sm_find_stack(const sm_uses *uses, const sm_node *loop, int index, sm_stack *out)
{
    const sm_region *body = loop->regions[1];
    const sm_value *state = body->parameters.at[index];
    const sm_value *next = body->results.at[index]->node->operands[0]; /* before its COPY */
    const int64_t trips = sm_attr_int(loop, SM_ATTR_TRIP_COUNT);
    *out = (sm_stack){.update = next->node};
    if (trips < 1 || !next->node || next->node->op != SM_OP_DYNAMIC_UPDATE ||
        next->node->operands[0] != state || uses[next->id].count != 1 ||
        uses[loop->regions[0]->parameters.at[index]->id].count || !is_masked_throughout(loop) ||
        !sm_find_trip_starts(loop, out->update, out->starts))
        return false;
    for (int u = 0; u < uses[state->id].count; u++) {
        const sm_use *use = &uses[state->id].at[u];
        if (use->node == out->update && use->index == 0)
            continue;
        if (out->slice || !use->node || !reads_what_is_replaced(loop, use->node, out))
            return false;
        out->slice = use->node;
    }
    return measure(out, trips);
}

/* Merging */

typedef struct {
    const sm_graph *plan;
    const sm_uses *uses;
    const sm_node *loop;
    const sm_stack *stack;
    int visits;
} source_finder;

/* Whether the loop may overwrite a tensor from outside, which only `slice` reads. */
static bool may_take_over(const source_finder *f, const sm_node *slice)
{
    const sm_value *tensor = slice->operands[0], *state = f->stack->update->operands[0];
    if (f->uses[tensor->id].count != 1 || tensor->region != f->loop->parent ||
        !sm_shape_equal(&tensor->shape, &state->shape) || tensor->placement != state->placement ||
        !sm_slice_is_contiguous(tensor, slice->results[0]) ||
        !reads_what_is_replaced(f->loop, slice, f->stack))
        return false;
    if (tensor->node)
        return tensor->node->op != SM_OP_CONSTANT && !sm_op_describe(tensor->node->op)->view;
    if (tensor->region->owner)
        return true;
    const sm_port *input = &f->plan->inputs.at[tensor->index];
    return input->donated && !input->in_host_memory;
}

/* Whether the node only adds or drops dimensions of size 1, or changes an operand in place. */
static bool keeps_memory(const sm_node *node, int operand)
{
    if (sm_shape_bytes(&node->operands[operand]->shape) != sm_shape_bytes(&node->results[0]->shape))
        return false;
    return node->op == SM_OP_FUSION ||
           (operand == 0 && (node->op == SM_OP_RESHAPE || node->op == SM_OP_BROADCAST ||
                             node->op == SM_OP_BARRIER || node->op == SM_OP_SCATTER ||
                             node->op == SM_OP_DYNAMIC_UPDATE));
}

/* The dynamic slice from which a value is made in place, or NULL. */
static sm_node *find_source(source_finder *f, const sm_value *value)
{
    sm_node *node = value->node;
    if (!node || node->parent != f->loop->regions[1] || ++f->visits > MAX_CHANGES)
        return NULL;
    if (node->op == SM_OP_DYNAMIC_SLICE)
        return f->visits > 1 && may_take_over(f, node) ? node : NULL;
    for (int i = 0; i < node->operand_count; i++) {
        sm_node *source = keeps_memory(node, i) ? find_source(f, node->operands[i]) : NULL;
        if (source)
            return source;
    }
    return NULL;
}

/* Moves a node to just before a later one of its region. */
static void move_before(sm_node *node, const sm_node *later)
{
    sm_node **at = node->parent->nodes.at;
    while (*at != node)
        at++;
    for (; at[1] != later; at++)
        at[0] = at[1];
    *at = node;
}

static sm_status merge_in_loop(void *context, sm_node *loop, sm_error *err)
{
    (void)err;
    const source_finder *shared = context;
    for (int i = 0; loop->op == SM_OP_WHILE && i < loop->result_count; i++) {
        sm_stack stack;
        if (!sm_find_stack(shared->uses, loop, i, &stack) || !stack.is_overwritten)
            continue;
        /* Until the last trip, the stack no longer equals the program's value. */
        stack.update->results[0]->stands_for = 0;
        source_finder f = {shared->plan, shared->uses, loop, &stack, 0};
        sm_node *slice = find_source(&f, slice_of(stack.update));
        if (slice) {
            loop->operands[i]->node->operands[0] = slice->operands[0];
            move_before(loop->operands[i]->node, loop);
            slice->operands[0] = stack.update->operands[0];
        }
    }
    return SM_OK;
}

void sm_merge_stacks(sm_graph *plan)
{
    sm_arena *temporary = sm_arena_child(plan->arena);
    source_finder shared = {.plan = plan, .uses = sm_find_uses(temporary, plan)};
    sm_region_walk(plan->body, merge_in_loop, &shared, NULL);
    sm_arena_destroy(temporary);
}

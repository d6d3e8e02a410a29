/* Finds a scan's stacks, adds new ones, and copies the body's nodes to where rows are read. */
#include "partition/recompute/replay.h"

#include <string.h>

#include "base/scalar.h"

/* Stacks */

static bool is_constant(const sm_value *value, int64_t *number)
{
    const sm_node *node = value->node;
    if (!node || node->op != SM_OP_CONSTANT || !node->literal || value->shape.rank ||
        sm_type_kind(value->shape.type) != SM_KIND_SIGNED || sm_type_bits(value->shape.type) < 32)
        return false;
    *number = sm_scalar_index(value->shape.type, node->literal);
    return *number > INT32_MIN && *number < INT32_MAX;
}

/* A value that is `start + step * trip` in each trip of a loop. */
typedef struct {
    int64_t start, step;
} progression;

static bool find_counter(const sm_node *loop, const sm_value *state, progression *out)
{
    const sm_node *next = loop->regions[1]->results.at[state->index]->node;
    return state->region == loop->regions[1] && next && next->op == SM_OP_ADD &&
           is_constant(loop->operands[state->index], &out->start) &&
           ((next->operands[0] == state && is_constant(next->operands[1], &out->step)) ||
            (next->operands[1] == state && is_constant(next->operands[0], &out->step)));
}

static bool find_progression(const sm_node *loop, const sm_value *value, int depth,
                             progression *out)
{
    const sm_node *node = value->node;
    *out = (progression){0};
    if (!node)
        return value->region == loop->regions[1] && find_counter(loop, value, out);
    progression a, b;
    if (!depth || (node->op != SM_OP_ADD && node->op != SM_OP_SUBTRACT))
        return is_constant(value, &out->start);
    if (!find_progression(loop, node->operands[0], depth - 1, &a) ||
        !find_progression(loop, node->operands[1], depth - 1, &b))
        return false;
    const int sign = node->op == SM_OP_ADD ? 1 : -1;
    *out = (progression){a.start + sign * b.start, a.step + sign * b.step};
    return true;
}

/* Whether an index in a loop's body goes once through that many rows, in either direction. */
static bool visits_each_row(const sm_node *loop, const sm_value *index, int64_t rows)
{
    progression row;
    return rows > 0 && sm_attr_int(loop, SM_ATTR_TRIP_COUNT) == rows &&
           find_progression(loop, index, 3, &row) &&
           ((row.start == 0 && row.step == 1) || (row.start == rows - 1 && row.step == -1));
}

static bool is_one_row(const sm_shape *part, const sm_shape *stack)
{
    return part->rank > 0 && part->dim[0] == 1 && sm_shape_is_static(stack) &&
           !memcmp(part->dim + 1, stack->dim + 1, (size_t)(stack->rank - 1) * sizeof *stack->dim);
}

/* The DYNAMIC_UPDATE by which a loop writes each row of a state in one trip, or NULL. */
static const sm_node *stacking_of(const sm_node *loop, int state)
{
    const sm_region *body = loop->regions[1];
    const sm_node *update = body->results.at[state]->node;
    const sm_shape *shape = &loop->results[state]->shape;
    const bool stacks = update && update->op == SM_OP_DYNAMIC_UPDATE &&
                        update->operands[0] == body->parameters.at[state] &&
                        is_one_row(&update->operands[1]->shape, shape) &&
                        visits_each_row(loop, update->operands[2], shape->dim[0]);
    return stacks ? update : NULL;
}

static bool is_read_by_rows(const sm_uses *uses, const sm_value *stack)
{
    for (const sm_use *use = uses->at; use < uses->at + uses->count; use++)
        if (!use->node || use->node->op != SM_OP_DYNAMIC_SLICE || use->node->origin->on_host ||
            !is_one_row(&use->node->results[0]->shape, &stack->shape))
            return false;
    return uses->count > 0;
}

static void list_within(sm_arena *arena, const sm_region *region, sm_loop_list *loops)
{
    for (int n = 0; n < region->nodes.count; n++) {
        sm_node *node = region->nodes.at[n];
        if (!sm_op_is_control(node->op) || node->origin->on_host)
            continue;
        if (node->op == SM_OP_WHILE)
            SM_PUSH(arena, *loops, node);
        for (int r = 0; r < node->region_count; r++)
            list_within(arena, node->regions[r], loops);
    }
}

sm_loop_list sm_list_loops(sm_arena *arena, const sm_graph *graph)
{
    sm_loop_list loops = {0};
    list_within(arena, graph->body, &loops);
    return loops;
}

/* What is replayed */

bool sm_replay_start(sm_arena *temporary, sm_graph *graph, const sm_uses *uses, sm_node *loop,
                     int state, sm_replay *out)
{
    const sm_node *update = stacking_of(loop, state);
    const sm_value *stack = loop->results[state];
    if (!update || !is_read_by_rows(&uses[stack->id], stack))
        return false;
    *out = (sm_replay){temporary,
                       graph,
                       loop,
                       update,
                       update->operands[1],
                       &uses[stack->id],
                       .images = {.arena = temporary}};
    return true;
}

static void set_image(sm_replay *r, const sm_value *value, sm_value *image)
{
    *sm_map_slot(&r->images, &value->id, sizeof value->id) = image;
}

static sm_value *image_of(const sm_replay *r, sm_value *value)
{
    sm_value *image = sm_map_get(&r->images, &value->id, sizeof value->id);
    return image ? image : value;
}

bool sm_replay_lacks(const sm_replay *r, const sm_value *value)
{
    return value->region == r->loop->regions[1] &&
           !sm_map_get(&r->images, &value->id, sizeof value->id);
}

bool sm_replay_can_stack(const sm_value *leaf)
{
    return leaf->shape.rank < SM_MAX_RANK && sm_shape_is_static(&leaf->shape);
}

void sm_replay_add_leaf(sm_replay *r, sm_value *leaf)
{
    SM_PUSH(r->temporary, r->leaves, leaf);
    set_image(r, leaf, leaf);
}

void sm_replay_add_node(sm_replay *r, sm_node *node)
{
    SM_PUSH(r->temporary, r->nodes, node);
    for (int i = 0; i < node->result_count; i++)
        set_image(r, node->results[i], node->results[i]);
}

/* Rewriting */

/* Moves the nodes from number `first` on to just before `node`. */
static void move_before(const sm_replay *r, const sm_node *node, int first)
{
    sm_region *region = node->parent;
    const int count = region->nodes.count - first;
    sm_node **at = region->nodes.at, **moved = SM_COPY(r->temporary, at + first, count);
    int place = 0;
    while (at[place] != node)
        place++;
    memmove(at + place + count, at + place, (size_t)(first - place) * sizeof(sm_node *));
    memcpy(at + place, moved, (size_t)count * sizeof(sm_node *));
}

/* A DYNAMIC_SLICE or DYNAMIC_UPDATE of one row of a stack. `row` is NULL for the first. */
static sm_value *emit_row_op(const sm_emitter *e, sm_value *stack, sm_value *row, sm_value *index)
{
    sm_value *operands[SM_MAX_RANK + 2] = {stack, row}, **starts = operands + 1 + (row != NULL);
    sm_shape shape = stack->shape;
    starts[0] = index;
    for (int d = 1; d < shape.rank; d++)
        starts[d] = sm_emit_splat(e, &index->shape, 0);
    shape.dim[0] = row ? shape.dim[0] : 1;
    const sm_node model = {.op = row ? SM_OP_DYNAMIC_UPDATE : SM_OP_DYNAMIC_SLICE,
                           .origin = e->origin,
                           .operands = operands,
                           .operand_count = (int)(starts - operands) + shape.rank,
                           .result_count = 1,
                           .attrs = &(sm_attr){SM_ATTR_SLICE_SIZES, {shape.dim, shape.rank}},
                           .attr_count = !row};
    return sm_region_append(e->graph, e->region, &model, &shape)->results[0];
}

static sm_value **appended(sm_arena *arena, sm_value *const *values, int count, sm_value *last)
{
    sm_value **all = SM_NEW(arena, sm_value *, count + 1);
    memcpy(all, values, (size_t)count * sizeof(sm_value *));
    all[count] = last;
    return all;
}

/* Gives the loop a state that stacks a value of its body. */
static sm_value *add_stack(const sm_replay *r, sm_value *leaf)
{
    sm_graph *graph = r->graph;
    sm_node *loop = r->loop;
    sm_region *body = loop->regions[1];
    const sm_shape row = sm_shape_stacked(&leaf->shape, 1);
    const sm_shape shape = sm_shape_stacked(&leaf->shape, r->update->results[0]->shape.dim[0]);
    const sm_emitter inside = {graph, body, r->update->origin};
    sm_region_add_parameter(graph, loop->regions[0], &shape);
    sm_value *state = sm_region_add_parameter(graph, body, &shape);
    sm_region_add_result(
        graph, body,
        emit_row_op(&inside, state, sm_emit_reshape(&inside, leaf, &row), r->update->operands[2]));

    const int first = loop->parent->nodes.count;
    sm_value *zeros = sm_emit_splat(&(sm_emitter){graph, loop->parent, loop->origin}, &shape, 0);
    move_before(r, loop, first);
    const sm_value result = {.id = graph->value_count++,
                             .shape = shape,
                             .node = loop,
                             .region = loop->parent,
                             .index = loop->result_count};
    loop->operands = appended(graph->arena, loop->operands, loop->operand_count++, zeros);
    loop->results = appended(graph->arena, loop->results, loop->result_count++,
                             SM_COPY(graph->arena, &result, 1));
    return loop->results[result.index];
}

/* The value that has the same elements in the same order. */
static const sm_value *unreshaped(const sm_value *value)
{
    while (value->node && (value->node->op == SM_OP_RESHAPE ||
                           (value->node->op == SM_OP_BROADCAST &&
                            sm_shape_elements(&value->shape) ==
                                sm_shape_elements(&value->node->operands[0]->shape))))
        value = value->node->operands[0];
    return value;
}

/* A gradient needs many of the leaves anyway, so there often is a stack already. */
static sm_value *stack_of(const sm_replay *r, sm_value *leaf)
{
    for (int state = 0; state < r->loop->result_count; state++) {
        const sm_node *update = stacking_of(r->loop, state);
        if (update && update->operands[2] == r->update->operands[2] &&
            unreshaped(update->operands[1]) == unreshaped(leaf))
            return r->loop->results[state];
    }
    return add_stack(r, leaf);
}

/* Whether a leaf is the number of the row that is read. That needs no stack, and as a plain index
 * it still shows later passes which slice of the weights a trip takes. */
static bool is_row_number(const sm_replay *r, const sm_value *leaf, const sm_node *read)
{
    const sm_value *index = read->operands[1];
    const sm_node *reader = read->parent->owner;
    return leaf == r->update->operands[2] && leaf->shape.type == index->shape.type && reader &&
           reader->op == SM_OP_WHILE && read->parent == reader->regions[1] &&
           visits_each_row(reader, index, r->update->results[0]->shape.dim[0]);
}

/* Turns a DYNAMIC_SLICE of the stack into a view of the row, computed again. */
static void replay_at(sm_replay *r, sm_node *read)
{
    sm_value **stacks = SM_NEW(r->temporary, sm_value *, r->leaves.count),
             *index = read->operands[1];
    for (int i = 0; i < r->leaves.count; i++)
        stacks[i] = is_row_number(r, r->leaves.at[i], read) ? NULL : stack_of(r, r->leaves.at[i]);
    const sm_emitter e = {r->graph, read->parent, read->origin};
    const int first = e.region->nodes.count;
    for (int i = 0; i < r->leaves.count; i++) {
        const sm_value *leaf = r->leaves.at[i];
        set_image(r, leaf,
                  stacks[i]
                      ? sm_emit_reshape(&e, emit_row_op(&e, stacks[i], NULL, index), &leaf->shape)
                      : index);
    }
    for (int n = 0; n < r->nodes.count; n++) {
        const sm_node *node = r->nodes.at[n];
        sm_value **operands = SM_NEW(r->temporary, sm_value *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = image_of(r, node->operands[i]);
        const sm_node *copy = sm_emit_again(&e, node, operands);
        for (int i = 0; i < node->result_count; i++)
            set_image(r, node->results[i], copy->results[i]);
    }
    move_before(r, read, first);
    read->op = SM_OP_RESHAPE;
    read->operands[0] = image_of(r, r->row);
    read->operand_count = 1;
    read->attr_count = 0;
}

void sm_replay_at_reads(sm_replay *r)
{
    for (int u = 0; u < r->reads->count; u++)
        replay_at(r, r->reads->at[u].node);
}

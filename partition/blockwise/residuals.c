/* Replaces each read of a stack of scores by the ops that made them, applied to smaller stacks. */
#include "partition/blockwise/residuals.h"

#include <string.h>

#include "base/scalar.h"
#include "partition/blockwise/scores.h"

enum { MOST_OPS = 400 };

typedef struct {
    sm_arena *temporary;
    sm_graph *graph;
    const sm_uses *uses;
    bool any_size, changed;
} rewriter;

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
    progression row;
    if (!update || update->op != SM_OP_DYNAMIC_UPDATE ||
        update->operands[0] != body->parameters.at[state] ||
        !is_one_row(&update->operands[1]->shape, shape) || !shape->dim[0] ||
        sm_attr_int(loop, SM_ATTR_TRIP_COUNT) != shape->dim[0] ||
        !find_progression(loop, update->operands[2], 3, &row))
        return NULL;
    return (row.start == 0 && row.step == 1) || (row.start == shape->dim[0] - 1 && row.step == -1)
               ? update
               : NULL;
}

static bool is_read_by_rows(const rewriter *r, const sm_value *stack)
{
    const sm_uses *uses = &r->uses[stack->id];
    for (const sm_use *use = uses->at; use < uses->at + uses->count; use++)
        if (!use->node || use->node->op != SM_OP_DYNAMIC_SLICE || use->node->origin->on_host ||
            !is_one_row(&use->node->results[0]->shape, &stack->shape))
            return false;
    return uses->count > 0;
}

/* The ops behind a row */

typedef struct {
    const rewriter *rewriter;
    sm_node *loop;
    const sm_node *update;
    int64_t shortest; /* of the rows and the columns */
    sm_label_set all;
    sm_values leaves;         /* of the loop's body, which are read from stacks */
    SM_LIST(sm_node *) nodes; /* that are repeated, in order */
    sm_values images;         /* of the leaves and then the nodes, where a row is read */
} recipe;

/* The place of a value among the images, or -1. */
static int place_of(const recipe *c, const sm_value *value)
{
    for (int i = 0; i < c->leaves.count; i++)
        if (c->leaves.at[i] == value)
            return i;
    for (int i = 0; i < c->nodes.count; i++)
        if (c->nodes.at[i] == value->node)
            return c->leaves.count + i;
    return -1;
}

static bool is_attention_product(const recipe *c, const sm_node *node)
{
    if (node->op != SM_OP_DOT || !sm_attr_list(node, SM_ATTR_LHS_BATCH).count)
        return false;
    const sm_ints summed = sm_attr_list(node, SM_ATTR_LHS_CONTRACTING);
    int64_t depth = 1;
    for (int i = 0; i < summed.count; i++)
        depth *= node->operands[0]->shape.dim[summed.at[i]];
    return c->rewriter->any_size || sm_product_is_shallow(depth, c->shortest, true);
}

static bool is_repeated(const recipe *c, const sm_labelled *x)
{
    const sm_node *node = x->value->node;
    if (!node || node->origin->on_host)
        return false;
    if (node->op == SM_OP_CONSTANT || node->op == SM_OP_IOTA ||
        (sm_keeps_dimensions(node) && sm_labels_of(x)))
        return true;
    return sm_has_rows_and_columns(x) &&
           (sm_op_describe(node->op)->elementwise || node->op == SM_OP_CONSTRAIN ||
            is_attention_product(c, node));
}

/* Gives false if x cannot be had from anything much smaller than the scores. */
static bool collect(recipe *c, const sm_labelled *x, int depth)
{
    sm_arena *arena = c->rewriter->temporary;
    sm_node *node = x->value->node;
    if (x->value->region != c->loop->regions[1] || place_of(c, x->value) >= 0)
        return true;
    if (!is_repeated(c, x)) {
        SM_PUSH(arena, c->leaves, x->value);
        return sm_labels_of(x) != c->all && x->value->shape.rank < SM_MAX_RANK &&
               sm_shape_is_static(&x->value->shape);
    }
    for (int i = 0; i < node->operand_count; i++) {
        const sm_labelled operand =
            node->op == SM_OP_DOT ? sm_unlabelled(node->operands[i]) : sm_labelled_operand(x, i);
        if (depth + c->nodes.count >= MOST_OPS || !collect(c, &operand, depth + 1))
            return false;
    }
    SM_PUSH(arena, c->nodes, node);
    return true;
}

/* Takes the two longest dimensions of the stacked value as the rows and the columns. */
static bool find_recipe(recipe *c)
{
    sm_labelled x = sm_unlabelled(c->update->operands[1]);
    const sm_shape *shape = &x.value->shape;
    for (int label = 0;; label++) {
        int longest = -1;
        for (int d = 0; d < shape->rank; d++)
            if (shape->dim[d] > 1 && x.label[d] == SM_NO_LABEL &&
                (longest < 0 || shape->dim[d] >= shape->dim[longest]))
                longest = d;
        if (longest < 0)
            break;
        x.label[longest] = label;
        c->shortest = label == SM_COLUMN_LOOP ? shape->dim[longest] : c->shortest;
    }
    c->all = sm_labels_of(&x);
    return sm_has_rows_and_columns(&x) &&
           (c->rewriter->any_size || sm_scores_are_large(c->shortest, sm_shape_elements(shape))) &&
           collect(c, &x, 0);
}

/* Rewriting */

/* Moves the nodes from number `first` on to just before `node`. */
static void move_before(const rewriter *r, const sm_node *node, int first)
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
static sm_value *add_stack(const recipe *c, sm_value *leaf)
{
    sm_graph *graph = c->rewriter->graph;
    sm_node *loop = c->loop;
    sm_region *body = loop->regions[1];
    const sm_shape row = sm_shape_stacked(&leaf->shape, 1);
    const sm_shape shape = sm_shape_stacked(&leaf->shape, c->update->results[0]->shape.dim[0]);
    const sm_emitter inside = {graph, body, c->update->origin};
    sm_region_add_parameter(graph, loop->regions[0], &shape);
    sm_value *state = sm_region_add_parameter(graph, body, &shape);
    sm_region_add_result(
        graph, body,
        emit_row_op(&inside, state, sm_emit_reshape(&inside, leaf, &row), c->update->operands[2]));

    const int first = loop->parent->nodes.count;
    sm_value *zeros = sm_emit_splat(&(sm_emitter){graph, loop->parent, loop->origin}, &shape, 0);
    move_before(c->rewriter, loop, first);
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

/* The gradient needs the queries and keys anyway, so there often is a stack already. */
static sm_value *stack_of(const recipe *c, sm_value *leaf)
{
    for (int state = 0; state < c->loop->result_count; state++) {
        const sm_node *update = stacking_of(c->loop, state);
        if (update && update->operands[2] == c->update->operands[2] &&
            unreshaped(update->operands[1]) == unreshaped(leaf))
            return c->loop->results[state];
    }
    return add_stack(c, leaf);
}

static sm_value *image_of(const recipe *c, sm_value *value)
{
    const int place = place_of(c, value);
    return place < 0 ? value : c->images.at[place];
}

/* Turns a DYNAMIC_SLICE of the stack into a view of the row, computed again. */
static void recompute(recipe *c, sm_value *const *stacks, sm_node *read)
{
    const rewriter *r = c->rewriter;
    const sm_emitter e = {r->graph, read->parent, read->origin};
    const int first = e.region->nodes.count;
    c->images.count = 0;
    for (int i = 0; i < c->leaves.count; i++) {
        sm_value *row = emit_row_op(&e, stacks[i], NULL, read->operands[1]);
        SM_PUSH(r->temporary, c->images, sm_emit_reshape(&e, row, &c->leaves.at[i]->shape));
    }
    for (int n = 0; n < c->nodes.count; n++) {
        sm_node model = *c->nodes.at[n];
        const sm_value *original = model.results[0];
        model.operands = SM_COPY(r->temporary, model.operands, model.operand_count);
        for (int i = 0; i < model.operand_count; i++)
            model.operands[i] = image_of(c, model.operands[i]);
        sm_value *image =
            sm_region_append(r->graph, e.region, &model, &original->shape)->results[0];
        image->sharding = original->sharding;
        SM_PUSH(r->temporary, c->images, image);
    }
    move_before(r, read, first);
    read->op = SM_OP_RESHAPE;
    read->operands[0] = image_of(c, c->update->operands[1]);
    read->operand_count = 1;
    read->attr_count = 0;
}

static void rewrite_loop(rewriter *r, sm_node *loop)
{
    for (int state = 0, count = loop->result_count; state < count; state++) {
        recipe c = {.rewriter = r, .loop = loop, .update = stacking_of(loop, state)};
        if (!c.update || !is_read_by_rows(r, loop->results[state]) || !find_recipe(&c))
            continue;
        sm_value **stacks = SM_NEW(r->temporary, sm_value *, c.leaves.count);
        for (int i = 0; i < c.leaves.count; i++)
            stacks[i] = stack_of(&c, c.leaves.at[i]);
        const sm_uses *uses = &r->uses[loop->results[state]->id];
        for (int u = 0; u < uses->count; u++)
            recompute(&c, stacks, uses->at[u].node);
        r->changed = true;
    }
}

typedef struct {
    sm_arena *arena;
    SM_LIST(sm_node *) loops;
} loop_list;

static sm_status list_loop(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    loop_list *list = context;
    if (node->op == SM_OP_WHILE && !node->origin->on_host)
        SM_PUSH(list->arena, list->loops, node);
    return SM_OK;
}

sm_status sm_recompute_stacked_scores(sm_arena *arena, const sm_plan_options *options,
                                      sm_graph **graph, sm_error *err)
{
    loop_list list = {.arena = sm_arena_child(arena)};
    sm_region_walk((*graph)->body, list_loop, &list, NULL);
    rewriter r = {.temporary = list.arena, .graph = *graph, .any_size = options->block_side > 0};
    r.uses = list.loops.count ? sm_find_uses(r.temporary, *graph) : NULL;
    for (int i = 0; i < list.loops.count; i++)
        rewrite_loop(&r, list.loops.at[i]);
    sm_arena_destroy(list.arena);
    return r.changed ? sm_simplify(arena, *graph, options->evaluate, graph, err) : SM_OK;
}

/* Copies a graph through the rewrites until nothing more is to be gained. */
#include <assert.h>

#include "ir/simplify/simplifier.h"

/* Each further pass simplifies one more level of nested loops. */
enum { MAX_PASSES = 16 };

static sm_rewrite *const rewrites[SM_OP_COUNT] = {
    [SM_OP_CONSTANT] = sm_rewrite_constant,
    [SM_OP_IOTA] = sm_rewrite_iota,
    [SM_OP_BROADCAST] = sm_rewrite_broadcast,
    [SM_OP_RESHAPE] = sm_rewrite_reshape,
    [SM_OP_TRANSPOSE] = sm_rewrite_transpose,
    [SM_OP_REVERSE] = sm_rewrite_reverse,
    [SM_OP_SLICE] = sm_rewrite_slice,
    [SM_OP_PAD] = sm_rewrite_pad,
    [SM_OP_CONCATENATE] = sm_rewrite_concatenate,
    [SM_OP_DYNAMIC_SLICE] = sm_rewrite_dynamic_slice,
    [SM_OP_DYNAMIC_UPDATE] = sm_rewrite_dynamic_update,
    [SM_OP_GATHER] = sm_rewrite_frames,
    [SM_OP_DOT] = sm_rewrite_dot,
    [SM_OP_CONVOLUTION] = sm_rewrite_convolution,
    [SM_OP_REDUCE] = sm_rewrite_reduce,
    [SM_OP_REDUCE_WINDOW] = sm_rewrite_reduce_window,
};

static bool is_empty(const sm_value *value)
{
    return sm_shape_is_static(&value->shape) && sm_shape_elements(&value->shape) == 0;
}

sm_value *sm_image_of(const sm_simplifier *s, const sm_value *source)
{
    assert(s->image[source->id]);
    return s->image[source->id];
}

void sm_set_image(sm_simplifier *s, const sm_value *source, sm_value *value)
{
    if (!s->live.values[source->id])
        return;
    if (s->rewrites && is_empty(source))
        value = sm_make_constant(s, &source->shape, "");
    else if (source->sharding)
        value = sm_make_constraint(s, value, source->sharding);
    s->image[source->id] = value;
}

static void copy_barrier(sm_simplifier *s, const sm_node *node)
{
    sm_node model = *node;
    sm_shape *shapes = SM_NEW(s->scratch, sm_shape, node->result_count);
    model.operands = SM_NEW(s->scratch, sm_value *, node->operand_count);
    int count = 0;
    for (int i = 0; i < node->result_count; i++)
        if (s->live.values[node->results[i]->id]) {
            shapes[count] = node->results[i]->shape;
            model.operands[count++] = sm_image_of(s, node->operands[i]);
        }
    model.operand_count = model.result_count = count;
    sm_value **results = sm_region_append(s->graph, s->scope->region, &model, shapes)->results;
    for (int i = 0; i < node->result_count; i++)
        if (s->live.values[node->results[i]->id])
            sm_set_image(s, node->results[i], *results++);
}

/* A simpler value that equals the node's one result, or NULL. */
static sm_value *rewrite(sm_simplifier *s, const sm_node *model)
{
    if (!s->rewrites || model->result_count != 1 || model->has_side_effect ||
        !sm_node_is_static(model))
        return NULL;
    const sm_shape *shape = &model->results[0]->shape;
    if (is_empty(model->results[0]))
        return sm_make_constant(s, shape, "");
    if (sm_op_describe(model->op)->elementwise)
        return sm_rewrite_elementwise(s, model, shape);
    return rewrites[model->op] ? rewrites[model->op](s, model, shape) : NULL;
}

static void copy_computation(sm_simplifier *s, const sm_node *node)
{
    sm_node model = *node;
    model.operands = SM_NEW(s->scratch, sm_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        model.operands[i] = sm_image_of(s, node->operands[i]);
    model.regions = SM_NEW(s->scratch, sm_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++)
        model.regions[r] = sm_copy_region(s, node->regions[r], NULL);

    int64_t holds;
    if (node->op == SM_OP_CHECK && s->rewrites && sm_known_integer(model.operands[0], &holds) &&
        holds) {
        s->another_pass = true;
        return;
    }
    sm_value *simpler = rewrite(s, &model);
    if (simpler) {
        sm_set_image(s, node->results[0], simpler);
        return;
    }
    sm_shape *shapes = SM_NEW(s->scratch, sm_shape, node->result_count);
    sm_value **results = SM_NEW(s->scratch, sm_value *, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        shapes[i] = node->results[i]->shape;
    sm_make_results(s, &model, shapes, results);
    for (int i = 0; i < node->result_count; i++)
        sm_set_image(s, node->results[i], results[i]);
}

void sm_copy_nodes(sm_simplifier *s, const sm_region *source)
{
    const sm_origin *outer = s->origin;
    for (int i = 0; i < source->nodes.count; i++) {
        const sm_node *node = source->nodes.at[i];
        if (!s->live.nodes[node->id])
            continue;
        s->origin = node->origin;
        if (node->op == SM_OP_CONSTRAIN)
            sm_set_image(s, node->results[0], sm_image_of(s, node->operands[0]));
        else if (node->op == SM_OP_WHILE)
            sm_copy_while(s, node);
        else if (node->op == SM_OP_CONDITIONAL)
            sm_copy_conditional(s, node);
        else if (node->op == SM_OP_BARRIER)
            copy_barrier(s, node);
        else
            copy_computation(s, node);
    }
    s->origin = outer;
}

static void fill_scope(sm_simplifier *s, const sm_region *source, const bool *kept)
{
    sm_region *region = s->scope->region;
    const sm_node *owner = source->owner;
    for (int i = 0; i < source->parameters.count; i++) {
        const sm_value *parameter = source->parameters.at[i];
        if (!owner)
            s->origin = s->graph->inputs.at[i].origin;
        if (!kept || kept[i])
            sm_set_image(s, parameter,
                         sm_region_add_parameter(s->graph, region, &parameter->shape));
    }
    sm_copy_nodes(s, source);
    bool is_condition = owner && owner->op == SM_OP_WHILE && source == owner->regions[0];
    for (int i = 0; i < source->results.count; i++)
        if (!kept || is_condition || kept[i])
            sm_region_add_result(s->graph, region, sm_image_of(s, source->results.at[i]));
}

sm_region *sm_copy_region(sm_simplifier *s, const sm_region *source, const bool *kept)
{
    const sm_scope *outer = s->scope;
    sm_scope scope = {sm_region_create(s->graph),
                      sm_op_is_control(source->owner->op) ? outer : NULL};
    s->scope = &scope;
    fill_scope(s, source, kept);
    s->scope = outer;
    return scope.region;
}

/* Copies `source` into a new graph. Only the settings in `s` need be filled in: literals, evaluate
 * and rewrites. */
static sm_graph *run_pass(sm_simplifier *s, sm_arena *arena, const sm_graph *source)
{
    s->scratch = sm_arena_child(arena);
    s->graph = sm_graph_create_like(arena, source);
    s->scope = SM_COPY(s->scratch, &(sm_scope){.region = s->graph->body}, 1);
    s->live = sm_find_live(s->scratch, source);
    s->image = SM_NEW(s->scratch, sm_value *, source->value_count);
    s->nodes = s->shardings = (sm_map){.arena = s->scratch};
    fill_scope(s, source->body, NULL);
    sm_arena_destroy(s->scratch);
    return s->graph;
}

sm_status sm_simplify(sm_arena *arena, const sm_graph *graph, sm_evaluator evaluate, sm_graph **out,
                      sm_error *err)
{
    (void)err;
    sm_arena *draft = NULL;
    bool again = true;
    for (int pass = 0; again && pass < MAX_PASSES; pass++) {
        sm_arena *earlier = draft;
        draft = sm_arena_child(arena);
        sm_simplifier s = {.literals = arena, .evaluate = evaluate, .rewrites = true};
        graph = run_pass(&s, draft, graph);
        again = s.another_pass;
        if (earlier)
            sm_arena_destroy(earlier);
    }
    *out = run_pass(&(sm_simplifier){.rewrites = false}, arena, graph);
    sm_arena_destroy(draft);
    sm_hoist_invariants(*out);
    return SM_OK;
}

/* Loops and conditionals: drops what they need not carry, and inlines those that choose nothing. */
#include "ir/simplify/simplifier.h"

static bool *live_results(const sm_simplifier *s, const sm_node *node)
{
    bool *live = SM_NEW(s->scratch, bool, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        live[i] = s->live.values[node->results[i]->id];
    return live;
}

static void inline_region(sm_simplifier *s, const sm_node *node, const sm_region *region)
{
    for (int i = 0; i < region->parameters.count; i++)
        if (s->live.values[node->results[i]->id])
            sm_set_image(s, region->parameters.at[i], sm_image_of(s, node->operands[i]));
    sm_copy_nodes(s, region);
    for (int i = 0; i < node->result_count; i++)
        if (s->live.values[node->results[i]->id])
            sm_set_image(s, node->results[i], sm_image_of(s, region->results.at[i]));
}

/* Appends `model` with copies of the node's regions, and only the `kept` results. */
static sm_node *append_control(sm_simplifier *s, const sm_node *node, sm_node model,
                               const bool *kept)
{
    sm_shape *shapes = SM_NEW(s->scratch, sm_shape, node->result_count);
    model.result_count = 0;
    for (int i = 0; i < node->result_count; i++)
        if (kept[i])
            shapes[model.result_count++] = node->results[i]->shape;
    model.regions = SM_NEW(s->scratch, sm_region *, node->region_count);
    for (int r = 0; r < node->region_count; r++)
        model.regions[r] = sm_copy_region(s, node->regions[r], kept);
    return sm_region_append(s->graph, s->scope->region, &model, shapes);
}

static bool is_invariant(const sm_node *loop, int index)
{
    const sm_region *body = loop->regions[1];
    const sm_value *next = sm_unconstrained(body->results.at[index]);
    return sm_shape_equal(&loop->operands[index]->shape, &loop->results[index]->shape) &&
           (next == body->parameters.at[index] || next == sm_unconstrained(loop->operands[index]));
}

/* Has the loop read an invariant from outside, placed before the loop as the body would leave it.
 */
static void capture(sm_simplifier *s, const sm_node *loop, int index)
{
    sm_value *value = sm_image_of(s, loop->operands[index]);
    const sm_sharding *carried = loop->regions[1]->results.at[index]->sharding;
    if (carried)
        value = sm_make_constraint(s, value, carried);
    sm_set_image(s, loop->regions[0]->parameters.at[index], value);
    sm_set_image(s, loop->regions[1]->parameters.at[index], value);
    sm_set_image(s, loop->results[index], value);
}

static bool runs_at_most_once(const sm_simplifier *s, const sm_node *loop, bool has_effects)
{
    return s->rewrites && !has_effects && sm_attr_present(loop, SM_ATTR_TRIP_COUNT) &&
           sm_attr_int(loop, SM_ATTR_TRIP_COUNT) <= 1 && sm_node_is_static(loop);
}

static void unroll(sm_simplifier *s, const sm_node *loop)
{
    if (sm_attr_int(loop, SM_ATTR_TRIP_COUNT)) {
        inline_region(s, loop, loop->regions[1]);
        return;
    }
    for (int i = 0; i < loop->result_count; i++)
        if (s->live.values[loop->results[i]->id])
            sm_set_image(s, loop->results[i], sm_image_of(s, loop->operands[i]));
}

/* Notes what the simplified regions reveal, for the next pass to act on. */
static void inspect_loop(sm_simplifier *s, sm_node *loop, bool has_effects)
{
    int64_t trips;
    if (sm_count_trips(loop, &trips)) {
        sm_attr count = {SM_ATTR_TRIP_COUNT, {SM_COPY(s->graph->arena, &trips, 1), 1}};
        loop->attrs = SM_COPY(s->graph->arena, &count, 1);
        loop->attr_count = 1;
    }
    s->another_pass |= runs_at_most_once(s, loop, has_effects);
    for (int i = 0; i < loop->result_count; i++)
        s->another_pass |= is_invariant(loop, i);
}

void sm_copy_while(sm_simplifier *s, const sm_node *node)
{
    bool has_effects = s->live.effects[node->id];
    if (runs_at_most_once(s, node, has_effects)) {
        unroll(s, node);
        return;
    }
    bool *kept = live_results(s, node);
    sm_node model = *node;
    model.operands = SM_NEW(s->scratch, sm_value *, node->operand_count);
    model.operand_count = 0;
    for (int i = 0; i < node->result_count; i++) {
        if (kept[i] && s->rewrites && is_invariant(node, i)) {
            capture(s, node, i);
            kept[i] = false;
        }
        if (kept[i])
            model.operands[model.operand_count++] = sm_image_of(s, node->operands[i]);
    }
    sm_node *loop = append_control(s, node, model, kept);
    inspect_loop(s, loop, has_effects);
    for (int i = 0, next = 0; i < node->result_count; i++)
        if (kept[i])
            sm_set_image(s, node->results[i], loop->results[next++]);
}

/* A conditional's result, or the value from outside that every branch gives for it. */
static sm_value *outcome(const sm_simplifier *s, const sm_node *conditional, int index)
{
    sm_value *result = conditional->results[index];
    sm_value *first = conditional->regions[0]->results.at[index];
    bool agreed = s->rewrites && first->region != conditional->regions[0] &&
                  sm_shape_equal(&first->shape, &result->shape);
    for (int r = 1; r < conditional->region_count; r++)
        agreed &= conditional->regions[r]->results.at[index] == first;
    return agreed ? first : result;
}

void sm_copy_conditional(sm_simplifier *s, const sm_node *node)
{
    sm_value *index = sm_image_of(s, node->operands[0]);
    int64_t last = node->region_count - 1, branch = 0;
    if (s->rewrites && sm_node_is_static(node) && (!last || sm_known_integer(index, &branch))) {
        inline_region(s, node, node->regions[branch < 0 || branch > last ? last : branch]);
        return;
    }
    const bool *kept = live_results(s, node);
    sm_node model = *node;
    model.operands = &index;
    const sm_node *conditional = append_control(s, node, model, kept);
    for (int i = 0, next = 0; i < node->result_count; i++)
        if (kept[i])
            sm_set_image(s, node->results[i], outcome(s, conditional, next++));
}

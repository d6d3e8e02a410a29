/* Counted loops that read and write one slice of their tensors on each trip, as scans do. */
#include <assert.h>

#include "tests/support/random/regions.h"

typedef struct {
    generator *g;
    int64_t trips;
    sm_value *counter;
} scan;

static sm_value *number(const scan *s, int64_t value)
{
    return small_constant(s->g, SM_S32, (double)value);
}

/* The start of a trip's slice: mostly forwards, else backwards, or clamped at one end. */
static sm_value *draw_start(const scan *s, int64_t length)
{
    generator *g = s->g;
    const int64_t form = draw(g, 8);
    sm_value *trip = s->counter;
    if (form >= 5)
        trip =
            sm_emit_binary(&g->emit, SM_OP_SUBTRACT, number(s, s->trips - 1 + (form == 7)), trip);
    return sm_emit_binary(&g->emit, SM_OP_MULTIPLY, trip, number(s, length));
}

/* Slices x along its first dimension or, given an `update`, replaces that slice. */
static sm_value *at_start(const scan *s, sm_value *x, sm_value *update, sm_value *start)
{
    generator *g = s->g;
    sketch node = sketch_of(g, update ? SM_OP_DYNAMIC_UPDATE : SM_OP_DYNAMIC_SLICE, x, update);
    sm_shape slice = x->shape;
    slice.dim[0] /= s->trips;
    for (int d = 0; d < slice.rank; d++)
        SM_PUSH(g->arena, node.operands, d ? number(s, 0) : start);
    if (!update)
        set_attr(g, &node, SM_ATTR_SLICE_SIZES, (sm_ints){slice.dim, slice.rank});
    return build_value(g, &node);
}

/* Multiplies a slice by itself after moving it, as a layer gathers its weights. */
static void offer_product(generator *g, sm_value *slice)
{
    sm_value *moved =
        constrained(g, slice, draw_sharding(g, &slice->shape, g->manual[g->manual_depth]));
    sketch node = sketch_of(g, SM_OP_DOT, moved, moved);
    set_attr(g, &node, SM_ATTR_LHS_CONTRACTING, SM_INTS(slice->shape.rank - 1));
    set_attr(g, &node, SM_ATTR_RHS_CONTRACTING, SM_INTS(slice->shape.rank - 1));
    node.terms = (double)slice->shape.dim[slice->shape.rank - 1];
    build_and_offer(g, &node);
}

static sm_value *next_stack(const scan *s, sm_value *stack, sm_value *source)
{
    generator *g = s->g;
    sm_shape slice = stack->shape;
    slice.dim[0] /= s->trips;
    sm_value *start = draw_start(s, slice.dim[0]);
    assert(source);
    sm_value *old = at_start(s, one_in(g, 3) ? stack : source, NULL,
                             one_in(g, 6) ? draw_start(s, slice.dim[0]) : start);
    offer(g, old);
    if (old && one_in(g, 3))
        offer_product(g, old);
    take_steps(g, (int)draw(g, 3));
    sm_value *update = derived_like(g, &slice);
    if (old && !one_in(g, 3))
        update = sm_emit_binary(&g->emit, SM_OP_MAXIMUM, old, update);
    facts_of(g, update)->bound = sm_type_is_inexact(slice.type) ? SMALL : 0;
    offer(g, update);
    sm_value *next = at_start(s, stack, update, start);
    take_steps(g, (int)draw(g, 2));
    return next ? next : stack;
}

static sm_region *draw_scan_body(scan *s, const sm_values *state, sm_value *const *sources)
{
    generator *g = s->g;
    sm_region *body = region_taking(g, state);
    const outside saved = enter_region(g, body);
    sm_value *const *parameters = body->parameters.at;
    s->counter = parameters[0];
    offer(g, parameters[1]);
    sm_value *results[4] = {sm_emit_binary(&g->emit, SM_OP_ADD, s->counter, number(s, 1))};
    for (int i = 2; i < state->count; i++)
        results[i] = next_stack(s, parameters[i], sources[i - 2]);
    results[1] = derived_like(g, &parameters[1]->shape);
    for (int i = 0; i < state->count; i++)
        sm_region_add_result(g->emit.graph, body, results[i]);
    leave_region(g, saved);
    return body;
}

/* The state is a counter, a carry, and one or two stacks, each with a tensor to read from. */
void draw_scan(generator *g)
{
    scan s = {g, 2 + draw(g, 3), NULL};
    sketch node = sketch_of(g, SM_OP_WHILE, number(&s, 0), made_small(g, pick(g, NO_COMPLEX, 0)));
    sm_value *sources[2] = {0};
    for (int64_t i = 0, count = 1 + draw(g, 2); i < count; i++) {
        sm_shape shape = draw_shape(g, draw_type(g, NO_COMPLEX), 1 + (int)draw(g, 3));
        shape.dim[0] = s.trips * (1 + one_in(g, 4));
        sources[i] = one_in(g, 2) ? fresh_input(g, &shape, 0, 1) : derived_like(g, &shape);
        SM_PUSH(g->arena, node.operands, made_small(g, operand_like(g, &shape)));
    }
    sm_region *condition = region_taking(g, &node.operands);
    const outside saved = enter_region(g, condition);
    sm_region_add_result(
        g->emit.graph, condition,
        sm_emit_compare(&g->emit, SM_LT, condition->parameters.at[0], number(&s, s.trips)));
    leave_region(g, saved);
    SM_PUSH(g->arena, node.regions, condition);
    SM_PUSH(g->arena, node.regions, draw_scan_body(&s, &node.operands, sources));
    offer_small_results(g, &node);
}

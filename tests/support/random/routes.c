#include "tests/support/random/routes.h"

#include "partition/scans/loops.h"
#include "tests/support/random/regions.h"

static sm_value *split_along(generator *g, sm_value *x, int dim)
{
    return constrained(g, x, draw_tiled_along(g, &x->shape, dim));
}

/* A look-up, a scatter or an update in a tensor that is split for certain. */
void step_split_table(generator *g)
{
    static generator_step *const users[] = {step_gather,  step_gather,        step_scatter,
                                            step_scatter, step_dynamic_slice, step_dynamic_update};
    sm_value *x = pick(g, SM_ON_ANY, 1);
    SM_PUSH(g->arena, g->pool, split_along(g, x, (int)draw(g, x->shape.rank)));
    users[draw(g, SM_COUNT(users))](g);
}

/* Evenly spaced windows of a split tensor, as slices or element by element. They may reach past its
 * ends. */
void step_frames(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    const int dim = (int)draw(g, x->shape.rank), by_element = one_in(g, 2);
    const int64_t extent = x->shape.dim[dim], hop = 1 + draw(g, 3);
    const int64_t length = sm_min(2 + draw(g, 4), extent), first = draw_between(g, -1, 2);
    const int64_t count = sm_max((extent - length - first) / hop + 1 + one_in(g, 8), 1);
    const sm_shape list = {SM_S32, 1 + by_element, {count, length}};
    const sm_emitter *e = &g->emit;
    sm_value *starts = sm_emit_binary(e, SM_OP_MULTIPLY, sm_emit_iota(e, &list, 0),
                                      sm_emit_splat(e, &list, (double)hop));
    starts = sm_emit_binary(e, SM_OP_ADD, starts, sm_emit_splat(e, &list, (double)first));
    if (by_element)
        starts = sm_emit_binary(e, SM_OP_ADD, starts, sm_emit_iota(e, &list, 1));
    const int positions_at = (int)draw(g, x->shape.rank);
    int64_t sizes[SM_MAX_RANK], window[SM_MAX_RANK];
    for (int d = 0; d < x->shape.rank; d++) {
        sizes[d] = d != dim ? x->shape.dim[d] : by_element ? 1 : length;
        window[d] = d < positions_at ? d : d + list.rank;
    }
    sketch node = sketch_of(g, SM_OP_GATHER, split_along(g, x, dim), starts);
    set_attr(g, &node, SM_ATTR_SLICE_SIZES, (sm_ints){sizes, x->shape.rank});
    set_attr(g, &node, SM_ATTR_WINDOW_DIMS, (sm_ints){window, x->shape.rank - by_element});
    set_attr(g, &node, SM_ATTR_COLLAPSED_DIMS, by_element ? SM_INTS(dim) : (sm_ints){0});
    set_attr(g, &node, SM_ATTR_INDEX_MAP, SM_INTS(dim));
    set_attr(g, &node, SM_ATTR_INDEX_VECTOR_DIM, SM_INTS(list.rank));
    build_and_offer(g, &node);
}

/* Rolls */

static sm_value *at_shift(generator *g, sketch node, int dim, const sm_shape *window)
{
    sm_value *shift = fresh_input(g, &(sm_shape){.type = SM_S32}, -1, window->dim[dim] + 1);
    for (int d = 0; d < window->rank; d++)
        SM_PUSH(g->arena, node.operands, d == dim ? shift : small_constant(g, SM_S32, 0));
    if (node.op == SM_OP_DYNAMIC_SLICE)
        set_attr(g, &node, SM_ATTR_SLICE_SIZES, (sm_ints){window->dim, window->rank});
    return build_value(g, &node);
}

static sm_value *roll_gradient(generator *g, sm_value *x, int dim)
{
    sm_shape twice = x->shape;
    twice.dim[dim] *= 2;
    sm_value *zeros = sm_emit_splat(&g->emit, &twice, 0);
    sm_value *placed = at_shift(g, sketch_of(g, SM_OP_DYNAMIC_UPDATE, zeros, x), dim, &x->shape);
    if (!placed)
        return NULL;
    sm_box first = sm_box_whole(&x->shape), second = first;
    second.span[dim] = (sm_span){x->shape.dim[dim], twice.dim[dim]};
    sm_value *sum = sm_emit_binary(&g->emit, SM_OP_ADD, sm_emit_slice(&g->emit, placed, &first),
                                   sm_emit_slice(&g->emit, placed, &second));
    double bound = facts_of(g, x)->bound;
    facts_of(g, sum)->bound = bound;
    return sum;
}

void step_roll(generator *g)
{
    sm_value *x = pick(g, SM_ON_NUMBER, 1);
    int dim = (int)draw(g, x->shape.rank);
    x = split_along(g, x, dim);
    if (one_in(g, 3)) {
        offer(g, roll_gradient(g, x, dim));
        return;
    }
    sketch join = sketch_of(g, SM_OP_CONCATENATE, x, x);
    set_attr(g, &join, SM_ATTR_DIMENSION, SM_INTS(dim));
    sm_value *twice = build_value(g, &join);
    if (twice)
        offer(g, at_shift(g, sketch_of(g, SM_OP_DYNAMIC_SLICE, twice, NULL), dim, &x->shape));
}

/* Ragged all-to-alls */

/* An all-to-all of 0, 1, 2, ... tells each member its position, from which it takes a range of the
 * output that no other piece has. Sizes may reach past the end of the input. */
void draw_ragged_all_to_all(generator *g, sketch node, int group_size)
{
    enum { MOST_ROWS = 3 };
    sm_value *input = node.operands.at[0];
    sm_shape list = {SM_S32, 1, {group_size * (1 + draw(g, 2))}}, output = input->shape;
    output.dim[0] = list.dim[0] * MOST_ROWS;
    if (!input->shape.rank || !sm_shape_elements(&input->shape) ||
        sm_shape_elements(&output) > most_elements(g))
        return;
    sketch numbering = node;
    numbering.op = SM_OP_ALL_TO_ALL;
    numbering.operands =
        sketch_of(g, numbering.op, sm_emit_iota(&g->emit, &list, 0), NULL).operands;
    set_attr(g, &numbering, SM_ATTR_DIMENSION, SM_INTS(0));
    sm_value *numbers = build_value(g, &numbering);
    if (!numbers)
        return;
    node.operands.at[0] = operand_like(g, &output);
    SM_PUSH(g->arena, node.operands, input);
    SM_PUSH(g->arena, node.operands, fresh_input(g, &list, 0, input->shape.dim[0] - 1));
    SM_PUSH(g->arena, node.operands, fresh_input(g, &list, 0, MOST_ROWS));
    SM_PUSH(g->arena, node.operands,
            sm_emit_binary(&g->emit, SM_OP_MULTIPLY, numbers,
                           sm_emit_splat(&g->emit, &list, MOST_ROWS)));
    build_and_offer(g, &node);
}

/* Scans over layers. They are in s32, whose sums are exact in any order. */

enum { CARRY, INPUTS, GRADIENTS, TOTAL, LAYER_STATES };

typedef struct {
    generator *g;
    sm_value *weights;
    sm_shape batch;
} layers;

static sm_value *product(generator *g, sm_value *x, sm_value *y, int x_dim)
{
    sketch node = sketch_of(g, SM_OP_DOT, x, y);
    set_attr(g, &node, SM_ATTR_LHS_CONTRACTING, SM_INTS(x_dim));
    set_attr(g, &node, SM_ATTR_RHS_CONTRACTING, SM_INTS(0));
    return build_value(g, &node);
}

static sm_value *add(const generator *g, sm_value *x, sm_value *y)
{
    return sm_emit_binary(&g->emit, SM_OP_ADD, x, y);
}

/* Sometimes passes x through other steps, which may or may not mix its rows. */
static sm_value *disturbed(generator *g, sm_value *x)
{
    if (!one_in(g, 3))
        return x;
    SM_PUSH(g->arena, g->pool, x);
    take_steps(g, 1 + (int)draw(g, 2));
    return add(g, x, derived_like(g, &x->shape));
}

/* A scan that may read the inputs which an earlier one has stacked, as a gradient does. */
static sm_value **draw_layers(const layers *l, sm_value *start, sm_value *saved)
{
    generator *g = l->g;
    int64_t count = l->weights->shape.dim[0];
    sm_shape inputs = sm_shape_stacked(&l->batch, count);
    sm_shape matrix = {SM_S32, 2, {l->batch.dim[1], l->batch.dim[1]}};
    sm_value *state[LAYER_STATES] = {start, sm_emit_splat(&g->emit, &inputs, 0),
                                     sm_emit_splat(&g->emit, &l->weights->shape, 0),
                                     sm_emit_splat(&g->emit, &matrix, 1)};
    bool reversed = one_in(g, 2), has_carry = !one_in(g, 5);
    sm_loop_draft loop =
        sm_open_loop(&g->emit, sm_emit_index(&g->emit, 0), (sm_values){state, LAYER_STATES, 0});
    const outside around = enter_region(g, loop.body.region);
    sm_trip_index index = reversed ? (sm_trip_index){count - 1, -1} : (sm_trip_index){0, 1};
    sm_tensor_part layer = sm_row_part(0, sm_emit_counter(&g->emit, SM_S32, index, loop.counter));
    sm_value *x = has_carry ? loop.state[CARRY] : start;
    if (one_in(g, 3))
        x = add(g, x, sm_emit_iota(&g->emit, &l->batch, (int)draw(g, 2)));
    if (one_in(g, 3))
        x = add(g, x, sm_emit_broadcast(&g->emit, loop.counter, &l->batch, (sm_ints){0}));
    sm_value *y =
        disturbed(g, product(g, x, sm_emit_read(&g->emit, l->weights, layer, &matrix), 1));
    sm_value *gradient =
        product(g, saved ? sm_emit_read(&g->emit, saved, layer, &l->batch) : x, y, 0);
    loop.state[CARRY] = has_carry ? y : loop.state[CARRY];
    loop.state[INPUTS] = sm_emit_write(&g->emit, loop.state[INPUTS], layer, x);
    loop.state[GRADIENTS] = sm_emit_write(&g->emit, loop.state[GRADIENTS], layer, gradient);
    loop.state[TOTAL] = add(g, loop.state[TOTAL], gradient);
    leave_region(g, around);
    return sm_close_loop(&loop, sm_emit_index(&g->emit, count));
}

static sm_value **draw_both_ways(const layers *l, sm_value *start)
{
    sm_value **forwards = draw_layers(l, disturbed(l->g, start), NULL);
    return one_in(l->g, 2) ? forwards
                           : draw_layers(l, add(l->g, forwards[CARRY], start), forwards[INPUTS]);
}

/* An outer loop over microbatches, which stacks some results and adds up the others. */
static sm_value **draw_microbatches(const layers *l)
{
    generator *g = l->g;
    int64_t count = 2 + draw(g, 3);
    sm_shape all = sm_shape_stacked(&l->batch, count);
    sm_shape inputs = sm_shape_stacked(&l->batch, l->weights->shape.dim[0]);
    sm_shape all_inputs = sm_shape_stacked(&inputs, count);
    sm_shape matrix = {SM_S32, 2, {l->batch.dim[1], l->batch.dim[1]}};
    sm_value *batches = operand_like(g, &all);
    sm_value *state[LAYER_STATES] = {sm_emit_splat(&g->emit, &all, 0),
                                     sm_emit_splat(&g->emit, &all_inputs, 0),
                                     operand_like(g, &l->weights->shape), operand_like(g, &matrix)};
    sm_loop_draft loop =
        sm_open_loop(&g->emit, sm_emit_index(&g->emit, 0), (sm_values){state, LAYER_STATES, 0});
    const outside around = enter_region(g, loop.body.region);
    sm_trip_index index = one_in(g, 3) ? (sm_trip_index){count - 1, -1} : (sm_trip_index){0, 1};
    sm_tensor_part row = sm_row_part(0, sm_emit_counter(&g->emit, SM_S32, index, loop.counter));
    sm_value **results = draw_both_ways(l, sm_emit_read(&g->emit, batches, row, &l->batch));
    if (one_in(g, 2))
        results[GRADIENTS] =
            sm_emit_unary(&g->emit, one_in(g, 2) ? SM_OP_ABS : SM_OP_NEGATE, results[GRADIENTS]);
    for (int i = 0; i < LAYER_STATES; i++)
        loop.state[i] = i <= INPUTS ? sm_emit_write(&g->emit, loop.state[i], row, results[i])
                                    : add(g, loop.state[i], results[i]);
    leave_region(g, around);
    return sm_close_loop(&loop, sm_emit_index(&g->emit, count));
}

void step_layers(generator *g)
{
    if (g->nesting + 2 > MAX_NESTING)
        return;
    int64_t width = 1 + draw(g, 4);
    sm_shape weights = {SM_S32, 3, {2 + draw(g, 7), width, width}};
    layers l = {
        g, split_along(g, operand_like(g, &weights), 0), {SM_S32, 2, {2 + 2 * draw(g, 6), width}}};
    sm_value **results =
        one_in(g, 2) ? draw_microbatches(&l) : draw_both_ways(&l, operand_like(g, &l.batch));
    for (int i = LAYER_STATES - 1; i >= 0; i--)
        if (i == CARRY || one_in(g, 2))
            offer(g, results[i]);
}

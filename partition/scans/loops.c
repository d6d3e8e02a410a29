#include "partition/scans/loops.h"

#include "base/scalar.h"

static sm_value *emit_integer(const sm_emitter *e, sm_type type, int64_t number)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_integer(type, element, number);
    return sm_emit_constant(e, &(sm_shape){.type = type}, element);
}

sm_value *sm_emit_index(const sm_emitter *e, int64_t number)
{
    return emit_integer(e, SM_S32, number);
}

sm_value *sm_emit_counter(const sm_emitter *e, sm_type type, sm_trip_index index, sm_value *trip)
{
    sm_value *value = type == SM_S32 ? trip : sm_emit_convert(e, trip, type);
    if (index.step != 1)
        value = sm_emit_binary(e, SM_OP_MULTIPLY, value, emit_integer(e, type, index.step));
    if (index.first)
        value = sm_emit_binary(e, SM_OP_ADD, value, emit_integer(e, type, index.first));
    return value;
}

sm_value *sm_emit_as(const sm_emitter *e, sm_value *x, const sm_shape *like)
{
    return sm_shape_same_dims(&x->shape, like) ? x : sm_emit_reshape(e, x, like);
}

sm_tensor_part sm_row_part(int dim, sm_value *index)
{
    return (sm_tensor_part){{{dim, 1, index}, {-1, 0, NULL}}};
}

static sm_shape part_shape(const sm_value *x, const sm_tensor_part *part)
{
    sm_shape shape = x->shape;
    for (int i = 0; i < SM_COUNT(part->along); i++)
        if (part->along[i].dim >= 0)
            shape.dim[part->along[i].dim] = part->along[i].length;
    return shape;
}

/* Appends a dynamic slice or update, whose first `tensors` operands are set. */
static sm_value *emit_at_part(const sm_emitter *e, sm_node model, int tensors,
                              const sm_tensor_part *part, const sm_shape *result)
{
    const sm_shape *whole = &model.operands[0]->shape;
    sm_type type = sm_shape_elements(whole) > INT32_MAX ? SM_S64 : SM_S32;
    sm_value *zero = emit_integer(e, type, 0);
    for (int d = 0; d < whole->rank; d++)
        model.operands[tensors + d] = zero;
    for (int i = 0; i < SM_COUNT(part->along); i++)
        if (part->along[i].dim >= 0)
            model.operands[tensors + part->along[i].dim] = sm_emit_counter(
                e, type, (sm_trip_index){0, part->along[i].length}, part->along[i].index);
    model.origin = e->origin;
    model.operand_count = tensors + whole->rank;
    model.result_count = 1;
    return sm_region_append(e->graph, e->region, &model, result)->results[0];
}

sm_value *sm_emit_read(const sm_emitter *e, sm_value *x, sm_tensor_part part, const sm_shape *like)
{
    sm_shape shape = part_shape(x, &part);
    if (sm_shape_same_dims(&shape, &x->shape))
        return sm_emit_as(e, x, like);
    sm_value *operands[1 + SM_MAX_RANK] = {x};
    sm_attr sizes = {SM_ATTR_SLICE_SIZES, {shape.dim, shape.rank}};
    sm_node model = {
        .op = SM_OP_DYNAMIC_SLICE, .operands = operands, .attrs = &sizes, .attr_count = 1};
    return sm_emit_as(e, emit_at_part(e, model, 1, &part, &shape), like);
}

sm_value *sm_emit_write(const sm_emitter *e, sm_value *x, sm_tensor_part part, sm_value *update)
{
    sm_shape shape = part_shape(x, &part);
    sm_value *operands[2 + SM_MAX_RANK] = {x, sm_emit_as(e, update, &shape)};
    if (sm_shape_same_dims(&shape, &x->shape))
        return operands[1];
    return emit_at_part(e, (sm_node){.op = SM_OP_DYNAMIC_UPDATE, .operands = operands}, 2, &part,
                        &x->shape);
}

static sm_emitter region_taking(const sm_emitter *e, sm_values values)
{
    sm_emitter inside = {e->graph, sm_region_create(e->graph), e->origin};
    for (int i = 0; i < values.count; i++)
        sm_region_add_parameter(e->graph, inside.region, &values.at[i]->shape);
    return inside;
}

sm_loop_draft sm_open_loop(const sm_emitter *e, sm_value *first, sm_values state)
{
    sm_arena *arena = e->graph->arena;
    sm_loop_draft loop = {.outer = *e};
    SM_PUSH(arena, loop.initial, first);
    for (int i = 0; i < state.count; i++)
        SM_PUSH(arena, loop.initial, state.at[i]);
    loop.body = region_taking(e, loop.initial);
    loop.counter = loop.body.region->parameters.at[0];
    loop.state = sm_copy(arena, loop.body.region->parameters.at + 1, (size_t)state.count,
                         sizeof(sm_value *));
    return loop;
}

void sm_loop_set_attr(sm_loop_draft *loop, sm_attr_key key, sm_ints value)
{
    sm_arena *arena = loop->outer.graph->arena;
    SM_PUSH(arena, loop->attrs,
            (sm_attr){key, {SM_COPY(arena, value.at, value.count), value.count}});
}

sm_value **sm_close_loop(sm_loop_draft *loop, sm_value *limit)
{
    sm_graph *graph = loop->outer.graph;
    int count = loop->initial.count;
    sm_region_add_result(
        graph, loop->body.region,
        sm_emit_binary(&loop->body, SM_OP_ADD, loop->counter, sm_emit_index(&loop->body, 1)));
    sm_shape *shapes = SM_NEW(graph->arena, sm_shape, count);
    for (int i = 0; i < count; i++) {
        shapes[i] = loop->initial.at[i]->shape;
        if (i)
            sm_region_add_result(graph, loop->body.region, loop->state[i - 1]);
    }
    sm_emitter condition = region_taking(&loop->outer, loop->initial);
    sm_region_add_result(
        graph, condition.region,
        sm_emit_compare(&condition, SM_LT, condition.region->parameters.at[0], limit));
    sm_node model = {.op = SM_OP_WHILE,
                     .origin = loop->outer.origin,
                     .operands = loop->initial.at,
                     .regions = (sm_region *[]){condition.region, loop->body.region},
                     .attrs = loop->attrs.at,
                     .operand_count = count,
                     .result_count = count,
                     .region_count = 2,
                     .attr_count = loop->attrs.count};
    const sm_node *node = sm_region_append(graph, loop->outer.region, &model, shapes);
    return sm_copy(graph->arena, node->results + 1, (size_t)count - 1, sizeof(sm_value *));
}

sm_value **sm_close_counted_loop(sm_loop_draft *loop, int64_t trips)
{
    sm_loop_set_attr(loop, SM_ATTR_TRIP_COUNT, SM_INTS(trips));
    return sm_close_loop(loop, sm_emit_index(&loop->outer, trips));
}

/* Shorthands for adding nodes that are known to be right. */
#include "ir/emit.h"

#include <assert.h>

#include "base/scalar.h"
#include "ir/infer/infer.h"

sm_node *sm_emit_node(const sm_emitter *e, sm_node model, const sm_shape *declared)
{
    model.origin = e->origin;
    sm_inference in;
    sm_error err;
    sm_status status = sm_infer(&in, e->graph->arena, &model, declared, &err);
    assert(status == SM_OK);
    (void)status;
    return sm_region_append(e->graph, e->region, &in.node, in.results);
}

static sm_value *emit(const sm_emitter *e, sm_node model, const sm_shape *declared)
{
    model.result_count = 1;
    return sm_emit_node(e, model, declared)->results[0];
}

static sm_node applying(sm_op op, sm_value **operands, int count)
{
    return (sm_node){.op = op, .operands = operands, .operand_count = count};
}

static sm_value *emit_with(const sm_emitter *e, sm_node model, sm_attr_key key, sm_ints value,
                           const sm_shape *declared)
{
    model.attrs = &(sm_attr){key, value};
    model.attr_count = 1;
    return emit(e, model, declared);
}

static sm_shape retyped(const sm_shape *shape, sm_type type)
{
    sm_shape result = *shape;
    result.type = type;
    return result;
}

sm_value *sm_emit_constant(const sm_emitter *e, const sm_shape *shape, const void *elements)
{
    const void *literal = sm_copy(e->graph->arena, elements, (size_t)sm_shape_bytes(shape), 1);
    return emit(e, (sm_node){.op = SM_OP_CONSTANT, .literal = literal}, shape);
}

static sm_value *emit_repeated(const sm_emitter *e, const sm_shape *shape, const void *element)
{
    sm_value *scalar = sm_emit_constant(e, &(sm_shape){.type = shape->type}, element);
    return shape->rank ? sm_emit_broadcast(e, scalar, shape, (sm_ints){0}) : scalar;
}

sm_value *sm_emit_splat(const sm_emitter *e, const sm_shape *shape, double value)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_real(shape->type, element, value);
    return emit_repeated(e, shape, element);
}

sm_value *sm_emit_identity(const sm_emitter *e, const sm_shape *shape, sm_monoid monoid)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_identity(shape->type, element, monoid);
    return emit_repeated(e, shape, element);
}

sm_value *sm_emit_iota(const sm_emitter *e, const sm_shape *shape, int dimension)
{
    return emit_with(e, (sm_node){.op = SM_OP_IOTA}, SM_ATTR_DIMENSION, SM_INTS(dimension), shape);
}

sm_value *sm_emit_unary(const sm_emitter *e, sm_op op, sm_value *x)
{
    return emit(e, applying(op, &x, 1), NULL);
}

sm_value *sm_emit_binary(const sm_emitter *e, sm_op op, sm_value *x, sm_value *y)
{
    return emit(e, applying(op, (sm_value *[]){x, y}, 2), NULL);
}

sm_value *sm_emit_compare(const sm_emitter *e, sm_direction direction, sm_value *x, sm_value *y)
{
    return emit_with(e, applying(SM_OP_COMPARE, (sm_value *[]){x, y}, 2), SM_ATTR_DIRECTION,
                     SM_INTS(direction), NULL);
}

sm_value *sm_emit_select(const sm_emitter *e, sm_value *which, sm_value *x, sm_value *y)
{
    if (which->shape.rank < x->shape.rank)
        which = sm_emit_broadcast(e, which, &x->shape, (sm_ints){0});
    return emit(e, applying(SM_OP_SELECT, (sm_value *[]){which, x, y}, 3), NULL);
}

sm_value *sm_emit_convert(const sm_emitter *e, sm_value *x, sm_type type)
{
    sm_shape shape = retyped(&x->shape, type);
    return emit(e, applying(SM_OP_CONVERT, &x, 1), &shape);
}

sm_value *sm_emit_broadcast(const sm_emitter *e, sm_value *x, const sm_shape *like,
                            sm_ints dimensions)
{
    sm_shape shape = retyped(like, x->shape.type);
    return emit_with(e, applying(SM_OP_BROADCAST, &x, 1), SM_ATTR_DIMENSIONS, dimensions, &shape);
}

sm_value *sm_emit_reshape(const sm_emitter *e, sm_value *x, const sm_shape *like)
{
    sm_shape shape = retyped(like, x->shape.type);
    return emit(e, applying(SM_OP_RESHAPE, &x, 1), &shape);
}

sm_value *sm_emit_transpose(const sm_emitter *e, sm_value *x, sm_ints permutation)
{
    return emit_with(e, applying(SM_OP_TRANSPOSE, &x, 1), SM_ATTR_DIMENSIONS, permutation, NULL);
}

sm_value *sm_emit_slice(const sm_emitter *e, sm_value *x, const sm_box *box)
{
    int64_t starts[SM_MAX_RANK], limits[SM_MAX_RANK];
    for (int d = 0; d < box->rank; d++) {
        starts[d] = box->span[d].start;
        limits[d] = box->span[d].stop;
    }
    const sm_attr attrs[] = {{SM_ATTR_STARTS, {starts, box->rank}},
                             {SM_ATTR_LIMITS, {limits, box->rank}}};
    sm_node model = applying(SM_OP_SLICE, &x, 1);
    model.attrs = attrs;
    model.attr_count = SM_COUNT(attrs);
    return emit(e, model, NULL);
}

sm_value *sm_emit_concatenate(const sm_emitter *e, sm_value **xs, int count, int dimension)
{
    return emit_with(e, applying(SM_OP_CONCATENATE, xs, count), SM_ATTR_DIMENSION,
                     SM_INTS(dimension), NULL);
}

sm_value *sm_emit_reduce(const sm_emitter *e, sm_value *x, sm_ints dimensions, sm_monoid monoid)
{
    sm_shape scalar = {.type = x->shape.type};
    sm_value *operands[] = {x, monoid == SM_SUM ? sm_emit_splat(e, &scalar, 0)
                                                : sm_emit_identity(e, &scalar, monoid)};
    sm_region *reducer = sm_emit_monoid_function(e, scalar.type, monoid);
    sm_node model = applying(SM_OP_REDUCE, operands, 2);
    model.regions = &reducer;
    model.region_count = 1;
    return emit_with(e, model, SM_ATTR_DIMENSIONS, dimensions, NULL);
}

sm_region *sm_emit_monoid_function(const sm_emitter *e, sm_type type, sm_monoid monoid)
{
    sm_emitter inside = {e->graph, sm_region_create(e->graph), e->origin};
    sm_shape scalar = {.type = type};
    sm_value *x = sm_region_add_parameter(e->graph, inside.region, &scalar);
    sm_value *y = sm_region_add_parameter(e->graph, inside.region, &scalar);
    sm_region_add_result(e->graph, inside.region,
                         sm_emit_binary(&inside, sm_monoid_op(monoid), x, y));
    return inside.region;
}

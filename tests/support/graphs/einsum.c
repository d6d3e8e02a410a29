#include "tests/support/graphs/einsum.h"

#include <string.h>

#include "ir/builder.h"
#include "tests/support/fixture.h"

static int64_t place(const char *letters, char letter)
{
    const char *found = strchr(letters, letter);
    return found ? found - letters : -1;
}

/* Those of `letters` that are among `others` or, unless `among`, those that are not. */
static const char *filtered(const einsum *e, const char *letters, bool among, const char *others)
{
    char *kept = SM_NEW(e->emit.graph->arena, char, strlen(letters) + 1), *next = kept;
    for (; *letters; letters++)
        if ((place(others, *letters) >= 0) == among)
            *next++ = *letters;
    return kept;
}

static const char *joined(const einsum *e, const char *first, const char *second)
{
    return sm_format(e->emit.graph->arena, "%s%s", first, filtered(e, second, false, first));
}

static sm_ints places(const einsum *e, const char *wanted, const char *letters)
{
    const int count = (int)strlen(wanted);
    int64_t *at = SM_NEW(e->emit.graph->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        at[i] = place(letters, wanted[i]);
    return (sm_ints){at, count};
}

sm_shape einsum_shape(const einsum *e, sm_type type, const char *letters)
{
    sm_shape shape = {.type = type};
    for (; *letters; letters++)
        shape.dim[shape.rank++] = e->size[(int)*letters];
    return shape;
}

lettered einsum_number(const einsum *e, sm_type type, double number)
{
    return (lettered){sm_emit_splat(&e->emit, &(sm_shape){.type = type}, number), ""};
}

lettered einsum_iota(const einsum *e, const char *letter)
{
    const sm_shape shape = einsum_shape(e, SM_S32, letter);
    return (lettered){sm_emit_iota(&e->emit, &shape, 0), letter};
}

lettered einsum_spread(const einsum *e, lettered x, const char *letters)
{
    const sm_shape shape = einsum_shape(e, x.value->shape.type, letters);
    if (strcmp(x.letters, letters) != 0)
        x.value = sm_emit_broadcast(&e->emit, x.value, &shape, places(e, x.letters, letters));
    return (lettered){x.value, letters};
}

lettered einsum_unary(const einsum *e, sm_op op, lettered x)
{
    return (lettered){sm_emit_unary(&e->emit, op, x.value), x.letters};
}

lettered einsum_convert(const einsum *e, lettered x, sm_type type)
{
    return (lettered){sm_emit_convert(&e->emit, x.value, type), x.letters};
}

static const char *align(const einsum *e, lettered *x, lettered *y)
{
    const char *letters = joined(e, x->letters, y->letters);
    *x = einsum_spread(e, *x, letters);
    *y = einsum_spread(e, *y, letters);
    return letters;
}

lettered einsum_binary(const einsum *e, sm_op op, lettered x, lettered y)
{
    const char *letters = align(e, &x, &y);
    return (lettered){sm_emit_binary(&e->emit, op, x.value, y.value), letters};
}

lettered einsum_with(const einsum *e, sm_op op, lettered x, double number)
{
    return einsum_binary(e, op, x, einsum_number(e, x.value->shape.type, number));
}

lettered einsum_compare(const einsum *e, sm_direction direction, lettered x, lettered y)
{
    const char *letters = align(e, &x, &y);
    return (lettered){sm_emit_compare(&e->emit, direction, x.value, y.value), letters};
}

lettered einsum_where(const einsum *e, lettered mask, lettered x, double otherwise)
{
    const char *letters = align(e, &x, &mask);
    sm_value *filler = sm_emit_splat(&e->emit, &x.value->shape, otherwise);
    return (lettered){sm_emit_select(&e->emit, mask.value, x.value, filler), letters};
}

lettered einsum_reduce(const einsum *e, lettered x, const char *reduced, sm_monoid monoid)
{
    const sm_ints dimensions = places(e, filtered(e, x.letters, true, reduced), x.letters);
    return (lettered){sm_emit_reduce(&e->emit, x.value, dimensions, monoid),
                      filtered(e, x.letters, false, reduced)};
}

static sm_node *built(const einsum *e, sm_node model)
{
    sm_node *node;
    model.origin = e->emit.origin;
    assert_done(sm_build(&(sm_builder){e->emit.graph, e->emit.region}, &model, NULL, &node,
                         &fixture_error));
    return node;
}

lettered einsum_dot(const einsum *e, lettered x, lettered y, const char *summed)
{
    const char *shared = filtered(e, x.letters, true, y.letters);
    const char *batch = filtered(e, shared, false, summed);
    summed = filtered(e, shared, true, summed);
    const sm_attr attrs[] = {{SM_ATTR_LHS_BATCH, places(e, batch, x.letters)},
                             {SM_ATTR_RHS_BATCH, places(e, batch, y.letters)},
                             {SM_ATTR_LHS_CONTRACTING, places(e, summed, x.letters)},
                             {SM_ATTR_RHS_CONTRACTING, places(e, summed, y.letters)}};
    sm_value *product = built(e, (sm_node){.op = SM_OP_DOT,
                                           .operands = (sm_value *[]){x.value, y.value},
                                           .operand_count = 2,
                                           .attrs = attrs,
                                           .attr_count = SM_COUNT(attrs)})
                            ->results[0];
    return (lettered){
        product, filtered(e, joined(e, joined(e, batch, x.letters), y.letters), false, summed)};
}

lettered einsum_group_mask(const einsum *e, lettered sizes, char group, const char *ragged)
{
    sm_region *sum = sm_emit_monoid_function(&e->emit, SM_S32, SM_SUM);
    const sm_attr attrs[] = {{SM_ATTR_DIMENSION, SM_INTS(place(sizes.letters, group))},
                             {SM_ATTR_REVERSED, SM_INTS(false)}};
    sm_value *operands[] = {sizes.value, einsum_number(e, SM_S32, 0).value};
    const lettered ends = {built(e, (sm_node){.op = SM_OP_CUMULATIVE,
                                              .operands = operands,
                                              .operand_count = 2,
                                              .regions = &sum,
                                              .region_count = 1,
                                              .attrs = attrs,
                                              .attr_count = SM_COUNT(attrs)})
                               ->results[0],
                           sizes.letters};
    const lettered starts = einsum_binary(e, SM_OP_SUBTRACT, ends, sizes);
    const lettered index = einsum_iota(e, ragged);
    const lettered begun = einsum_compare(e, SM_LE, starts, index);
    return einsum_binary(e, SM_OP_AND, begun, einsum_compare(e, SM_GT, ends, index));
}

einsum_scan einsum_begin_scan(einsum *e, lettered *carry, lettered *stack)
{
    sm_graph *graph = e->emit.graph;
    einsum_scan scan = {.outer = e->emit.region,
                        .initial = {einsum_number(e, SM_S32, 0).value, carry->value, stack->value},
                        .regions = {sm_region_create(graph), sm_region_create(graph)}};
    for (int r = 0; r < 2; r++)
        for (int i = 0; i < SM_COUNT(scan.initial); i++)
            sm_region_add_parameter(graph, scan.regions[r], &scan.initial[i]->shape);
    e->emit.region = scan.regions[0];
    const lettered trips = einsum_number(e, SM_S32, (double)stack->value->shape.dim[0]);
    sm_region_add_result(
        graph, e->emit.region,
        sm_emit_compare(&e->emit, SM_LT, e->emit.region->parameters.at[0], trips.value));
    e->emit.region = scan.regions[1];
    scan.trip = (lettered){e->emit.region->parameters.at[0], ""};
    carry->value = e->emit.region->parameters.at[1];
    stack->value = e->emit.region->parameters.at[2];
    return scan;
}

void einsum_end_scan(einsum *e, einsum_scan *scan, lettered *carry, lettered *stack)
{
    sm_value *next[] = {einsum_with(e, SM_OP_ADD, scan->trip, 1).value, carry->value, stack->value};
    for (int i = 0; i < SM_COUNT(next); i++)
        sm_region_add_result(e->emit.graph, e->emit.region, next[i]);
    e->emit.region = scan->outer;
    const sm_node *loop = built(e, (sm_node){.op = SM_OP_WHILE,
                                             .operands = scan->initial,
                                             .operand_count = SM_COUNT(next),
                                             .regions = scan->regions,
                                             .region_count = 2});
    carry->value = loop->results[1];
    stack->value = loop->results[2];
}

/* Reads a row of the stack if `row` is NULL, and otherwise writes it. */
static sm_value *row_op(const einsum *e, sm_value *stack, sm_value *row, sm_value *index)
{
    sm_value *operands[SM_MAX_RANK + 2] = {stack};
    sm_shape one = stack->shape;
    one.dim[0] = 1;
    int count = 1;
    if (row)
        operands[count++] = sm_emit_reshape(&e->emit, row, &one);
    for (int d = 0; d < one.rank; d++)
        operands[count++] = d ? einsum_number(e, SM_S32, 0).value : index;
    const sm_attr sizes = {SM_ATTR_SLICE_SIZES, {one.dim, one.rank}};
    return built(e, (sm_node){.op = row ? SM_OP_DYNAMIC_UPDATE : SM_OP_DYNAMIC_SLICE,
                              .operands = operands,
                              .operand_count = count,
                              .attrs = &sizes,
                              .attr_count = !row})
        ->results[0];
}

lettered einsum_row(const einsum *e, lettered stack, lettered index)
{
    const sm_shape shape = einsum_shape(e, stack.value->shape.type, stack.letters + 1);
    return (lettered){sm_emit_reshape(&e->emit, row_op(e, stack.value, NULL, index.value), &shape),
                      stack.letters + 1};
}

lettered einsum_set_row(const einsum *e, lettered stack, lettered index, lettered row)
{
    row = einsum_spread(e, row, stack.letters + 1);
    return (lettered){row_op(e, stack.value, row.value, index.value), stack.letters};
}

lettered einsum_append_column(einsum *e, lettered x, lettered column)
{
    const int last = x.value->shape.rank - 1;
    int64_t *size = &e->size[(int)x.letters[last]];
    const int64_t length = *size;
    *size = 1;
    sm_value *pieces[] = {x.value, einsum_spread(e, column, x.letters).value};
    *size = length + 1;
    return (lettered){sm_emit_concatenate(&e->emit, pieces, 2, last), x.letters};
}

lettered einsum_drop_column(einsum *e, lettered x)
{
    sm_box box = sm_box_whole(&x.value->shape);
    box.span[box.rank - 1].stop = --e->size[(int)x.letters[box.rank - 1]];
    return (lettered){sm_emit_slice(&e->emit, x.value, &box), x.letters};
}

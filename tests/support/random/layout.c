/* Steps that work on single elements, or move them. */
#include "tests/support/random/generator.h"

enum { ORDERED = SM_ON_ANY & ~SM_ON_COMPLEX, EXACT_NUMBER = SM_ON_INTEGER | SM_ON_REAL };

typedef struct {
    sm_op op;
    unsigned kinds;
} typed_op;

void step_unary(generator *g)
{
    static const typed_op ops[] = {{SM_OP_NEGATE, SM_ON_NUMBER}, {SM_OP_ABS, EXACT_NUMBER},
                                   {SM_OP_NOT, SM_ON_BITS},      {SM_OP_SIGN, EXACT_NUMBER},
                                   {SM_OP_FLOOR, SM_ON_REAL},    {SM_OP_POPCOUNT, SM_ON_INTEGER}};
    typed_op chosen = ops[draw(g, SM_COUNT(ops))];
    sketch node = sketch_of(g, chosen.op, pick(g, chosen.kinds, 0), NULL);
    build_and_offer(g, &node);
}

void step_binary(generator *g)
{
    static const typed_op ops[] = {{SM_OP_ADD, SM_ON_NUMBER},
                                   {SM_OP_ADD, SM_ON_NUMBER},
                                   {SM_OP_ADD, SM_ON_NUMBER},
                                   {SM_OP_SUBTRACT, SM_ON_NUMBER},
                                   {SM_OP_SUBTRACT, SM_ON_NUMBER},
                                   {SM_OP_MULTIPLY, SM_ON_NUMBER},
                                   {SM_OP_MULTIPLY, SM_ON_NUMBER},
                                   {SM_OP_MAXIMUM, ORDERED},
                                   {SM_OP_MINIMUM, ORDERED},
                                   {SM_OP_AND, SM_ON_BITS},
                                   {SM_OP_OR, SM_ON_BITS},
                                   {SM_OP_XOR, SM_ON_BITS},
                                   {SM_OP_DIVIDE, SM_ON_INTEGER},
                                   {SM_OP_REMAINDER, SM_ON_INTEGER},
                                   {SM_OP_SHIFT_LEFT, SM_ON_INTEGER},
                                   {SM_OP_COMPARE, ORDERED}};
    typed_op chosen = ops[draw(g, SM_COUNT(ops))];
    sm_value *x = pick(g, chosen.kinds, 0), *y = operand_like(g, &x->shape);
    sketch node = one_in(g, 2) ? sketch_of(g, chosen.op, y, x) : sketch_of(g, chosen.op, x, y);
    node.terms = chosen.op == SM_OP_ADD || chosen.op == SM_OP_SUBTRACT ? 2 : 1;
    if (chosen.op == SM_OP_COMPARE)
        set_attr(g, &node, SM_ATTR_DIRECTION, SM_INTS(draw(g, SM_GE + 1)));
    build_and_offer(g, &node);
}

void step_select(generator *g)
{
    bool clamps = one_in(g, 4);
    sm_value *x = pick(g, clamps ? EXACT_NUMBER : SM_ON_ANY, 0);
    sm_shape first = x->shape;
    first.type = clamps ? first.type : SM_PRED;
    first.rank = one_in(g, 4) ? 0 : first.rank;
    sketch node = sketch_of(g, clamps ? SM_OP_CLAMP : SM_OP_SELECT, operand_like(g, &first), x);
    SM_PUSH(g->arena, node.operands, operand_like(g, &x->shape));
    build_and_offer(g, &node);
}

/* Only integers are read as bits, since the sign of a float's zero depends on the order of a
 * sum. */
void step_cast(generator *g)
{
    if (!one_in(g, 2)) {
        sm_value *x = pick(g, SM_ON_ANY, 0);
        offer(g, converted(g, x, draw_type(g, SM_ON_ANY)));
        return;
    }
    sm_value *x = pick(g, SM_ON_INTEGER, 0);
    sm_shape shape = x->shape;
    shape.type = draw_type(g, SM_ON_INTEGER);
    int from = sm_type_bits(x->shape.type), to = sm_type_bits(shape.type);
    if (from > to)
        shape.dim[shape.rank++] = from / to;
    if (from < to) {
        sm_shape pieces = x->shape;
        pieces.dim[pieces.rank++] = to / from;
        x = operand_like(g, &pieces);
    }
    sketch node = sketch_of(g, SM_OP_BITCAST, x, NULL);
    SM_PUSH(g->arena, node.declared, shape);
    build_and_offer(g, &node);
}

void step_broadcast(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 0);
    sm_shape shape = {x->shape.type, x->shape.rank + (int)draw(g, 3), {0}};
    int64_t places[SM_MAX_RANK];
    draw_order(g, shape.rank, places);
    for (int i = 0; i < shape.rank; i++) {
        bool kept = i < x->shape.rank && (x->shape.dim[i] != 1 || !one_in(g, 2));
        shape.dim[places[i]] = kept ? x->shape.dim[i] : draw_size(g);
    }
    sketch node = sketch_of(g, SM_OP_BROADCAST, x, NULL);
    set_attr(g, &node, SM_ATTR_DIMENSIONS, (sm_ints){places, x->shape.rank});
    SM_PUSH(g->arena, node.declared, shape);
    build_and_offer(g, &node);
}

static int64_t draw_divisor(generator *g, int64_t size)
{
    int64_t divisor = 1 + draw(g, sm_min(size, 16));
    while (size % divisor)
        divisor--;
    return divisor;
}

/* Merges runs of dimensions, and cuts each run afresh. */
void step_reshape(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 0);
    sm_shape shape = {.type = x->shape.type};
    if (one_in(g, 8))
        shape.dim[shape.rank++] = 1;
    for (int d = 0; d < x->shape.rank;) {
        int64_t run = x->shape.dim[d++];
        while (d < x->shape.rank && one_in(g, 2))
            run *= x->shape.dim[d++];
        while (shape.rank < MAX_DRAWN_RANK - 1 && one_in(g, 2)) {
            shape.dim[shape.rank] = draw_divisor(g, run);
            run /= shape.dim[shape.rank++];
        }
        if (run != 1 || one_in(g, 3))
            shape.dim[shape.rank++] = run;
    }
    sketch node = sketch_of(g, SM_OP_RESHAPE, x, NULL);
    SM_PUSH(g->arena, node.declared, shape);
    build_and_offer(g, &node);
}

void step_transpose(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 2);
    int64_t order[SM_MAX_RANK];
    draw_order(g, x->shape.rank, order);
    sketch node = sketch_of(g, SM_OP_TRANSPOSE, x, NULL);
    set_attr(g, &node, SM_ATTR_DIMENSIONS, (sm_ints){order, x->shape.rank});
    build_and_offer(g, &node);
}

void step_reverse(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    sketch node = sketch_of(g, SM_OP_REVERSE, x, NULL);
    set_attr(g, &node, SM_ATTR_DIMENSIONS, draw_subset(g, x->shape.rank));
    build_and_offer(g, &node);
}

static sm_value *draw_slice_of(generator *g, sm_value *x)
{
    int rank = x->shape.rank;
    int64_t starts[SM_MAX_RANK], limits[SM_MAX_RANK], strides[SM_MAX_RANK];
    for (int d = 0; d < rank; d++) {
        int64_t size = x->shape.dim[d];
        starts[d] = one_in(g, 2) ? draw(g, size) : 0;
        limits[d] = size - (one_in(g, 2) ? draw(g, size - starts[d] + one_in(g, 16)) : 0);
        strides[d] = one_in(g, 4) ? draw_between(g, 2, 4) : 1;
    }
    sketch node = sketch_of(g, SM_OP_SLICE, x, NULL);
    set_attr(g, &node, SM_ATTR_STARTS, (sm_ints){starts, rank});
    set_attr(g, &node, SM_ATTR_LIMITS, (sm_ints){limits, rank});
    set_attr(g, &node, SM_ATTR_STRIDES, (sm_ints){strides, rank});
    return build_value(g, &node);
}

void step_slice(generator *g)
{
    offer(g, draw_slice_of(g, pick(g, SM_ON_ANY, 1)));
}

void step_pad(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    int rank = x->shape.rank;
    sm_value *fill = one_in(g, 2) ? operand_like(g, &(sm_shape){.type = x->shape.type})
                                  : small_constant(g, x->shape.type, 0);
    sketch node = sketch_of(g, SM_OP_PAD, x, fill);
    int64_t least = one_in(g, 3) ? -3 : 0;
    set_attr(g, &node, SM_ATTR_PAD_LOW, draw_list(g, rank, least, 4));
    set_attr(g, &node, SM_ATTR_PAD_HIGH, draw_list(g, rank, least, 4));
    if (one_in(g, 3))
        set_attr(g, &node, SM_ATTR_PAD_INTERIOR, draw_list(g, rank, 0, 3));
    build_and_offer(g, &node);
}

static sm_value *part_along(generator *g, sm_value *x, int64_t d, sm_span span)
{
    sm_box box = sm_box_whole(&x->shape);
    box.span[d] = span;
    sm_value *part = sm_emit_slice(&g->emit, x, &box);
    double bound = facts_of(g, x)->bound;
    facts_of(g, part)->bound = bound;
    return part;
}

/* Parts of one tensor, as in a roll, or several tensors. */
void step_concatenate(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    int64_t d = draw(g, x->shape.rank), size = x->shape.dim[d], cut = draw(g, size + 1);
    sm_value *pieces[4] = {x};
    int count = 1;
    if (one_in(g, 3)) {
        pieces[0] = part_along(g, x, d, (sm_span){cut, size});
        pieces[count++] = part_along(g, x, d, (sm_span){0, cut});
    }
    for (int64_t more = draw(g, 2) + (count == 1); more > 0; more--) {
        sm_shape shape = x->shape;
        shape.dim[d] = one_in(g, 2) ? draw_size(g) : size;
        pieces[count++] = operand_like(g, &shape);
    }
    int64_t order[SM_COUNT(pieces)];
    draw_order(g, count, order);
    sketch node = sketch_of(g, SM_OP_CONCATENATE, NULL, NULL);
    for (int i = 0; i < count; i++)
        SM_PUSH(g->arena, node.operands, pieces[order[i]]);
    set_attr(g, &node, SM_ATTR_DIMENSION, SM_INTS(d));
    build_and_offer(g, &node);
}

static int64_t draw_part(generator *g, int64_t size)
{
    return one_in(g, 2) ? sm_min(size, 1 + draw(g, size) - one_in(g, 32)) : size;
}

static sm_shape draw_window(generator *g, sm_shape shape)
{
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = draw_part(g, shape.dim[d]);
    return shape;
}

static void add_starts(generator *g, sketch *node, const sm_shape *x)
{
    for (int d = 0; d < x->rank; d++)
        SM_PUSH(g->arena, node->operands, indices_like(g, (sm_shape){0}, x->dim[d]));
}

void step_dynamic_slice(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    sm_shape window = draw_window(g, x->shape);
    sketch node = sketch_of(g, SM_OP_DYNAMIC_SLICE, x, NULL);
    add_starts(g, &node, &x->shape);
    set_attr(g, &node, SM_ATTR_SLICE_SIZES, (sm_ints){window.dim, window.rank});
    build_and_offer(g, &node);
}

void step_dynamic_update(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1), *update;
    sm_shape other = x->shape;
    if (one_in(g, 3)) {
        update = x;
        other.dim[draw(g, other.rank)] += 3;
        x = operand_like(g, &other);
    } else {
        other = draw_window(g, other);
        update = operand_like(g, &other);
    }
    sketch node = sketch_of(g, SM_OP_DYNAMIC_UPDATE, x, update);
    add_starts(g, &node, &x->shape);
    build_and_offer(g, &node);
}

typedef SM_LIST(int64_t) dim_list;

/* What gather and scatter share. */
typedef struct {
    dim_list collapsed, addressed, operand_batch, window_sizes;
    sm_shape sizes;   /* of one slice, along every dimension of the operand */
    sm_shape lookups; /* the indices, less their vector dimension */
    sm_shape slices;  /* gather's result, or scatter's update */
} indexing;

static sm_ints ints_of(dim_list list)
{
    return (sm_ints){list.at, list.count};
}

static void assign_operand_dims(generator *g, const sm_shape *x, indexing *ix)
{
    ix->sizes = *x;
    for (int d = 0; d < x->rank; d++) {
        int64_t role = x->dim[d] ? draw(g, 5) : 0;
        bool dropped = role == 1 || role == 2 || role == 4;
        ix->sizes.dim[d] = dropped ? 1 : draw_part(g, x->dim[d]);
        if (!dropped)
            SM_PUSH(g->arena, ix->window_sizes, ix->sizes.dim[d]);
        if (role == 1 || role == 2)
            SM_PUSH(g->arena, ix->collapsed, d);
        if (role == 4)
            SM_PUSH(g->arena, ix->operand_batch, d);
        else if (role && !one_in(g, 12))
            SM_PUSH(g->arena, ix->addressed, d);
    }
}

static sm_value *draw_indices(generator *g, sketch *node, const sm_shape *x, indexing *ix)
{
    int batch = ix->operand_batch.count, rank = batch + (int)draw(g, 3);
    int64_t places[SM_MAX_RANK], map[SM_MAX_RANK], limit = 0;
    draw_order(g, rank, places);
    ix->lookups.rank = rank;
    for (int i = 0; i < rank; i++)
        ix->lookups.dim[places[i]] =
            i < batch ? x->dim[ix->operand_batch.at[i]] : sm_min(draw_size(g), 7);

    bool implicit = ix->addressed.count == 1 && one_in(g, 2);
    int64_t vector_dim = implicit ? rank : rank - draw(g, rank + 1);
    sm_shape shape = {.rank = rank + !implicit};
    shape.dim[vector_dim] = implicit ? 0 : ix->addressed.count;
    for (int d = 0; d < rank; d++)
        shape.dim[d + (d >= vector_dim)] = ix->lookups.dim[d];
    for (int i = 0; i < batch; i++)
        places[i] += places[i] >= vector_dim;
    draw_order(g, ix->addressed.count, map);
    for (int i = 0; i < ix->addressed.count; i++) {
        map[i] = ix->addressed.at[map[i]];
        limit = sm_max(limit, x->dim[map[i]] - ix->sizes.dim[map[i]]);
    }
    set_attr(g, node, SM_ATTR_INDEX_MAP, (sm_ints){map, ix->addressed.count});
    set_attr(g, node, SM_ATTR_INDEX_VECTOR_DIM, SM_INTS(vector_dim));
    set_attr(g, node, SM_ATTR_INDICES_BATCH, (sm_ints){places, batch});
    return indices_like(g, shape, limit);
}

/* Sets the attributes, adds the indices to the operands, and gives the layout. */
static indexing draw_indexing(generator *g, sketch *node, const sm_shape *x)
{
    indexing ix = {.slices.type = x->type};
    assign_operand_dims(g, x, &ix);
    SM_PUSH(g->arena, node->operands, draw_indices(g, node, x, &ix));
    dim_list window = {0};
    for (int lookup = 0; lookup < ix.lookups.rank || window.count < ix.window_sizes.count;) {
        int d = ix.slices.rank++;
        if (window.count < ix.window_sizes.count && (lookup == ix.lookups.rank || one_in(g, 3))) {
            ix.slices.dim[d] = ix.window_sizes.at[window.count];
            SM_PUSH(g->arena, window, d);
        } else {
            ix.slices.dim[d] = ix.lookups.dim[lookup++];
        }
    }
    set_attr(g, node, SM_ATTR_WINDOW_DIMS, ints_of(window));
    set_attr(g, node, SM_ATTR_COLLAPSED_DIMS, ints_of(ix.collapsed));
    set_attr(g, node, SM_ATTR_OPERAND_BATCH, ints_of(ix.operand_batch));
    return ix;
}

void step_gather(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    sketch node = sketch_of(g, SM_OP_GATHER, x, NULL);
    indexing ix = draw_indexing(g, &node, &x->shape);
    set_attr(g, &node, SM_ATTR_SLICE_SIZES, (sm_ints){ix.sizes.dim, ix.sizes.rank});
    build_and_offer(g, &node);
}

/* The scalar function that gives its updates, one for each of `count` tensors. */
static sm_region *overwriter(generator *g, sm_type type, int count)
{
    sm_region *function = sm_region_create(g->emit.graph);
    for (int i = 0; i < 2 * count; i++) {
        sm_value *x = sm_region_add_parameter(g->emit.graph, function, &(sm_shape){.type = type});
        if (i >= count)
            sm_region_add_result(g->emit.graph, function, x);
    }
    return function;
}

void step_scatter(generator *g)
{
    sm_value *x = pick(g, SM_ON_ANY, 1);
    int count = one_in(g, 12) ? 2 : 1;
    sketch node = sketch_of(g, SM_OP_SCATTER, x, count == 2 ? operand_like(g, &x->shape) : NULL);
    indexing ix = draw_indexing(g, &node, &x->shape);
    if (sm_shape_elements(&ix.slices) > most_elements(g))
        return;
    for (int i = 0; i < count; i++)
        SM_PUSH(g->arena, node.operands, operand_like(g, &ix.slices));
    SM_PUSH(g->arena, node.regions,
            count == 2 || one_in(g, 4) ? overwriter(g, x->shape.type, count)
                                       : draw_reducer(g, x->shape.type));
    node.terms = 1 + (double)sm_shape_elements(&ix.lookups);
    build_and_offer(g, &node);
}

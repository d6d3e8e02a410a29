/* Steps of the forms that loop nests take: totals that are used again along their rows, short
 * dimensions that are taken apart and stacked again, rolls, and convolutions of single planes. */
#include "tests/support/random/generator.h"

static sm_value *combined(generator *g, sm_value *x, sm_value *y)
{
    static const sm_op ops[] = {SM_OP_SUBTRACT, SM_OP_ADD, SM_OP_MULTIPLY};
    sketch node = sketch_of(g, ops[draw(g, SM_COUNT(ops))], x, y);
    node.terms = 2;
    return x && y ? build_value(g, &node) : NULL;
}

/* Gives a value that only rearranges x the bound of x. */
static sm_value *like(generator *g, sm_value *value, const sm_value *x)
{
    const double bound = facts_of(g, x)->bound;
    facts_of(g, value)->bound = bound;
    return value;
}

/* Reduces x over some dimensions, and repeats the totals along them. */
static sm_value *spread_totals(generator *g, sm_value *x, sm_ints reduced)
{
    const sm_shape scalar = {.type = x->shape.type};
    const bool ordered = sm_type_kind(scalar.type) != SM_KIND_COMPLEX;
    const sm_monoid monoid = ordered && one_in(g, 2) ? SM_MAX : SM_SUM;
    sketch node = sketch_of(g, SM_OP_REDUCE, x,
                            monoid == SM_SUM ? small_constant(g, scalar.type, 0)
                                             : sm_emit_identity(&g->emit, &scalar, monoid));
    int64_t kept[SM_MAX_RANK];
    int count = 0;
    for (int d = 0; d < x->shape.rank; d++) {
        if (sm_ints_has(reduced, d))
            node.terms *= monoid == SM_SUM ? (double)x->shape.dim[d] : 1;
        else
            kept[count++] = d;
    }
    set_attr(g, &node, SM_ATTR_DIMENSIONS, reduced);
    SM_PUSH(g->arena, node.regions, sm_emit_monoid_function(&g->emit, scalar.type, monoid));
    sm_value *totals = build_value(g, &node);
    if (totals && one_in(g, 4))
        offer(g, totals);
    if (totals && one_in(g, 2))
        totals = combined(g, totals, operand_like(g, &totals->shape));
    return totals ? like(g, sm_emit_broadcast(&g->emit, totals, &x->shape, (sm_ints){kept, count}),
                         totals)
                  : NULL;
}

/* Several passes over the same rows, as in a softmax or a norm. A long chain between two passes is
 * worth keeping in a row's buffer. */
void step_normalise(generator *g)
{
    sm_value *x = pick(g, SM_ON_NUMBER, 1);
    const sm_ints some = draw_subset(g, x->shape.rank);
    const sm_ints reduced = one_in(g, 2) ? some : SM_INTS(x->shape.rank - 1);
    for (int64_t pass = draw(g, 3); pass >= 0 && x && sm_shape_elements(&x->shape); pass--) {
        for (int64_t link = one_in(g, 3) ? 4 : 0; link > 0 && x; link--)
            x = combined(g, clamped(g, x), operand_like(g, &x->shape));
        x = x ? combined(g, x, spread_totals(g, clamped(g, x), reduced)) : NULL;
    }
    offer(g, x);
}

static sm_value *part_of(generator *g, sm_value *x, int dim, sm_span span)
{
    sm_box box = sm_box_whole(&x->shape);
    box.span[dim] = span;
    return like(g, sm_emit_slice(&g->emit, x, &box), x);
}

static sm_value *joined(generator *g, sm_value **parts, int count, int dim)
{
    sketch node = sketch_of(g, SM_OP_CONCATENATE, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (!parts[i])
            return NULL;
        SM_PUSH(g->arena, node.operands, parts[i]);
    }
    set_attr(g, &node, SM_ATTR_DIMENSION, SM_INTS(dim));
    return build_value(g, &node);
}

static sm_value *rolled(generator *g, sm_value *x)
{
    for (int d = 0; x && d < x->shape.rank; d++) {
        const int64_t size = x->shape.dim[d], shift = draw(g, size);
        if (shift && one_in(g, 2))
            x = joined(g,
                       (sm_value *[]){part_of(g, x, d, (sm_span){shift, size}),
                                      part_of(g, x, d, (sm_span){0, shift})},
                       2, d);
    }
    return x;
}

/* A depthwise convolution, the gradient of its filter, or a filter with very few features. */
static void convolve_planes(generator *g)
{
    sm_value *x = pick(g, SM_ON_REAL, 3);
    const int rank = x->shape.rank, spatial = rank - 2, grouped = (int)draw(g, 3) - 1;
    const int64_t groups = grouped < 0 ? 1 : x->shape.dim[grouped];
    int64_t in_order[SM_MAX_RANK];
    sm_shape filter = x->shape;
    filter.dim[0] = grouped < 0 ? 1 + draw(g, 2) : groups;
    filter.dim[1] = grouped == 1 ? 1 : x->shape.dim[1];
    for (int d = 0; d < rank; d++) {
        in_order[d] = d;
        filter.dim[d] = d < 2 ? filter.dim[d] : 1 + draw(g, sm_min(x->shape.dim[d], 9));
    }
    if (!sm_shape_elements(&x->shape))
        return;
    sketch node = sketch_of(g, SM_OP_CONVOLUTION, x, operand_like(g, &filter));
    static const sm_attr_key orders[] = {SM_ATTR_INPUT_DIMS, SM_ATTR_KERNEL_DIMS,
                                         SM_ATTR_OUTPUT_DIMS};
    static const sm_attr_key steps[] = {SM_ATTR_STRIDES, SM_ATTR_BASE_DILATIONS,
                                        SM_ATTR_WINDOW_DILATIONS};
    for (int i = 0; i < SM_COUNT(orders); i++) {
        set_attr(g, &node, orders[i], (sm_ints){in_order, rank});
        set_attr(g, &node, steps[i], draw_list(g, spatial, 1, 2));
    }
    set_attr(g, &node, SM_ATTR_WINDOW_SIZES, (sm_ints){filter.dim + 2, spatial});
    set_attr(g, &node, SM_ATTR_PAD_LOW, draw_list(g, spatial, -1, 3));
    set_attr(g, &node, SM_ATTR_PAD_HIGH, draw_list(g, spatial, -1, 3));
    set_attr(g, &node, SM_ATTR_BATCH_GROUPS, SM_INTS(grouped == 0 ? groups : 1));
    set_attr(g, &node, SM_ATTR_FEATURE_GROUPS, SM_INTS(grouped == 1 ? groups : 1));
    node.terms = (double)sm_shape_elements(&filter) / (double)filter.dim[0];
    build_and_offer(g, &node);
}

/* Takes components of x, combines or rolls each, and stacks them, as a cross product or a lattice's
 * streaming does. */
static void restack(generator *g)
{
    enum { MOST_PARTS = 4 };
    sm_value *x = pick(g, SM_ON_NUMBER, 1), *parts[MOST_PARTS] = {0};
    const int dim = (int)draw(g, x->shape.rank), count = 1 + (int)draw(g, MOST_PARTS);
    sm_shape component = {.type = x->shape.type}, unit = x->shape;
    unit.dim[dim] = 1;
    for (int d = 0; d < x->shape.rank; d++)
        if (d != dim)
            component.dim[component.rank++] = x->shape.dim[d];
    for (int i = 0; i < count && sm_shape_elements(&x->shape); i++) {
        sm_value *taken[2];
        for (int k = 0; k < SM_COUNT(taken); k++) {
            const int64_t at = draw(g, x->shape.dim[dim]);
            taken[k] = like(
                g, sm_emit_reshape(&g->emit, part_of(g, x, dim, (sm_span){at, at + 1}), &component),
                x);
        }
        sm_value *part = one_in(g, 3) ? rolled(g, taken[0]) : combined(g, taken[0], taken[1]);
        parts[i] = part ? like(g, sm_emit_reshape(&g->emit, part, &unit), part) : NULL;
    }
    if (sm_shape_elements(&x->shape))
        offer(g, joined(g, parts, count, dim));
}

/* The two forms that unroll short dimensions. */
void step_restack(generator *g)
{
    (one_in(g, 3) ? convolve_planes : restack)(g);
}

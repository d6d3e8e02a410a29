/* Steps that make values which are partial across the same devices meet. Chance alone rarely
 * does. */
#include "tests/support/random/generator.h"

/* Totals over a last dimension that is tiled alike in each. */
typedef struct {
    sm_shape terms;
    const sm_sharding *sharding; /* NULL if every axis is manual */
    sm_monoid monoid;
} family;

static family draw_family(generator *g, const sm_shape *shape)
{
    family f = {.terms = *shape, .monoid = SM_SUM};
    f.terms.dim[f.terms.rank++] = draw_between(g, 2, 12);
    f.sharding = draw_tiled_along(g, &f.terms, shape->rank);
    if (sm_type_kind(shape->type) != SM_KIND_COMPLEX && one_in(g, 5))
        f.monoid = sm_type_is_integer(shape->type) ? (sm_monoid)draw_between(g, SM_SUM, SM_ODD_BITS)
                                                   : SM_MAX;
    return f;
}

static sm_value *draw_total(generator *g, const family *f)
{
    sm_shape scalar = {.type = f->terms.type};
    int64_t last = f->terms.rank - 1, count = f->terms.dim[last];
    sm_value *terms = fresh_input(g, &f->terms, -2, 2);
    sketch node = sketch_of(g, SM_OP_DOT, constrained(g, terms, f->sharding), NULL);
    node.terms = (double)count;
    if (f->monoid == SM_SUM && one_in(g, 2)) {
        SM_PUSH(g->arena, node.operands, operand_like(g, &(sm_shape){scalar.type, 1, {count}}));
        set_attr(g, &node, SM_ATTR_LHS_CONTRACTING, SM_INTS(last));
        set_attr(g, &node, SM_ATTR_RHS_CONTRACTING, SM_INTS(0));
    } else {
        node.op = SM_OP_REDUCE;
        SM_PUSH(g->arena, node.operands, sm_emit_identity(&g->emit, &scalar, f->monoid));
        SM_PUSH(g->arena, node.regions, sm_emit_monoid_function(&g->emit, scalar.type, f->monoid));
        set_attr(g, &node, SM_ATTR_DIMENSIONS, SM_INTS(last));
    }
    return build_value(g, &node);
}

static sm_value *combined(generator *g, sm_op op, sm_value *x, sm_value *y)
{
    if (!x || !y)
        return NULL;
    sketch node =
        op != SM_OP_DIVIDE && one_in(g, 2) ? sketch_of(g, op, y, x) : sketch_of(g, op, x, y);
    node.terms = op == SM_OP_MULTIPLY ? 1 : 2;
    return build_value(g, &node);
}

/* Applies an op that a partial value may pass through, or one that it must not. */
static sm_value *disturbed(generator *g, sm_value *x)
{
    static const sm_op ops[] = {SM_OP_MULTIPLY, SM_OP_NEGATE, SM_OP_ADD,     SM_OP_SUBTRACT,
                                SM_OP_DIVIDE,   SM_OP_ABS,    SM_OP_MAXIMUM, SM_OP_REVERSE};
    bool ordered = sm_type_kind(x->shape.type) != SM_KIND_COMPLEX;
    sm_op op = ops[draw(g, ordered ? SM_COUNT(ops) : 4)];
    if (sm_op_describe(op)->operand_count == 1) {
        sketch node = sketch_of(g, op, x, NULL);
        if (op == SM_OP_REVERSE)
            set_attr(g, &node, SM_ATTR_DIMENSIONS, draw_subset(g, x->shape.rank));
        return build_value(g, &node);
    }
    if (op == SM_OP_DIVIDE) /* a float must stay whole */
        return combined(
            g, op, x,
            sm_emit_splat(&g->emit, &x->shape, sm_type_is_integer(x->shape.type) ? 2 : -1));
    if (one_in(g, 2))
        return combined(g, op, x, operand_like(g, &x->shape));
    sm_value *factor = sm_emit_splat(&g->emit, &x->shape, (double)draw_between(g, -2, 2));
    facts_of(g, factor)->bound = 2;
    return combined(g, op, x, factor);
}

sm_value *add_totals(generator *g, const sm_shape *shape, sm_value *start)
{
    family f = draw_family(g, shape);
    sm_value *sum = start ? start : draw_total(g, &f);
    for (int64_t count = 1 + draw(g, 3); sum && count > 0; count--) {
        sm_value *total = draw_total(g, &f);
        if (total && one_in(g, 3))
            total = disturbed(g, total);
        sm_op op = one_in(g, 6) ? SM_OP_SUBTRACT : sm_monoid_op(f.monoid);
        sum = combined(g, op, sum, total);
        if (sum && one_in(g, 4))
            sum = disturbed(g, sum);
    }
    return sum;
}

void step_add_totals(generator *g)
{
    sm_value *x = pick(g, SM_ON_NUMBER, 0);
    if (sm_shape_elements(&x->shape) <= most_elements(g) / 6)
        offer(g, add_totals(g, &x->shape, one_in(g, 3) ? NULL : x));
}

void step_disturb(generator *g)
{
    offer(g, disturbed(g, pick(g, SM_ON_NUMBER, 0)));
}

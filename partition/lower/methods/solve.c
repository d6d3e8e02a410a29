/* Triangular solves with a split triangle, panel by panel. Every form is first written as E X = B,
 * with E the triangle or its transpose.
 *
 * Where the rows of E are split, each panel of X is taken off all later rows at once. Where its
 * columns are, each panel of B takes off what all earlier ones add up to. E stays in place in both.
 * With many right-hand sides, those are split instead, and E passes by a panel at a time. */
#include "partition/lower/methods/matrices.h"

typedef struct {
    sm_matrices m;
    sm_value *triangle;
    bool lower;
    const sm_split *rows, *columns; /* of E, where its products are computed */
    const sm_split *sides;
    bool pushes; /* a panel updates the later ones */
    sm_value *x; /* B, overwritten by X */
} solver;

static bool is_transposed(const sm_matrix_op *op)
{
    return op->left != (op->transpose == SM_NO_TRANSPOSE);
}

static solver start(sm_subplan *p, const sm_placement *tiles)
{
    solver s = {.m = sm_matrices_start(p, tiles)};
    const int first = s.m.first;
    const bool transposed = is_transposed(&s.m.op);
    s.triangle = sm_matrices_operand(&s.m, 0);
    if (transposed)
        s.triangle = sm_matrices_transpose(&s.m, s.triangle);
    s.lower = s.m.op.lower != transposed;
    s.rows = tiles->dim[first + transposed];
    s.columns = tiles->dim[first + !transposed];
    s.sides = sm_lowered_of(p->l, p->node->operands[1])->home->dim[first + s.m.op.left];
    return s;
}

/* B[to] - E[to, from] X[from] */
static sm_value *without_terms(const solver *s, sm_span to, sm_span from)
{
    const sm_matrices *m = &s->m;
    const sm_span sides = {0, s->sides->extent};
    sm_value *terms = sm_matrices_product(
        m, m->first, sm_matrices_box(m, s->triangle, SM_SPANS(to, from)), m->first + 1,
        sm_matrices_box(m, s->x, SM_SPANS(from, sides)), m->first);
    sm_subplan_place_terms(
        m->p, terms, sm_matrices_tiles(m, SM_SPLITS(sm_matrices_within(m, s->rows, to), s->sides)),
        sm_matrices_within(m, s->columns, from));
    return sm_emit_binary(&m->p->emit, SM_OP_SUBTRACT,
                          sm_matrices_box(m, s->x, SM_SPANS(to, sides)), terms);
}

static void overwrite(solver *s, sm_value *rows, int64_t start)
{
    sm_subplan *p = s->m.p;
    const sm_placement *tiles = sm_subplan_home(p, s->x);
    s->x = sm_subplan_place(p, sm_subplan_update(p, s->x, rows, SM_INTS(start, 0)), tiles);
}

/* Solves with a diagonal block, on the devices that hold its middle row of X. An added dimension of
 * one element, which the other devices lack, keeps the block from them. */
static sm_value *solve_block(const solver *s, sm_value *b, sm_span panel)
{
    const sm_matrices *m = &s->m;
    const int64_t middle = (panel.start + panel.stop) / 2, size = sm_span_length(panel);
    const sm_split *holders = sm_matrices_within(m, sm_subplan_home(m->p, s->x)->dim[m->first],
                                                 (sm_span){middle, middle + 1});
    const sm_split *whole = sm_subplan_whole(m->p, size);
    const sm_matrix_op how = {.left = true,
                              .lower = s->lower,
                              .unit_diagonal = m->op.unit_diagonal,
                              .transpose = SM_NO_TRANSPOSE};
    sm_value *block = sm_matrices_box(m, s->triangle, SM_SPANS(panel, panel));
    sm_value *x = sm_matrices_solve(m, &how, sm_matrices_repeat(m, block, m->first, 1),
                                    sm_matrices_repeat(m, b, m->first, 1));
    sm_subplan_place(m->p, x, sm_matrices_tiles(m, SM_SPLITS(holders, whole, s->sides)));
    x = sm_subplan_reshape(m->p, x, m->first, 2, SM_INTS(size));
    return sm_subplan_place(m->p, x, sm_matrices_tiles(m, SM_SPLITS(whole, s->sides)));
}

static void solve_panel(solver *s, sm_span panel)
{
    const sm_span before = {0, panel.start}, after = {panel.stop, s->m.op.rows};
    const sm_span earlier = s->lower ? before : after, later = s->lower ? after : before;
    sm_value *b = !s->pushes && sm_span_length(earlier)
                      ? without_terms(s, panel, earlier)
                      : sm_matrices_box(&s->m, s->x, SM_SPANS(panel, {0, s->sides->extent}));
    overwrite(s, solve_block(s, b, panel), panel.start);
    if (s->pushes && sm_span_length(later))
        overwrite(s, without_terms(s, later, panel), later.start);
}

/* Turns B into the form of E X = B, or X back from it. */
static sm_value *reform(const sm_matrices *m, sm_value *x)
{
    if (m->op.transpose == SM_ADJOINT)
        x = sm_subplan_conjugate(m->p, x);
    return m->op.left ? x : sm_matrices_transpose(m, x);
}

static bool solve(solver *s)
{
    const sm_matrices *m = &s->m;
    sm_subplan *p = m->p;
    const sm_split *rows = s->pushes ? s->rows : s->columns;
    const sm_axis *taken = sm_matrices_tiles(m, SM_SPLITS(s->rows, s->columns))->tiles;
    s->sides = sm_split_merge(p->devices, sm_subplan_whole(p, s->sides->extent), s->sides, taken);
    const sm_placement *tiles = sm_matrices_tiles(m, SM_SPLITS(rows, s->sides));
    s->x = sm_subplan_place(p, reform(m, sm_matrices_operand(m, 1)), tiles);
    const int64_t order = m->op.rows, width = sm_panel_width(order, m->axis);
    const int64_t count = sm_ceil_div(order, width);
    for (int64_t step = 0; step < count; step++) {
        const int64_t j = s->lower ? step : count - 1 - step;
        solve_panel(s, (sm_span){j * width, sm_min((j + 1) * width, order)});
    }
    sm_matrices_define(m, 0, reform(m, s->x),
                       m->op.left ? tiles : sm_matrices_tiles(m, SM_SPLITS(s->sides, rows)));
    return true;
}

bool sm_solve_by_rows(sm_subplan *p, const sm_placement *tiles)
{
    solver s = start(p, tiles);
    s.pushes = true;
    return s.rows->axis && solve(&s);
}

bool sm_solve_whole(sm_subplan *p, const sm_placement *tiles)
{
    solver s = start(p, tiles);
    return solve(&s);
}

bool sm_solve_by_columns(sm_subplan *p, const sm_placement *tiles)
{
    solver s = start(p, tiles);
    return s.columns->axis && solve(&s);
}

bool sm_solve_by_sides(sm_subplan *p, const sm_placement *tiles)
{
    solver s = start(p, tiles);
    s.rows = s.columns = sm_subplan_whole(p, s.m.op.rows);
    s.sides = sm_split_subdivide(p->devices, s.sides,
                                 sm_axis_free_part(p->devices, s.m.axis, s.sides->axis));
    return s.sides->extent >= s.m.axis->size && solve(&s);
}

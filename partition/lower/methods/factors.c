/* Cholesky and LU factorisations by panels. Every device factorises each panel's diagonal block, or
 * for LU the whole panel, and then updates its own share of the rest.
 *
 * One dimension of the matrix is folded into [panels, width]. If the panels are split, the matrix
 * stays where it was, but the devices of the first panels soon have nothing to do. If the width is
 * split, all devices have work to the end, for the price of an all-to-all each way. */
#include <math.h>

#include "partition/lower/methods/matrices.h"

typedef struct {
    sm_matrices m;
    int folded; /* the dimension that counts the panels; the width follows it */
    int64_t extent, count, width;
    bool cyclic; /* the width is split */
    sm_value *matrix;
} panels;

/* The tiles of the panels from `from` on, whose other dimension has `extent`. */
static const sm_placement *panel_tiles(const panels *f, int64_t from, int64_t extent)
{
    sm_devices *devices = f->m.p->devices;
    const sm_split *all = sm_split_even(devices, f->cyclic ? NULL : f->m.axis, f->count);
    const sm_split *counted = sm_matrices_within(&f->m, all, (sm_span){from, f->count});
    const sm_split *width = sm_split_even(devices, f->cyclic ? f->m.axis : NULL, f->width);
    const sm_split *other = sm_subplan_whole(f->m.p, extent);
    return f->folded == f->m.first ? sm_matrices_tiles(&f->m, SM_SPLITS(counted, width, other))
                                   : sm_matrices_tiles(&f->m, SM_SPLITS(other, counted, width));
}

static panels fold(const sm_matrices *m, sm_value *x, int dim, bool cyclic)
{
    const int64_t extent = x->shape.dim[dim], width = sm_panel_width(extent, m->axis);
    const int64_t other = x->shape.dim[dim == m->first ? dim + 1 : dim - 1];
    panels f = {*m, dim, extent, sm_ceil_div(extent, width), width, cyclic, NULL};
    x = sm_subplan_pad(m->p, x, dim, f.count * width);
    x = sm_subplan_reshape(m->p, x, dim, 1, SM_INTS(f.count, width));
    f.matrix = sm_subplan_place(m->p, x, panel_tiles(&f, 0, other));
    return f;
}

static sm_value *unfold(const panels *f)
{
    sm_value *x = sm_subplan_reshape(f->m.p, f->matrix, f->folded, 2, SM_INTS(f->count * f->width));
    return sm_subplan_slice(f->m.p, x, f->folded, (sm_span){0, f->extent});
}

static void overwrite(panels *f, sm_value *part, sm_ints starts)
{
    sm_subplan *p = f->m.p;
    const sm_placement *tiles = sm_subplan_home(p, f->matrix);
    f->matrix = sm_subplan_place(p, sm_subplan_update(p, f->matrix, part, starts), tiles);
}

/* A box within one panel, as a matrix that every device has. */
static sm_value *shared_box(const panels *f, sm_value *x, const sm_span *spans)
{
    x = sm_matrices_box(&f->m, x, spans);
    x = sm_subplan_reshape(f->m.p, x, f->folded, 2, SM_INTS(x->shape.dim[f->folded + 1]));
    return sm_subplan_place(f->m.p, x, sm_matrices_whole(&f->m, x));
}

/* Solves with a triangle that every device has, for the rows or columns of the panels from `from`
 * on. They are unfolded in the order that keeps each device's together. */
static sm_value *solve_panels(const panels *f, const sm_matrix_op *how, sm_value *triangle,
                              sm_value *x, int64_t from)
{
    const sm_matrices *m = &f->m;
    sm_subplan *p = m->p;
    const int dim = f->folded, major = dim + f->cyclic;
    const sm_placement *tiles = panel_tiles(f, from, triangle->shape.dim[m->first]);
    const int64_t outer = x->shape.dim[major], inner = x->shape.dim[dim + !f->cyclic];
    sm_span *spans = SM_NEW(p->arena, sm_span, sm_axis_size(m->axis));
    const sm_split *split = tiles->dim[major];
    for (int c = 0; c < sm_axis_size(split->axis); c++)
        spans[c] = (sm_span){split->spans[c].start * inner, split->spans[c].stop * inner};
    const sm_placement *flat = sm_subplan_respan(
        p, tiles, dim, 2, SM_SPLITS(sm_split_from(p->devices, split->axis, outer * inner, spans)));
    x = sm_subplan_move_dim(p, x, major, dim);
    x = sm_matrices_solve(m, how, triangle,
                          sm_subplan_reshape(p, x, dim, 2, SM_INTS(outer * inner)));
    x = sm_subplan_reshape(p, sm_subplan_place(p, x, flat), dim, 1, SM_INTS(outer, inner));
    return sm_subplan_place(p, sm_subplan_move_dim(p, x, dim, major), tiles);
}

/* Makes the factor of a result's matrix that result, where its users want it. */
static void define_factor(const sm_matrices *m, sm_value *factor)
{
    const sm_placement *wanted = sm_expected_placement(m->p->l, m->p->node->results[0]);
    const bool is_split = wanted->dim[m->first]->axis || wanted->dim[m->first + 1]->axis;
    sm_matrices_define(m, 0, factor,
                       is_split ? sm_subplan_respan(m->p, wanted, 0, 0, NULL, 0) : m->tiles);
}

/* Cholesky */

static const sm_node *factorise_block(const sm_matrices *m, sm_value *block)
{
    static const char *const targets[SM_TYPE_COUNT] = {[SM_F32] = "lapack_spotrf_ffi",
                                                       [SM_F64] = "lapack_dpotrf_ffi",
                                                       [SM_C64] = "lapack_cpotrf_ffi",
                                                       [SM_C128] = "lapack_zpotrf_ffi"};
    const sm_shape shapes[] = {block->shape,
                               sm_matrices_shape(block, m->first, SM_S32, (sm_ints){0})};
    const sm_node *call = sm_matrices_call(m, targets[block->shape.type], "{uplo = 76 : ui8}",
                                           SM_VALUES(block), shapes, 2);
    sm_subplan_place(m->p, call->results[0], sm_matrices_whole(m, block));
    return call;
}

/* Finds the columns of panel j from those before it, and gives the status of its diagonal block. */
static sm_value *cholesky_panel(panels *f, int64_t j)
{
    const sm_matrices *m = &f->m;
    sm_subplan *p = m->p;
    const int64_t start = j * f->width, size = sm_min(f->width, f->extent - start);
    const sm_span own = {j, j + 1}, rest = {j, f->count}, all = {0, f->width}, top = {0, size};
    const sm_span columns = {start, start + size}, earlier = {0, start};
    sm_value *panel = sm_matrices_box(m, f->matrix, SM_SPANS(rest, all, columns));
    if (j) {
        sm_value *row =
            sm_subplan_conjugate(p, shared_box(f, f->matrix, SM_SPANS(own, top, earlier)));
        sm_value *done = sm_matrices_box(m, f->matrix, SM_SPANS(rest, all, earlier));
        panel =
            sm_emit_binary(&p->emit, SM_OP_SUBTRACT, panel,
                           sm_matrices_product(m, m->first, done, m->first + 2, row, m->first + 1));
    }
    sm_subplan_place(p, panel, panel_tiles(f, j, size));
    const sm_node *block = factorise_block(m, shared_box(f, panel, SM_SPANS({0, 1}, top, top)));
    sm_value *below = NULL;
    if (j + 1 < f->count)
        below = solve_panels(
            f, &(sm_matrix_op){.lower = true, .transpose = SM_ADJOINT}, block->results[0],
            sm_matrices_box(m, panel, SM_SPANS({1, f->count - j}, all, top)), j + 1);
    /* LAPACK leaves the other triangle as it was. */
    sm_value *before = sm_matrices_box(m, f->matrix, SM_SPANS(own, top, columns));
    overwrite(f,
              sm_emit_select(&p->emit, sm_matrices_triangle(m, before, SM_GE),
                             sm_matrices_repeat(m, block->results[0], m->first, 1), before),
              SM_INTS(j, 0, start));
    if (below)
        overwrite(f, below, SM_INTS(j + 1, 0, start));
    return block->results[1];
}

/* The op, unlike the call, clears the other triangle and shows a failure by NaNs. */
static sm_value *cleared(const sm_matrices *m, sm_value *factor, sm_value *status)
{
    const sm_emitter *e = &m->p->emit;
    const sm_type part = sm_type_component(factor->shape.type);
    sm_shape parts = factor->shape;
    parts.type = part;
    sm_value *unknown = sm_emit_splat(e, &parts, NAN);
    if (part != factor->shape.type)
        unknown = sm_emit_binary(e, SM_OP_COMPLEX, unknown, unknown);
    factor = sm_emit_select(e, sm_matrices_triangle(m, factor, SM_GE), factor,
                            sm_emit_splat(e, &factor->shape, 0));
    sm_value *failed = sm_subplan_compare(m->p, SM_NE, status, 0);
    for (int d = m->first; d < factor->shape.rank; d++)
        failed = sm_matrices_repeat(m, failed, d, factor->shape.dim[d]);
    return sm_emit_select(e, failed, unknown, factor);
}

static bool cholesky(sm_subplan *p, const sm_placement *tiles, bool cyclic)
{
    const sm_matrices m = sm_matrices_start(p, tiles);
    const sm_emitter *e = &p->emit;
    sm_value *a = sm_matrices_operand(&m, 0), *status = NULL;
    panels f = fold(&m, m.op.lower ? a : sm_matrices_transpose(&m, a), m.first, cyclic);
    for (int64_t j = 0; j < f.count; j++) {
        sm_value *own = cholesky_panel(&f, j);
        if (j) {
            sm_value *counted = sm_subplan_with(p, SM_OP_ADD, own, (double)(j * f.width));
            counted = sm_emit_select(e, sm_subplan_compare(p, SM_EQ, own, 0), own, counted);
            own = sm_emit_select(e, sm_subplan_compare(p, SM_EQ, status, 0), counted, status);
        }
        status = sm_subplan_place(p, own, sm_matrices_whole(&m, own));
    }
    sm_value *factor = unfold(&f);
    if (p->node->op == SM_OP_CHOLESKY)
        factor = cleared(&m, factor, status);
    else
        sm_matrices_define(&m, 1, status, sm_matrices_whole(&m, status));
    define_factor(&m, m.op.lower ? factor : sm_matrices_transpose(&m, factor));
    return true;
}

bool sm_cholesky_in_place(sm_subplan *p, const sm_placement *tiles)
{
    return cholesky(p, tiles, false);
}

bool sm_cholesky_cyclic(sm_subplan *p, const sm_placement *tiles)
{
    return cholesky(p, tiles, true);
}

/* LU. The columns are folded, so that rows are swapped within each device. */

static sm_value *take_rows(const sm_matrices *m, sm_value *x, sm_value *rows)
{
    int64_t dims[SM_MAX_RANK], sizes[SM_MAX_RANK];
    for (int d = 0; d < x->shape.rank; d++) {
        dims[d] = d;
        sizes[d] = d <= m->first ? 1 : x->shape.dim[d];
    }
    const sm_attr attrs[] = {
        {SM_ATTR_SLICE_SIZES, {sizes, x->shape.rank}},
        {SM_ATTR_WINDOW_DIMS, {dims + m->first + 1, x->shape.rank - m->first - 1}},
        {SM_ATTR_COLLAPSED_DIMS, SM_INTS(m->first)},
        {SM_ATTR_INDEX_MAP, SM_INTS(m->first)},
        {SM_ATTR_INDEX_VECTOR_DIM, SM_INTS(m->first + 1)},
        {SM_ATTR_OPERAND_BATCH, {dims, m->first}},
        {SM_ATTR_INDICES_BATCH, {dims, m->first}}};
    return sm_subplan_apply(m->p, SM_OP_GATHER, SM_VALUES(x, rows), attrs, SM_COUNT(attrs),
                            &x->shape);
}

/* The results of an LU factorisation other than the factors, as far as it has got. */
typedef struct {
    sm_values pivots; /* of each panel, counted from 0 */
    sm_value *permutation;
    sm_value *first_zero; /* on the diagonal, counted from 1; INT32_MAX if there is none */
} pivoting;

/* Records the pivots of a panel that starts in row `start`, and gives the new order of all rows. */
static sm_value *note_pivots(const sm_matrices *m, pivoting *so_far, const sm_node *panel,
                             int64_t start)
{
    sm_subplan *p = m->p;
    const sm_emitter *e = &p->emit;
    sm_value *pivots = sm_subplan_with(p, SM_OP_ADD, panel->results[1], (double)start);
    SM_PUSH(p->arena, so_far->pivots, sm_subplan_place(p, pivots, sm_matrices_whole(m, pivots)));
    sm_value *rows = sm_subplan_index(p, &so_far->permutation->shape, m->first, SM_S32);
    rows = sm_subplan_update(
        p, rows, sm_subplan_with(p, SM_OP_ADD, panel->results[2], (double)start), SM_INTS(start));
    const sm_placement *whole = sm_matrices_whole(m, rows);
    sm_subplan_place(p, rows, whole);
    so_far->permutation = sm_subplan_place(p, take_rows(m, so_far->permutation, rows), whole);

    const sm_span pivoted = {0, pivots->shape.dim[m->first]};
    sm_value *block = sm_matrices_box(m, panel->results[0], SM_SPANS(pivoted, pivoted));
    sm_value *is_zero = sm_emit_binary(e, SM_OP_AND, sm_matrices_triangle(m, block, SM_EQ),
                                       sm_subplan_compare(p, SM_EQ, block, 0));
    sm_value *places = sm_subplan_index(p, &block->shape, m->first, SM_S32);
    places = sm_emit_select(e, is_zero, sm_subplan_with(p, SM_OP_ADD, places, (double)start + 1),
                            sm_emit_identity(e, &places->shape, SM_MIN));
    sm_value *first = sm_emit_reduce(e, places, SM_INTS(m->first, m->first + 1), SM_MIN);
    first = sm_emit_binary(e, SM_OP_MINIMUM, first, so_far->first_zero);
    so_far->first_zero = sm_subplan_place(p, first, sm_matrices_whole(m, first));
    return rows;
}

static void lu_panel(panels *f, pivoting *so_far, int64_t j)
{
    const sm_matrices *m = &f->m;
    sm_subplan *p = m->p;
    const int64_t start = j * f->width, size = sm_min(f->width, f->extent - start);
    const int64_t height = m->op.rows - start, rank = sm_min(size, height);
    sm_value *panel =
        shared_box(f, f->matrix, SM_SPANS({start, m->op.rows}, {j, j + 1}, {0, size}));
    const sm_shape shapes[] = {panel->shape,
                               sm_matrices_shape(panel, m->first, SM_S32, SM_INTS(rank)),
                               sm_matrices_shape(panel, m->first, SM_S32, SM_INTS(height))};
    const sm_node *call = sm_matrices_call(m, "LuDecomposition", "", SM_VALUES(panel), shapes, 3);
    panel = sm_subplan_place(p, call->results[0], sm_matrices_whole(m, panel));
    f->matrix = sm_subplan_place(p, take_rows(m, f->matrix, note_pivots(m, so_far, call, start)),
                                 sm_subplan_home(p, f->matrix));
    overwrite(f, sm_matrices_repeat(m, panel, f->folded, 1), SM_INTS(start, j, 0));
    if (j + 1 == f->count)
        return;
    const sm_span later = {j + 1, f->count}, all = {0, f->width}, top = {0, rank};
    const sm_matrix_op how = {
        .left = true, .lower = true, .unit_diagonal = true, .transpose = SM_NO_TRANSPOSE};
    sm_value *upper = solve_panels(
        f, &how, sm_matrices_box(m, panel, SM_SPANS(top, top)),
        sm_matrices_box(m, f->matrix, SM_SPANS({start, start + rank}, later, all)), j + 1);
    overwrite(f, upper, SM_INTS(start, j + 1, 0));
    if (rank == height)
        return;
    sm_value *lower = sm_matrices_box(m, panel, SM_SPANS({rank, height}, top));
    sm_value *rest =
        sm_matrices_box(m, f->matrix, SM_SPANS({start + rank, m->op.rows}, later, all));
    rest = sm_emit_binary(&p->emit, SM_OP_SUBTRACT, rest,
                          sm_matrices_product(m, m->first, lower, m->first + 1, upper, m->first));
    overwrite(f, rest, SM_INTS(start + rank, j + 1, 0));
}

static bool lu(sm_subplan *p, const sm_placement *tiles, bool cyclic)
{
    const sm_matrices m = sm_matrices_start(p, tiles);
    const sm_emitter *e = &p->emit;
    sm_value *a = sm_matrices_operand(&m, 0);
    panels f = fold(&m, a, m.first + 1, cyclic);
    const sm_shape rows = sm_matrices_shape(a, m.first, SM_S32, SM_INTS(m.op.rows));
    const sm_shape batch = sm_matrices_shape(a, m.first, SM_S32, (sm_ints){0});
    pivoting found = {.permutation = sm_subplan_index(p, &rows, m.first, SM_S32),
                      .first_zero = sm_emit_identity(e, &batch, SM_MIN)};
    for (int64_t j = 0; j < f.count && j * f.width < m.op.rows; j++)
        lu_panel(&f, &found, j);
    define_factor(&m, unfold(&f));
    sm_value *pivots = sm_emit_concatenate(e, found.pivots.at, found.pivots.count, m.first);
    sm_value *last = found.permutation;
    if (p->node->results[2]->shape.rank == m.first) { /* LAPACK's form */
        pivots = sm_subplan_with(p, SM_OP_ADD, pivots, 1);
        last = sm_emit_select(e, sm_subplan_compare(p, SM_EQ, found.first_zero, INT32_MAX),
                              sm_emit_splat(e, &batch, 0), found.first_zero);
    }
    sm_matrices_define(&m, 1, pivots, sm_matrices_whole(&m, pivots));
    sm_matrices_define(&m, 2, last, sm_matrices_whole(&m, last));
    return true;
}

bool sm_lu_in_place(sm_subplan *p, const sm_placement *tiles)
{
    return lu(p, tiles, false);
}

bool sm_lu_cyclic(sm_subplan *p, const sm_placement *tiles)
{
    return lu(p, tiles, true);
}

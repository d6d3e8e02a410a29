/* Each factorisation is multiplied out again, for one problem of a batch. */
#include "tests/support/kernels.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "base/text/scanner.h"
#include "tests/support/hlo.h"

enum { MOST = 9, CHECKED = 1, NONE = -1 };

/* A batch of 3 goes to LAPACK. One of 7 is solved in the lanes of vectors, if it can be. */
static int64_t batch_size;

typedef struct {
    int64_t rows, columns;
    double complex at[MOST][MOST];
} matrix;

static matrix identity(int64_t rows, int64_t columns)
{
    matrix a = {.rows = rows, .columns = columns};
    for (int i = 0; i < sm_min(rows, columns); i++)
        a.at[i][i] = 1;
    return a;
}

static matrix times(matrix a, matrix b)
{
    assert_int_equal(a.columns, b.rows);
    matrix product = {.rows = a.rows, .columns = b.columns};
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < b.columns; j++)
            for (int k = 0; k < a.columns; k++)
                product.at[i][j] += a.at[i][k] * b.at[k][j];
    return product;
}

static matrix flipped(matrix a, bool conjugate)
{
    matrix b = {.rows = a.columns, .columns = a.rows};
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++)
            b.at[j][i] = conjugate ? conj(a.at[i][j]) : a.at[i][j];
    return b;
}

static matrix adjoint(matrix a)
{
    return flipped(a, true);
}

/* Keeps the diagonals from `low` to `high`, counted upwards from the main one. */
static matrix band(matrix a, int low, int high)
{
    for (int i = 0; i < MOST; i++)
        for (int j = 0; j < MOST; j++)
            a.at[i][j] *= low <= j - i && j - i <= high;
    return a;
}

static matrix with_unit_diagonal(matrix a)
{
    for (int i = 0; i < MOST; i++)
        a.at[i][i] = 1;
    return a;
}

static matrix resized(matrix a, int64_t rows, int64_t columns)
{
    a.rows = rows;
    a.columns = columns;
    return a;
}

static matrix diagonal(matrix column)
{
    matrix a = {.rows = column.rows, .columns = column.rows};
    for (int i = 0; i < a.rows; i++)
        a.at[i][i] = column.at[i][0];
    return a;
}

/* The product of the reflectors that lie under the diagonal `shift` below the main one. */
static matrix reflections(matrix a, matrix taus, int shift)
{
    matrix q = identity(a.rows, a.rows);
    for (int k = 0; k < taus.rows; k++) {
        matrix h = identity(a.rows, a.rows);
        a.at[k + shift][k] = 1;
        for (int i = k + shift; i < a.rows; i++)
            for (int j = k + shift; j < a.rows; j++)
                h.at[i][j] -= taus.at[k][0] * a.at[i][k] * conj(a.at[j][k]);
        q = times(q, h);
    }
    return q;
}

/* The checked problem's part of a tensor. Vectors are columns. */
static matrix member(const sm_view *view)
{
    const sm_box *box = &view->box;
    matrix a = {.rows = box->rank > 1 ? box->span[1].stop : 1,
                .columns = box->rank > 2 ? box->span[2].stop : 1};
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++)
            a.at[i][j] = kernel_complex(view, (int64_t[]){CHECKED, i, j});
    return a;
}

typedef struct {
    kernel_case *c;
    sm_type type;
    bool is_complex;
    int64_t m, n, k;
    sm_shape declared[KERNEL_RESULTS];
    int result_count;
    matrix in[4], out[KERNEL_RESULTS];
} problem;

static void assert_close(const problem *p, matrix a, matrix b)
{
    assert_true(a.rows == b.rows && a.columns == b.columns);
    double tolerance = sm_type_component(p->type) == SM_F32 ? 1e-3 : 1e-11;
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++)
            if (!(cabs(a.at[i][j] - b.at[i][j]) <= tolerance * (1 + cabs(b.at[i][j]))))
                fail_msg("round %d: element %d, %d is wrong", p->c->round, i, j);
}

static problem *new_problem(kernel_case *c, bool square)
{
    static const sm_type types[] = {SM_F32, SM_F64, SM_C64, SM_C128};
    problem *p = SM_NEW(c->arena, problem, 1);
    batch_size = c->round / 4 % 2 ? 7 : 3;
    p->c = c;
    p->type = types[c->round % 4];
    p->is_complex = c->round % 4 >= 2;
    p->m = kernel_draw(c, 1, MOST);
    p->n = square ? p->m : kernel_draw(c, 1, MOST);
    p->k = sm_min(p->m, p->n);
    return p;
}

static sm_shape batch_of(sm_type type, int64_t rows, int64_t columns)
{
    return (sm_shape){type, 1 + (rows != NONE) + (columns != NONE), {batch_size, rows, columns}};
}

static sm_view *takes(problem *p, int64_t rows, int64_t columns)
{
    sm_shape shape = batch_of(p->type, rows, columns);
    return kernel_operand(p->c, &shape, -2, 2);
}

/* A square operand with a real diagonal that outweighs the rest. */
static void takes_dominant(problem *p, int64_t n)
{
    const sm_view *a = takes(p, n, n);
    for (int64_t i = 0; i < n; i++)
        sm_scalar_set_real(p->type, a->data + sm_view_offset(a, (int64_t[]){CHECKED, i, i}),
                           3.0 * MOST);
}

static void gives(problem *p, sm_type type, int64_t rows, int64_t columns)
{
    p->declared[p->result_count++] = batch_of(type, rows, columns);
}

static void run(problem *p, sm_op op)
{
    kernel_case *c = p->c;
    sm_box boxes[KERNEL_RESULTS];
    int64_t first = kernel_draw(c, 0, CHECKED);
    kernel_build(c, op, p->declared, p->result_count);
    for (int i = 0; i < c->node.operand_count; i++) {
        c->needed[i] = c->whole[i].box;
        c->needed[i].span[0].start = first;
        p->in[i] = member(&c->whole[i]);
    }
    for (int i = 0; i < p->result_count; i++) {
        boxes[i] = sm_box_whole(&p->declared[i]);
        boxes[i].span[0].start = first;
    }
    const sm_view *results = kernel_run(c, boxes);
    for (int i = 0; i < p->result_count; i++)
        p->out[i] = member(&results[i]);
}

static void call(problem *p, const char *target, const char *config)
{
    p->c->node.target = target;
    p->c->node.config = sm_bytes_of(config);
    kernel_number(p->c, SM_ATTR_BATCH_RANK, 1);
    run(p, SM_OP_CUSTOM_CALL);
}

static const char *lapack(const problem *p, const char *name)
{
    return sm_format(p->c->arena, "lapack_%c%s_ffi", "sdcz"[p->c->round % 4], name);
}

static void call_with_status(problem *p, const char *name, const char *config)
{
    gives(p, SM_S32, NONE, NONE);
    call(p, lapack(p, name), config);
    assert_true(p->out[p->result_count - 1].at[0][0] == 0);
}

static matrix hermitian(matrix a, bool lower)
{
    a = lower ? a : adjoint(a);
    for (int i = 0; i < a.rows; i++)
        for (int j = i; j < a.rows; j++)
            a.at[i][j] = i == j ? creal(a.at[i][i]) : conj(a.at[j][i]);
    return a;
}

static void cholesky(kernel_case *c)
{
    problem *p = new_problem(c, true);
    bool lower = kernel_draw(c, 0, 1), is_op = kernel_draw(c, 0, 1);
    takes_dominant(p, p->n);
    gives(p, p->type, p->n, p->n);
    if (is_op) {
        kernel_number(c, SM_ATTR_LOWER, lower);
        run(p, SM_OP_CHOLESKY);
    } else {
        call_with_status(p, "potrf", lower ? "{uplo = 76 : ui8}" : "{uplo = 85 : ui8}");
    }
    matrix l = lower ? p->out[0] : adjoint(p->out[0]);
    l = is_op ? l : band(l, -MOST, 0);
    assert_close(p, times(l, adjoint(l)), hermitian(p->in[0], lower));
}

static void triangular_solve(kernel_case *c)
{
    problem *p = new_problem(c, false);
    bool left = kernel_draw(c, 0, 1), lower = kernel_draw(c, 0, 1);
    bool unit = sm_max(p->m, p->n) < 6 && kernel_draw(c, 0, 1);
    int64_t transpose = kernel_draw(c, SM_NO_TRANSPOSE, SM_ADJOINT);
    takes_dominant(p, left ? p->m : p->n);
    takes(p, p->m, p->n);
    gives(p, p->type, p->m, p->n);
    if (kernel_draw(c, 0, 1)) {
        kernel_number(c, SM_ATTR_LEFT_SIDE, left);
        kernel_number(c, SM_ATTR_LOWER, lower);
        kernel_number(c, SM_ATTR_UNIT_DIAGONAL, unit);
        kernel_number(c, SM_ATTR_TRANSPOSE_A, transpose);
        run(p, SM_OP_TRIANGULAR_SOLVE);
    } else {
        call(p, lapack(p, "trsm"),
             sm_format(c->arena,
                       "{diag = %d : ui8, side = %d : ui8, trans_x = %d : ui8, uplo = %d : ui8}",
                       "NU"[unit], "RL"[left], " NTC"[transpose], "UL"[lower]));
    }
    matrix a = lower ? band(p->in[0], -MOST, 0) : band(p->in[0], 0, MOST);
    a = unit ? with_unit_diagonal(a) : a;
    a = transpose == SM_NO_TRANSPOSE ? a : flipped(a, transpose == SM_ADJOINT);
    assert_close(p, left ? times(a, p->out[0]) : times(p->out[0], a), p->in[1]);
}

static void tridiagonal_solve(kernel_case *c)
{
    problem *p = new_problem(c, false);
    for (int i = 0; i < 4; i++) {
        takes(p, p->m, i < 3 ? NONE : p->n);
        gives(p, p->type, p->m, i < 3 ? NONE : p->n);
    }
    for (int64_t i = 0; i < batch_size * p->m; i++)
        sm_scalar_set_real(p->type, c->whole[1].data + i * sm_type_size(p->type), 7);
    call_with_status(p, "gtsv", "{}");
    matrix a = diagonal(p->in[1]);
    for (int i = 1; i < p->m; i++) {
        a.at[i][i - 1] = p->in[0].at[i][0];
        a.at[i - 1][i] = p->in[2].at[i - 1][0];
    }
    assert_close(p, times(a, p->out[3]), p->in[3]);
}

static void lu(kernel_case *c)
{
    problem *p = new_problem(c, false);
    bool for_tpu = kernel_draw(c, 0, 1);
    takes(p, p->m, p->n);
    gives(p, p->type, p->m, p->n);
    gives(p, SM_S32, p->k, NONE);
    gives(p, SM_S32, for_tpu ? p->m : NONE, NONE);
    call(p, for_tpu ? "LuDecomposition" : lapack(p, "getrf"), "");
    matrix swaps = identity(p->m, p->m);
    for (int i = 0; i < p->k; i++) {
        int other = (int)creal(p->out[1].at[i][0]) - !for_tpu;
        matrix before = swaps;
        memcpy(swaps.at[i], before.at[other], sizeof *swaps.at);
        memcpy(swaps.at[other], before.at[i], sizeof *swaps.at);
    }
    for (int i = 0; for_tpu && i < p->m; i++)
        assert_true(swaps.at[i][(int)creal(p->out[2].at[i][0])] == 1);
    matrix l = resized(with_unit_diagonal(band(p->out[0], -MOST, 0)), p->m, p->k);
    matrix u = resized(band(p->out[0], 0, MOST), p->k, p->n);
    assert_close(p, times(l, u), times(swaps, p->in[0]));
}

static void qr(kernel_case *c)
{
    problem *p = new_problem(c, false);
    bool pivots = kernel_draw(c, 0, 1);
    takes(p, p->m, p->n);
    gives(p, p->type, p->m, p->n);
    if (pivots) {
        gives(p, SM_S32, p->n, NONE);
        kernel_operand(c, &p->declared[1], 0, 0);
    }
    gives(p, p->type, p->k, NONE);
    call(p, pivots ? lapack(p, "geqp3") : kernel_draw(c, 0, 1) ? lapack(p, "geqrf") : "Qr", "");
    matrix order = {.rows = p->n, .columns = p->n};
    for (int j = 0; j < p->n; j++)
        order.at[pivots ? (int)creal(p->out[1].at[j][0]) - 1 : j][j] = 1;
    matrix q = reflections(p->out[0], p->out[1 + pivots], 0);
    assert_close(p, times(q, band(p->out[0], 0, MOST)), times(p->in[0], order));
}

static void householder_products(kernel_case *c)
{
    problem *p = new_problem(c, false);
    int64_t form = kernel_draw(c, 0, 5), rows = form < 2 ? p->m : p->n;
    bool left = form < 2, transpose = form % 2, multiplies = form < 4;
    takes(p, rows, p->k);
    takes(p, kernel_draw(c, 0, sm_min(p->k, 2)), NONE);
    if (multiplies) {
        takes(p, p->m, p->n);
        gives(p, p->type, p->m, p->n);
        call(p, lapack(p, p->is_complex ? "unmqr" : "ormqr"),
             sm_format(c->arena, "{left = %s, transpose = %s}", left ? "true" : "false",
                       transpose ? "true" : "false"));
    } else {
        gives(p, p->type, rows, p->k);
        call(p,
             form == 4 ? lapack(p, p->is_complex ? "ungqr" : "orgqr")
                       : "ProductOfElementaryHouseholderReflectors",
             "");
    }
    matrix q = reflections(p->in[0], p->in[1], 0);
    if (multiplies) {
        q = transpose ? adjoint(q) : q;
        assert_close(p, p->out[0], left ? times(q, p->in[2]) : times(p->in[2], q));
    } else {
        assert_close(p, p->out[0], resized(q, rows, p->k));
    }
}

static void hessenberg(kernel_case *c)
{
    problem *p = new_problem(c, true);
    takes(p, p->n, p->n);
    gives(p, p->type, p->n, p->n);
    gives(p, p->type, p->n - 1, NONE);
    call_with_status(p, "gehrd",
                     sm_format(c->arena, "{high = %d : i32, low = 1 : i32}", (int)p->n));
    matrix q = reflections(p->out[0], p->out[1], 1);
    assert_close(p, times(q, band(p->out[0], -1, MOST)), times(p->in[0], q));
}

static void tridiagonal(kernel_case *c)
{
    problem *p = new_problem(c, true);
    takes_dominant(p, p->n);
    gives(p, p->type, p->n, p->n);
    gives(p, sm_type_component(p->type), p->n, NONE);
    gives(p, sm_type_component(p->type), p->n - 1, NONE);
    gives(p, p->type, p->n - 1, NONE);
    call_with_status(p, p->is_complex ? "hetrd" : "sytrd", "{uplo = 76 : ui8}");
    matrix q = reflections(p->out[0], p->out[3], 1), t = diagonal(p->out[1]);
    for (int i = 1; i < p->n; i++)
        t.at[i][i - 1] = t.at[i - 1][i] = p->out[2].at[i - 1][0];
    assert_close(p, times(q, t), times(hermitian(p->in[0], true), q));
}

static void eigh(kernel_case *c)
{
    problem *p = new_problem(c, true);
    bool lower = kernel_draw(c, 0, 1);
    takes_dominant(p, p->n);
    gives(p, p->type, p->n, p->n);
    gives(p, sm_type_component(p->type), p->n, NONE);
    if (kernel_draw(c, 0, 1))
        call(p, "Eigh", lower ? "1,1,100,1e-6" : "0,1,100,1e-6");
    else
        call_with_status(p, p->is_complex ? "heevd" : "syevd",
                         sm_format(c->arena, "{mode = 86 : ui8, uplo = %d : ui8}", "UL"[lower]));
    assert_close(p, times(times(p->out[0], diagonal(p->out[1])), adjoint(p->out[0])),
                 hermitian(p->in[0], lower));
}

static void svd(kernel_case *c)
{
    problem *p = new_problem(c, false);
    bool full = kernel_draw(c, 0, 1);
    takes(p, p->m, p->n);
    gives(p, p->type, p->m, p->n);
    gives(p, sm_type_component(p->type), p->k, NONE);
    gives(p, p->type, p->m, full ? p->m : p->k);
    gives(p, p->type, full ? p->n : p->k, p->n);
    call_with_status(p, kernel_draw(c, 0, 1) ? "gesdd" : "gesvd",
                     full ? "{mode = 65 : ui8}" : "{mode = 83 : ui8}");
    matrix s = resized(diagonal(p->out[1]), p->out[2].columns, p->out[3].rows);
    assert_close(p, times(times(p->out[2], s), p->out[3]), p->in[0]);
}

static void eig(kernel_case *c)
{
    problem *p = new_problem(c, true);
    takes(p, p->n, p->n);
    for (int i = p->is_complex; i < 2; i++)
        gives(p, p->type, p->n, NONE);
    for (int side = 0; side < 2; side++)
        gives(p, c->round % 2 ? SM_C128 : SM_C64, p->n, p->n);
    call_with_status(p, "geev", "{compute_left = 86 : ui8, compute_right = 86 : ui8}");
    matrix w = diagonal(p->out[0]), left = adjoint(p->out[2 - p->is_complex]);
    matrix right = p->out[3 - p->is_complex];
    for (int i = 0; !p->is_complex && i < p->n; i++)
        w.at[i][i] += I * p->out[1].at[i][0];
    assert_close(p, times(p->in[0], right), times(right, w));
    assert_close(p, times(left, p->in[0]), times(w, left));
    assert_close(p, band(times(adjoint(right), right), 0, 0), identity(p->n, p->n));
}

static void schur(kernel_case *c)
{
    problem *p = new_problem(c, true);
    takes(p, p->n, p->n);
    for (int i = 0; i < 4 - p->is_complex; i++)
        gives(p, p->type, p->n, i < 2 ? p->n : NONE);
    gives(p, SM_S32, NONE, NONE);
    call_with_status(p, "gees", "{mode = 86 : ui8, sort = 78 : ui8}");
    matrix t = band(p->out[0], p->is_complex ? 0 : -1, MOST);
    assert_close(p, times(times(p->out[1], t), adjoint(p->out[1])), p->in[0]);
}

static void no_answer_gives_nan(kernel_case *c)
{
    problem *p = new_problem(c, true);
    const sm_view *a = takes(p, p->n, p->n);
    bool is_eigh = kernel_draw(c, 0, 1);
    sm_scalar_set_real(p->type, a->data + sm_view_offset(a, (int64_t[]){CHECKED, 0, 0}),
                       is_eigh ? INFINITY : -1);
    gives(p, p->type, p->n, p->n);
    if (is_eigh) {
        gives(p, sm_type_component(p->type), p->n, NONE);
        call(p, "Eigh", "1,1,100,1e-6");
    } else {
        run(p, SM_OP_CHOLESKY);
    }
    assert_true(isnan(creal(p->out[0].at[p->n - 1][p->n - 1])));
}

static sm_status prepare(sm_arena *arena, const char *result, const char *attributes)
{
    const sm_graph *graph = hlo_graph(
        arena,
        sm_format(arena,
                  "HloModule f\nENTRY f {\n a = f32[2,3] parameter(0)\n t = f32[2] parameter(1)\n"
                  "ROOT r = %s custom-call(a, t), %s\n}",
                  result, attributes));
    const sm_node *node = graph->body->results.at[0]->node;
    sm_view operands[2];
    for (int i = 0; i < SM_COUNT(operands); i++)
        operands[i] = (sm_view){.type = SM_F32, .box = sm_box_whole(&node->operands[i]->shape)};
    sm_view *results = SM_NEW(arena, sm_view, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        results[i].box = sm_box_whole(&node->results[i]->shape);
    sm_kernel kernel;
    return sm_kernel_prepare(arena,
                             &(sm_call){.node = node, .operands = operands, .results = results},
                             &kernel, &fixture_error);
}

static void bad_calls_are_refused(void **state)
{
    assert_refused(prepare(*state, "f32[2,3]",
                           "custom_call_target=\"my_kernel\", "
                           "metadata={source_file=\"model.py\" source_line=12}"),
                   "(model.py:12): there is no kernel for the custom call 'my_kernel'");
    assert_refused(prepare(*state, "f32[2,3]", "custom_call_target=\"lapack_sorgqr_ffi\""),
                   "cannot take (f32[2,3], f32[2]) to (f32[2,3])");
    assert_refused(prepare(*state, "f32[9]", "custom_call_target=\"Qr\""), "cannot take");
    assert_refused(prepare(*state, "f32[2,3]", "custom_call_target=\"lapack_spotrf_ffi\""),
                   "needs 'uplo'");
    assert_refused(
        prepare(*state, "f32[2,3]",
                "custom_call_target=\"lapack_spotrf_ffi\", backend_config={uplo = 0 : ui8}"),
        "a letter in 'LU'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        kernel_test(cholesky, 120),
        kernel_test(triangular_solve, 400),
        kernel_test(tridiagonal_solve, 80),
        kernel_test(lu, 120),
        kernel_test(qr, 120),
        kernel_test(householder_products, 240),
        kernel_test(hessenberg, 80),
        kernel_test(tridiagonal, 80),
        kernel_test(eigh, 120),
        kernel_test(svd, 160),
        kernel_test(eig, 80),
        kernel_test(schur, 80),
        kernel_test(no_answer_gives_nan, 40),
        arena_test(bad_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

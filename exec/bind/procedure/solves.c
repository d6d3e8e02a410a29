/* The textbook algorithms, fully unrolled. Each lane has one matrix of the batch or, in a solve,
 * one right-hand side. Pivoting selects between rows, so there are no branches. */
#include "exec/bind/procedure/solves.h"

#include <math.h>

#include "exec/codegen/elementwise.h"
#include "exec/kernels/lapack/targets.h"
#include "sharding/placement.h"

enum { MOST_ORDER = 8 };

typedef sm_code_value value;

typedef struct {
    sm_routine *routine; /* or NULL */
    int options[SM_MAX_OPTIONS];
} method;

static method method_of(sm_arena *arena, const sm_node *node)
{
    method found = {0};
    const sm_target *target;
    sm_error ignored; /* preparing the kernel reports it */
    if (sm_target_find(arena, node, &target, found.options, &ignored) == SM_OK)
        found.routine = target->run;
    return found;
}

int64_t sm_solve_size(sm_arena *arena, const sm_node *node, int lanes)
{
    const sm_value *a = node->operand_count ? node->operands[0] : NULL;
    if (!a || a->shape.rank < 2 || (a->shape.type != SM_F32 && a->shape.type != SM_F64))
        return 0;
    const int64_t n = a->shape.dim[a->shape.rank - 1];
    if (n < 1 || n > MOST_ORDER || a->shape.dim[a->shape.rank - 2] != n)
        return 0;
    sm_routine *routine = method_of(arena, node).routine;
    if (routine == sm_run_trsm)
        return sm_ceil_div(node->results[0]->placement->largest, n * lanes) * (2 * n * n + 4);
    const int64_t vectors = sm_ceil_div(a->placement->largest, n * n * lanes);
    if (routine == sm_run_potrf || routine == sm_run_cholesky)
        return vectors * (n * n * n / 3 + 4 * n * n);
    return routine == sm_run_getrf ? vectors * (2 * n * n * n + 4 * n * n) : 0;
}

bool sm_has_whole_matrices(const sm_call *call)
{
    const sm_box *a = &call->operands->box;
    const int64_t n = call->node->operands[0]->shape.dim[a->rank - 1];
    return sm_span_length(a->span[a->rank - 2]) == n && sm_span_length(a->span[a->rank - 1]) == n;
}

/* x - y * z */
static value less_product(sm_code *code, value x, value y, value z)
{
    return sm_code_fma(code, sm_code_unary(code, SM_OP_NEGATE, y), z, x);
}

/* The elements first + e * step, for each e of the group. */
static sm_lane_group strided(sm_registers *r, sm_lane_group group, int first, int step)
{
    int *elements = SM_NEW(r->arena, int, group.count);
    for (int i = 0; i < group.count; i++)
        elements[i] = first + group.elements[i] * step;
    return (sm_lane_group){elements, group.count};
}

/* Factorisations */

/* Some matrices of a batch, one in each lane. `status` is LAPACK's `info`. */
typedef struct {
    sm_code *code;
    int n;
    value at[MOST_ORDER][MOST_ORDER], pivots[MOST_ORDER], status;
} matrices;

static void note_failure(matrices *m, value failed, int column)
{
    sm_code *code = m->code;
    const value is_first =
        sm_code_compare(code, SM_EQ, m->status, sm_code_integer(code, SM_S32, 0));
    m->status = sm_code_select(code, sm_code_binary(code, SM_OP_AND, is_first, failed),
                               sm_code_integer(code, SM_S32, column + 1), m->status);
}

/* Works on the lower triangle. */
static void factor_cholesky(matrices *m)
{
    sm_code *code = m->code;
    for (int j = 0; j < m->n; j++) {
        const value positive =
            sm_code_compare(code, SM_GT, m->at[j][j], sm_code_real(code, m->at[j][j].type, 0));
        note_failure(m, sm_code_unary(code, SM_OP_NOT, positive), j);
        m->at[j][j] = sm_code_unary(code, SM_OP_SQRT, m->at[j][j]);
        for (int i = j + 1; i < m->n; i++) {
            m->at[i][j] = sm_code_binary(code, SM_OP_DIVIDE, m->at[i][j], m->at[j][j]);
            for (int k = j + 1; k <= i; k++)
                m->at[i][k] = less_product(code, m->at[i][k], m->at[i][j], m->at[k][j]);
        }
    }
}

/* As HLO has it: zeros in the other triangle, and all NaNs if there is no factor. */
static void finish_cholesky(matrices *m)
{
    sm_code *code = m->code;
    const sm_type type = m->at[0][0].type;
    const value failed = sm_code_convert(code, m->status, SM_PRED);
    for (int i = 0; i < m->n; i++)
        for (int j = 0; j < m->n; j++)
            m->at[i][j] = sm_code_select(code, failed, sm_code_real(code, type, NAN),
                                         j > i ? sm_code_real(code, type, 0) : m->at[i][j]);
}

/* Swaps row j with the first that has the largest element in column j. Pivots count from 1. */
static void pivot(matrices *m, int j)
{
    sm_code *code = m->code;
    value largest = sm_code_unary(code, SM_OP_ABS, m->at[j][j]);
    m->pivots[j] = sm_code_integer(code, SM_S32, j + 1);
    for (int i = j + 1; i < m->n; i++) {
        const value size = sm_code_unary(code, SM_OP_ABS, m->at[i][j]);
        const value wins = sm_code_compare(code, SM_GT, size, largest);
        largest = sm_code_select(code, wins, size, largest);
        m->pivots[j] =
            sm_code_select(code, wins, sm_code_integer(code, SM_S32, i + 1), m->pivots[j]);
    }
    for (int i = j + 1; i < m->n; i++) {
        const value chosen =
            sm_code_compare(code, SM_EQ, m->pivots[j], sm_code_integer(code, SM_S32, i + 1));
        for (int k = 0; k < m->n; k++) {
            const value upper = m->at[j][k];
            m->at[j][k] = sm_code_select(code, chosen, m->at[i][k], upper);
            m->at[i][k] = sm_code_select(code, chosen, upper, m->at[i][k]);
        }
    }
}

static void factor_lu(matrices *m)
{
    sm_code *code = m->code;
    const sm_type type = m->at[0][0].type;
    for (int j = 0; j < m->n; j++) {
        pivot(m, j);
        const value singular =
            sm_code_compare(code, SM_EQ, m->at[j][j], sm_code_real(code, type, 0));
        note_failure(m, singular, j);
        const value divisor =
            sm_code_select(code, singular, sm_code_real(code, type, 1), m->at[j][j]);
        for (int i = j + 1; i < m->n; i++) {
            m->at[i][j] = sm_code_binary(code, SM_OP_DIVIDE, m->at[i][j], divisor);
            for (int k = j + 1; k < m->n; k++)
                m->at[i][k] = less_product(code, m->at[i][k], m->at[i][j], m->at[j][k]);
        }
    }
}

static void factor_group(sm_registers *r, const sm_call *call, const method *how, const sm_lane *a,
                         sm_lane_group group, sm_lane **results)
{
    const int n = (int)call->node->operands[0]->shape.dim[call->operands->box.rank - 1];
    const bool pivots = how->routine == sm_run_getrf, is_upper = !pivots && how->options[0] == 'U';
    matrices m = {.code = r->code, .n = n, .status = sm_code_integer(r->code, SM_S32, 0)};
    for (int e = 0; e < n * n; e++)
        m.at[is_upper ? e % n : e / n][is_upper ? e / n : e % n] =
            sm_registers_gather(r, a, strided(r, group, e, n * n));
    (pivots ? factor_lu : factor_cholesky)(&m);
    if (how->routine == sm_run_cholesky)
        finish_cholesky(&m);
    else
        sm_registers_assign(r, results[call->node->result_count - 1], group, m.status);
    for (int e = 0; e < n * n; e++)
        sm_registers_assign(r, results[0], strided(r, group, e, n * n),
                            m.at[is_upper ? e % n : e / n][is_upper ? e / n : e % n]);
    for (int j = 0; pivots && j < n; j++)
        sm_registers_assign(r, results[1], strided(r, group, j, n), m.pivots[j]);
}

/* Triangular solves */

/* Each of the group is a right-hand side: a column of b, or a row if the matrix is on the right.
 * That is a solve with the transposed matrix. */
static void solve_group(sm_registers *r, const sm_call *call, const method *how,
                        sm_lane *const *operands, sm_lane_group group, sm_lane *solution)
{
    const sm_box *b = &call->operands[1].box;
    const bool on_left = how->options[0] == 'L', transposes = (how->options[2] != 'N') == on_left;
    const bool forward = (how->options[1] == 'L') != transposes;
    const int n = (int)sm_span_length(b->span[b->rank - 1 - on_left]),
              sides = (int)sm_span_length(b->span[b->rank - 2 + on_left]);
    int *matrix = SM_NEW(r->arena, int, group.count), *first = SM_NEW(r->arena, int, group.count);
    for (int i = 0; i < group.count; i++) {
        matrix[i] = group.elements[i] / sides;
        first[i] = matrix[i] * n * sides + group.elements[i] % sides * (on_left ? 1 : n);
    }
    const sm_lane_group matrix_group = {matrix, group.count}, first_group = {first, group.count};
    value x[MOST_ORDER];
    for (int step = 0; step < n; step++) {
        const int i = forward ? step : n - 1 - step;
        const sm_lane_group unknown = strided(r, first_group, on_left ? i * sides : i, 1);
        x[i] = sm_registers_gather(r, operands[1], unknown);
        for (int earlier = 0; earlier <= step; earlier++) {
            const int k = forward ? earlier : n - 1 - earlier;
            const value entry = sm_registers_gather(
                r, operands[0],
                strided(r, matrix_group, transposes ? k * n + i : i * n + k, n * n));
            if (k != i)
                x[i] = less_product(r->code, x[i], entry, x[k]);
            else if (how->options[3] != 'U')
                x[i] = sm_code_binary(r->code, SM_OP_DIVIDE, x[i], entry);
        }
        sm_registers_assign(r, solution, unknown, x[i]);
    }
}

void sm_inline_solve(sm_registers *r, const sm_call *call, sm_lane *const *operands,
                     sm_lane **results)
{
    const method how = method_of(r->arena, call->node);
    const sm_box *a = &call->operands->box;
    const int64_t n = sm_span_length(a->span[a->rank - 1]);
    for (int i = 0; i < call->node->result_count; i++)
        results[i] = SM_NEW(r->arena, sm_lane, sm_box_elements(&call->results[i].box));
    const bool solves = how.routine == sm_run_trsm;
    const sm_box problems = {1, {{0, sm_box_elements(&call->results->box) / (solves ? n : n * n)}}};
    const sm_lane_groups groups = sm_registers_pack(r, &problems, call->results->type);
    for (int g = 0; g < groups.count; g++)
        if (solves)
            solve_group(r, call, &how, operands, groups.at[g], results[0]);
        else
            factor_group(r, call, &how, operands[0], groups.at[g], results);
}

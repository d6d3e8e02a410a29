/* Recognises the calls of linear algebra, and checks what the planner relies on in them. */
#include "ir/matrix_op.h"

#include <string.h>

#include "base/text/scanner.h"

/* With k the shorter side of a matrix and l the longer, a routine takes about
 * per_long * l * k^2 + per_short * k^3 flops (Golub and Van Loan, Matrix Computations). */
typedef struct {
    const char *names; /* LAPACK's without the letter of the type, and XLA's */
    sm_matrix_kind kind;
    sm_matrix_work work;
    double per_long, per_short;
    uint32_t in_place, vectors;
} routine;

static const routine routines[] = {
    {"potrf", SM_MATRIX_CHOLESKY, SM_NO_WORK, 0, 1.0 / 3, 1, 0},
    {"getrf LuDecomposition", SM_MATRIX_LU, SM_NO_WORK, 1, -1.0 / 3, 1, 0},
    {"trsm", SM_MATRIX_SOLVE, SM_NO_WORK, 0, 0, 1, 0},
    {"geqrf geqp3 orgqr ungqr Qr ProductOfElementaryHouseholderReflectors", SM_MATRIX_QR,
     SM_WORK_BY_COLUMNS, 2, -2.0 / 3, 1, 0},
    {"gesdd gesvd", SM_MATRIX_SVD, SM_WORK_BY_AREA, 6, 20, 1, 4 | 8},
    {"syevd heevd Eigh", SM_MATRIX_OTHER, SM_WORK_BY_AREA, 0, 9, 1, 0},
    {"geev", SM_MATRIX_OTHER, SM_WORK_BY_AREA, 0, 25, 0, 0},
    {"gees", SM_MATRIX_OTHER, SM_WORK_BY_EDGES, 0, 25, 1, 2},
    {"gehrd", SM_MATRIX_OTHER, SM_WORK_BY_EDGES, 0, 10.0 / 3, 1, 0},
    {"sytrd hetrd", SM_MATRIX_OTHER, SM_WORK_BY_EDGES, 0, 4.0 / 3, 1, 0},
    {"ormqr unmqr", SM_MATRIX_OTHER, SM_WORK_BY_EDGES, 0, 0, 1, 0},
    {"gtsv tridiagonal_solve_perturbed_ffi", SM_MATRIX_OTHER, SM_WORK_BY_EDGES, 0, 0, 0, 0},
};

static bool is_called(const sm_node *node, const char *names)
{
    const char *name = node->target;
    size_t length = strlen(name);
    const bool is_lapack =
        length == strlen("lapack_sgeev_ffi") || length == strlen("lapack_sgetrf_ffi");
    if (is_lapack && !strncmp(name, "lapack_", 7) && strchr("sdcz", name[7]) &&
        !strcmp(name + length - 4, "_ffi")) {
        name += 8;
        length -= 12;
    } else if (length < 6 && name[0] >= 'a') { /* a user's own call may have LAPACK's bare name */
        return false;
    }
    for (const char *word = names; *word; word += strspn(word, " ")) {
        const size_t size = strcspn(word, " ");
        if (size == length && !strncmp(word, name, length))
            return true;
        word += size;
    }
    return false;
}

bool sm_call_option(const sm_node *call, const char *key, int64_t *value)
{
    sm_scanner s = sm_scan(NULL, NULL, call->config);
    sm_error ignored;
    while (!(sm_scan_accept(&s, key) && sm_scan_accept(&s, "="))) {
        if (sm_scan_at_end(&s))
            return false;
        if (!sm_scan_word(&s, "").size)
            s.at++;
    }
    *value = sm_scan_accept(&s, "true");
    return *value || sm_scan_accept(&s, "false") || sm_scan_integer(&s, value, &ignored) == SM_OK;
}

/* An option that is one of `letters`. If it is not, the op is of no kind that the planner knows. */
static int letter(sm_matrix_op *op, const sm_node *call, const char *key, const char *letters)
{
    int64_t value;
    if (sm_call_option(call, key, &value) && value >= 'A' && value <= 'Z' &&
        strchr(letters, (int)value))
        return (int)value;
    op->kind = SM_MATRIX_OTHER;
    return 0;
}

static void read_options(sm_matrix_op *op, const sm_node *node)
{
    const sm_matrix_kind kind = op->kind;
    if (node->op != SM_OP_CUSTOM_CALL) {
        op->lower = sm_attr_int(node, SM_ATTR_LOWER);
        op->left = sm_attr_int(node, SM_ATTR_LEFT_SIDE);
        op->unit_diagonal = sm_attr_int(node, SM_ATTR_UNIT_DIAGONAL);
        op->transpose = (sm_transpose)sm_attr_int(node, SM_ATTR_TRANSPOSE_A);
        return;
    }
    if (kind == SM_MATRIX_CHOLESKY || kind == SM_MATRIX_SOLVE)
        op->lower = letter(op, node, "uplo", "LU") == 'L';
    if (kind == SM_MATRIX_SVD)
        op->mode = letter(op, node, "mode", "NSA");
    if (kind != SM_MATRIX_SOLVE)
        return;
    const int transpose = letter(op, node, "trans_x", "NTC");
    op->transpose = transpose == 'N'   ? SM_NO_TRANSPOSE
                    : transpose == 'T' ? SM_TRANSPOSE
                                       : SM_ADJOINT;
    op->left = letter(op, node, "side", "LR") == 'L';
    op->unit_diagonal = letter(op, node, "diag", "NU") == 'U';
}

static bool share_batch(sm_value *const *values, int count, const sm_shape *first, int batch_rank)
{
    for (int i = 0; i < count; i++)
        if (values[i]->shape.rank < batch_rank ||
            memcmp(values[i]->shape.dim, first->dim, (size_t)batch_rank * sizeof *first->dim) != 0)
            return false;
    return true;
}

/* Whether a value has this type, and these sizes after the batch. */
static bool has_form(const sm_matrix_op *op, const sm_value *value, sm_type type, sm_ints sizes)
{
    const sm_shape *shape = &value->shape;
    bool fits = shape->type == type && shape->rank == op->batch_rank + sizes.count;
    for (int k = 0; fits && k < sizes.count; k++)
        fits = shape->dim[op->batch_rank + k] == sizes.at[k];
    return fits;
}

static bool solve_fits(const sm_matrix_op *op, const sm_node *node)
{
    const sm_shape *a = &node->operands[0]->shape, *x = &node->results[0]->shape;
    return node->operand_count == 2 && node->result_count == 1 && op->rows == op->columns &&
           sm_shape_equal(x, &node->operands[1]->shape) && x->type == a->type &&
           x->rank == a->rank && x->dim[op->batch_rank + !op->left] == op->rows;
}

static bool svd_fits(const sm_matrix_op *op, const sm_node *node)
{
    const sm_type type = node->operands[0]->shape.type;
    const int64_t k = sm_min(op->rows, op->columns);
    return node->operand_count == 1 && node->result_count == 5 &&
           (op->mode != 'S' || (has_form(op, node->results[2], type, SM_INTS(op->rows, k)) &&
                                has_form(op, node->results[3], type, SM_INTS(k, op->columns))));
}

/* Whether the shapes are as the methods for split matrices take them to be. */
static bool shapes_fit(const sm_matrix_op *op, const sm_node *node)
{
    const sm_shape *a = &node->operands[0]->shape;
    const sm_ints none = {0};
    sm_value *const *results = node->results;
    if (op->kind == SM_MATRIX_SOLVE)
        return solve_fits(op, node);
    if (!sm_shape_equal(a, &results[0]->shape))
        return false;
    if (op->kind == SM_MATRIX_CHOLESKY)
        return op->rows == op->columns && node->operand_count == 1 &&
               (node->op == SM_OP_CHOLESKY ||
                (node->result_count == 2 && has_form(op, results[1], SM_S32, none)));
    if (op->kind == SM_MATRIX_LU)
        return node->operand_count == 1 && node->result_count == 3 && op->rows <= INT32_MAX &&
               has_form(op, results[1], SM_S32, SM_INTS(sm_min(op->rows, op->columns))) &&
               has_form(op, results[2], SM_S32,
                        is_called(node, "getrf") ? none : SM_INTS(op->rows));
    return op->kind != SM_MATRIX_SVD || svd_fits(op, node);
}

static double count_flops(const sm_matrix_op *op, const routine *r)
{
    const double k = (double)sm_min(op->rows, op->columns),
                 l = (double)sm_max(op->rows, op->columns);
    if (op->kind == SM_MATRIX_SOLVE)
        return k * k;
    if (op->mode == 'N')
        return 2 * (l + k) * k * k;
    /* A routine with no figures applies reflectors, or solves with a tridiagonal matrix. */
    if (r->per_long == 0 && r->per_short == 0)
        return r->in_place ? 4 * l * k : 8 * l;
    return (r->per_long * l + r->per_short * k) * k * k;
}

/* A routine that applies a matrix to its last operand treats the columns of that alike or, from the
 * right, the rows. */
static void find_sides(sm_matrix_op *op, const routine *r, const sm_node *node)
{
    const sm_shape *last = &node->operands[node->operand_count - 1]->shape;
    const int result = node->result_count == 5 ? 3 : 0; /* gtsv gives its diagonals first */
    int64_t left = op->left || !r->in_place;
    if (r->per_long != 0 || r->per_short != 0 || node->operand_count < 2 ||
        last->rank != op->batch_rank + 2 || !sm_shape_equal(last, &node->results[result]->shape) ||
        (r->kind == SM_MATRIX_OTHER && r->in_place && !sm_call_option(node, "left", &left)))
        return;
    op->sides_result = result;
    op->sides_dim = op->batch_rank + (left != 0);
}

static const routine *find_routine(const sm_node *node)
{
    if (node->op == SM_OP_CHOLESKY || node->op == SM_OP_TRIANGULAR_SOLVE)
        return &routines[node->op == SM_OP_CHOLESKY ? 0 : 2];
    for (int i = 0; node->op == SM_OP_CUSTOM_CALL && i < SM_COUNT(routines); i++)
        if (is_called(node, routines[i].names))
            return &routines[i];
    return NULL;
}

sm_matrix_op sm_matrix_op_of(const sm_node *node)
{
    enum { MOST_RESULTS = 8 };
    const routine *r = find_routine(node);
    if (!r || !node->operand_count || !node->result_count || node->result_count > MOST_RESULTS)
        return (sm_matrix_op){0};
    const sm_shape *a = &node->operands[0]->shape;
    const bool takes_diagonals = r == &routines[SM_COUNT(routines) - 1];
    const int batch_rank = a->rank - (takes_diagonals ? 1 : 2);
    if (batch_rank < sm_attr_int(node, SM_ATTR_BATCH_RANK) || !sm_type_is_inexact(a->type) ||
        !share_batch(node->operands, node->operand_count, a, batch_rank) ||
        !share_batch(node->results, node->result_count, a, batch_rank))
        return (sm_matrix_op){0};
    sm_matrix_op op = {.kind = r->kind,
                       .work = r->work,
                       .batch_rank = batch_rank,
                       .rows = a->dim[batch_rank],
                       .columns = a->dim[a->rank - 1],
                       .sides_dim = -1,
                       .in_place = r->in_place,
                       .vectors = r->vectors};
    if (node->op == SM_OP_CUSTOM_CALL && is_called(node, "geev") && node->result_count > 3)
        op.vectors = 3U << (node->result_count - 3);
    read_options(&op, node);
    op.flops = count_flops(&op, r);
    find_sides(&op, r, node);
    if (op.kind != SM_MATRIX_OTHER && !shapes_fit(&op, node))
        op.kind = SM_MATRIX_OTHER;
    return op;
}

uint32_t sm_matrix_op_spares(const sm_matrix_op *op, uint32_t unused)
{
    /* An SVD computes both sets of vectors or neither. */
    const bool needs_both = op->mode && op->mode != 'N' && (op->vectors & ~unused);
    return op->rows && op->columns ? unused & (op->in_place | (needs_both ? 0 : op->vectors)) : 0;
}

uint32_t sm_matrix_op_spared(const sm_matrix_op *op, const sm_node *node)
{
    uint32_t empty = 0;
    for (int i = 0; op->kind && i < node->result_count; i++) {
        const sm_shape *shape = &node->results[i]->shape;
        empty |= (uint32_t)(shape->rank == op->batch_rank + 2 && !shape->dim[shape->rank - 1]) << i;
    }
    return sm_matrix_op_spares(op, empty);
}

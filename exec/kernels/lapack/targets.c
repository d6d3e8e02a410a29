/* The table of linear algebra calls, and their options. */
#include "exec/kernels/lapack/targets.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text/scanner.h"
#include "exec/kernels/lapack/tridiagonal.h"
#include "ir/matrix_op.h"

static bool solvable(const sm_problem *x)
{
    return x->p == (x->option[0] == 'L' ? x->m : x->n);
}

static bool expandable(const sm_problem *x)
{
    return x->p <= x->n && x->n <= x->m;
}

static bool multipliable(const sm_problem *x)
{
    return x->q == (x->option[0] ? x->m : x->n) && x->p <= sm_min(x->q, x->r);
}

static bool has_valid_range(const sm_problem *x)
{
    int low = x->option[0], high = x->option[1];
    return 1 <= low && low <= sm_max(x->n, 1) && sm_min(low, x->n) <= high && high <= x->n;
}

static bool has_room_for_vectors(const sm_problem *x)
{
    if (x->option[0] == 'A')
        return x->p == x->m && x->q == x->n;
    return x->option[0] == 'N' || (x->p == sm_min(x->m, x->n) && x->q == x->p);
}

/* A name lists the ways that it is spelt. A row has NULL or false for what it leaves out. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* jaxlib's calls, each named lapack_NAME_ffi. */
static const sm_target lapack_targets[] = {
    {"sgetrf dgetrf cgetrf zgetrf", sm_run_getrf, "Tmn", "=0 Ik S"},
    {"spotrf dpotrf cpotrf zpotrf", sm_run_potrf, "Tnn", "=0 S", {"uplo=LU"}},
    {"strsm dtrsm ctrsm ztrsm",
     sm_run_trsm,
     "Tpp Tmn",
     "=1",
     {"side=LR", "uplo=LU", "trans_x=NTC", "diag=NU"},
     solvable},
    {"sgtsv dgtsv cgtsv zgtsv", sm_run_gtsv, "Tn Tn Tn Tnp", "=0 =1 =2 =3 S"},
    {"sgeqrf dgeqrf cgeqrf zgeqrf", sm_run_geqrf, "Tmn", "=0 Tk"},
    {"sgeqp3 dgeqp3 cgeqp3 zgeqp3", sm_run_geqp3, "Tmn In", "=0 =1 Tk"},
    {"sorgqr dorgqr cungqr zungqr", sm_run_orgqr, "Tmn Tp", "=0", {0}, expandable},
    {"sormqr dormqr cunmqr zunmqr",
     sm_run_ormqr,
     "Tqr Tp Tmn",
     "=2",
     {"left", "transpose"},
     multipliable},
    {"sgehrd dgehrd cgehrd zgehrd",
     sm_run_gehrd,
     "Tnn",
     "=0 Tl S",
     {"low", "high"},
     has_valid_range},
    {"ssytrd dsytrd chetrd zhetrd", sm_run_sytrd, "Tnn", "=0 Rn Rl Tl S", {"uplo=LU"}},
    {"ssyevd dsyevd cheevd zheevd", sm_run_syevd, "Tnn", "=0 Rn S", {"mode=NV", "uplo=LU"}},
    {"sgesdd dgesdd cgesdd zgesdd",
     sm_run_gesdd,
     "Tmn",
     "=0 Rk Tmp Tqn S",
     {"mode=ASN"},
     has_room_for_vectors},
    {"sgesvd dgesvd cgesvd zgesvd",
     sm_run_gesvd,
     "Tmn",
     "=0 Rk Tmp Tqn S",
     {"mode=ASN"},
     has_room_for_vectors},
    {"sgeev dgeev", sm_run_geev, "Rnn", "Tn Tn Cnn Cnn S", {"compute_left=NV", "compute_right=NV"}},
    {"cgeev zgeev", sm_run_geev, "Cnn", "Tn Tnn Tnn S", {"compute_left=NV", "compute_right=NV"}},
    {"sgees dgees", sm_run_gees, "Rnn", "=0 Tnn Tn Tn I S", {"mode=NV", "sort=N"}},
    {"cgees zgees", sm_run_gees, "Cnn", "=0 Tnn Tn I S", {"mode=NV", "sort=N"}},
};

/* The calls that a TPU's compiler expands, and HLO's own ops. */
static const sm_target xla_targets[] = {
    {"tridiagonal_solve_perturbed_ffi", sm_run_perturbed_gtsv, "Tn Tn Tn Tnp", "=3"},
    {"LuDecomposition", sm_run_lu, "Tmn", "=0 Ik Im"},
    {"Qr", sm_run_geqrf, "Tmn", "=0 Tk"},
    {"ProductOfElementaryHouseholderReflectors", sm_run_orgqr, "Tmn Tp", "=0", {0}, expandable},
    {"Eigh", sm_run_syevd, "Tnn", "=0 Rn"},
};
static const sm_target cholesky = {"cholesky", sm_run_cholesky, "Tnn", "=0"};
static const sm_target triangular_solve = {"triangular-solve", sm_run_trsm, "Tpp Tmn", "=1"};

/* Finds the row that lists a name. LAPACK's rows list names without their common prefix and
 * suffix. */
static const sm_target *find_row(const char *name, const sm_target *rows, int count, bool is_lapack)
{
    for (int i = 0; i < count; i++) {
        for (const char *word = rows[i].name; *word; word += strspn(word, " ")) {
            int length = (int)strcspn(word, " ");
            char full[64];
            snprintf(full, sizeof full, is_lapack ? "lapack_%.*s_ffi" : "%.*s", length, word);
            if (!strcmp(name, full))
                return &rows[i];
            word += length;
        }
    }
    return NULL;
}

static sm_status read_options(sm_arena *arena, const sm_node *node, const sm_target *target,
                              int *options, sm_error *err)
{
    for (int i = 0; i < SM_MAX_OPTIONS && target->options[i]; i++) {
        const char *option = target->options[i], *letters = strchr(option, '=');
        const char *key = sm_copy_text(arena, option, strcspn(option, "="));
        int64_t value;
        if (!sm_call_option(node, key, &value))
            return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                              "%s needs '%s' in its backend_config", node->target, key);
        options[i] = (int)sm_clamp(value, INT_MIN, INT_MAX);
        if (letters && (value < 'A' || value > 'Z' || !strchr(letters, options[i])))
            return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                              "the '%s' of %s is %d, but must be the code of a letter in '%s'", key,
                              node->target, options[i], letters + 1);
    }
    return SM_OK;
}

/* Eigh's backend_config is "lower,sort,iterations,tolerance". Eigenvalues are always sorted. */
static sm_status read_eigh_options(sm_arena *arena, const sm_node *node, int *options,
                                   sm_error *err)
{
    sm_scanner s = sm_scan(arena, NULL, node->config);
    options[0] = 'V';
    options[1] = sm_scan_accept(&s, "1") ? 'L' : 'U';
    if (options[1] == 'U' && !sm_scan_accept(&s, "0"))
        return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                          "the backend_config of Eigh should read like \"1,1,100,1e-6\"");
    return SM_OK;
}

static const sm_target *find_op(const sm_node *node, int *options)
{
    int uplo = sm_attr_int(node, SM_ATTR_LOWER) ? 'L' : 'U';
    if (node->op == SM_OP_CHOLESKY) {
        options[0] = uplo;
        return &cholesky;
    }
    static const int transposes[] = {
        [SM_NO_TRANSPOSE] = 'N', [SM_TRANSPOSE] = 'T', [SM_ADJOINT] = 'C'};
    options[0] = sm_attr_int(node, SM_ATTR_LEFT_SIDE) ? 'L' : 'R';
    options[1] = uplo;
    options[2] = transposes[sm_attr_int(node, SM_ATTR_TRANSPOSE_A)];
    options[3] = sm_attr_int(node, SM_ATTR_UNIT_DIAGONAL) ? 'U' : 'N';
    return &triangular_solve;
}

static const sm_target *find_target(const char *name)
{
    const sm_target *target = find_row(name, lapack_targets, SM_COUNT(lapack_targets), true);
    return target ? target : find_row(name, xla_targets, SM_COUNT(xla_targets), false);
}

bool sm_target_is_known(const char *name)
{
    return find_target(name) != NULL;
}

sm_status sm_target_find(sm_arena *arena, const sm_node *node, const sm_target **out, int *options,
                         sm_error *err)
{
    if (node->op != SM_OP_CUSTOM_CALL) {
        *out = find_op(node, options);
        return SM_OK;
    }
    *out = find_target(node->target);
    if (!*out)
        return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                          "there is no kernel for the custom call '%s', so this program can be "
                          "planned but not run",
                          node->target);
    if (!strcmp(node->target, "Eigh"))
        return read_eigh_options(arena, node, options, err);
    return read_options(arena, node, *out, options, err);
}

void sm_target_skip_vectors(const sm_target *target, uint32_t spared, int result_count,
                            int *options)
{
    const bool is_svd = target->run == sm_run_gesdd || target->run == sm_run_gesvd;
    if ((target->run == sm_run_syevd && spared & 1) || (target->run == sm_run_gees && spared & 2) ||
        (is_svd && spared & 4))
        options[0] = 'N';
    for (int side = 0; target->run == sm_run_geev && result_count > 3 && side < 2; side++)
        if (spared >> (result_count - 3 + side) & 1)
            options[side] = 'N';
}

bool sm_target_transpose(const sm_target *target, int *options)
{
    const bool solves = target->run == sm_run_trsm;
    if (!solves && target->run != sm_run_potrf && target->run != sm_run_cholesky)
        return false;
    options[solves] = options[solves] == 'L' ? 'U' : 'L';
    if (solves)
        options[0] = options[0] == 'L' ? 'R' : 'L';
    return true;
}

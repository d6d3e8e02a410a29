/* Calls into LAPACK. It may end the process on an argument that it dislikes, so sizes and options
 * are checked beforehand, and the iterative routines are kept from NaNs and infinities. */
#include "exec/kernels/lapack/routines.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/scalar.h"
#include "exec/kernels/lapack/fortran.h"

#define LEADING(rows) (&(int){(rows) > 0 ? (rows) : 1})
#define LETTER(code) (&(char){(char)(code)})

#define BY_PRECISION(x, single, twice) (sm_type_component((x)->type) == SM_F32 ? (single) : (twice))
#define BY_TYPE(x, s, d, c, z) (is_complex(x) ? BY_PRECISION(x, c, z) : BY_PRECISION(x, s, d))

static bool is_complex(const sm_problem *x)
{
    return sm_type_kind(x->type) == SM_KIND_COMPLEX;
}

static char *element(const sm_problem *x, void *array, int64_t index)
{
    return (char *)array + index * sm_type_size(x->type);
}

static bool is_finite(const sm_problem *x)
{
    int64_t count = (int64_t)x->m * x->n * (is_complex(x) ? 2 : 1);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(BY_PRECISION(x, ((float *)x->in[0])[i], ((double *)x->in[0])[i])))
            return false;
    return true;
}

static void keep_triangle(const sm_problem *x, int uplo)
{
    for (int64_t column = 0; column < x->n; column++) {
        int64_t first = uplo == 'L' ? 0 : column + 1, stop = uplo == 'L' ? column : x->n;
        memset(element(x, x->in[0], column * x->n + first), 0,
               (size_t)((stop - first) * sm_type_size(x->type)));
    }
}

int sm_run_getrf(const sm_problem *x)
{
    int info = 0;
    sm_getrf *getrf = BY_TYPE(x, sgetrf_, dgetrf_, cgetrf_, zgetrf_);
    getrf(&x->m, &x->n, x->in[0], LEADING(x->m), x->out[1], &info);
    return info;
}

void sm_permutation_of_pivots(int *permutation, int rows, const int *pivots, int count,
                              int64_t step)
{
    for (int i = 0; i < rows; i++)
        permutation[i * step] = i;
    for (int i = 0; i < count; i++) {
        int *other = &permutation[pivots[i * step] * step], row = permutation[i * step];
        permutation[i * step] = *other;
        *other = row;
    }
}

int sm_run_lu(const sm_problem *x)
{
    int info = sm_run_getrf(x), *pivots = x->out[1], count = (int)sm_min(x->m, x->n);
    for (int i = 0; i < count; i++)
        pivots[i]--;
    sm_permutation_of_pivots(x->out[2], x->m, pivots, count, 1);
    return info;
}

int sm_run_potrf(const sm_problem *x)
{
    int info = 0;
    sm_potrf *potrf = BY_TYPE(x, spotrf_, dpotrf_, cpotrf_, zpotrf_);
    potrf(LETTER(x->option[0]), &x->n, x->in[0], LEADING(x->n), &info, 1);
    return info;
}

int sm_run_cholesky(const sm_problem *x)
{
    keep_triangle(x, x->option[0]);
    return sm_run_potrf(x) ? SM_NO_ANSWER : 0;
}

int sm_run_trsm(const sm_problem *x)
{
    _Alignas(SM_MAX_ELEMENT_SIZE) char one[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_real(x->type, one, 1);
    sm_trsm *trsm = BY_TYPE(x, strsm_, dtrsm_, ctrsm_, ztrsm_);
    trsm(LETTER(x->option[0]), LETTER(x->option[1]), LETTER(x->option[2]), LETTER(x->option[3]),
         &x->m, &x->n, one, x->in[0], LEADING(x->p), x->in[1], LEADING(x->m), 1, 1, 1, 1);
    return 0;
}

int sm_run_gtsv(const sm_problem *x)
{
    int info = 0;
    sm_gtsv *gtsv = BY_TYPE(x, sgtsv_, dgtsv_, cgtsv_, zgtsv_);
    /* It writes to a first column even if there is none. A device with no right-hand sides still
     * needs the same factors and status as the others. */
    void *sides =
        x->p ? x->in[3] : memset(x->work, 0, (size_t)x->n * (size_t)sm_type_size(x->type));
    gtsv(&x->n, LEADING(x->p), element(x, x->in[0], 1), x->in[1], x->in[2], sides, LEADING(x->n),
         &info);
    return info;
}

int sm_run_geqrf(const sm_problem *x)
{
    int info = 0;
    sm_geqrf *geqrf = BY_TYPE(x, sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_);
    geqrf(&x->m, &x->n, x->in[0], LEADING(x->m), x->out[1], x->work, &x->work_count, &info);
    return info;
}

int sm_run_geqp3(const sm_problem *x)
{
    int info = 0;
    if (is_complex(x))
        BY_PRECISION(x, cgeqp3_, zgeqp3_)
    (&x->m, &x->n, x->in[0], LEADING(x->m), x->in[1], x->out[2], x->work, &x->work_count,
     x->real_work, &info);
    else BY_PRECISION(x, sgeqp3_, dgeqp3_)(&x->m, &x->n, x->in[0], LEADING(x->m), x->in[1],
                                           x->out[2], x->work, &x->work_count, &info);
    return info;
}

int sm_run_orgqr(const sm_problem *x)
{
    int info = 0;
    sm_orgqr *orgqr = BY_TYPE(x, sorgqr_, dorgqr_, cungqr_, zungqr_);
    orgqr(&x->m, &x->n, &x->p, x->in[0], LEADING(x->m), x->in[1], x->work, &x->work_count, &info);
    return info;
}

int sm_run_ormqr(const sm_problem *x)
{
    int info = 0, adjoint = is_complex(x) ? 'C' : 'T';
    sm_ormqr *ormqr = BY_TYPE(x, sormqr_, dormqr_, cunmqr_, zunmqr_);
    ormqr(x->option[0] ? "L" : "R", LETTER(x->option[1] ? adjoint : 'N'), &x->m, &x->n, &x->p,
          x->in[0], LEADING(x->q), x->in[1], x->in[2], LEADING(x->m), x->work, &x->work_count,
          &info, 1, 1);
    return info;
}

int sm_run_gehrd(const sm_problem *x)
{
    int info = 0;
    sm_gehrd *gehrd = BY_TYPE(x, sgehrd_, dgehrd_, cgehrd_, zgehrd_);
    gehrd(&x->n, &x->option[0], &x->option[1], x->in[0], LEADING(x->n), x->out[1], x->work,
          &x->work_count, &info);
    return info;
}

int sm_run_sytrd(const sm_problem *x)
{
    int info = 0;
    sm_sytrd *sytrd = BY_TYPE(x, ssytrd_, dsytrd_, chetrd_, zhetrd_);
    sytrd(LETTER(x->option[0]), &x->n, x->in[0], LEADING(x->n), x->out[1], x->out[2], x->out[3],
          x->work, &x->work_count, &info, 1);
    return info;
}

int sm_run_syevd(const sm_problem *x)
{
    int info = 0;
    const char *job = LETTER(x->option[0]), *uplo = LETTER(x->option[1]);
    keep_triangle(x, *uplo);
    if (!is_finite(x))
        return SM_NO_ANSWER;
    if (is_complex(x))
        BY_PRECISION(x, cheevd_, zheevd_)
    (job, uplo, &x->n, x->in[0], LEADING(x->n), x->out[1], x->work, &x->work_count, x->real_work,
     &x->real_count, x->integer_work, &x->integer_count, &info, 1, 1);
    else BY_PRECISION(x, ssyevd_, dsyevd_)(job, uplo, &x->n, x->in[0], LEADING(x->n), x->out[1],
                                           x->work, &x->work_count, x->integer_work,
                                           &x->integer_count, &info, 1, 1);
    return info ? SM_NO_ANSWER : 0;
}

int sm_run_gesdd(const sm_problem *x)
{
    int info = 0;
    const char *job = LETTER(x->option[0]);
    const int *rows = LEADING(x->m), *vt_rows = LEADING(x->q);
    if (!is_finite(x))
        return SM_NO_ANSWER;
    if (is_complex(x))
        BY_PRECISION(x, cgesdd_, zgesdd_)
    (job, &x->m, &x->n, x->in[0], rows, x->out[1], x->out[2], rows, x->out[3], vt_rows, x->work,
     &x->work_count, x->real_work, x->integer_work, &info, 1);
    else BY_PRECISION(x, sgesdd_, dgesdd_)(job, &x->m, &x->n, x->in[0], rows, x->out[1], x->out[2],
                                           rows, x->out[3], vt_rows, x->work, &x->work_count,
                                           x->integer_work, &info, 1);
    return info;
}

int sm_run_gesvd(const sm_problem *x)
{
    int info = 0;
    const char *job = LETTER(x->option[0]);
    const int *rows = LEADING(x->m), *vt_rows = LEADING(x->q);
    if (!is_finite(x))
        return SM_NO_ANSWER;
    if (is_complex(x))
        BY_PRECISION(x, cgesvd_, zgesvd_)
    (job, job, &x->m, &x->n, x->in[0], rows, x->out[1], x->out[2], rows, x->out[3], vt_rows,
     x->work, &x->work_count, x->real_work, &info, 1, 1);
    else BY_PRECISION(x, sgesvd_, dgesvd_)(job, job, &x->m, &x->n, x->in[0], rows, x->out[1],
                                           x->out[2], rows, x->out[3], vt_rows, x->work,
                                           &x->work_count, &info, 1, 1);
    return info;
}

/* For a conjugate pair of eigenvalues, two real columns are the two parts of the first vector. */
static void unpack_vectors(const sm_problem *x, void *packed, void *vectors)
{
    int64_t n = x->n;
    size_t size = (size_t)sm_type_size(x->type);
    for (int64_t j = 0; j < n; j++) {
        bool paired = j + 1 < n && sm_scalar_real(x->type, element(x, x->out[1], j)) != 0;
        for (int64_t i = j * n; i < (j + 1) * n; i++) {
            memcpy(element(x, vectors, 2 * i), element(x, packed, i), size);
            if (!paired)
                continue;
            double imaginary = sm_scalar_real(x->type, element(x, packed, i + n));
            memcpy(element(x, vectors, 2 * (i + n)), element(x, packed, i), size);
            sm_scalar_set_real(x->type, element(x, vectors, 2 * i + 1), imaginary);
            sm_scalar_set_real(x->type, element(x, vectors, 2 * (i + n) + 1), -imaginary);
        }
        j += paired;
    }
}

int sm_run_geev(const sm_problem *x)
{
    int info = 0;
    const char *left = LETTER(x->option[0]), *right = LETTER(x->option[1]);
    const int *rows = LEADING(x->n);
    if (!is_finite(x))
        return SM_NO_ANSWER;
    if (is_complex(x)) {
        BY_PRECISION(x, cgeev_, zgeev_)
        (left, right, &x->n, x->in[0], rows, x->out[0], x->out[1], rows, x->out[2], rows, x->work,
         &x->work_count, x->real_work, &info, 1, 1);
        return info;
    }
    void *packed[] = {x->real_work, element(x, x->real_work, (int64_t)x->n * x->n)};
    BY_PRECISION(x, sgeev_, dgeev_)
    (left, right, &x->n, x->in[0], rows, x->out[0], x->out[1], packed[0], rows, packed[1], rows,
     x->work, &x->work_count, &info, 1, 1);
    for (int side = 0; !info && side < 2; side++)
        if (x->option[side] == 'V')
            unpack_vectors(x, packed[side], x->out[2 + side]);
    return info;
}

int sm_run_gees(const sm_problem *x)
{
    int info = 0;
    const char *job = LETTER(x->option[0]);
    const int *rows = LEADING(x->n);
    if (!is_finite(x))
        return SM_NO_ANSWER;
    if (is_complex(x))
        BY_PRECISION(x, cgees_, zgees_)
    (job, "N", NULL, &x->n, x->in[0], rows, x->out[3], x->out[2], x->out[1], rows, x->work,
     &x->work_count, x->real_work, x->integer_work, &info, 1, 1);
    else BY_PRECISION(x, sgees_, dgees_)(job, "N", NULL, &x->n, x->in[0], rows, x->out[4],
                                         x->out[2], x->out[3], x->out[1], rows, x->work,
                                         &x->work_count, x->integer_work, &info, 1, 1);
    return info;
}

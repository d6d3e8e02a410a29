/* The Fortran entry points of LAPACK and BLAS. Elements are declared as void, so that the routines
 * for several types share a signature and fit one table. Each character argument adds its length at
 * the end. */
#ifndef SM_EXEC_KERNELS_LAPACK_FORTRAN_H
#define SM_EXEC_KERNELS_LAPACK_FORTRAN_H

#include <stddef.h>

typedef const int *sm_int_in;
typedef const char *sm_char_in;

typedef void sm_getrf(sm_int_in m, sm_int_in n, void *a, sm_int_in lda, int *pivots, int *info);
sm_getrf sgetrf_, dgetrf_, cgetrf_, zgetrf_;

typedef void sm_potrf(sm_char_in uplo, sm_int_in n, void *a, sm_int_in lda, int *info, size_t);
sm_potrf spotrf_, dpotrf_, cpotrf_, zpotrf_;

typedef void sm_trsm(sm_char_in side, sm_char_in uplo, sm_char_in trans, sm_char_in diag,
                     sm_int_in m, sm_int_in n, const void *alpha, const void *a, sm_int_in lda,
                     void *b, sm_int_in ldb, size_t, size_t, size_t, size_t);
sm_trsm strsm_, dtrsm_, ctrsm_, ztrsm_;

typedef void sm_gtsv(sm_int_in n, sm_int_in columns, void *below, void *diagonal, void *above,
                     void *b, sm_int_in ldb, int *info);
sm_gtsv sgtsv_, dgtsv_, cgtsv_, zgtsv_;

typedef void sm_geqrf(sm_int_in m, sm_int_in n, void *a, sm_int_in lda, void *tau, void *work,
                      sm_int_in lwork, int *info);
sm_geqrf sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_;

typedef void sm_real_geqp3(sm_int_in m, sm_int_in n, void *a, sm_int_in lda, int *pivots, void *tau,
                           void *work, sm_int_in lwork, int *info);
typedef void sm_complex_geqp3(sm_int_in m, sm_int_in n, void *a, sm_int_in lda, int *pivots,
                              void *tau, void *work, sm_int_in lwork, void *rwork, int *info);
sm_real_geqp3 sgeqp3_, dgeqp3_;
sm_complex_geqp3 cgeqp3_, zgeqp3_;

typedef void sm_orgqr(sm_int_in m, sm_int_in n, sm_int_in k, void *a, sm_int_in lda,
                      const void *tau, void *work, sm_int_in lwork, int *info);
sm_orgqr sorgqr_, dorgqr_, cungqr_, zungqr_;

typedef void sm_ormqr(sm_char_in side, sm_char_in trans, sm_int_in m, sm_int_in n, sm_int_in k,
                      void *a, sm_int_in lda, const void *tau, void *c, sm_int_in ldc, void *work,
                      sm_int_in lwork, int *info, size_t, size_t);
sm_ormqr sormqr_, dormqr_, cunmqr_, zunmqr_;

typedef void sm_gehrd(sm_int_in n, sm_int_in low, sm_int_in high, void *a, sm_int_in lda, void *tau,
                      void *work, sm_int_in lwork, int *info);
sm_gehrd sgehrd_, dgehrd_, cgehrd_, zgehrd_;

typedef void sm_sytrd(sm_char_in uplo, sm_int_in n, void *a, sm_int_in lda, void *diagonal,
                      void *off_diagonal, void *tau, void *work, sm_int_in lwork, int *info,
                      size_t);
sm_sytrd ssytrd_, dsytrd_, chetrd_, zhetrd_;

typedef void sm_syevd(sm_char_in job, sm_char_in uplo, sm_int_in n, void *a, sm_int_in lda, void *w,
                      void *work, sm_int_in lwork, int *iwork, sm_int_in liwork, int *info, size_t,
                      size_t);
typedef void sm_heevd(sm_char_in job, sm_char_in uplo, sm_int_in n, void *a, sm_int_in lda, void *w,
                      void *work, sm_int_in lwork, void *rwork, sm_int_in lrwork, int *iwork,
                      sm_int_in liwork, int *info, size_t, size_t);
sm_syevd ssyevd_, dsyevd_;
sm_heevd cheevd_, zheevd_;

typedef void sm_real_gesdd(sm_char_in job, sm_int_in m, sm_int_in n, void *a, sm_int_in lda,
                           void *s, void *u, sm_int_in ldu, void *vt, sm_int_in ldvt, void *work,
                           sm_int_in lwork, int *iwork, int *info, size_t);
typedef void sm_complex_gesdd(sm_char_in job, sm_int_in m, sm_int_in n, void *a, sm_int_in lda,
                              void *s, void *u, sm_int_in ldu, void *vt, sm_int_in ldvt, void *work,
                              sm_int_in lwork, void *rwork, int *iwork, int *info, size_t);
sm_real_gesdd sgesdd_, dgesdd_;
sm_complex_gesdd cgesdd_, zgesdd_;

typedef void sm_real_gesvd(sm_char_in job_u, sm_char_in job_vt, sm_int_in m, sm_int_in n, void *a,
                           sm_int_in lda, void *s, void *u, sm_int_in ldu, void *vt, sm_int_in ldvt,
                           void *work, sm_int_in lwork, int *info, size_t, size_t);
typedef void sm_complex_gesvd(sm_char_in job_u, sm_char_in job_vt, sm_int_in m, sm_int_in n,
                              void *a, sm_int_in lda, void *s, void *u, sm_int_in ldu, void *vt,
                              sm_int_in ldvt, void *work, sm_int_in lwork, void *rwork, int *info,
                              size_t, size_t);
sm_real_gesvd sgesvd_, dgesvd_;
sm_complex_gesvd cgesvd_, zgesvd_;

typedef void sm_real_geev(sm_char_in job_left, sm_char_in job_right, sm_int_in n, void *a,
                          sm_int_in lda, void *w_real, void *w_imaginary, void *left, sm_int_in ldl,
                          void *right, sm_int_in ldr, void *work, sm_int_in lwork, int *info,
                          size_t, size_t);
typedef void sm_complex_geev(sm_char_in job_left, sm_char_in job_right, sm_int_in n, void *a,
                             sm_int_in lda, void *w, void *left, sm_int_in ldl, void *right,
                             sm_int_in ldr, void *work, sm_int_in lwork, void *rwork, int *info,
                             size_t, size_t);
sm_real_geev sgeev_, dgeev_;
sm_complex_geev cgeev_, zgeev_;

typedef void sm_real_gees(sm_char_in job, sm_char_in sort, const void *select, sm_int_in n, void *a,
                          sm_int_in lda, int *selected, void *w_real, void *w_imaginary,
                          void *vectors, sm_int_in ldv, void *work, sm_int_in lwork, int *bwork,
                          int *info, size_t, size_t);
typedef void sm_complex_gees(sm_char_in job, sm_char_in sort, const void *select, sm_int_in n,
                             void *a, sm_int_in lda, int *selected, void *w, void *vectors,
                             sm_int_in ldv, void *work, sm_int_in lwork, void *rwork, int *bwork,
                             int *info, size_t, size_t);
sm_real_gees sgees_, dgees_;
sm_complex_gees cgees_, zgees_;

#endif

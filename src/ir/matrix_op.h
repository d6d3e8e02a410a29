/* Factorisations and solvers, whether they are ops or the custom calls that JAX lowers them to. */
#ifndef SM_IR_MATRIX_OP_H
#define SM_IR_MATRIX_OP_H

#include "ir/graph.h"

typedef enum {
    SM_NO_MATRIX_OP,
    SM_MATRIX_CHOLESKY, /* gives the factor and, as a call, a status */
    SM_MATRIX_LU,       /* gives the factors, the pivots, and a status or else the permutation */
    SM_MATRIX_SOLVE,    /* triangular */
    SM_MATRIX_QR,       /* gives reflectors, or takes them and gives Q */
    SM_MATRIX_SVD,      /* gives the overwritten matrix, the values, U, V's adjoint and a status */
    SM_MATRIX_OTHER     /* or one of the above whose shapes or options are wrong */
} sm_matrix_kind;

/* What the size of LAPACK's work arrays grows with. */
typedef enum { SM_NO_WORK, SM_WORK_BY_COLUMNS, SM_WORK_BY_EDGES, SM_WORK_BY_AREA } sm_matrix_work;

typedef struct {
    sm_matrix_kind kind;
    sm_matrix_work work;
    int batch_rank;        /* the leading dimensions that all operands and results share */
    int64_t rows, columns; /* of the first operand */
    double flops;          /* for one matrix of the batch or one right-hand side */
    /* The dimension of the last operand, and of one result, that counts independent right-hand
     * sides; or -1. */
    int sides_dim, sides_result;
    bool lower, left, unit_diagonal;
    sm_transpose transpose;
    int mode; /* of an SVD: 'N', 'S' or 'A' */
    /* Sets of results: those that overwrite an operand, and vectors that need not be computed. */
    uint32_t in_place, vectors;
} sm_matrix_op;

sm_matrix_op sm_matrix_op_of(const sm_node *node);

/* Of the results in the set `unused`, those that a plan may leave out. It does so by making their
 * last dimension empty. */
uint32_t sm_matrix_op_spares(const sm_matrix_op *op, uint32_t unused);

/* The results that a node of a plan leaves out. */
uint32_t sm_matrix_op_spared(const sm_matrix_op *op, const sm_node *node);

/* Finds `key = value` in a call's config, which reads like {left = true, uplo = 76 : ui8}. */
bool sm_call_option(const sm_node *call, const char *key, int64_t *value);

#endif
